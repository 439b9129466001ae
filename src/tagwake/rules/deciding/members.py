"""A member's part in its group: it takes what the group's fact says, and tells why the rest waits.

Until that is binding, the member also asks its own gates, since the fact may be older than a freeze. From then on
only its signature gate can hold it, or the group would stay split.
"""

from collections.abc import Mapping
from datetime import datetime

from tagwake.model.base import replace
from tagwake.model.entry import Entry, Trigger
from tagwake.model.facts import Facts
from tagwake.model.group import Group, GroupImage, GroupOffer, GroupState
from tagwake.model.labels import Verdict, fingerprint_of, verdict_on
from tagwake.model.names import VERDICT_LABELS
from tagwake.model.reference import is_pinned, same_image
from tagwake.model.release import ImageEvent, Release
from tagwake.model.source import Source
from tagwake.rules.deciding.candidate import Candidate, candidate_of, change_to, policy_of
from tagwake.rules.deciding.gating import is_first_pin, offer_of, only_restores, set_back, waiting, weigh
from tagwake.rules.deciding.ordering import already_has, goes_backwards
from tagwake.rules.decisions import Decision, Gated
from tagwake.rules.gates import group as group_gate
from tagwake.rules.gates.table import REASONS_BY_NAME
from tagwake.rules.reasons import Hold, Reason, State, Why
from tagwake.rules.releases.container import releases_of
from tagwake.rules.releases.group import group_containers, group_state, group_triggers, images_in
from tagwake.rules.releases.workload import Images
from tagwake.rules.tables.tags import TagTable

_TO_THE_SECOND = len("20300107T120000")


def group_of(entry: Entry, facts: Facts) -> Group | None:
    """Return the fact of a workload's group, once the leader has weighed that with this member in it."""
    group = facts.group(entry.group.key) if entry.group else None
    return group if group and entry.key in group.members else None


def is_settled(entry: Entry, facts: Facts) -> bool:
    """Whether a workload has all that its group's fact asks, and no sidecar. News then only changes its reasons."""
    group, own = group_of(entry, facts), group_state(entry)
    if not (group and group.state and own) or group.abandoned or rejections_due(entry, group):
        return False
    return own.rank == group.state.rank and len(group_triggers(entry)) == len(entry.triggers)


def with_group(entry: Entry, decision: Decision, tags: TagTable, facts: Facts, now: datetime) -> Decision:
    """Return what a trigger in a group may do, given what it would do alone and without gates."""
    trigger, container, source = decision.trigger, decision.trigger.container, decision.trigger.source
    assert container
    assert source
    if decision.state in (State.PAUSED, State.BROKEN, State.IGNORED) or source.key in entry.observed.withheld:
        return decision
    group = group_of(entry, facts)
    if group and group.state and (candidate := due_candidate(entry, trigger, group.state, tags)):
        return _moving(entry, decision, group, candidate, tags, facts, now)
    if decision.change and only_restores(entry, trigger, decision.change):
        return decision
    if restored := set_back(entry, decision, container, policy_of(entry, trigger), facts):
        return restored
    if group and group.problem:
        return Decision(trigger, Reason.BROKEN.format(problem=group.problem), decision.newest)
    offered = (_as_gated(source, each) for each in (group.offers if group else ()))
    gated = [each for each in offered if each and each.image != entry.image(container)]
    if not gated and decision.change and decision.change.release:
        hold = Hold(_why_unweighed(entry, source, group, facts))
        gated = [Gated(decision.change.image, decision.change.release.appended, (hold,))]
    if gated and gated[0].holds[0].why.reason is Reason.REJECTED:
        return Decision(trigger, gated[0].holds[0].why, gated[0].image)
    return waiting(entry, decision, container, gated) if gated else decision


def release_of(image: GroupImage, tags: TagTable) -> Release:
    """Return a group's image as a release. Its tag may have moved on, and the log may have been lost."""
    if (latest := tags.latest(image.source)) and latest.digest == image.digest:
        return replace(latest, appeared=image.appeared)
    whole = image.image if image.source.is_stream else f"{image.source.repository}@{image.digest}"
    return Release(ImageEvent(image.source, whole), image.time, image.time, 0, appeared=image.appeared)


