"""The Job that must succeed before a release: whether it has, and when one is made."""

from collections.abc import Collection, Iterator, Sequence
from datetime import timedelta

from tagwake.model.base import Value, field, replace
from tagwake.model.entry import Entry, Trigger
from tagwake.model.group import GroupImage, GroupRelease
from tagwake.model.job import JobOrder, JobRun, JobState, Role
from tagwake.model.labels import Verdict, verdict_on, verdict_text
from tagwake.rules.deciding.gating import offer_of
from tagwake.rules.deciding.members import approve_command, is_approved_since, release_of
from tagwake.rules.gates.before import Reasons
from tagwake.rules.gates.table import GateName, gates_of
from tagwake.rules.groups import GroupInputs
from tagwake.rules.groups.weighing import obstacles
from tagwake.rules.reasons import Hold
from tagwake.rules.releases.group import main_triggers, stamped_state

_ASKED = (GateName.APPROVAL, GateName.SIGNATURE)  # its tag may have been pushed again after the members' were passed


class JobStep(Value):
    """What stands between a release and its Job's success."""

    holds: Sequence[Hold] = ()
    order: JobOrder | None = None  # to be made, once nothing else holds the release
    rejections: dict[str, str] = field(default_factory=dict)
    succeeded: JobRun | None = None


def job_triggers(inputs: GroupInputs) -> list[Trigger]:
    """Return the triggers of the CronJob's containers that get the version's image."""
    triggers = main_triggers(inputs.cron_job) if inputs.cron_job else []
    return [each for each in triggers if each.source == triggers[0].source]


def job_image(inputs: GroupInputs, release: GroupRelease) -> GroupImage | None:
    return next((release.image_for(each.source) for each in job_triggers(inputs)), None)


def job_step(inputs: GroupInputs, release: GroupRelease, migrated: Collection[str]) -> JobStep:
    """Say what the release's Job needs. `migrated` has the fingerprints whose success is in a stamp."""
    name, jobs, image = inputs.before, inputs.jobs, job_image(inputs, release)
    if jobs is None:
        return JobStep([Hold(Reasons.JOBS_UNKNOWN.format(name=name))])
    if problem := jobs.problem or (None if inputs.cron_job else "it follows no tag, so no version has an image for it"):
        return JobStep([Hold(Reasons.NO_JOB.format(name=name, problem=problem))])
    assert inputs.cron_job
    if (holds := list(obstacles(inputs, inputs.cron_job, job_triggers(inputs)))) or image is None:
        return JobStep(holds)
    own = [each for each in jobs.runs if each.fingerprint == image.fingerprint]
    if running := next((each for each in jobs.runs if each.state is JobState.RUNNING), None):
        reason = Reasons.JOB_RUNS if running in own else Reasons.OTHER_JOB_RUNS
        return JobStep([Hold(reason.format(job=running.name))])
    succeeded = next((each for each in own if each.state is JobState.SUCCEEDED), None)
    if succeeded or image.fingerprint in migrated:
        return JobStep(succeeded=succeeded)
    last = max(own, key=lambda each: each.attempt, default=None)
    if last and (rejection := unlifted_rejection(inputs, last)):
        approve = approve_command(inputs.members[0], release.digest)
        failed = Hold(Reasons.JOB_FAILED.format(failure=last.failure, approve=approve))
        return JobStep([failed], rejections={image.fingerprint: rejection})
    images = {e.container: image.as_written(e.source) for e in job_triggers(inputs) if e.container and e.source}
    order = JobOrder(
        inputs.group.namespace, name, Role.BEFORE, image.fingerprint, last.attempt + 1 if last else 1, images
    )
    return JobStep(list(_holds_on_image(inputs, release, image)), order)


def unlifted_rejection(inputs: GroupInputs, failed: JobRun) -> str | None:
    """Return the verdict that a failed Job calls for, unless someone has approved its digest since."""
    # Both times have only whole seconds, and the approval that led to the Job must not count as a later one.
    time = max(failed.ended or failed.created, failed.created + timedelta(seconds=1))
    text = verdict_text(Verdict.REJECTED, time)
    return None if any(is_approved_since(each, failed.fingerprint, text) for each in inputs.members) else text


def is_on_record(run: JobRun, members: Sequence[Entry]) -> bool:
    """Whether a Job may be deleted: its success is in a stamp, or its failure has become a verdict."""
    if run.state is JobState.FAILED:
        return any(verdict_on(each.observed.labels, run.fingerprint) is Verdict.REJECTED for each in members)
    return any(run.fingerprint in state.migrated for each in members if (state := stamped_state(each)))


def _holds_on_image(inputs: GroupInputs, release: GroupRelease, image: GroupImage) -> Iterator[Hold]:
    for member in inputs.members:
        offer = offer_of(member, release_of(image, inputs.tags), inputs.tags, inputs.facts, inputs.now)
        offer = replace(offer, group_command=approve_command(member, release.digest))
        for gate in gates_of(member.asked.rules):
            if gate.name in _ASKED and (hold := gate.check(offer)):
                is_of_job = gate.name is GateName.SIGNATURE
                message = (
                    f"for the image of cronjob/{inputs.before}, {hold.why.message}" if is_of_job else hold.why.message
                )
                yield replace(hold, why=replace(hold.why, message=message))
