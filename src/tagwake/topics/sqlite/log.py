"""The topics in a folder that one process owns.

A reader that starts is given the file's records page by page, with commits going on between the pages. With the last
page it becomes a listener of the store, so it misses no record and gets none twice. From then on its sink has a record
before that record's `append` returns. Its `run` fails if the file turns out to be damaged.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Sequence
from functools import partial
from pathlib import Path
from typing import Self

from tagwake.errors import BadInput
from tagwake.runtime.clock import SYSTEM_CLOCK, Clock
from tagwake.runtime.service import until_first
from tagwake.topics import Reader, Record, Sink, Stored, Topic
from tagwake.topics.sqlite import DEFAULT_MAX_BYTES, tables
from tagwake.topics.sqlite.journal import SqliteJournal
from tagwake.topics.sqlite.store import Store


class SqliteLog:
    """The Log that outlives its process, and needs no broker."""

    def __init__(self, store: Store, clock: Clock) -> None:
        self._store = store
        self.outcomes = SqliteJournal(store, clock)

    @classmethod
    @contextlib.asynccontextmanager
    async def open(
        cls, folder: Path, clock: Clock = SYSTEM_CLOCK, max_bytes: int = DEFAULT_MAX_BYTES
    ) -> AsyncIterator[Self]:
        async with Store.open(folder, max_bytes, clock) as store:
            yield cls(store, clock)

    async def append(self, topic: Topic, records: Sequence[Record], *, rebuildable: bool = False) -> None:
        await self._store.write(topic, records, rebuildable=rebuildable)

    def reader(self, topic: Topic, sink: Sink, *, shared: bool = False) -> Reader:
        return _SqliteReader(self._store, topic, sink)

    def peer_reader(self, peer: str, sink: Sink) -> Reader:
        raise BadInput(f"--peer {peer} needs --brokers")


class _SqliteReader:
    def __init__(self, store: Store, topic: Topic, sink: Sink) -> None:
        self._store, self._topic, self._sink = store, topic, sink
        self.caught_up = asyncio.Event()
        self.refusal: str | None = None

    @property
    def ready(self) -> bool:
        """Whether it has caught up, and the store can write. Until it can, gated releases wait."""
        return self.caught_up.is_set() and self._store.trouble is None

    async def run(self) -> None:
        await until_first(self._follow(), self._store.watch())

    async def catch_up(self) -> None:
        await self.caught_up.wait()

    async def _follow(self) -> None:
        failed: asyncio.Future[None] = asyncio.get_running_loop().create_future()

        def listen(records: Sequence[Stored]) -> None:
            try:
                if not failed.done():
                    self._sink.apply(records)
            except Exception as error:
                failed.set_exception(error)

        store, start = self._store, 0
        while True:
            async with store.between_commits:
                page = await store.read(partial(tables.read, topic=self._topic, start=start), on_writer_thread=True)
                self._sink.apply(page)
                if len(page) < tables.PAGE:
                    self._sink.apply(list(store.unsaved[self._topic].values()))
                    store.listeners[self._topic].append(listen)
                    break
            start = page[-1].offset + 1
        self.caught_up.set()
        try:
            await failed
        finally:
            store.listeners[self._topic].remove(listen)
