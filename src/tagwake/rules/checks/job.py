"""`cronjob/NAME`: a Job that is made from this suspended CronJob succeeds."""

import hashlib
from collections.abc import Iterable
from datetime import timedelta

from tagwake.model.base import Value, replace
from tagwake.model.checks import Reading, Result
from tagwake.model.entry import Entry
from tagwake.model.job import CronJobRuns, JobOrder, JobRun, JobState, Role
from tagwake.model.labels import fingerprint_of
from tagwake.rules.checks import Check, Subject
from tagwake.rules.releases.workload import followed_releases


class JobQuestion(Value):
    """Asks for a CronJob's runs, once this Job is among them."""

    order: JobOrder


class JobCheck(Check[JobQuestion, CronJobRuns]):
    """One Job for each rollout. It runs the template as it is."""

    interval = timedelta(seconds=0.5)  # a watch has the answer, so asking costs no request

    def __init__(self, cron_job: str) -> None:
        self._cron_job = cron_job

    def question(self, subject: Subject) -> JobQuestion:
        entry = subject.entry
        fingerprint = _fingerprint(entry, entry.observed.images.values())
        return JobQuestion(JobOrder(entry.workload.namespace, self._cron_job, Role.VERIFY, fingerprint, entry.revision))

    def read(self, subject: Subject, answer: CronJobRuns) -> Reading:
        name = self.question(subject).order.name
        run = next((each for each in answer.runs if each.name == name), None)
        if run is None:
            return Reading(Result.INCONCLUSIVE, "no Job", answer.problem or "its Job has yet to be made")
        if run.state is JobState.RUNNING:
            return Reading(Result.PENDING, f"{name} is running", f"the Job {name} has not ended")
        if run.state is JobState.FAILED:
            return Reading(Result.BAD, f"{name} failed", run.failure)
        return Reading(Result.GOOD, f"{name} succeeded")

    def question_before(self, subject: Subject) -> JobQuestion:
        return self.question(subject)

    def read_again(self, subject: Subject, answer: CronJobRuns, before: CronJobRuns) -> Reading:
        last = _last_run_before(subject.entry, before)
        return replace(self.read(subject, answer), was_bad_before=last is not None and last.state is JobState.FAILED)


def _fingerprint(entry: Entry, images: Iterable[str | None]) -> str:
    """Return a hash of the workload and its digests, since another workload's Job says nothing of this one."""
    return hashlib.sha256(" ".join((entry.workload.uid, *sorted(map(fingerprint_of, images)))).encode()).hexdigest()[
        :40
    ]


def _last_run_before(entry: Entry, known: CronJobRuns) -> JobRun | None:
    """Return the last Job for the images that the release replaced."""
    followed = followed_releases(entry).values()
    replaced = _fingerprint(
        entry, (each.previous if each.revision == entry.revision else each.running for each in followed)
    )
    return next((each for each in reversed(known.runs) if each.fingerprint == replaced), None)
