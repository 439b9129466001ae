"""How the memory of `newest:` moves on: by a first list, by hooks and announcements, and by what a later list adds."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from tagwake.model.arrivals import Arrivals, Seen
from tagwake.model.base import replace
from tagwake.model.release import Release

MAX_SEEN = 50_000
MAX_RECENT = 50
MAX_AT_ONCE = 20  # new tags in one poll; each one's build time costs up to three requests
_SPARE = 1_000  # deleted tags that are always kept, however few are listed
_INSTANT = timedelta(microseconds=1)
_WAY_OUT = "push again, or name the right one: tagwake announce REPOSITORY:TAG@DIGEST"


class Build(NamedTuple):
    """A tag that a list has for the first time."""

    tag: str
    digest: str
    time: datetime | None


def after_first_list(arrivals: Arrivals, matching: Collection[str], asked: datetime) -> Arrivals:
    """Begin with the first list. What was reported before is forgotten: an unreported tag may have come later."""
    if len(matching) > MAX_SEEN:
        return _too_many(arrivals)
    return Arrivals(arrivals.repository, arrivals.pattern, asked, Seen().with_tags(matching))


def after_reports(arrivals: Arrivals, matching: Iterable[Release]) -> Arrivals:
    """Note the tags that hooks have reported. Else a later repeat would become the first, after compaction."""
    times = {each.tag: arrivals.appeared(each) for each in matching if each.tag not in arrivals.recent}
    reported = {tag: time for tag, time in times.items() if time}
    if not reported:
        return arrivals
    after = _with_recent(arrivals, reported)
    if arrivals.looked is None and len(after.seen) > MAX_SEEN:  # with no list, nothing tells which are gone
        return replace(after, seen=Seen())
    return after


def is_new(arrivals: Arrivals, tag: str) -> bool:
    """Whether no list has had this tag before. A hook may have reported it already."""
    return tag not in arrivals.undecided and tag not in arrivals.seen


def after_builds(arrivals: Arrivals, builds: Sequence[Build], asked: datetime) -> Arrivals:
    """Add the tags that one list has brought. Those that no hook reported appear now, in the order of their builds."""
    tags, recent = [each.tag for each in builds], arrivals.recent
    if any(time > asked and tag not in tags and tag not in arrivals.seen for tag, time in recent.items()):
        return _with_seen(arrivals, tags)  # a push that came after the list has been reported meanwhile
    reported = [each for each in builds if each.tag in recent]
    rival = max(reported, key=lambda each: recent[each.tag], default=None)
    # A tag whose hook was lost must not overtake one that was pushed after it.
    later = [each for each in builds if each not in reported and not (rival and _gives_way(each, rival))]
    later.sort(key=lambda each: (each.time or asked, each.tag))
    if not all(_gives_way(each, later[-1]) for each in later):
        unclear = sorted(each.tag for each in later)
        cause = f"{_in_words(unclear)} appeared in one poll, and their build times are equal, fixed or missing"
        return _undecided(_with_seen(arrivals, set(tags) - set(unclear)), unclear, cause)
    start = max([asked, *recent.values()])
    times = {each.tag: start + number * _INSTANT for number, each in enumerate(later, 1)}
    return _with_seen(_with_recent(arrivals, times) if times else arrivals, tags)


def after_unasked(arrivals: Arrivals, tags: Collection[str]) -> Arrivals:
    """Add new tags whose builds were not read: hooks have reported them all, or they are over `MAX_AT_ONCE`."""
    unreported = sorted(tag for tag in tags if tag not in arrivals.recent)
    after = _with_seen(arrivals, (tag for tag in tags if tag in arrivals.recent))
    cause = f"{len(tags):,} tags appeared in one poll, and only {MAX_AT_ONCE} are ordered by their builds"
    return _undecided(after, unreported, cause) if unreported else after


def needs_pruning(arrivals: Arrivals, listed: int) -> bool:
    """Whether to forget deleted tags. They are kept for long: one that a list left out by mistake would be new."""
    return len(arrivals.seen) > min(2 * listed + _SPARE, MAX_SEEN)


def after_pruning(arrivals: Arrivals, matching: Collection[str]) -> Arrivals:
    if len(matching) > MAX_SEEN:
        return _too_many(arrivals)
    return replace(arrivals, seen=Seen().with_tags(tag for tag in matching if tag not in arrivals.undecided))


def _gives_way(one: Build, other: Build) -> bool:
    return one.digest == other.digest or bool(one.time and other.time and one.time < other.time)


def _with_seen(arrivals: Arrivals, tags: Iterable[str]) -> Arrivals:
    return replace(arrivals, seen=arrivals.seen.with_tags(tags))


def _with_recent(arrivals: Arrivals, times: Mapping[str, datetime]) -> Arrivals:
    """Add tags with their times. A later tag ends any doubt about those before it."""
    in_order = sorted({**arrivals.recent, **times}.items(), key=lambda item: (item[1], item[0]))
    retired = [tag for tag, _ in in_order[:-MAX_RECENT]]
    after = replace(arrivals, recent=dict(in_order[-MAX_RECENT:]))
    if arrivals.undecided and in_order[-1][0] in times:
        retired += arrivals.undecided
        after = replace(after, undecided=(), doubt=None)
    return _with_seen(after, retired)


def _undecided(arrivals: Arrivals, tags: Sequence[str], cause: str) -> Arrivals:
    """Note tags whose order is not known. They stay out of `seen`, so that an announcement can still name one."""
    after = _with_seen(arrivals, (*arrivals.undecided, *tags[MAX_RECENT:]))
    doubt = f"{cause}, so it is not known which is the newest; {_WAY_OUT}"
    return replace(after, undecided=tuple(tags[:MAX_RECENT]), doubt=doubt)


def _too_many(arrivals: Arrivals) -> Arrivals:
    doubt = f"more than {MAX_SEEN:,} tags match, so polls cannot tell which are new; delete old tags"
    return Arrivals(arrivals.repository, arrivals.pattern, recent=arrivals.recent, doubt=doubt)


def _in_words(tags: Sequence[str]) -> str:
    return f"{', '.join(tags[:3])} and {len(tags) - 3} more" if len(tags) > 3 else " and ".join(tags)
