"""What the SQLite log does beyond the suites that every log passes: restarts, cleaning, order and a failing disk."""

import asyncio
import contextlib
import threading
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from structlog.testing import capture_logs

from tagwake.errors import Unavailable
from tagwake.status.history import read_history
from tagwake.topics import Record, Topic
from tagwake.topics.sqlite import tables
from tagwake.topics.sqlite.log import SqliteLog
from tagwake.wire.history import History, HistoryQuery
from tests.integration.journals import scanned
from tests.unit.topics.sqlite.support import DAY, Collected, numbered, query, reading, records_of, values_of
from tools.sandbox.clock import MovableClock
from tools.sandbox.process import until

START = datetime(2026, 1, 1, tzinfo=UTC)


@pytest.fixture
def clock():
    return MovableClock(START)


@pytest.fixture
def opened(tmp_path, clock):
    return lambda: SqliteLog.open(tmp_path, clock)


@pytest.fixture
async def log(sandbox, opened):
    return await sandbox.enter_async_context(opened())


async def cleaned(log, clock, seconds):
    """Cleaning follows a write, and comes before the next."""
    clock.skip(seconds)
    for _ in range(2):
        await log.append(Topic.FACTS, [Record("tick", b"")])
    await until(lambda: not log._store._is_expiring, "the outcomes to expire")


@contextlib.asynccontextmanager
async def stalled(log, *, writer):
    """Keeps a thread busy, as a slow disk would."""
    go = threading.Event()
    job = asyncio.create_task(log._store.read(lambda _: go.wait(), on_writer_thread=writer))
    await asyncio.sleep(0)
    try:
        yield
    finally:
        go.set()
        await job


async def on_writer(log, statement):
    return await log._store.read(lambda db: db.execute(statement).fetchall(), on_writer_thread=True)


async def test_a_restart_gives_the_same_records_with_their_times_and_offsets(opened, clock):
    async with opened() as log, reading(log, Topic.IMAGES) as live:
        for value in (b"1", b"", b"3", None):
            await log.append(Topic.IMAGES, [Record("tag", value)])
            clock.skip(60)
    async with opened() as log:
        assert await records_of(log, Topic.IMAGES) == live
    assert [each.milliseconds / 1000 - START.timestamp() for each in live] == [0, 60, 120, 180]


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("topic", list(Topic))
async def test_offsets_go_on_after_every_record_has_been_dropped(opened, clock, tmp_path, topic, count):
    async with opened() as log:
        await log.append(topic, numbered(count, None))
        await cleaned(log, clock, 91 * DAY)
    assert query(tmp_path, f"SELECT * FROM {topic} WHERE key != 'tick'") == []
    async with opened() as log:
        await log.append(topic, [Record("next", b"x")])
        assert (await records_of(log, topic))[-1].offset == count + (2 if topic is Topic.FACTS else 0)


async def test_images_are_only_replaced_by_a_record_that_is_past_the_lag(log, clock):
    await log.append(Topic.IMAGES, [Record("tag", b"first"), Record("tag", b"winner"), Record("gone", b"x")])
    clock.skip(10 * DAY)
    await log.append(Topic.IMAGES, [Record("tag", b"late"), Record("gone", None)])
    await cleaned(log, clock, 2 * DAY)
    assert [value for _, value in await values_of(log, Topic.IMAGES)] == [b"winner", b"x", b"late", None]
    await cleaned(log, clock, 2 * DAY)
    assert await values_of(log, Topic.IMAGES) == [("tag", b"late")]


async def test_after_a_long_stop_the_sweep_has_time_to_rewrite_a_buried_winner(opened, clock):
    async with opened() as log:
        await log.append(Topic.IMAGES, [Record("tag", b"winner"), Record("tag", b"late")])
    clock.skip(30 * DAY)
    async with opened() as log:
        await cleaned(log, clock, 60)
        assert len(await records_of(log, Topic.IMAGES)) == 2


async def test_a_reader_that_starts_among_writes_ends_with_each_keys_last_value(log):
    await log.append(Topic.TRIGGERS, numbered(3000))
    wanted = dict.fromkeys((each.key for each in numbered(3000)), b"x")

    async def write():
        for n in range(20):
            records = [Record(f"key-{n}", None), Record(f"key-{2999 - n}", b"y"), Record(f"key-{100 + n}", b"z")]
            await log.append(Topic.TRIGGERS, records)
            wanted.update((each.key, each.value) for each in records)

    writing = asyncio.create_task(write())
    async with reading(log, Topic.TRIGGERS) as sink:
        assert not writing.done()
        await writing
    assert {each.key: each.value for each in sink} == wanted
    assert [each.offset for each in sink] == sorted({each.offset for each in sink})


