"""A workload's status, and `build_status`, the pure function that makes it.

A Follower stores this one type, and every command shows it, so they cannot disagree.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from tagwake.annotations.freeze import written_reason
from tagwake.errors import BadInput
from tagwake.model.base import Value, replace
from tagwake.model.checks import CheckState
from tagwake.model.entry import Entry, Trigger, WorkloadId
from tagwake.model.git import GitReport
from tagwake.model.group import Group, GroupOffer, GroupRelease, GroupState
from tagwake.model.health import HealthState
from tagwake.model.labels import Ruling, fingerprint_of, rulings
from tagwake.model.names import OVERRIDES
from tagwake.model.rollout import Freeze
from tagwake.model.source import Source, SourceKey
from tagwake.model.workload import Container
from tagwake.rules.checks.record import CheckRecord
from tagwake.rules.deciding.candidate import policy_of, running_tags
from tagwake.rules.decisions import Decision
from tagwake.rules.gates.after import upstreams_of
from tagwake.rules.gates.holds import holds_of, runs_unprotected, waiting_image, way_through
from tagwake.rules.gates.table import GateName, gate_of
from tagwake.rules.policies import pick
from tagwake.rules.reasons import Hold, State
from tagwake.rules.recovery.on_failure import why_it_stays
from tagwake.rules.releases.container import releases_of
from tagwake.rules.releases.group import group_state, group_triggers
from tagwake.rules.releases.proposals import writes_git
from tagwake.status.versions import tags_as_versions

ON_ITS_WAY = (State.PENDING, State.PROPOSED, State.COMMITTED)
OK_STATES = (*ON_ITS_WAY, State.GATED, State.PAUSED, State.CURRENT, State.IGNORED)  # any other needs attention
_NO_OVERRIDES = f"{OVERRIDES} is not used where releases go through Git, since a commit changes only images"
_TAKES_NOTHING = (State.CURRENT, State.REFUSED, State.IGNORED)


class _Part(Value, omit_defaults=True, rename="camel"):
    """A part of a status. A Follower stores it under these names."""


class GateHold(_Part):
    """One gate that holds a release."""

    gate: GateName
    reason: str
    until: datetime | None = None  # when time alone opens it


class HeldRelease(_Part):
    """A release that waits, and every gate that holds it."""

    image: str | None
    gates: tuple[GateHold, ...]  # at least one
    until: datetime | None = None  # when it rolls, if time alone opens all its gates


class SkippedTag(NamedTuple):
    """A newer tag that a policy does not take."""

    tag: str
    cause: str  # completes "it is newer, but ..."


class TriggerStatus(_Part, kw_only=True):
    """What one trigger's container runs, what it gets next, and why.

    A problem of the annotations as a whole has one too, with no container and no source.
    """

    container: str | None
    source: Source | None
    state: State
    reason: str  # the name of a `Reason`, or of a gate's own
    message: str  # the reason's sentence
    problem: str | None = None  # what is wrong with the trigger as it is written
    is_paused: bool = False  # by itself, or with its workload
    is_in_group: bool = False  # it moves with its workload's group, and is no sidecar's

    running: str | None = None  # the image in the workload's spec
    written_at: datetime | None = None  # the last write by whoever set that image
    serving: tuple[str, ...] | None = None  # the images of its ready pods. None where those are not known

    newest: str | None = None  # the newest image that is known of its source
    next: str | None = None  # what it is about to get, or would get but for a gate, a pause or a fault
    next_since: datetime | None = None  # since when that is known to have been there
    skipped_tag: SkippedTag | None = None

    held: HeldRelease | None = None
    also_held: tuple[HeldRelease, ...] = ()  # the other releases on offer
    proven: tuple[str, ...] = ()  # older releases still, which its upstreams have proven and an approval may name
    is_held_by_rules: bool = False  # its rules or a freeze hold it, and not just a rejection or a reactor's word
    is_unprotected: bool = False  # its first pin is held, so its bare tag pulls whatever was pushed last
    way_through: str | None = None  # a sentence with the command that skips its gates

    released_at: datetime | None = None  # the time of its last release's event
    previous: str | None = None  # the image that this release replaced
    last_healthy: str | None = None

    @property
    def is_ok(self) -> bool:
        return self.state in OK_STATES

    @property
    def offers(self) -> tuple[HeldRelease, ...]:
        return (self.held, *self.also_held) if self.held else ()

    @property
    def images(self) -> list[str]:
        """Every image that it names."""
        offered = (each.image for each in self.offers)
        named = (self.running, self.next, self.newest, self.previous, self.last_healthy, *offered, *self.proven)
        return list(dict.fromkeys(filter(None, named)))


class CheckStatus(_Part):
    """One check that `verify` names, while the rollout is on trial."""

    name: str
    state: CheckState
    values: tuple[str, ...] = ()  # the last few, the oldest first


class GroupStatus(_Part):
    """Where a workload's group stands. One that has only `before` is its own group."""

    id: WorkloadId
    members: tuple[str, ...] = ()  # their keys, once the leader has weighed it
    state: GroupState | None = None  # as this member's stamp has it
    next: GroupRelease | None = None  # it has passed its gates, and this member has yet to get it
    offers: tuple[GroupOffer, ...] = ()  # the nearest to passing first
    problem: str | None = None


