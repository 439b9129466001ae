"""How far one pushed image has come on one workload, for `tagwake wait`."""

from collections.abc import Collection, Sequence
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
from tagwake.model.source import SourceKey
from tagwake.rules.deciding.blockers import NO_MEMORY
from tagwake.rules.deciding.candidate import policy_of, running_tags
from tagwake.rules.deciding.step import step
from tagwake.rules.decisions import Decision
from tagwake.rules.reasons import State
from tagwake.rules.recovery.followers import following_repository
from tagwake.rules.tables.tags import TagTable
from tagwake.status.workload import HeldRelease, TriggerStatus, build_status


class Stage(StrEnum):
    """Whether a wait is over."""

    DONE = "done"
    WAITING = "waiting"
    FAILED = "failed"


SUPERSEDED = "superseded"
_FINAL_STAGES = {HealthState.HEALTHY: Stage.DONE, HealthState.UNPROVEN: Stage.DONE, HealthState.FAILED: Stage.FAILED}


class WaitStatus(NamedTuple):
    """How far the image has come: a stage, a state or health in one word, and the reason."""

    stage: Stage
    word: str
    reason: str
    held: HeldRelease | None = None


def awaited_triggers(entry: Entry, wanted: Reference) -> list[Trigger]:
    """Return the triggers that would take the wanted image. Without a tag, those are all that follow its repository."""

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
    entry: Entry,
    triggers: Sequence[Trigger],
    wanted: Reference,
    now: datetime,
    facts: Facts = NO_FACTS,
    pushed_again: Collection[SourceKey] = (),
) -> WaitStatus:
    """Return how far the wanted digest has come on these triggers of a workload.

    `pushed_again` has the tags that are known to point at that digest now.
    """
    fingerprint = fingerprint_of(f"@{wanted.digest}")
    if entry.rejects(fingerprint):
        explain = entry.workload.command("explain")
        return WaitStatus(Stage.FAILED, "rejected", f"it has rejected that digest; see: {explain}")
    lacking = [trigger for trigger in triggers if fingerprint_of(entry.image(trigger.container)) != fingerprint]
    status = build_status(entry, _decide_after_push(entry, lacking, wanted, now, facts) if lacking else ())
    if lacking:
        return _why_not_yet(status.triggers, fingerprint, pushed_again)
    if (health := status.health) is None:
        return WaitStatus(Stage.WAITING, HealthState.ROLLING, "it has not been judged yet")
    return WaitStatus(_FINAL_STAGES.get(health.state, Stage.WAITING), health.state, health.reason)


def _decide_after_push(
    entry: Entry, triggers: Sequence[Trigger], wanted: Reference, now: datetime, facts: Facts
) -> list[Decision]:
    """Return what a reactor decides for these triggers, once it has heard of the push."""
    tags = TagTable()
    for trigger in triggers:
        running = try_reference(entry.image(trigger.container))
        if trigger.source and (tag := trigger.source.key.tag or wanted.tag or (running and running.tag)):
            tags.observe(ImageEvent(trigger.source.key.with_tag(tag), f"{wanted.spelling}@{wanted.digest}"), now)
    decisions = step(entry.with_health(None), tags, NO_MEMORY, now, facts).decisions
    return [each for each in decisions if each.trigger in triggers]


def _why_not_yet(
    triggers: Sequence[TriggerStatus], fingerprint: str, pushed_again: Collection[SourceKey]
) -> WaitStatus:
    if paused := next((each for each in triggers if each.is_paused), None):
        return WaitStatus(Stage.FAILED, State.PAUSED, paused.message)
    moved_on = (each for each in triggers if not (each.source and each.source.key in pushed_again))
    if any(fingerprint in map(fingerprint_of, (each.previous, each.last_healthy)) for each in moved_on):
        return WaitStatus(Stage.FAILED, SUPERSEDED, "it has had that digest, and a later push has replaced it")
    if blocked := next((each for each in triggers if each.state is not State.PENDING), None):
        reason = ". ".join(filter(None, (blocked.message, blocked.way_through)))
        return WaitStatus(Stage.WAITING, blocked.state, reason, blocked.held)
    return WaitStatus(Stage.WAITING, State.PENDING, "tagwake has not given it that digest yet")
