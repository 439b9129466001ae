"""Helpers for the tests of journals."""

import asyncio

from aiohttp import web

from tagwake.topics import Record, Wanted
from tools.sandbox.process import free_port


class Received(list):
    """The events that were posted to its `url`."""

    @classmethod
    async def start(cls, sandbox):
        async def take(request):
            self.append(await request.json())
            return web.Response()

        self, port = cls(), free_port()
        self.url = f"http://127.0.0.1:{port}/"
        await (runner := web.ServerRunner(web.Server(take), shutdown_timeout=0.01)).setup()
        sandbox.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, "127.0.0.1", port).start()
        return self


def numbered(count, start=0):
    return [Record(f"key-{n % 40}", b"%d" % n) for n in range(start, start + count)]


def by_key(records):
    """Each key's values in order, which is all the order that several partitions keep."""
    values = {}
    for record in records:
        values.setdefault(record.key, []).append(record.value)
    return values


async def scanned(journal, **wanted):
    """What a scan finds. A scan backwards must find the same, with each key's in the opposite order."""
    found = [record async for piece in journal.scan(Wanted(**wanted)) for record in piece]
    backwards = [record async for piece in journal.scan_backwards(Wanted(**wanted)) for record in piece]
    assert by_key(reversed(backwards)) == by_key(found)
    return found


async def taken(consumer, count):
    records = []
    async with asyncio.timeout(60):
        while len(records) < count:
            records += await consumer.fetch(count - len(records))
    assert len(records) == count
    return records
