"""`plan`: from a group's members, tags and Jobs to what each member is to have."""

from collections.abc import Collection, Sequence
from datetime import datetime

from tagwake.errors import BadInput
from tagwake.model.base import Value, replace
from tagwake.model.entry import Entry
from tagwake.model.git import WriteTo
from tagwake.model.group import MAX_MEMBERS, Group, GroupHold, GroupOffer, GroupRelease, GroupState
from tagwake.model.health import HealthState
from tagwake.model.job import JobOrder, JobState
from tagwake.model.labels import rulings
from tagwake.model.reference import same_image
from tagwake.rules.deciding.gating import distance
from tagwake.rules.decisions import Gated
from tagwake.rules.gates import before as before_gate
from tagwake.rules.gates.approvals import rejection_of
from tagwake.rules.groups import GroupInputs, cron_jobs_named
from tagwake.rules.groups.candidates import candidates_of
from tagwake.rules.groups.versions import Line, Version, lines_of, versions_of
from tagwake.rules.reasons import Hold
from tagwake.rules.releases.container import releases_of
from tagwake.rules.releases.group import images_in, runs, stamped_state
from tagwake.rules.releases.proposals import writes_git

_PROVEN_KEPT = 2
_MIGRATIONS_KEPT = 12


class Plan(Value):
    """The group's fact, and what the leader must do beside publishing it."""

    group: Group
    order: JobOrder | None = None
    until: datetime | None = None  # when time alone may change it


def plan(inputs: GroupInputs) -> Plan:
    """Decide what a group should run. A way back goes first, and no paused or broken member holds that."""
    states = (state for each in inputs.members if (state := stamped_state(each)) and state.name == inputs.group.short)
    stamped = max(states, key=lambda each: each.rank, default=None)
    group = Group(tuple(each.key for each in inputs.members), stamped, is_binding=True)
    if stamped:
        group = _as_it_stands(inputs, group, stamped)
    try:
        _check(inputs)
        lines = lines_of(inputs)
        versions = versions_of(inputs, lines, group.state.release if group.state else None)
    except BadInput as error:
        return Plan(replace(group, problem=str(error)))
    if group.state and (joined := _with_newcomers(inputs, group.state.release, lines, versions)):
        group = replace(group, state=replace(group.state, release=joined))
    planned = _with_next_version(inputs, group, stamped, lines, versions)
    return replace(planned, group=_numbered(planned.group, stamped))


def _check(inputs: GroupInputs) -> None:
    name = inputs.group.short
    if len(inputs.members) > MAX_MEMBERS:
        raise BadInput(f"{name} has {len(inputs.members)} members, and the limit is {MAX_MEMBERS}")
    if len(named := cron_jobs_named(inputs.members)) > 1:
        raise BadInput(f"{name} can have one before, and its members name cronjob/{' and cronjob/'.join(named)}")
    readable = [each for each in inputs.members if not each.rules_or_default.problem]
    if len(ways := sorted({each.rules_or_default.write for each in readable})) > 1:
        raise BadInput(f"the members of {name} must agree on write, and they say {' and '.join(ways)}")
    if named and ways == [WriteTo.PULL_REQUEST]:
        raise BadInput("before cannot go with write: pull-request, since it would run for a release that nobody merges")
    reports = [report for each in readable if writes_git(each) and (report := inputs.facts.git(each.key))]
    if len(places := sorted({each.place for each in reports if each.branch})) > 1:
        raise BadInput(f"the members of {name} must share one branch, and they are in {'; '.join(places)}")


def _numbered(group: Group, stamped: GroupState | None) -> Group:
    """Give a state that no member has yet the next number."""
    if group.state is None or group.state == stamped:
        return group
    return replace(group, state=replace(group.state, number=(stamped.number if stamped else 0) + 1))


# Where it stands.


def _as_it_stands(inputs: GroupInputs, group: Group, state: GroupState) -> Group:
    """Return the group with a way back from its release, or with that release's proof, if either is due."""
    release, members = state.release, inputs.members
    rejections = _rejections(inputs, release.fingerprints)
    if rejections or any(each.asked.paused and _has_left(each, release) for each in members):
        if target := _way_back(inputs, state):
            proven = state.proven[state.proven.index(target) :]
            left = tuple(sorted(release.fingerprints - target.fingerprints))
            back = replace(state, release=replace(target, job=""), proven=proven, left=left)
            return _numbered(replace(group, state=back, rejections=rejections), state)
        if rejections and any(_has(each, release) for each in members):
            return replace(group, state=None, rejections=rejections, abandoned=tuple(sorted(release.fingerprints)))
    if rejections or not any(_has(each, release) for each in members):
        return replace(group, state=None)
    if state.left and any((own := stamped_state(each)) and own.rank < state.rank for each in members):
        group = replace(group, rejections=_rejections(inputs, state.left))
    if state.is_proven or not _are_healthy(members, release):
        return group
    earlier = [each for each in state.proven if not each.fingerprints <= release.fingerprints]
    return _numbered(replace(group, state=replace(state, proven=(release, *earlier)[:_PROVEN_KEPT])), state)