async def test_appends_that_come_together_share_a_commit_and_keep_their_order_across_topics(log):
    statements, both = [], Collected()
    await log._store.read(lambda db: db.set_trace_callback(statements.append), on_writer_thread=True)
    async with reading(log, Topic.TRIGGERS, both), reading(log, Topic.IMAGES, one := Collected()):
        one.apply = both.extend
        topics = [Topic.TRIGGERS, Topic.IMAGES] * 50
        await asyncio.gather(*(log.append(topic, [each]) for topic, each in zip(topics, numbered(100), strict=True)))
    assert [each.key for each in both] == [each.key for each in numbered(100)]
    assert statements.count("COMMIT") == 1
    assert await on_writer(log, "SELECT * FROM pragma_synchronous, pragma_journal_mode") == [(2, "wal")]


async def test_a_cancelled_append_leaves_the_disk_and_the_readers_in_agreement(opened):
    async with opened() as log, reading(log, Topic.IMAGES) as live:
        for turns, record in enumerate(numbered(40)):
            append = asyncio.create_task(log.append(Topic.IMAGES, [record]))
            for _ in range(turns % 8):
                await asyncio.sleep(0)
            append.cancel()
            await asyncio.wait([append])
        await log.append(Topic.IMAGES, [Record("last", b"x")])
    async with opened() as log:
        assert await records_of(log, Topic.IMAGES) == live
    assert len(live) > 30


async def test_nobody_hears_of_a_record_before_the_disk_has_it(log):
    async with reading(log, Topic.IMAGES) as live:
        async with stalled(log, writer=True):
            append = asyncio.create_task(log.append(Topic.IMAGES, numbered(1)))
            await scanned(log.outcomes)
            await log._store.read(tables.ends)  # the loop, and the other thread, go on
            assert (append.done(), live) == (False, [])
        await append
        assert len(live) == 1


async def test_a_sink_that_fails_ends_its_own_reader_and_nothing_else(log):
    async with reading(log, Topic.IMAGES) as broken, reading(log, Topic.IMAGES) as sound:
        broken.apply = lambda _: 1 / 0
        await log.append(Topic.IMAGES, numbered(2))
        with pytest.raises(ZeroDivisionError):
            await broken.task
        assert len(sound) == 2


async def test_a_full_disk_is_told_once_takes_nothing_and_recovers_by_itself(log, clock, tmp_path):
    await log.append(Topic.IMAGES, [Record("before", b"x")])
    await on_writer(log, "PRAGMA max_page_count = 30")
    async with reading(log, Topic.IMAGES) as live:
        with capture_logs() as lines:
            for records in (numbered(100, bytes(4000)), numbered(1), numbered(1)):
                with pytest.raises(Unavailable, match=f"the disk of {tmp_path} is full; make room"):
                    await log.append(Topic.IMAGES, records)
                await until(lambda: clock._pending, "the next trial")
                clock.skip(1)
            assert not live.reader.ready
            await on_writer(log, "PRAGMA max_page_count = 100000")
            await until(lambda: clock.skip(1) or live.reader.ready, "the recovery")
        await log.append(Topic.IMAGES, [Record("after", b"x")])
    assert [each["log_level"] for each in lines] == ["error", "info"]
    assert [(each.key, each.offset) for each in live] == [("before", 0), ("after", 1)]
    assert await records_of(log, Topic.IMAGES) == live


async def test_outcomes_expire_after_ninety_days_and_their_space_is_used_again(log, clock):
    sizes = []
    for _ in range(3):
        await log.outcomes.append(numbered(1200, bytes(800)))
        sizes.append((await on_writer(log, "PRAGMA page_count"))[0][0])
        await cleaned(log, clock, 89 * DAY)
        assert len(await scanned(log.outcomes)) == 1200
        clock.skip(2 * DAY)
        assert await scanned(log.outcomes) == []
        await cleaned(log, clock, 0)
    assert max(sizes) < 1.05 * sizes[0]
    assert not clock._pending


async def test_a_consumer_is_told_of_outcomes_that_expired_unread(log, clock):
    async with log.outcomes.consumer("chat") as consumer:
        await log.outcomes.append(numbered(5))
        await cleaned(log, clock, 91 * DAY)
        await log.outcomes.append([Record("new", b"x")])
        with capture_logs() as lines:
            assert [each.key for each in await consumer.fetch(10)] == ["new"]
        assert ([each["count"] for each in lines], await consumer.behind()) == ([5], 1)


