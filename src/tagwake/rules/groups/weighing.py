"""Asks each member's gates about one version, and merges what they say."""

from collections.abc import Iterable, Iterator, Sequence

from tagwake.errors import BadInput
from tagwake.model.base import Value, replace
from tagwake.model.entry import Entry, Trigger
from tagwake.model.group import GroupRelease, GroupState
from tagwake.rules.deciding.candidate import candidate_of, find_candidate, policy_of
from tagwake.rules.deciding.gating import is_first_pin, offer_of, weigh
from tagwake.rules.deciding.members import approve_command, due_candidate, release_of
from tagwake.rules.deciding.ordering import already_has, goes_backwards, is_stale
from tagwake.rules.decisions import Gated
from tagwake.rules.gates.group import Reasons
from tagwake.rules.groups import GroupInputs
from tagwake.rules.reasons import BaseReason, Hold, Reason, Why
from tagwake.rules.releases.group import group_state, group_triggers
from tagwake.rules.releases.proposals import writes_git
from tagwake.rules.releases.undo import undo_dropped_rules

_SHOWN = 3  # different sentences for one reason


class Weighed(Value):
    """What a version would mean for the members."""

    changes: Sequence[Gated]  # one for each container that would get another image
    only_pins: bool  # so nothing that runs would change


def weigh_members(inputs: GroupInputs, release: GroupRelease, sound: Iterable[Entry]) -> Weighed:
    """Ask the gates of each member that the release would change. `sound` has the members that are not broken."""
    tags, facts, changes, only_pins, digest = inputs.tags, inputs.facts, [], True, release.digest
    for entry in sound:
        for trigger in group_triggers(entry):
            if not (trigger.source and (image := release.image_for(trigger.source))):
                continue
            candidate, policy = candidate_of(trigger.source, release_of(image, tags), tags), policy_of(entry, trigger)
            if already_has(entry, trigger, candidate, policy):
                continue
            pins = is_first_pin(entry, trigger, candidate, tags, facts)
            offer = offer_of(entry, candidate.release, tags, facts, inputs.now)
            gated = weigh(replace(offer, group_command=approve_command(entry, digest)), candidate.image, pins=pins)
            if refusal := goes_backwards(entry, trigger, candidate, policy):
                ahead = Reasons.MEMBER_AHEAD.format(member=entry.workload.short, cause=refusal.message)
                gated = replace(gated, holds=(Hold(ahead),), rolls_at=None)
            changes.append(gated)
            only_pins &= pins
    return Weighed(changes, only_pins)


def why_broken(entry: Entry, triggers: Sequence[Trigger]) -> str | None:
    """Return why a workload cannot take part in a release, if it cannot."""
    if problem := next(filter(None, (*entry.asked.problems, *(each.problem for each in entry.triggers))), None):
        return problem
    if undo_dropped_rules(entry):
        return "kubectl rollout undo took its rollout rules away, or rewound them"
    try:
        for trigger in triggers:
            policy_of(entry, trigger)
    except BadInput as error:
        return str(error)
    return None if triggers else "it follows a tag in no container but an init container"


def obstacles(inputs: GroupInputs, entry: Entry, triggers: Sequence[Trigger]) -> Iterator[Hold]:
    """Yield what one workload holds all of its group's releases with."""
    name = entry.workload.short
    if problem := why_broken(entry, triggers):
        yield Hold(Reasons.MEMBER_BROKEN.format(member=name, problem=problem))
        return
    if entry.asked.paused or any(each.paused for each in triggers):
        is_whole = entry.group == inputs.group and all(each.asked.paused for each in inputs.members)
        paused = inputs.group if is_whole else entry.workload
        yield Hold(Reasons.MEMBER_PAUSED.format(member=paused.short, resume=paused.command("resume")))
    if entry.group and writes_git(entry):  # or a Job could run for a release that cannot be committed
        report = inputs.facts.git(entry.key)
        if report and report.problem:
            yield Hold(Reasons.MEMBER_BROKEN.format(member=name, problem=report.problem))
        elif not (report and report.branch):
            yield Hold(Reasons.MEMBER_NOT_FOUND.format(member=name))
    for trigger in triggers:
        assert trigger.source
        if cause := entry.observed.withheld.get(trigger.source.key):
            yield Hold(Reasons.MEMBER_BROKEN.format(member=name, problem=cause))
        newest = find_candidate(trigger.source, policy_of(entry, trigger), inputs.tags)
        if cause == "" or entry.key in inputs.unpolled or (newest and is_stale(entry, trigger, newest)):
            yield Hold(Reasons.MEMBER_WAITS.format(member=name, source=trigger.source.key.name))


def stragglers(inputs: GroupInputs, state: GroupState, sound: Iterable[Entry]) -> Iterator[Hold]:
    """Yield a hold for each member that has yet to catch up, so that one whose patches fail is not left far behind."""
    for entry in sound:
        if group_state(entry) and not entry.asked.paused:
            if any(due_candidate(entry, each, state, inputs.tags) for each in group_triggers(entry)):
                yield Hold(Reasons.MEMBER_BEHIND.format(member=entry.workload.short, version=state.release.name))


def rejected(inputs: GroupInputs, release: GroupRelease) -> Hold:
    approve = f"{inputs.group.command('approve')} {release.digest}"
    message = f"{release.name} is rejected for {inputs.group.short}; push another version, or run: {approve}"
    return Hold(Why(Reason.REJECTED, message))


def merged(holds: Iterable[Hold]) -> tuple[Hold, ...]:
    """Return one hold for each reason. Of those that time opens, the last to open speaks for all."""
    by_reason: dict[BaseReason, list[Hold]] = {}
    for hold in holds:
        by_reason.setdefault(hold.why.reason, []).append(hold)
    return tuple(_as_one(reason, alike) for reason, alike in by_reason.items())


def _as_one(reason: BaseReason, holds: Sequence[Hold]) -> Hold:
    if all(each.until for each in holds):
        return max(holds, key=lambda each: each.until or 0)
    messages = list(dict.fromkeys(each.why.message for each in holds))
    more = [f"and {len(messages) - _SHOWN} more"] if len(messages) > _SHOWN else []
    return Hold(Why(reason, "; ".join(messages[:_SHOWN] + more)))
