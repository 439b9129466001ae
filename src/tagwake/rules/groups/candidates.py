"""The versions that a group could take next, each with all that holds it."""

from collections.abc import Iterator, Sequence

from tagwake.errors import quoted
from tagwake.model.base import Value
from tagwake.model.entry import Entry
from tagwake.model.facts import MAX_MOVES
from tagwake.model.group import Group, GroupRelease
from tagwake.model.job import JobState
from tagwake.rules.decisions import Gated
from tagwake.rules.gates import min_age
from tagwake.rules.gates.group import Reasons
from tagwake.rules.gates.table import promotes
from tagwake.rules.groups import GroupInputs
from tagwake.rules.groups.before import JobStep, job_image, job_step
from tagwake.rules.groups.versions import Line, Version
from tagwake.rules.groups.weighing import merged, obstacles, rejected, stragglers, weigh_members, why_broken
from tagwake.rules.reasons import Hold, Reason
from tagwake.rules.releases.group import group_triggers


class GroupCandidate(Value):
    """A version, with all that holds it."""

    gated: Gated
    job: JobStep
    changes_nothing: bool = False
    only_pins: bool = False


def candidates_of(
    inputs: GroupInputs, group: Group, lines: Sequence[Line], versions: Sequence[Version], migrated: Sequence[str]
) -> Iterator[GroupCandidate]:
    """Yield the versions that the group could take: the complete ones, newest first, and then the newest others."""
    present = group.state.release if group.state else None
    versions = [each for each in versions if not (present and _is_within(each, present, lines))]
    if not versions:
        return
    sound = [each for each in inputs.members if not why_broken(each, group_triggers(each))]
    common = [hold for each in inputs.members for hold in obstacles(inputs, each, group_triggers(each))]
    common += stragglers(inputs, group.state, sound) if group.state else ()
    has_policy = any(each.policy for each in lines)
    takes_earlier = any(promotes(e.asked.rules) or (has_policy and min_age.KEY.of(e.asked.rules)) for e in sound)
    has_newer = False
    for version in filter(lambda each: each.is_complete, versions):
        candidate = _candidate(inputs, version, sound, common, migrated)
        holds = candidate.gated.holds
        if takes_earlier or not has_newer or _is_under_way(inputs, version, candidate):
            yield candidate
        if has_policy and holds and holds[0].why.reason is Reason.REJECTED:
            break  # a policy never works its way down
        has_newer |= not version.lacking
    newest = {each.digest for line in lines if (each := inputs.tags.followed(line.source.key, line.policy))}
    partial = (
        e for e in versions if not e.is_complete and not newest.isdisjoint(r.digest for r in e.releases.values())
    )
    for version in list(partial)[:MAX_MOVES]:
        since = min(each.moved or each.appended for each in version.releases.values())
        gated = Gated("", since, merged([_incomplete(version), *common]), release=version.release)
        yield GroupCandidate(gated, JobStep())


def _is_within(version: Version, present: GroupRelease, lines: Sequence[Line]) -> bool:
    """Whether a version has no image for any member that the present release lacks."""
    own = (each for line in lines if not line.is_for_job and (each := version.releases.get(line.source.key)))
    has = {(each.source, each.digest) for each in present.images}
    return all((each.source, each.digest) in has for each in own)


def _is_under_way(inputs: GroupInputs, version: Version, candidate: GroupCandidate) -> bool:
    """Whether a version stays on offer though a newer has come: the members run it already, or its Job has begun."""
    image, runs = job_image(inputs, version.release), inputs.jobs.runs if inputs.jobs else ()
    has_job = image is not None and any(
        e.fingerprint == image.fingerprint and e.state is not JobState.FAILED for e in runs
    )
    return has_job or candidate.only_pins


def _candidate(
    inputs: GroupInputs, version: Version, sound: Sequence[Entry], common: Sequence[Hold], migrated: Sequence[str]
) -> GroupCandidate:
    release = version.release
    weighed = weigh_members(inputs, release, sound)
    holds = [hold for each in weighed.changes for hold in each.holds]
    job = job_step(inputs, release, migrated) if inputs.before and not weighed.only_pins else JobStep()
    if job.rejections:
        holds = list(job.holds)
    elif inputs.rejects(release.fingerprints):
        holds = [rejected(inputs, release)]
    else:
        holds += [_incomplete(version)] if version.lacking and not weighed.only_pins else []
        holds += [*job.holds, *common]
    times = [each.rolls_at for each in weighed.changes if each.holds]
    rolls_at = max(filter(None, times)) if times and all(times) and all(each.until for each in holds) else None
    since = max(each.moved or each.appended for each in version.releases.values())
    return GroupCandidate(
        Gated("", since, merged(holds), rolls_at, release), job, not weighed.changes, weighed.only_pins
    )


def _incomplete(version: Version) -> Hold:
    if version.unread:
        failure = version.unread.failure
        return Hold(Reasons.VERSION_UNREADABLE.format(cause=failure) if failure else Reasons.VERSION_UNREAD.format())
    names = [f"{each.source.key.name}, for {each.followers[0][0].workload.short}" for each in version.lacking]
    more = f" and {len(names) - 3} more" if len(names) > 3 else ""
    return Hold(
        Reasons.INCOMPLETE.format(version=quoted(version.release.name), sources=", nor ".join(names[:3]) + more)
    )
