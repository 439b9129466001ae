"""A trial together with its workload and the records of its pods, and the health that is published of it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple, Self

from tagwake.model.base import replace
from tagwake.model.checks import Reading
from tagwake.model.entry import Entry
from tagwake.model.health import HEALTHY, Health, HealthState
from tagwake.model.pod import Pod
from tagwake.model.reference import is_pinned
from tagwake.model.rollout import DEFAULT_RULES, DEFAULT_SOAK, RolloutRules
from tagwake.model.workload import Container
from tagwake.rules.checks import Subject
from tagwake.rules.health.evidence import Evidence, gather
from tagwake.rules.health.pod_records import QUIET, PodRecord, record_pod
from tagwake.rules.health.progress import Progress
from tagwake.rules.health.snapshot import Snapshot
from tagwake.rules.health.stuck import with_stuck_pods
from tagwake.rules.health.trial import Trial, after_look, after_status, begin, next_look
from tagwake.rules.health.verification import Verification, patience
from tagwake.rules.releases.workload import came_by_a_way_back, is_proven, replaced_healthy_images, usable_sets

_TIME_FOR_A_LOOK = timedelta(seconds=5)
_EVICTED_PER_POD = 4  # records that are kept of pods which have gone


class Look(NamedTuple):
    """What was read afresh of one workload. There is no snapshot where its pods cannot be read."""

    progress: Progress
    snapshot: Snapshot | None


@dataclass(slots=True)
class Case:
    """One workload on trial."""

    entry: Entry
    trial: Trial
    rules: RolloutRules
    is_upstream: bool = False  # some `after` names it
    records: dict[str, PodRecord] = field(default_factory=dict)  # by uid
    evidence: Evidence | None = None  # of the last look
    serving: Mapping[Container, Sequence[str]] = field(default_factory=dict)  # at the last look
    due: datetime | None = None
    is_wanted: bool = False  # a look was asked for, whatever the trial says
    checks: Verification = field(default_factory=Verification)
    old_pods: tuple[str, ...] = ()  # the names that its first look found on the last healthy images

    @classmethod
    def open(cls, entry: Entry, progress: Progress, now: datetime, before: "Case | None" = None) -> Self:
        """Put an entry's images on trial. `before` is the case of those that they replaced, if still on trial."""
        failed, goes_back = _old_pods_failed(entry, progress, before), came_by_a_way_back(entry)
        checks = Verification()
        trial = begin(
            checks.take_over(entry.observed.health), progress, now, old_pods_failed=failed, goes_back=goes_back
        )
        case = cls(entry, trial, _rules_of(entry), checks=checks)
        checks.follow(entry, case.rules)
        return case

    @property
    def health(self) -> Health:
        health = self.checks.health(self.trial)
        if health.blamed and not (health.blames_image and len(self.entry.observed.images) > 1):
            health = replace(health, blamed=())
        if health.since and not self.trial.has_restarted and (wait := self._wait_for_soak()):
            return replace(health, holds_until=health.since + wait + _TIME_FOR_A_LOOK)
        if self.evidence and self.evidence.stuck:
            return with_stuck_pods(health, self.entry, self.evidence.stuck)
        return health

    @property
    def next_look(self) -> datetime | None:
        return next_look(self._with_checks(), self.rules)

    @property
    def subject(self) -> Subject | None:
        """What its checks are about. None unless it soaks, and a look has found its pods since they were complete."""
        trial = self.trial
        since = trial.completed_at or trial.state.since
        if not (self.checks.records and trial.state.since and since and trial.looked_at and trial.looked_at >= since):
            return None
        pods = [each for each in self.evidence.pods if not each.has_ended] if self.evidence else None
        began_at = min([trial.began_at, *(each.created_at for each in pods or ())])
        return Subject(self.entry, began_at, None if pods is None else tuple(each.name for each in pods), self.old_pods)

    @property
    def needs_pods(self) -> bool:
        """Whether its pods are worth watching. After a failure they only show who is to blame, for a rollback."""
        trial = self.trial
        if trial.progress.selector is None or trial.progress.unproven or trial.has_older_pods:
            return False
        is_decided = trial.state.blames_image or trial.old_pods_failed
        return not trial.has_failed or (self.rules.rolls_back and not is_decided)

    def follow(self, entry: Entry) -> None:
        """Take a newer entry of the same rollout. Rules that cannot be read leave the last ones in force."""
        self.entry, rules = entry, _rules_of(entry)
        if not rules.problem:
            self.rules = rules
        self.checks.follow(entry, self.rules)

    def see_reading(self, name: str, reading: Reading, in_a_row: int, now: datetime) -> bool:
        """Record a check's reading. Return whether the soak may now end, which takes a look."""
        had_passed = self.checks.have_passed(self.trial, self.rules)
        self.trial = self.checks.see(name, reading, in_a_row, self.trial, self.rules, now)
        return not had_passed and self.checks.have_passed(self.trial, self.rules)

    def see_status(self, progress: Progress, now: datetime) -> None:
        """Take the workload's status, unless it is old, or another controller runs the pods."""
        if not (self.trial.progress.run_by or progress.is_older_than(self.trial.progress)):
            self.trial = after_status(self.trial, progress, now)

    def see_pod(self, pod: Pod, now: datetime, *, is_gone: bool = False) -> bool:
        """Record a watch's event of a pod that may be this workload's. Return whether that is worth a look."""
        old = self.records.get(pod.metadata.uid)
        new = record_pod(old, self.entry, pod, self.trial.began_at, now)
        self.records[new.uid] = replace(new, has_ended=True, ready_since=None) if is_gone else new
        if not self.trial.progress.is_seen:
            return False
        if self.trial.has_failed or (self.evidence is not None and bool(self.evidence.stuck)):
            return True
        if new.has_ended or is_gone:
            return new.evicted_at is not None and new != old
        return new.alarms != (old.alarms if old else QUIET)

    def see_look(self, look: Look, now: datetime) -> None:
        if not (look.progress == self.trial.progress or look.progress.is_older_than(self.trial.progress)):
            self.trial = after_status(self.trial, look.progress, now)
        progress, snapshot, self.evidence = self.trial.progress, look.snapshot, None
        if snapshot:
            absent = self._record(snapshot.pods_of(progress.owner), now)
            self.evidence = gather(self.entry, progress, snapshot, self.records.values())
            if self.evidence and self.checks.records and not self.old_pods:
                self.old_pods = tuple(each.name for each in self.evidence.old_pods)
            evicted = [uid for uid in absent if self.records[uid].evicted_at]
            for uid in set(absent).difference(evicted[-_EVICTED_PER_POD * max(progress.desired, 1) :]):
                del self.records[uid]
        self.trial = after_look(self._with_checks(), self.evidence, self.rules, now)
        self.serving = serving_images(self.entry, look) if self.trial.has_failed else {}

    def _with_checks(self) -> Trial:
        awaits_checks = not self.checks.have_passed(self.trial, self.rules)
        return (
            self.trial
            if awaits_checks == self.trial.awaits_checks
            else replace(self.trial, awaits_checks=awaits_checks)
        )

    def _record(self, pods: Iterable[Pod], now: datetime) -> list[str]:
        """Record a list of the workload's pods, and return the uids of those that it lacks."""
        records, began = self.records, self.trial.began_at
        listed = {
            pod.metadata.uid: record_pod(records.get(pod.metadata.uid), self.entry, pod, began, now) for pod in pods
        }
        absent = [uid for uid in records if uid not in listed]
        records |= {uid: replace(records[uid], has_ended=True, ready_since=None) for uid in absent} | listed
        return absent

    def _wait_for_soak(self) -> timedelta | None:
        """Return how long a next release waits, so that this one can be promoted or be the first to go back to."""
        entry, rules = self.entry, self.rules
        if rules.problem or not (self.is_upstream or rules.rolls_back) or self.trial.goes_back:
            return None
        healthy = {image for each in usable_sets(entry) for image in each.values() if is_pinned(image)}
        if all(image in healthy for image in entry.observed.images.values() if is_pinned(image)):
            return None
        if self.is_upstream:
            return rules.soak + (patience(self.trial, rules) if self.checks.records else timedelta())
        if healthy:
            return None
        # A long soak is not waited for, unless the first look may find it over.
        return rules.soak if rules.soak <= DEFAULT_SOAK else _TIME_FOR_A_LOOK if self.trial.has_older_pods else None


