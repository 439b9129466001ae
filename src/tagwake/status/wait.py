"""How far one pushed image has come on one workload, for `tagwake wait`."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

from tagwake.errors import BadInput
from tagwake.model.entry import Entry, Trigger
from tagwake.model.facts import Fact, FactKey, Facts
from tagwake.model.group import GroupRelease
from tagwake.model.health import ROLLING, HealthState
from tagwake.model.labels import fingerprint_of
from tagwake.model.reference import Reference, try_reference
from tagwake.model.release import ImageEvent
from tagwake.model.source import SourceKey
from tagwake.rules.deciding.blockers import NO_MEMORY
from tagwake.rules.deciding.candidate import policy_of, running_tags
from tagwake.rules.deciding.step import step
from tagwake.rules.gates import before
from tagwake.rules.gates import group as group_gate
from tagwake.rules.reasons import Reason, State
from tagwake.rules.recovery.followers import following_repository
from tagwake.rules.tables.tags import TagTable
from tagwake.status.groups import GroupSummary, gates_of
from tagwake.status.workload import HeldRelease, TriggerStatus, WorkloadStatus, build_status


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


_NOT_YET = WaitStatus(Stage.WAITING, State.PENDING, "tagwake has not given it that digest yet")
_UNHEARD = (Reason.NO_MATCH.name, Reason.AWAITS_A_TAG.name, Reason.FIRST_ANSWER.name)  # the push will end these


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
    entry: Entry, status: WorkloadStatus | None, wanted: Reference, pushed_again: Collection[SourceKey] = ()
) -> WaitStatus:
    """Return how far the wanted digest has come on a workload. `status` is None while that is behind the entry.

    `pushed_again` has the tags that are known to point at that digest now.
    """
    fingerprint = fingerprint_of(f"@{wanted.digest}")
    if entry.rejects(fingerprint):
        explain = entry.workload.command("explain")
        return WaitStatus(Stage.FAILED, "rejected", f"it has rejected that digest; see: {explain}")
    if ending := _ending_in_group(status, fingerprint):
        return ending
    if lacking := {each.label for each in _lacking(entry, wanted)}:
        triggers = [each for each in status.triggers if each.container in lacking] if status else []
        return _why_not_yet(triggers, fingerprint, pushed_again)
    if status is None or (health := status.health) is None:
        return WaitStatus(Stage.WAITING, HealthState.ROLLING, ROLLING.reason)
    state = status.group.state if status.group else None
    if (
        health.state is HealthState.HEALTHY
        and state
        and fingerprint in state.release.fingerprints
        and not state.is_proven
    ):
        return WaitStatus(Stage.WAITING, HealthState.SOAKING, f"it is healthy, and {state.name} is not yet")
    return WaitStatus(_FINAL_STAGES.get(health.state, Stage.WAITING), health.state, health.reason)


def group_wait_status(group: GroupSummary, release: GroupRelease | None) -> WaitStatus:
    """Return how far a release has come in a group, or one that is not known yet. It is done once it is proven."""
    if release is None:
        return _not_yet(group, "tagwake has not seen that version yet")
    state, offer = group.state, group.offer_of(release)
    if ending := _ending(group, release):
        return ending
    if offer:
        held = HeldRelease(None, gates_of(offer), offer.rolls_at)
        is_paused = any(each.reason == group_gate.Reasons.MEMBER_PAUSED.name for each in offer.holds)
        reasons = "; ".join(each.reason for each in held.gates)
        return WaitStatus(
            Stage.FAILED if is_paused else Stage.WAITING, State.PAUSED if is_paused else State.GATED, reasons, held
        )
    if state is None or not release.fingerprints <= state.release.fingerprints:
        if state and any(each.is_same(release) for each in state.proven):
            return WaitStatus(Stage.FAILED, SUPERSEDED, "it has had that version, and a later one has replaced it")
        return _not_yet(group, "tagwake has not given it that version yet")
    healths = {each.workload.short: each.health for each in group.members if each.health}
    if failed := [f"{name}: {each.reason}" for name, each in healths.items() if each.state is HealthState.FAILED]:
        return WaitStatus(Stage.FAILED, HealthState.FAILED, failed[0])
    behind = [e for e in group.members if not (e.group and e.group.state and e.group.state.release == state.release)]
    if behind:
        return WaitStatus(Stage.WAITING, HealthState.ROLLING, f"{behind[0].workload.short} does not have it yet")
    if state.is_proven:
        return WaitStatus(Stage.DONE, HealthState.HEALTHY, "every member that can have a health is healthy on it")
    states = {each.state for each in healths.values()}
    if states == {HealthState.UNPROVEN}:
        return WaitStatus(Stage.DONE, HealthState.UNPROVEN, "no member can have a health")
    is_rolling = HealthState.ROLLING in states
    return WaitStatus(Stage.WAITING, HealthState.ROLLING if is_rolling else HealthState.SOAKING, group.in_words())


def _not_yet(group: GroupSummary, reason: str) -> WaitStatus:
    """Go on waiting, also for a broken group, since the awaited push may be what mends it."""
    problem = group.status.problem
    return WaitStatus(Stage.WAITING, State.BROKEN if problem else State.PENDING, problem or reason)


def _ending(group: GroupSummary, release: GroupRelease) -> WaitStatus | None:
    """Return why a group will not take a release, if that is so: its Job has failed, or it is rejected."""
    holds = offer.holds if (offer := group.offer_of(release)) else ()
    if failed := next((each for each in holds if each.reason == before.Reasons.JOB_FAILED.name), None):
        return WaitStatus(Stage.FAILED, HealthState.FAILED, failed.message)
    if group.rejects(release):
        return WaitStatus(Stage.FAILED, "rejected", f"that version is rejected; see: {group.id.command('history')}")
    return None


def _ending_in_group(status: WorkloadStatus | None, fingerprint: str) -> WaitStatus | None:
    """Return why a member will not get a digest, if no version with it can roll."""
    group = GroupSummary.of([status]) if status else None
    endings = [_ending(group, each) for each in group.releases if fingerprint in each.fingerprints] if group else []
    return endings[0] if endings and all(endings) else None


def status_after_push(entry: Entry, wanted: Reference, now: datetime, proofs: Mapping[FactKey, Fact]) -> WorkloadStatus:
    """Return the status that a workload has once a reactor has heard of the push."""
    tags = TagTable()
    for trigger in _lacking(entry, wanted):
        running = try_reference(entry.image(trigger.container))
        if trigger.source and (tag := trigger.source.key.tag or wanted.tag or (running and running.tag)):
            tags.observe(ImageEvent(trigger.source.key.with_tag(tag), f"{wanted.spelling}@{wanted.digest}"), now)
    facts = Facts(dict(proofs), "only the indexer knows that")
    return build_status(entry, step(entry.with_health(None), tags, NO_MEMORY, now, facts).decisions)


def _lacking(entry: Entry, wanted: Reference) -> list[Trigger]:
    fingerprint = fingerprint_of(f"@{wanted.digest}")
    return [
        each for each in awaited_triggers(entry, wanted) if fingerprint_of(entry.image(each.container)) != fingerprint
    ]


def _why_not_yet(
    triggers: Sequence[TriggerStatus], fingerprint: str, pushed_again: Collection[SourceKey]
) -> WaitStatus:
    if paused := next((each for each in triggers if each.is_paused), None):
        return WaitStatus(Stage.FAILED, State.PAUSED, paused.message)
    moved_on = (each for each in triggers if not (each.source and each.source.key in pushed_again))
    if any(fingerprint in map(fingerprint_of, (each.previous, each.last_healthy)) for each in moved_on):
        return WaitStatus(Stage.FAILED, SUPERSEDED, "it has had that digest, and a later push has replaced it")
    return next(filter(None, (_obstacle(each, fingerprint) for each in triggers)), _NOT_YET)


def _obstacle(trigger: TriggerStatus, fingerprint: str) -> WaitStatus | None:
    """Return what keeps this digest from a trigger, if anything does. Another release's gates say nothing of it."""
    held = next((each for each in trigger.offers if fingerprint_of(each.image) == fingerprint), None)
    if held and held is not trigger.held:
        reasons = "; ".join(each.reason for each in held.gates)
        return WaitStatus(Stage.WAITING, State.GATED, f"{held.image} is held: {reasons}", held)
    if not held and (trigger.state in (State.PENDING, State.CURRENT, State.GATED) or trigger.reason in _UNHEARD):
        return None
    return WaitStatus(
        Stage.WAITING, trigger.state, ". ".join(filter(None, (trigger.message, trigger.way_through))), held
    )
