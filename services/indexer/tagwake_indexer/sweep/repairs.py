"""The sweep's rules. For one key, each gives the record that would make its topic match the leader's cache."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from tagwake.indexing.streams import STREAM_ORIGIN, stream_key
from tagwake.model.arrivals import ARRIVALS, arrivals_key
from tagwake.model.base import replace
from tagwake.model.config import IndexerConfig
from tagwake.model.entry import Delta
from tagwake.model.release import RegistryProblem
from tagwake.model.source import REGISTRY, SourceKey
from tagwake.rules.policies import Policy, by_arrival
from tagwake.topics import Record
from tagwake.topics.views import (
    EntryView,
    TagView,
    arrivals_record,
    entry_record,
    image_record,
    problem_tombstone,
    tag_tombstone,
)
from tagwake_indexer.leader.cache import LeaderCache
from tagwake_indexer.leader.picks import current_arrivals

REMEMBERED_FOR = timedelta(days=30)
UNUSED_FOR = timedelta(days=30)
# A tag in use is written again this often, so that its record's age says how long it has been unused.
_REFRESH = timedelta(days=1)


def repair_entry(key: str, cache: LeaderCache, topic: EntryView) -> Record | None:
    """Return the record that adds, corrects or deletes a workload's entry, or None if none is needed."""
    entry, stored = cache.triggers.entries.get(key), topic.cache.entries.get(key)
    is_there = stored is not None or key in topic.unreadable
    if not cache.covers(key):
        return None
    if entry is None:
        deleted = cache.deleted.get(key)
        return entry_record(key, Delta.DELETED, deleted) if is_there or topic.deleted.get(key) != deleted else None
    return None if entry.says_the_same(stored) else entry_record(key, Delta.SYNC if is_there else Delta.ADDED, entry)


def forgotten(cache: LeaderCache, now: datetime) -> list[str]:
    """Return the keys of the deleted workloads that are remembered no longer: too old, or no longer watched."""
    return [
        key
        for key, entry in cache.deleted.items()
        if not (
            key.startswith(cache.watched) and (gone := entry.observed.deletion) and now - gone.time < REMEMBERED_FOR
        )
    ]


def repair_tag(source: SourceKey, cache: LeaderCache, topic: TagView, is_used: bool, now: datetime) -> Record | None:
    """Return the record that restores, refreshes or expires a tag, or None if none is needed."""
    in_stream, release = cache.streams.event(source), topic.table.latest(source)
    if in_stream and (release is None or release.event.image != in_stream.image):
        return image_record(replace(in_stream, time=now))
    if release is None:
        return None
    if release.event.origin == STREAM_ORIGIN and in_stream is None and cache.covers(stream_key(source)):
        return tag_tombstone(source)
    age = now - release.appended
    if age > _REFRESH and (in_stream or is_used):
        return image_record(release.dated())
    if age > UNUSED_FOR:
        return tag_tombstone(source)
    return image_record(release.dated()) if source in topic.buried else None


def repair_problem(problem: RegistryProblem, cache: LeaderCache, config: IndexerConfig) -> Record | None:
    """Return a tombstone for a problem whose source is no longer followed or polled, and otherwise None."""
    source = problem.source
    is_followed = cache.triggers.is_followed(source) or cache.triggers.is_followed(source.without_tag())
    return None if is_followed and config.polls(source.repository) else problem_tombstone(source)


def repair_arrivals(
    changed: Iterable[SourceKey], cache: LeaderCache, topic: TagView, *, may_drop: bool
) -> list[Record]:
    """Update the cached arrivals of the `changed` repositories, and return the records that the topic lacks.

    With `may_drop`, a pattern that nobody follows any more is dropped, and so starts afresh.
    """
    for repository in changed:
        for policy in _followed(repository, cache):
            if (arrivals := current_arrivals(repository, policy, cache, topic.table)).recent:
                cache.arrivals[arrivals.key] = arrivals
    records = []
    for key in {*cache.arrivals, *topic.table.arrivals, *(each for each in topic.buried if each.kind == ARRIVALS)}:
        repository = SourceKey(REGISTRY, key.repository)
        if may_drop and key not in (
            arrivals_key(repository, each.arrivals_pattern) for each in _followed(repository, cache)
        ):
            cache.arrivals.pop(key, None)
        if key in topic.buried or topic.table.arrivals.get(key) != cache.arrivals.get(key):
            records.append(arrivals_record(key, cache.arrivals.get(key)))
    return records


def _followed(repository: SourceKey, cache: LeaderCache) -> list[Policy]:
    return list(filter(None, map(by_arrival, cache.triggers.rules(repository))))