class HealthStatus(_Part):
    """How the rollout of a workload's images has gone."""

    state: HealthState
    reason: str
    why_it_stays: str | None = None  # why a failed release is not rolled back
    checks: tuple[CheckStatus, ...] = ()

    @property
    def message(self) -> str:
        return f"{self.reason}; {self.why_it_stays}" if self.why_it_stays else self.reason


class WorkloadStatus(_Part):
    """All that tagwake has to say of one workload."""

    workload: WorkloadId
    health: HealthStatus | None  # None where nobody has judged it
    triggers: tuple[TriggerStatus, ...]
    verdicts: tuple[Ruling, ...] = ()  # its approvals and rejections, the oldest first
    warnings: tuple[str, ...] = ()  # slips in its annotations that were read as meant
    freeze: Freeze | None = None  # its Namespace's, with the reason as it was given. It may have run out
    after: tuple[str, ...] = ()  # the keys of its upstreams
    versions: Mapping[str, str] = {}  # by image. It is empty for one that has been read, and has none
    group: GroupStatus | None = None
    git: GitReport | None = None  # where it writes to Git, and the committer has reported

    def version_of(self, image: str | None) -> str | None:
        return self.versions.get(image or "") or None


class Observations(Value, kw_only=True):
    """What a status shows beyond the entry and its decisions. Whatever is left out shows as unknown."""

    created_at: datetime | None = None
    written_at: Mapping[Container, datetime | None] = {}
    serving: Mapping[Container, Sequence[str]] = {}
    next_seen_at: Mapping[Trigger, datetime] = {}  # when each trigger's `next_image` was first seen
    proven: Mapping[Trigger, Sequence[str]] = {}
    tags: Mapping[SourceKey, Collection[str]] = {}  # those of each repository, to find one that was skipped
    checks: Sequence[CheckRecord] = ()
    group: Group | None = None
    git: GitReport | None = None


_NOTHING_OBSERVED = Observations()


def build_status(entry: Entry, decisions: Iterable[Decision], seen: Observations = _NOTHING_OBSERVED) -> WorkloadStatus:
    """Build a workload's status, with one item for each decision. Its health is the entry's."""
    triggers = tuple(_trigger_status(entry, decision, seen) for decision in decisions)
    by_policy = (image for each in triggers if each.source and each.source.policy for image in each.images)
    return WorkloadStatus(
        workload=entry.workload,
        health=health_status(entry, seen.checks),
        triggers=triggers,
        verdicts=tuple(rulings(entry.observed.labels)),
        warnings=(*entry.asked.warnings, *([_NO_OVERRIDES] if entry.asked.overrides and writes_git(entry) else [])),
        freeze=_freeze(entry),
        after=tuple(upstreams_of(entry)) if entry.asked.rules else (),
        versions=tags_as_versions(by_policy),
        group=_group_status(entry, seen.group),
        git=seen.git if writes_git(entry) else None,
    )