def serving_images(entry: Entry, look: Look) -> dict[Container, list[str]]:
    """Return the images that each container runs in the ready pods. It is empty where those are not known."""
    containers = [trigger.container for trigger in entry.triggers if trigger.container]
    if look.progress.is_complete:
        return {each: [image] for each in containers if (image := entry.image(each))}
    if look.snapshot is None:
        return {}
    ready = [pod for pod in look.snapshot.pods_of(look.progress.owner) if pod.is_ready and not pod.has_ended]
    return {each: sorted({image for pod in ready if (image := pod.image(each))}) for each in containers}


def settled_health(entry: Entry) -> Health | None:
    """Return the health of a workload that needs no trial, whatever its status says. None if it needs one."""
    known = entry.observed.health
    if (known and known.state is HealthState.HEALTHY) or is_proven(entry):
        return HEALTHY
    if entry.observed.ignored or not entry.observed.images:
        return Health(HealthState.UNPROVEN, "tagwake sets none of its images")
    return None


def _old_pods_failed(entry: Entry, progress: Progress, before: Case | None) -> bool:
    """Whether the pods on the images that a rollback would restore were failing, when they were last seen."""
    if before and before.entry.images_by_label not in usable_sets(entry):
        return before.trial.old_pods_failed  # the last status is of other images
    return progress.was_down and replaced_healthy_images(entry)


def _rules_of(entry: Entry) -> RolloutRules:
    """Return the rules to judge by. A Namespace that cannot be read must not cut a soak short."""
    if entry.asked.namespace.problem:
        return entry.rules_or_default.last_known or DEFAULT_RULES
    return entry.rules_or_default
