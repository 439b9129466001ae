"""What the tests of the SQLite log share."""

import asyncio
import contextlib
import sqlite3

from tagwake.topics import Record

DAY = 86_400


class Collected(list):
    apply = list.extend


@contextlib.asynccontextmanager
async def reading(log, topic, sink=None):
    sink = Collected() if sink is None else sink
    sink.reader = log.reader(topic, sink)
    sink.task = asyncio.create_task(sink.reader.run())
    try:
        await sink.reader.catch_up()
        yield sink
    finally:
        sink.task.cancel()
        await asyncio.gather(sink.task, return_exceptions=True)


async def records_of(log, topic):
    async with reading(log, topic) as sink:
        return list(sink)


async def values_of(log, topic):
    return [(each.key, each.value) for each in await records_of(log, topic)]


def numbered(count, value=b"x"):
    return [Record(f"key-{n}", value) for n in range(count)]


def query(folder, statement):
    with contextlib.closing(sqlite3.connect(folder / "tagwake.db")) as db, db:
        return db.execute(statement).fetchall()