def due_candidate(entry: Entry, trigger: Trigger, state: GroupState, tags: TagTable) -> Candidate | None:
    """Return what a trigger must take to catch up with its group, if anything."""
    own, image = group_state(entry), state.release.image_for(trigger.source)
    if not (image and trigger.source) or (own and own.rank > state.rank):
        return None
    candidate, policy = candidate_of(trigger.source, release_of(image, tags), tags), policy_of(entry, trigger)
    is_given = own is not None and same_image(releases_of(entry, trigger.container).applied, candidate.image)
    if is_given and own and own.release.version == state.release.version:  # what others write is for a set-back
        return None
    if already_has(entry, trigger, candidate, policy) or entry.rejects_any(state.release.fingerprints):
        return None
    return None if goes_backwards(entry, trigger, candidate, policy) else candidate


def way_back(entry: Entry, group: Group) -> Images:
    """Return the images that a member goes back to, because its group does."""
    own, state = group_state(entry), group.state
    if state and state.left and own and own.rank < state.rank:
        images = images_in(entry, state.release)
    else:
        had = {each: releases_of(entry, each) for each in group_containers(entry)}
        images = {
            container: each.previous
            for container, each in had.items()
            if each.fingerprint in group.abandoned and each.previous and is_pinned(each.previous)
            if fingerprint_of(each.previous) not in group.abandoned
        }
    return {
        container: image
        for container, image in images.items()
        if container in entry.observed.images
        and not (same_image(entry.image(container), image) or entry.is_rejected(image))
    }


def rejections_due(entry: Entry, group: Group) -> Mapping[str, str]:
    """Return the group's rejections that a member lacks, but for those that it has been approved for since."""
    return {
        fingerprint: text
        for fingerprint, text in group.rejections.items()
        if not (entry.rejects(fingerprint) or is_approved_since(entry, fingerprint, text))
    }


def is_approved_since(entry: Entry, fingerprint: str, rejection: str) -> bool:
    """Whether a digest's approval is no older than this rejection. An Approval's time has only whole seconds."""
    if verdict_on(entry.observed.labels, fingerprint) in (None, Verdict.REJECTED):
        return False
    approved_at, rejected_at = (
        text.partition(".")[2][:_TO_THE_SECOND]
        for text in (entry.observed.labels[VERDICT_LABELS + fingerprint], rejection)
    )
    return approved_at >= rejected_at


def _moving(
    entry: Entry, decision: Decision, group: Group, candidate: Candidate, tags: TagTable, facts: Facts, now: datetime
) -> Decision:
    trigger, container = decision.trigger, decision.trigger.container
    assert container
    assert group.state
    release = group.state.release
    skips_gates = group.is_binding or is_first_pin(entry, trigger, candidate, tags, facts)
    offer = offer_of(entry, candidate.release, tags, facts, now)
    offer = replace(offer, group_command=approve_command(entry, release.digest))
    if (gated := weigh(offer, candidate.image, pins=skips_gates)).holds:
        return waiting(entry, decision, container, [replace(gated, release=release)])
    why = Reason.MOVES_WITH_GROUP.format(group=group.state.name, version=release.name)
    return Decision(trigger, why, decision.newest, change_to(entry, container, candidate))


def approve_command(entry: Entry, digest: str) -> str:
    return f"{(entry.group or entry.workload).command('approve')} {digest}"


def _as_gated(source: Source, offer: GroupOffer) -> Gated | None:
    if (image := offer.release.image_for(source)) is None:
        return None
    holds = (
        Hold(Why(REASONS_BY_NAME.get(each.reason, group_gate.Reasons.NOT_WEIGHED), each.message), each.until)
        for each in offer.holds
    )
    return Gated(image.as_written(source), offer.since, tuple(holds), offer.rolls_at, offer.release)


def _why_unweighed(entry: Entry, source: Source, group: Group | None, facts: Facts) -> Why:
    name = (entry.group or entry.workload).short
    if group and group.state and group.state.release.image_for(source) is None:
        return group_gate.Reasons.NOT_AT_PRESENT.format(group=name, version=group.state.release.name, source=source)
    return group_gate.Reasons.NOT_WEIGHED.format(group=name, cause=facts.absence)
