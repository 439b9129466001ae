"""The outcomes in the file. Every read is one short query, so none keeps the WAL from being reused."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from datetime import UTC, datetime
from functools import partial

import structlog
from tenacity import wait_fixed

from tagwake.errors import Unavailable
from tagwake.model.outcome import KEPT_FOR
from tagwake.runtime.backoff import retrying
from tagwake.runtime.clock import Clock
from tagwake.topics import Consumer, Record, Stored, Topic, Wanted, milliseconds
from tagwake.topics.sqlite import tables
from tagwake.topics.sqlite.store import Store

_RETRY_SECONDS = 1
_ROWS_AT_ONCE = 20_000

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

    @property
    def complete_since(self) -> datetime | None:
        dropped = self._store.room.dropped_until
        return None if dropped is None else datetime.fromtimestamp((dropped + 1) / 1000, UTC)

    def scan(self, wanted: Wanted) -> AsyncGenerator[Sequence[Stored], None]:
        return self._scan(wanted, 1)

    def scan_backwards(self, wanted: Wanted) -> AsyncGenerator[Sequence[Stored], None]:
        return self._scan(wanted, -1)

    async def _scan(self, wanted: Wanted, step: int) -> AsyncGenerator[Sequence[Stored], None]:
        end, since = self._store.ends[Topic.OUTCOMES], milliseconds(wanted.since) if wanted.since else None
        start = await self._store.read(partial(tables.first_outcome, since=None if wanted.key else since))
        left, earliest = range(end if start is None else start, end)[::step], max(_oldest_kept(self._clock), since or 0)
        while left:
            offsets = left if wanted.key else left[:_ROWS_AT_ONCE]  # one key's are behind an index
            page = await self._store.read(partial(tables.read_outcomes, offsets=offsets, wanted=wanted, since=earliest))
            left = left[left.index(page[-1].offset) + 1 if len(page) == tables.PAGE else len(offsets) :]
            yield page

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