def _rejections(inputs: GroupInputs, fingerprints: Collection[str]) -> dict[str, str]:
    ruled = ((member, each.fingerprint) for member in inputs.members for each in rulings(member.observed.labels))
    return {each: text for member, each in ruled if each in fingerprints and (text := rejection_of(member, each))}


def _has(member: Entry, release: GroupRelease) -> bool:
    """Whether a member runs the release, or was last given it."""
    images = images_in(member, release).items()
    return runs(member, release) or any(same_image(releases_of(member, c).applied, image) for c, image in images)


def _has_left(member: Entry, release: GroupRelease) -> bool:
    """Whether a member was given the release, and has gone back from it."""
    own = stamped_state(member)
    went_back = any(releases_of(member, each).was_rolled_back for each in images_in(member, release))
    return own is not None and own.release.is_same(release) and went_back and not _has(member, release)


def _way_back(inputs: GroupInputs, state: GroupState) -> GroupRelease | None:
    """Return the last proven version that nobody rejects, or the one that a paused member has been taken to."""
    usable = [e for e in state.proven if not (e.is_same(state.release) or inputs.rejects(e.fingerprints))]
    by_hand = (e for e in usable for member in inputs.members if member.asked.paused and runs(member, e))
    return next(by_hand, None) or next(iter(usable), None)


def _are_healthy(members: Sequence[Entry], release: GroupRelease) -> bool:
    """Whether all run the release, and every member that can have a health is healthy."""
    healths = {each.observed.health and each.observed.health.state for each in members} - {HealthState.UNPROVEN}
    return healths == {HealthState.HEALTHY} and all(runs(each, release) for each in members)


def _with_newcomers(
    inputs: GroupInputs, present: GroupRelease, lines: Sequence[Line], versions: Sequence[Version]
) -> GroupRelease | None:
    """Return the present release with the images of the sources that have joined since, if it lacks any."""
    new = [each.source for each in lines if not each.is_for_job and present.image_for(each.source) is None]
    for version in versions if new else ():
        release = version.release
        if version.name and (
            version.name == present.version or not (present.version or present.fingerprints - release.fingerprints)
        ):
            images = [
                image for image in map(release.image_for, new) if image and not inputs.rejects([image.fingerprint])
            ]
            return replace(present, version=version.name, images=(*present.images, *images)) if images else None
    return None


# What comes next.


def _with_next_version(
    inputs: GroupInputs, group: Group, stamped: GroupState | None, lines: Sequence[Line], versions: Sequence[Version]
) -> Plan:
    migrated = _migrated(inputs, stamped)
    candidates = list(candidates_of(inputs, group, lines, versions, migrated))
    passing = [each for each in candidates if not each.gated.holds]
    # One whose Job has just succeeded goes before a newer one, or frequent pushes would keep the group from moving.
    has_just_run = (
        e for e in passing if e.job.succeeded and not (stamped and e.job.succeeded.fingerprint in stamped.migrated)
    )
    chosen, order = next(has_just_run, None) or next(iter(passing), None), None
    waiting = candidates[: candidates.index(chosen)] if chosen else candidates
    offers = sorted((each.gated for each in waiting if each.gated.holds), key=distance)
    if chosen and (order := chosen.job.order):
        starts = before_gate.Reasons.JOB_RUNS.format(job=order.name)
        why = (
            before_gate.Reasons.NO_JOB.format(name=order.cron_job, problem=inputs.refusal) if inputs.refusal else starts
        )
        offers.insert(0, replace(chosen.gated, holds=(Hold(why),)))
    elif chosen and chosen.gated.release:
        release = replace(chosen.gated.release, job=chosen.job.succeeded.name if chosen.job.succeeded else "")
        last = group.state or stamped
        state = GroupState(inputs.group.short, 0, release, last.proven if last else (), migrated=migrated)
        group = replace(group, state=state, is_binding=chosen.changes_nothing, abandoned=())
    rejections = {**{k: v for each in candidates for k, v in each.job.rejections.items()}, **group.rejections}
    until = min((hold.until for each in offers for hold in each.holds if hold.until), default=None)
    return Plan(replace(group, offers=tuple(map(_as_offer, offers)), rejections=rejections), order, until)


def _migrated(inputs: GroupInputs, stamped: GroupState | None) -> tuple[str, ...]:
    """Return the fingerprints whose Job has succeeded. The last fact counts too, since an undo rewinds a stamp."""
    last = fact.state if (fact := inputs.facts.group(inputs.group.key)) else None
    succeeded = (
        each.fingerprint for each in (inputs.jobs.runs if inputs.jobs else ()) if each.state is JobState.SUCCEEDED
    )
    known = (*(each for state in (stamped, last) if state for each in state.migrated), *succeeded)
    return tuple(reversed(dict.fromkeys(reversed(known))))[-_MIGRATIONS_KEPT:]


def _as_offer(gated: Gated) -> GroupOffer:
    assert gated.release
    holds = tuple(GroupHold(each.why.reason.name, each.why.message, each.until) for each in gated.holds)
    return GroupOffer(gated.release, gated.since, holds, gated.rolls_at)
