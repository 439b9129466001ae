"""The open file, and the one task that writes to it.

`open` claims the folder and starts that task. It takes all the appends that are waiting, commits them together in the
writer's thread, hands the records to the listeners, and only then answers the callers. So the order of appends is the
order on disk and at the listeners, and a caller that is cancelled changes none of that. Cleaning follows a commit, at
most once an hour, so an idle store has no timer. Scans have a thread and a connection of their own.

History gives way before the disk is full (`room.py`). If a write fails all the same, appends fail at once until a
trial write succeeds. Meanwhile rebuildable records still reach the listeners, so that no rollback waits for the disk,
and are stored afterwards. After damage all appends fail for good, and `watch` raises. Leaving `open` finishes the
waiting appends, closes the file and frees the folder.
"""

import asyncio
import contextlib
import sqlite3
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Self, TypeVar

import structlog

from tagwake.errors import Unavailable
from tagwake.model.base import Value
from tagwake.runtime.clock import Clock
from tagwake.runtime.metrics import TOPIC_REACHABLE
from tagwake.topics import ESSENTIAL_TOPICS, Record, Stored, Topic, milliseconds
from tagwake.topics.sqlite import tables
from tagwake.topics.sqlite.folder import Damaged, DiskFull, claimed, connect, explained
from tagwake.topics.sqlite.room import Room

_ANSWER_SECONDS = 10
_RETRY_SECONDS = 1
_LEAST_ROOM_BYTES = 2**20
_CLEAN_SECONDS = 3600
# After a long stop, the sweep must first rewrite the events that late ones have buried, and consumers must return.
_FIRST_CLEAN_SECONDS = 600

T = TypeVar("T")
Listener = Callable[[Sequence[Stored]], None]

log = structlog.get_logger()


class _Write(Value):
    topic: Topic
    records: Sequence[Record]
    offsets: Mapping[str, int]
    is_rebuildable: bool
    failure: asyncio.Future[str | None]


class Session:
    """A connection, and the thread in which it is used."""

    def __init__(self, file: Path, *, writes: bool) -> None:
        self._file, self._db = file, connect(file, writes=writes)
        self._thread = ThreadPoolExecutor(1, "sqlite")

    async def call(self, job: Callable[[sqlite3.Connection], T]) -> T:
        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, job, self._db)
        except (OSError, sqlite3.Error) as error:
            raise explained(self._file, error) from None

    def close(self) -> None:
        self._thread.shutdown()
        self._db.close()