def health_status(entry: Entry, checks: Sequence[CheckRecord] = ()) -> HealthStatus | None:
    if (health := entry.observed.health) is None:
        return None
    stays = why_it_stays(entry) if health.state is HealthState.FAILED else None
    shown = (CheckStatus(each.name, each.state, tuple(reading.value for reading in each.readings)) for each in checks)
    return HealthStatus(health.state, health.reason, stays, tuple(shown))


def _group_status(entry: Entry, group: Group | None) -> GroupStatus | None:
    if entry.group is None:
        return None
    state = group_state(entry)
    if group is None:
        return GroupStatus(entry.group, state=state)
    is_behind = group.state and not (
        state and (state.rank > group.state.rank or state.release.is_same(group.state.release))
    )
    coming = group.state.release if group.state and is_behind else None
    return GroupStatus(entry.group, group.members, state, coming, group.offers, group.problem)


def held_release(decision: Decision) -> HeldRelease | None:
    if not (holds := holds_of(decision)):
        return None
    return _held(waiting_image(decision), holds, decision.gated.rolls_at if decision.gated else None)


def _held(image: str | None, holds: Iterable[Hold], until: datetime | None) -> HeldRelease:
    return HeldRelease(image, tuple(GateHold(gate_of(hold), hold.why.message, hold.until) for hold in holds), until)


def next_image(entry: Entry, decision: Decision) -> str | None:
    """Return the image that a trigger is about to get, or would get but for a gate, a pause or a fault."""
    coming = decision.change or decision.proposal
    if image := waiting_image(decision) or (coming and coming.image):
        return image
    has_it = fingerprint_of(decision.newest) == fingerprint_of(entry.image(decision.trigger.container))
    return None if has_it or decision.state in _TAKES_NOTHING else decision.newest


def skipped_tag(entry: Entry, trigger: Trigger, tags: Collection[str]) -> SkippedTag | None:
    """Return a newer one of these tags that the trigger's policy does not take, if there is one."""
    try:
        policy = policy_of(entry, trigger)
    except BadInput:
        return None
    if policy is None:
        return None
    own = list(running_tags(entry, trigger))
    if picked := pick(policy, tags):
        own.append(picked)
    for looser, cause in policy.near_misses():
        if (tag := pick(looser, [*tags, *own])) and tag not in own:
            return SkippedTag(tag, cause)
    return None


def _freeze(entry: Entry) -> Freeze | None:
    freeze = entry.asked.freeze
    return freeze and replace(freeze, reason=written_reason(entry.asked.namespace.freeze or "") or freeze.reason)


def _trigger_status(entry: Entry, decision: Decision, seen: Observations) -> TriggerStatus:
    trigger, container = decision.trigger, decision.trigger.container
    releases, coming = releases_of(entry, container), next_image(entry, decision)
    serving = seen.serving.get(container) if container else None
    tags = seen.tags.get(trigger.source.key) if trigger.source else None
    return TriggerStatus(
        container=trigger.label,
        source=trigger.source,
        state=decision.state,
        reason=decision.reason.name,
        message=decision.message,
        problem=trigger.problem,
        is_paused=entry.asked.paused or trigger.paused,
        is_in_group=trigger in group_triggers(entry),
        running=releases.running,
        written_at=seen.written_at.get(container) if container else None,
        serving=None if serving is None else tuple(serving),
        newest=decision.newest,
        next=coming,
        next_since=_next_since(trigger, seen) if coming else None,
        skipped_tag=skipped_tag(entry, trigger, tags) if tags else None,
        held=held_release(decision),
        also_held=tuple(_held(each.image, each.holds, each.rolls_at) for each in decision.also_gated),
        proven=tuple(seen.proven.get(trigger, ())),
        is_held_by_rules=decision.gated is not None,
        is_unprotected=runs_unprotected(entry, decision),
        way_through=way_through(entry, decision),
        released_at=releases.released_at,
        previous=releases.previous,
        last_healthy=releases.last_healthy,
    )


def _next_since(trigger: Trigger, seen: Observations) -> datetime | None:
    """Return, to the second, since when its next image has waited. That is never before the workload was created."""
    if (since := seen.next_seen_at.get(trigger)) is None:
        return None
    return max(since, seen.created_at or since).replace(microsecond=0)
