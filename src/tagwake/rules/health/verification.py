"""The checks of one rollout, and what they make of its health."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

from tagwake.model.base import replace
from tagwake.model.checks import Reading
from tagwake.model.entry import Entry
from tagwake.model.health import SOAKING, Health, HealthState
from tagwake.model.reference import is_pinned
from tagwake.model.rollout import RolloutRules
from tagwake.rules.checks.record import CheckRecord, after_reading
from tagwake.rules.gates import verify
from tagwake.rules.health.kubelet import Finding
from tagwake.rules.health.progress import DEFAULT_DEADLINE
from tagwake.rules.health.trial import Trial, excused, restarted, soak_ends_at
from tagwake.rules.releases.workload import came_by_a_way_back, healthy_sets


@dataclass(slots=True)
class Verification:
    """A record for each check that the rollout must pass."""

    records: dict[str, CheckRecord] = field(default_factory=dict)

    def take_over(self, health: Health | None) -> Health | None:
        """Keep a check's failure that an earlier leader published, and return the health of the pods alone."""
        if health is None or not (name := health.failed_check):
            return health
        self.records[name] = CheckRecord(name, failure=health.reason, blames_image=health.blames_image)
        return replace(SOAKING, old_pods_failed=health.old_pods_failed)

    def follow(self, entry: Entry, rules: RolloutRules) -> None:
        """Keep the records of the checks that the rules name now."""
        if rules.problem:
            return
        names = verify.KEY.of(rules)
        if names and not _needs_checks(entry):
            names = ()
        self.records = {name: self.records.get(name) or CheckRecord(name) for name in names}

    def see(
        self, name: str, reading: Reading, in_a_row: int, trial: Trial, rules: RolloutRules, now: datetime
    ) -> Trial:
        """Record a reading, and return the trial. Its soak starts again when a check that had failed passes."""
        old, ends = self.records[name], soak_ends_at(trial, rules)
        is_late = ends is not None and now >= ends + patience(trial, rules)
        new = self.records[name] = after_reading(old, reading, in_a_row, now, is_late=is_late)
        if old.failure and not new.failure and trial.state.since:
            return restarted(trial, now, f"the check {name} passes again")
        return trial

    def have_passed(self, trial: Trial, rules: RolloutRules) -> bool:
        """Whether each check passes, by a reading from the end of the soak or later."""
        ends = soak_ends_at(trial, rules)
        return all(each.passed_at and ends and each.passed_at >= ends for each in self.records.values())

    def health(self, trial: Trial) -> Health:
        """Return the trial's health, with a check's failure or doubt. What its pods show comes first."""
        health = trial.health
        if not self.records or health.state not in (HealthState.SOAKING, HealthState.ROLLING):
            return health
        if failed := [each for each in self.records.values() if each.failure]:
            worst = max(failed, key=lambda each: each.blames_image)
            finding = excused(trial, Finding(worst.failure or "", worst.blames_image))
            return Health(
                HealthState.FAILED,
                finding.text,
                finding.blames_image,
                old_pods_failed=health.old_pods_failed,
                failed_check=worst.name,
            )
        if health.state is HealthState.ROLLING:
            return health
        doubt = next(filter(None, (each.doubt for each in self.records.values())), None)
        lasting = f"all pods run these images, and the soak lasts until its checks pass: {', '.join(self.records)}"
        return replace(health, reason=doubt or (lasting if health.reason == SOAKING.reason else health.reason))


def patience(trial: Trial, rules: RolloutRules) -> timedelta:
    """Return how long after the soak a check may go without a verdict."""
    return rules.deadline or trial.progress.deadline or DEFAULT_DEADLINE


def _needs_checks(entry: Entry) -> bool:
    """Whether there is anything to prove. A bare tag has no digest, and a way back may be to proven images."""
    is_back = came_by_a_way_back(entry) and entry.images_by_label in healthy_sets(entry)
    return any(map(is_pinned, entry.observed.images.values())) and not is_back
