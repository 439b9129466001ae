"""The sweep: the records that would make each topic say what the leader knows."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime, timedelta

from tagwake.errors import BadInput
from tagwake.model.entry import Delta, Entry
from tagwake.model.release import ImageEvent
from tagwake.model.site import Site
from tagwake.rules.deciding.decide import policy_of
from tagwake.rules.indexing.streams import STREAM_ORIGIN, STREAMS
from tagwake.rules.tables.tags import Known, TagTable, split_tag
from tagwake.rules.tables.triggers import TriggerCache
from tagwake.topics import Record
from tagwake.topics.views import EntryView, TagView, entry_record, image_record

UNUSED_FOR = timedelta(days=30)
# A tag in use is written again this often, so that its record's age says how long it has been unused.
_REFRESH = timedelta(days=1)


def sweep_entries(known: Mapping[str, Entry], topic: EntryView, listed: Callable[[str], bool]) -> Iterator[Record]:
    stored = topic.cache.entries
    for key, entry in known.items():
        if (key in topic.damaged or stored.get(key) != entry) and listed(key):
            yield entry_record(key, Delta.SYNC if key in stored else Delta.ADDED, entry)
    for key in (stored.keys() | topic.damaged) - known.keys():
        if listed(key):
            yield entry_record(key, Delta.DELETED, None)


def sweep_images(
    streams: Mapping[str, ImageEvent],
    topic: TagView,
    cache: TriggerCache,
    site: Site,
    listed: Callable[[str], bool],
    now: datetime,
) -> Iterator[Record]:
    table, wrong = topic.table, set()
    for key, event in streams.items():
        if (latest := table.latest(key)) is None or latest.event.image != event.image:
            wrong.add(key)
            yield image_record(event.model_copy(update={"time": now}))
    for known in table:
        key, age = known.event.key, now - known.appended
        if key in wrong:
            continue
        stream = f"{STREAMS.resource}/{split_tag(known.event.name)[0]}"
        if known.event.origin == STREAM_ORIGIN and key not in streams and listed(stream):
            yield Record(key, None)
        elif age > _REFRESH and (key in streams or _is_used(known, cache, table)):
            yield image_record(known.dated())
        elif age > UNUSED_FOR:
            yield Record(key, None)
        elif key in topic.buried:
            yield image_record(known.dated())
    for problem in table.problems():
        if not (site.polls(problem.name) and cache.affected_by(f"DockerImage/{problem.name}")):
            yield Record(problem.key, None)


def _is_used(known: Known, cache: TriggerCache, table: TagTable) -> bool:
    if cache.followers(known.event.key):
        return True
    source = split_tag(known.event.key)[0]
    for entry in map(cache.entries.__getitem__, cache.followers(source)):
        for trigger in entry.triggers:
            with suppress(BadInput):
                if trigger.source and trigger.source.key == source and (policy := policy_of(entry, trigger)):
                    if table.best(trigger.source.name, policy) is known:
                        return True
    return False