class Store:
    """The open file's reads and writes, which the log and its journal share."""

    def __init__(self, file: Path, max_bytes: int, clock: Clock) -> None:
        self._clock, self.room = clock, Room(file.parent, max_bytes, clock)
        self._writing, self._reading = Session(file, writes=True), Session(file, writes=False)
        self.ends: dict[Topic, int] = {}
        self.listeners: dict[Topic, list[Listener]] = {topic: [] for topic in Topic}  # they must not raise
        self.consumers: list[str] = []  # those that are here now
        self.trouble: str | None = None  # why nothing can be written
        self.unsaved: dict[Topic, dict[str, Stored]] = {topic: {} for topic in Topic}  # by key, and in order
        self.between_commits = asyncio.Lock()
        self._waiting: list[_Write] = []
        self._wake, self._has_ended = asyncio.Event(), asyncio.Event()
        self._is_closing = False
        self._fatal: Exception | None = None
        self._clean_at = clock.monotonic() + _FIRST_CLEAN_SECONDS
        self._is_expiring = False

    @classmethod
    @contextlib.asynccontextmanager
    async def open(cls, folder: Path, max_bytes: int, clock: Clock) -> AsyncIterator[Self]:
        stack = contextlib.ExitStack()
        try:
            file = await asyncio.to_thread(stack.enter_context, claimed(folder))
            try:
                self = await asyncio.to_thread(cls, file, max_bytes, clock)
            except sqlite3.Error as error:
                raise explained(file, error) from None
            stack.callback(self._close)
            self.ends = await self.read(tables.ends)
            await self._writing.call(self.room.open)
            self._set_trouble(None)
            writer = asyncio.create_task(self._run())
            try:
                yield self
            finally:
                self._is_closing = True
                self._wake.set()
                await writer
        finally:
            await asyncio.to_thread(stack.close)

    async def write(
        self,
        topic: Topic,
        records: Sequence[Record],
        offsets: Mapping[str, int] | None = None,
        *,
        rebuildable: bool = False,
    ) -> None:
        """Write the records and these consumers' offsets, and return once they are on disk.

        Rebuildable records may be only in memory by then.
        """
        if self.trouble and rebuildable and not (self._fatal or self._is_closing):
            self._keep_unsaved(topic, records)
            return
        if self.trouble:
            raise Unavailable(self.trouble)
        if not (records or offsets):
            return
        write = _Write(topic, tuple(records), offsets or {}, rebuildable, asyncio.get_running_loop().create_future())
        self._waiting.append(write)
        self._wake.set()
        await asyncio.wait([write.failure], timeout=_ANSWER_SECONDS)
        if not write.failure.done():
            raise Unavailable(f"the disk of --data-dir has not answered in {_ANSWER_SECONDS} s")
        if failure := write.failure.result():
            raise Unavailable(failure)

    async def read(self, job: Callable[[sqlite3.Connection], T], *, on_writer_thread: bool = False) -> T:
        """Run a query in a thread, and return its result. With `on_writer_thread` it never waits for a scan."""
        try:
            return await (self._writing if on_writer_thread else self._reading).call(job)
        except Damaged as error:
            self._end(error)
            raise

    async def watch(self) -> None:
        """Wait until the store has failed for good, and raise that error."""
        await self._has_ended.wait()
        if self._fatal:
            raise self._fatal

    async def _run(self) -> None:
        try:
            while self._waiting or not self._is_closing:
                if not (self._waiting or self._is_expiring):
                    await self._wake.wait()
                self._wake.clear()
                if self._fatal:
                    return
                await self._round()
        except Exception as error:
            self._end(error)
        finally:
            self._set_trouble(self.trouble or "the log is closed")
            self._answer(len(self._waiting))

    async def _round(self) -> None:
        try:
            async with self.between_commits:
                await self._commit(list(self._waiting))
            await self._clean()
        except Unavailable as error:
            with contextlib.suppress(Unavailable):
                if isinstance(error, DiskFull) and await self._writing.call(self.room.use_spare):
                    return
            size = _size(each for write in self._waiting for each in write.records)
            self._set_trouble(str(error))
            failed, self._waiting = self._waiting, []
            for write in failed:
                if write.is_rebuildable:
                    self._keep_unsaved(write.topic, write.records)
                write.failure.set_result(None if write.is_rebuildable else self.trouble)
            log.error("cannot store anything; trying until it works", cause=self.trouble)
            await self._wait_for_room(_LEAST_ROOM_BYTES + 2 * size)

    async def _commit(self, writes: Sequence[_Write]) -> None:
        if not writes:
            return
        ends, offsets = dict(self.ends), {name: at for each in writes for name, at in each.offsets.items()}
        batches = [self._numbered(write.topic, write.records, ends) for write in writes]
        by_topic: dict[Topic, list[Stored]] = {}
        for write, batch in zip(writes, batches, strict=True):
            by_topic.setdefault(write.topic, []).extend(batch)
        await self._writing.call(partial(self._store, records=by_topic, offsets=offsets))
        self.ends = ends
        for write, batch in zip(writes, batches, strict=True):
            for listener in self.listeners[write.topic] if batch else ():
                listener(batch)
        self._answer(len(writes), succeeded=True)

    def _numbered(self, topic: Topic, records: Sequence[Record], ends: dict[Topic, int]) -> list[Stored]:
        """Give records their time and offsets, and move the topic's end past them."""
        time, start = milliseconds(self._clock.now()), ends[topic]
        ends[topic] += len(records)
        return [Stored(each.key, each.value, time, 0, offset) for offset, each in enumerate(records, start)]

    def _store(self, db: sqlite3.Connection, records: Mapping[Topic, list[Stored]], offsets: Mapping[str, int]) -> None:
        self.room.make(db, _size(each for some in records.values() for each in some))
        tables.write(db, records, offsets, self._clock.now())

    def _keep_unsaved(self, topic: Topic, records: Sequence[Record]) -> None:
        batch, unsaved = self._numbered(topic, records, self.ends), self.unsaved[topic]
        for record in batch:
            unsaved.pop(record.key, None)
            unsaved[record.key] = record
        for listener in self.listeners[topic]:
            listener(batch)

    async def _save_unsaved(self) -> None:
        """Store what is only in memory, and whatever comes meanwhile."""
        async with self.between_commits:
            while batch := {topic: list(each.values()) for topic, each in self.unsaved.items() if each}:
                await self._writing.call(partial(self._store, records=batch, offsets={}))
                for topic, saved in batch.items():
                    later = (each for each in self.unsaved[topic].values() if each.offset > saved[-1].offset)
                    self.unsaved[topic] = {each.key: each for each in later}

    def _answer(self, count: int, *, succeeded: bool = False) -> None:
        for write in self._waiting[:count]:
            write.failure.set_result(None if succeeded else self.trouble)
        del self._waiting[:count]

    async def _clean(self) -> None:
        """Compact the topics when that is due, or else expire one piece of the outcomes.

        Appends get a turn between the pieces.
        """
        now, consumers = self._clock.now(), list(self.consumers)
        if self._clock.monotonic() >= self._clean_at and not self._is_closing:
            self._clean_at, self._is_expiring = self._clock.monotonic() + _CLEAN_SECONDS, True
            await self._writing.call(lambda db: tables.compact(db, now, consumers))
        elif self._is_expiring:
            self._is_expiring = await self._writing.call(lambda db: tables.expire(db, now))

    async def _wait_for_room(self, size: int) -> None:
        """Wait until a trial write of this size succeeds, and then store what is unsaved.

        A small write that happens to fit is no recovery, since the next would fail again.
        """
        while not (self._is_closing or self._fatal):
            self._wake.clear()
            await self._clock.wait(self._wake, _RETRY_SECONDS)
            with contextlib.suppress(Unavailable):
                if not self._fatal:
                    await self._try_room(size)
                    await self._save_unsaved()
                    self._set_trouble(None)
                    log.info("the disk takes records again")
                    return

    async def _try_room(self, size: int) -> None:
        try:
            await self._writing.call(partial(tables.try_room, size=size))
        except DiskFull:
            await self._writing.call(partial(self.room.make, size=size))
            await self._writing.call(partial(tables.try_room, size=size))

    def _set_trouble(self, trouble: str | None) -> None:
        self.trouble = str(self._fatal) if self._fatal else trouble
        for topic in ESSENTIAL_TOPICS:
            TOPIC_REACHABLE.labels(topic).set(self.trouble is None)

    def _end(self, error: Exception) -> None:
        self._fatal = self._fatal or error
        self._set_trouble(str(error))
        self._has_ended.set()
        self._wake.set()

    def _close(self) -> None:
        # The last connection to close moves the WAL into the file, unless it only reads.
        for session in (self._writing, self._reading) if self._fatal else (self._reading, self._writing):
            session.close()


def _size(records: Iterable[Record | Stored]) -> int:
    return sum(len(each.key) + len(each.value or b"") for each in records)
