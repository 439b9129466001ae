"""The outcomes in the file. Every read is one short query, so none keeps the WAL from being reused."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from datetime import datetime
from functools import partial

import structlog
from tenacity import wait_fixed

from tagwake.errors import Unavailable
from tagwake.model.outcome import KEPT_FOR
from tagwake.runtime.backoff import retrying
from tagwake.runtime.clock import Clock
from tagwake.topics import Consumer, Record, Stored, Topic, milliseconds
from tagwake.topics.sqlite import tables
from tagwake.topics.sqlite.store import Store

_RETRY_SECONDS = 1

log = structlog.get_logger()


class SqliteJournal:
    """The Journal in the file.

    A record that is too old is not read, though its row may stay until the next cleaning.
    """

    def __init__(self, store: Store, clock: Clock) -> None:
        self._store, self._clock = store, clock
        self._grown = asyncio.Event()
        store.listeners[Topic.OUTCOMES].append(self._records_came)

    async def prepare(self) -> None:
        pass

    async def append(self, records: Sequence[Record]) -> None:
        await self._store.write(Topic.OUTCOMES, records)

    async def scan(
        self, *, key: str | None = None, since: datetime | None = None
    ) -> AsyncGenerator[Sequence[Stored], None]:
        end, earliest = self._store.ends[Topic.OUTCOMES], _oldest_kept(self._clock)
        start: int | None = 0
        key = key and key.encode(errors="replace").decode()  # SQLite takes no lone surrogate
        if since:
            earliest = max(earliest, milliseconds(since))
            if key is None:
                start = await self._store.read(partial(tables.first_outcome, since=earliest))
        while start is not None and start < end:
            read = partial(tables.read, topic=Topic.OUTCOMES, start=start, key=key, since=earliest)
            page = await self._store.read(read)
            start = page[-1].offset + 1 if len(page) == tables.PAGE else None
            if piece := [each for each in page if each.offset < end]:
                yield piece

    @contextlib.asynccontextmanager
    async def consumer(self, name: str) -> AsyncIterator[Consumer]:
        store = self._store
        store.consumers.append(name)
        try:
            end = store.ends[Topic.OUTCOMES]
            if (offset := await store.read(lambda db: tables.committed(db, name))) is None:
                await store.write(Topic.OUTCOMES, (), {name: (offset := end)})
            yield _SqliteConsumer(store, self._clock, self._grown, name, offset)
        finally:
            store.consumers.remove(name)

    def _records_came(self, _records: Sequence[Stored]) -> None:
        self._grown.set()
        self._grown.clear()


class _SqliteConsumer:
    def __init__(self, store: Store, clock: Clock, grown: asyncio.Event, name: str, offset: int) -> None:
        self._store, self._clock, self._grown, self._name = store, clock, grown, name
        self._position = self._committed = offset

    async def fetch(self, limit: int) -> Sequence[Stored]:
        until_read = retrying(self._clock.sleep, Unavailable, wait_fixed(_RETRY_SECONDS))
        page: Sequence[Stored] = ()
        while not page:
            page = await until_read(self._next_page, limit)
        return page

    async def _next_page(self, limit: int) -> Sequence[Stored]:
        """Wait for new records and returns them, or an empty page if they have all expired."""
        while self._position >= (end := self._store.ends[Topic.OUTCOMES]):
            await self._grown.wait()
        start, since = self._position, _oldest_kept(self._clock)
        page = await self._store.read(partial(tables.read, topic=Topic.OUTCOMES, start=start, limit=limit, since=since))
        if lost := (page[0].offset if page else end) - start:
            log.warning("outcomes expired before they were delivered", consumer=self._name, count=lost)
            if self._committed == start:
                self._committed += lost
        self._position = page[-1].offset + 1 if page else end
        return page

    async def commit(self, records: Sequence[Stored]) -> None:
        if records:
            offset = records[-1].offset + 1
            with contextlib.suppress(Unavailable):
                await self._store.write(Topic.OUTCOMES, (), {self._name: offset})
                self._committed = offset

    async def behind(self) -> int:
        return max(self._store.ends[Topic.OUTCOMES] - self._committed, 0)


def _oldest_kept(clock: Clock) -> int:
    return milliseconds(clock.now() - KEPT_FOR)
