import json

from tagwake.indexing.streams import stream_key
from tagwake.model.base import replace
from tagwake.model.config import IndexerConfig
from tagwake.model.entry import Delta
from tagwake.topics import Stored
from tagwake.topics.views import EntryView, TagView, entry_record, image_record
from tagwake.wire.images import image_document
from tagwake_indexer.leader.cache import LeaderCache
from tagwake_indexer.sweep.repairs import repair_entry, repair_problem, repair_tag
from tests.support import D1, D2, R, at, deployment, entry_of, image_event, registry_problem

DAY = 86_400
ENTRY = entry_of(deployment(f"web={R}:prod\nlog={R} semver:*", {"web": "a", "log": "b"}))


def fed(view, *records):
    view.apply([Stored(r.key, r.value, int(at(100).timestamp() * 1000), 0, n) for n, r in enumerate(records)])
    return view


def knowing(*entries, listed=True):
    cache = LeaderCache(listed=("",) if listed else ())
    for entry in entries:
        cache.triggers.put(entry.key, entry)
    return cache


def swept(*records, days=0, streams=None, listed=True):
    cache, view = knowing(ENTRY, listed=listed), fed(TagView(), *map(image_record, records))
    for source, event in (streams or {}).items():
        cache.streams.update(stream_key(source), [event])
    used = ("prod", "1.1.0")
    found = [repair_tag(each.source, cache, view, each.tag in used, at(100 + days * DAY)) for each in view.table]
    found += [repair_problem(each, cache, IndexerConfig(polled=("*",))) for each in view.table.problems()]
    return {record.key.partition("/")[2]: record.value and json.loads(record.value) for record in found if record}


def test_a_late_event_that_compaction_would_keep_is_covered_by_the_winner_with_its_own_time():
    winner, late = image_event(f"{R}:prod", D2, at(20)), image_event(f"{R}:prod", D1, at(10))
    assert swept(late, winner) == {}
    assert swept(winner, late) == {f"{R}:prod": image_document(winner)}


def test_tags_unused_for_thirty_days_go_and_the_used_are_refreshed():
    events = [image_event(f"{R}:{tag}", D1, at(-400 * DAY)) for tag in ("prod", "1.0.0", "1.1.0", "dev")]
    assert swept(*events) == {}
    assert swept(*events, days=29).keys() == {f"{R}:prod", f"{R}:1.1.0"}
    assert {name for name, value in swept(*events, days=31).items() if value is None} == {f"{R}:1.0.0", f"{R}:dev"}


def test_a_deleted_stream_goes_only_if_its_namespace_was_listed():
    event = replace(image_event("shop/web:prod", f"{R}@{D1}"), origin="stream")
    assert swept(event) == {"shop/web:prod": None}
    assert swept(event, listed=False) == swept(event, streams={event.source: event}) == {}


def test_a_problem_that_nobody_follows_goes():
    assert swept(*(registry_problem(name, "x") for name in (f"{R}:prod", "r.example/x:1"))) == {"r.example/x:1": None}


def test_entries_are_mended_only_within_what_was_listed():
    stale = entry_of(deployment(f"web={R}:old"))
    topic = fed(EntryView(), entry_record(stale.key, Delta.ADDED, stale))

    def repairs(cache, listed=True):
        record = repair_entry(stale.key, knowing(*cache.values(), listed=listed), topic)
        return [record.type] if record else []

    assert (repairs({stale.key: stale}), repairs({stale.key: ENTRY}), repairs({})) == ([], ["Sync"], ["Deleted"])
    assert repairs({}, listed=False) == []
    topic.apply([Stored(stale.key, b"junk", 0, 0, 9)])
    assert repairs({stale.key: stale}) == ["Sync"]
