"""One suite that every journal passes."""

import asyncio
import json
from datetime import UTC, datetime, timedelta

import pytest

from tagwake.runtime.clock import Clock
from tagwake.status.history import read_history
from tagwake.topics import Stored, Wanted
from tagwake.topics.kafka import clients, scan
from tagwake.topics.kafka.log import KafkaLog
from tagwake.topics.kafka.settings import KafkaSettings
from tagwake.topics.memory_journal import MemoryJournal
from tagwake.topics.sqlite.log import SqliteLog
from tagwake.wire.history import HistoryQuery
from tests.integration.journals import by_key, numbered, scanned, taken
from tests.past import records as records_of
from tests.past import updated
from tests.support import at
from tools.bench.many_outcomes import fill
from tools.sandbox.process import until


@pytest.fixture(params=["memory", "kafka", "sqlite"])
async def journal(request, sandbox, brokers, name, tmp_path):
    if request.param == "kafka":
        log = await sandbox.enter_async_context(KafkaLog.connect(KafkaSettings(brokers=(brokers,), cluster=name)))
        made = log.outcomes
    elif request.param == "sqlite":
        made = (await sandbox.enter_async_context(SqliteLog.open(tmp_path))).outcomes
    else:
        made = MemoryJournal(Clock())
    await made.prepare()
    return made


async def test_a_scan_has_every_record_with_each_keys_in_order(journal):
    assert await scanned(journal) == []
    await journal.append(records := numbered(3000))
    found = await scanned(journal)
    assert by_key(found) == by_key(records)
    assert by_key(await scanned(journal, key="key-7")) == {"key-7": by_key(records)["key-7"]}
    assert await scanned(journal, key="kéy") == []
    assert set(by_key(await scanned(journal, key_part="y-3"))) == {"key-3", *(f"key-3{n}" for n in range(10))}
    assert max([len(piece) async for piece in journal.scan(Wanted())]) <= 1000


async def test_a_scan_since_a_time_starts_with_the_records_of_that_time(journal):
    await journal.append(numbered(100))
    last = max(each.milliseconds for each in await scanned(journal))
    since = datetime.fromtimestamp(last / 1000, UTC) + timedelta(milliseconds=2)
    await until(lambda: datetime.now(UTC) > since, "the clock to move")
    await journal.append(later := numbered(100, start=100))
    assert by_key(await scanned(journal, since=since)) == by_key(later)
    assert by_key(await scanned(journal, key="key-7", since=since)) == {"key-7": by_key(later)["key-7"]}
    assert await scanned(journal, since=since + timedelta(days=1)) == []
    assert len(await scanned(journal, since=datetime(1960, 1, 1, tzinfo=UTC))) == 200


async def test_a_scan_ends_where_the_journal_did_when_it_began(journal):
    await journal.append(numbered(2500))
    count = 0
    async for piece in journal.scan(Wanted()):
        count += len(piece)
        await journal.append(numbered(40))
    assert count == 2500


async def test_a_new_name_starts_at_the_end_and_a_known_one_where_it_committed(journal):
    await journal.append(numbered(50))
    async with journal.consumer("chat"):
        pass
    await journal.append(records := numbered(100, start=50))
    async with journal.consumer("chat") as consumer:
        first = await taken(consumer, 30)
        await consumer.commit(first[-1:])  # and so all before it
        await taken(consumer, 30)
    async with journal.consumer("chat") as consumer:
        assert by_key(first + await taken(consumer, 70)) == by_key(records)


async def test_each_name_gets_everything_and_knows_how_far_behind_it_is(journal):
    async with journal.consumer("one") as one, journal.consumer("two") as two:
        await journal.append(records := numbered(100))
        await one.commit(got := await taken(one, 100))
        assert by_key(got) == by_key(await taken(two, 100)) == by_key(records)
        await two.commit([])
        assert (await one.behind(), await two.behind()) == (0, 100)


async def test_a_fetch_that_is_cancelled_skips_nothing(journal):
    async with journal.consumer("chat") as consumer:
        got, records = [], numbered(200)
        for turns, record in enumerate(records):
            fetch = asyncio.create_task(consumer.fetch(3))
            await journal.append([record])
            for _ in range(turns % 7):
                await asyncio.sleep(0)
            fetch.cancel()
            await asyncio.wait([fetch])
            got += [] if fetch.cancelled() else fetch.result()
        assert by_key(got + await taken(consumer, 200 - len(got))) == by_key(records)


async def test_the_newest_outcomes_cost_the_same_however_many_there_are(journal, monkeypatch):
    made, make, costs = [], Stored._make, []
    monkeypatch.setattr(Stored, "_make", lambda row: made.append(row) or make(row))  # as SQLite reads a row
    monkeypatch.setattr(scan, "stored", lambda record: made.append(record) or clients.stored(record))
    monkeypatch.setattr(Wanted, "has_key", lambda _, key: made.append(key) or True)
    for count in (2_000, 18_000):
        await fill(journal, count)
        await journal.append(last := records_of(*(updated(1, count + n, at(n)) for n in range(10))))
        made.clear()
        answer = json.loads(await read_history(journal, HistoryQuery(limit=10), (), {}, datetime.now(UTC)))
        costs.append(len(made))
        assert answer["more"]
        assert len(answer["outcomes"]) == 10
        assert json.loads(last[-1].value) in answer["outcomes"]
    assert 0 < costs[1] <= costs[0]