async def test_only_a_consumer_that_stays_away_for_a_week_is_forgotten(opened, clock):
    async with opened() as log, log.outcomes.consumer("kept"), log.outcomes.consumer("removed"):
        await log.outcomes.append(numbered(5))
    clock.skip(30 * DAY)
    async with opened() as log:
        async with log.outcomes.consumer("kept"):
            await cleaned(log, clock, DAY)
        await cleaned(log, clock, 6 * DAY)
        async with log.outcomes.consumer("kept") as kept, log.outcomes.consumer("removed") as removed:
            assert (await kept.behind(), await removed.behind()) == (5, 0)


async def test_a_scan_since_a_time_misses_nothing_where_the_clock_was_set_back(log, clock):
    for key, seconds in (("a", 100), ("b", -90), ("c", 50)):
        clock.skip(seconds)
        await log.outcomes.append([Record(key, b"x")])
    assert [each.key for each in await scanned(log.outcomes, since=START + timedelta(seconds=30))] == ["a", "c"]


async def test_scans_use_indexes_and_hold_up_no_append(log, clock):
    await log.outcomes.append(numbered(20_000))
    clock.skip(60)
    async with stalled(log, writer=False):
        await log.outcomes.append(numbered(3))
    steps = []
    await log._store.read(lambda db: db.set_progress_handler(lambda: steps.append(1), 1000))
    for options, count in (({"key": "key-1"}, 2), ({"since": clock.now()}, 3), ({"key": "\ud800"}, 0)):
        assert len(await scanned(log.outcomes, **options)) == count
    assert len(steps) <= 1  # thousands of SQLite's instructions


async def test_history_gives_way_at_the_limit_and_says_since_when_it_is_whole(tmp_path, clock):
    async with SqliteLog.open(tmp_path, clock, max_bytes=2**22) as log:
        for _ in range(20):
            await log.outcomes.append(numbered(500, bytes(1000)))
            clock.skip(60)
        await log.append(Topic.IMAGES, numbered(100, bytes(10_000)))
        kept, since = await scanned(log.outcomes), log.outcomes.complete_since
        assert await log._store.read(tables.size) <= 2**22
        assert 500 <= len(kept) < 4000
        assert [each.offset for each in kept] == list(range(10_000 - len(kept), 10_000))
        assert 0 < kept[0].milliseconds / 1000 - since.timestamp() < 60
    async with SqliteLog.open(tmp_path, clock) as log:
        assert log.outcomes.complete_since == since
        answer = await read_history(log.outcomes, HistoryQuery(at=START), (), {}, clock.now())
        assert History.model_validate_json(answer).complete_since == since


async def test_a_file_that_is_past_the_limit_already_loses_only_what_it_must(tmp_path, opened, clock):
    async with opened() as log:
        await log.outcomes.append(numbered(10_000, bytes(1000)))
    async with SqliteLog.open(tmp_path, clock, max_bytes=2**20) as log:
        await log.append(Topic.IMAGES, numbered(1))
        assert len(await scanned(log.outcomes)) == 9_500


async def test_what_a_restart_would_find_again_reaches_readers_without_a_disk_and_is_stored_later(opened, clock):
    async with opened() as log, reading(log, Topic.TRIGGERS) as early:
        await on_writer(log, "PRAGMA query_only = ON")
        for value in (b"1", b"2"):
            await log.append(Topic.TRIGGERS, numbered(2, value), rebuildable=True)
        with pytest.raises(Unavailable):
            await log.append(Topic.IMAGES, numbered(1))
        assert (len(early), await records_of(log, Topic.TRIGGERS)) == (4, early[2:])
        await on_writer(log, "PRAGMA query_only = OFF")
        await until(lambda: clock.skip(1) or early.reader.ready, "the recovery")
    async with opened() as log:
        assert await records_of(log, Topic.TRIGGERS) == early[2:]


async def test_a_failure_that_is_no_want_of_room_costs_no_history(log, clock):
    await log.outcomes.append(numbered(2000, bytes(1000)))
    async with reading(log, Topic.IMAGES) as live:
        for _ in range(3):
            await on_writer(log, "PRAGMA query_only = ON")
            with pytest.raises(Unavailable):
                await log.append(Topic.IMAGES, numbered(1))
            await on_writer(log, "PRAGMA query_only = OFF")
            await until(lambda: clock.skip(1) or live.reader.ready, "the recovery")
            await log.outcomes.append(numbered(2000, bytes(1000)))
    assert len(await scanned(log.outcomes)) == 8000


@pytest.mark.parametrize(("total", "free"), [(0, 0), (30, 28), (1000, 20)], ids=["unknown", "small", "nearly full"])
async def test_history_is_kept_in_what_room_there_is_without_a_spare(opened, monkeypatch, total, free):
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(total=total * 2**20, free=free * 2**20))
    async with opened() as log:
        for _ in range(4):
            await log.outcomes.append(numbered(500, bytes(1000)))
        assert len(await scanned(log.outcomes)) == 2000
