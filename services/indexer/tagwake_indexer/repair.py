"""The sweep's rules: the records that would make each topic say what the leader knows."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta

from tagwake.errors import BadInput
from tagwake.model.entry import Delta, Entry
from tagwake.model.release import ImageEvent, Release
from tagwake.model.site import Site
from tagwake.model.source import SourceKey
from tagwake.rules.deciding.candidate import policy_of
from tagwake.rules.indexing.streams import STREAM_ORIGIN, stream_key
from tagwake.rules.tables.tags import TagTable
from tagwake.rules.tables.triggers import TriggerCache
from tagwake.topics import Record
from tagwake.topics.views import EntryView, TagView, entry_record, image_record, problem_tombstone, tag_tombstone

UNUSED_FOR = timedelta(days=30)
# A tag in use is written again this often, so that its record's age says how long it has been unused.
_REFRESH = timedelta(days=1)


def sweep_entries(known: Mapping[str, Entry], topic: EntryView, listed: Callable[[str], bool]) -> Iterator[Record]:
    stored = topic.cache.entries
    for key, entry in known.items():
        if stored.get(key) != entry and listed(key):
            yield entry_record(key, Delta.SYNC if key in stored or key in topic.unreadable else Delta.ADDED, entry)
    for key in (stored.keys() | topic.unreadable.keys()) - known.keys():
        if listed(key):
            yield entry_record(key, Delta.DELETED, None)


def sweep_images(
    streams: Mapping[SourceKey, ImageEvent],
    topic: TagView,
    cache: TriggerCache,
    site: Site,
    listed: Callable[[str], bool],
    now: datetime,
) -> Iterator[Record]:
    table, wrong = topic.table, set()
    for source, event in streams.items():
        if (latest := table.latest(source)) is None or latest.event.image != event.image:
            wrong.add(source)
            yield image_record(replace(event, time=now))
    for release in table:
        source, age = release.source, now - release.appended
        if source in wrong:
            continue
        if release.event.origin == STREAM_ORIGIN and source not in streams and listed(stream_key(source)):
            yield tag_tombstone(source)
        elif age > _REFRESH and (source in streams or _is_used(release, cache, table)):
            yield image_record(release.dated())
        elif age > UNUSED_FOR:
            yield tag_tombstone(source)
        elif source in topic.buried:
            yield image_record(release.dated())
    for problem in table.problems():
        if not (site.polls(problem.source.repository) and cache.affected_by(problem.source)):
            yield problem_tombstone(problem.source)


def _is_used(release: Release, cache: TriggerCache, table: TagTable) -> bool:
    if cache.followers(release.source):
        return True
    repository = release.source.without_tag()
    for entry in map(cache.entries.__getitem__, cache.followers(repository)):
        for trigger in entry.triggers:
            with suppress(BadInput):
                if trigger.source and trigger.source.key == repository and (policy := policy_of(entry, trigger)):
                    if table.best(repository, policy) is release:
                        return True
    return False
