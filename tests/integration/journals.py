"""Helpers for the tests of journals."""

import asyncio

from tagwake.topics import Record


def numbered(count, start=0):
    return [Record(f"key-{n % 40}", b"%d" % n) for n in range(start, start + count)]


def by_key(records):
    """Each key's values in order, which is all the order that several partitions keep."""
    values = {}
    for record in records:
        values.setdefault(record.key, []).append(record.value)
    return values


async def scanned(journal, **options):
    return [record async for piece in journal.scan(**options) for record in piece]


async def taken(consumer, count):
    records = []
    async with asyncio.timeout(60):
        while len(records) < count:
            records += await consumer.fetch(count - len(records))
    assert len(records) == count
    return records
