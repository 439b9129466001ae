"""How far one pushed image has come on one workload, for `tagwake wait`."""

from collections.abc import Sequence
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

from tagwake.errors import BadInput
from tagwake.model.entry import Entry, Trigger
from tagwake.model.facts import NO_FACTS, Facts
from tagwake.model.health import HealthState
from tagwake.model.labels import fingerprint_of
from tagwake.model.reference import Reference, try_reference
from tagwake.model.release import ImageEvent
from tagwake.rules.deciding.blockers import NO_MEMORY
from tagwake.rules.deciding.candidate import policy_of, running_tags
from tagwake.rules.deciding.step import step
from tagwake.rules.gates.holds import holds_of, waiting_image, way_through
from tagwake.rules.reasons import Hold, State
from tagwake.rules.recovery.followers import following_repository
from tagwake.rules.releases.container import releases_of
from tagwake.rules.tables.tags import TagTable


class Stage(StrEnum):
    """Whether a wait is over."""

    DONE = "done"
    WAITING = "waiting"
    FAILED = "failed"


class WaitStatus(NamedTuple):
    """A stage, with a state or health in one word, and the reason."""

    stage: Stage
    word: str
    reason: str
    waiting: str | None = None  # the image, if gates hold it
    holds: tuple[Hold, ...] = ()


def awaited_triggers(entry: Entry, wanted: Reference) -> list[Trigger]:
    """Without a tag, all that follow the repository. With one, those that would take it."""

    def would_take(trigger: Trigger) -> bool:
        if not (wanted.tag and trigger.source):
            return True
        try:
            policy = policy_of(entry, trigger)
        except BadInput:
            return False
        if policy is None:
            return trigger.source.key.tag == wanted.tag
        offered, running = policy.rank(wanted.tag), map(policy.rank_running, running_tags(entry, trigger))
        return offered is not None and not any(rank and rank > offered for rank in running)

    return [] if entry.observed.ignored else list(filter(would_take, following_repository(entry, wanted)))


def wait_status(
    entry: Entry, triggers: Sequence[Trigger], wanted: Reference, now: datetime, facts: Facts = NO_FACTS
) -> WaitStatus:
    fingerprint, health = fingerprint_of(f"@{wanted.digest}"), entry.observed.health
    if entry.rejects(fingerprint):
        return WaitStatus(
            Stage.FAILED, "rejected", f"it has rejected that digest; see: {entry.workload.command('explain')}"
        )
    if lacking := [trigger for trigger in triggers if fingerprint_of(entry.image(trigger.container)) != fingerprint]:
        return _not_there_yet(entry, lacking, wanted, now, facts)
    if health is None:
        return WaitStatus(Stage.WAITING, HealthState.ROLLING, "it has not been judged yet")
    stages = {HealthState.HEALTHY: Stage.DONE, HealthState.UNPROVEN: Stage.DONE, HealthState.FAILED: Stage.FAILED}
    return WaitStatus(stages.get(health.state, Stage.WAITING), health.state, health.reason)


def _not_there_yet(
    entry: Entry, lacking: Sequence[Trigger], wanted: Reference, now: datetime, facts: Facts
) -> WaitStatus:
    """By the step that the reactor takes once it has heard of the push."""
    tags = TagTable()
    for trigger in lacking:
        running = try_reference(entry.image(trigger.container))
        if trigger.source and (tag := trigger.source.key.tag or wanted.tag or (running and running.tag)):
            tags.observe(ImageEvent(trigger.source.key.with_tag(tag), f"{wanted.spelling}@{wanted.digest}"), now)
    decisions = [
        each for each in step(entry.with_health(None), tags, NO_MEMORY, now, facts).decisions if each.trigger in lacking
    ]
    if paused := next((each for each in decisions if entry.asked.paused or each.trigger.paused), None):
        return WaitStatus(Stage.FAILED, State.PAUSED, paused.message)
    if held := next((each for each in decisions if each.state is not State.PENDING), None):
        reason = ". ".join(filter(None, (held.message, way_through(entry, held))))
        return WaitStatus(Stage.WAITING, held.state, reason, waiting_image(held), holds_of(held))
    stamped = (releases_of(entry, trigger.container) for trigger in lacking)
    if any(fingerprint_of(each.previous) == fingerprint_of(f"@{wanted.digest}") for each in stamped):
        return WaitStatus(Stage.WAITING, State.PENDING, "it has had that digest, and a later push has replaced it")
    return WaitStatus(Stage.WAITING, State.PENDING, "tagwake has not given it that digest yet")
