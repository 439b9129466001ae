"""The outcomes of `tagwake run` with neither a broker nor a disk: the newest few, for as long as the process lasts."""

import asyncio
import contextlib
import itertools
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from datetime import UTC, datetime

import structlog

from tagwake.model.outcome import KEPT_FOR
from tagwake.runtime.clock import Clock
from tagwake.runtime.loop import in_pieces
from tagwake.topics import Consumer, Record, Stored, Wanted, milliseconds

MAX_OUTCOMES = 20_000  # a push to 10,000 workloads, and their health

log = structlog.get_logger()


class MemoryJournal:
    """The Journal in memory. Past its limit it drops the oldest records, even if a consumer has not had them."""

    def __init__(self, clock: Clock, limit: int = MAX_OUTCOMES) -> None:
        self._clock = clock
        self.kept: deque[Stored] = deque(maxlen=limit)
        self.end = 0
        self.complete_since = clock.now()  # it has every outcome that came after this
        self.committed: dict[str, int] = {}
        self.grown = asyncio.Event()

    @property
    def start(self) -> int:
        return self.end - len(self.kept)

    async def prepare(self) -> None:
        pass

    async def append(self, records: Sequence[Record]) -> None:
        now = milliseconds(self._clock.now())
        for offset, record in enumerate(records, self.end):
            if len(self.kept) == self.kept.maxlen:
                self.complete_since = datetime.fromtimestamp((self.kept[0].milliseconds + 1) / 1000, UTC)
            self.kept.append(Stored(record.key, record.value, now, 0, offset))
        self.end += len(records)
        self._expire()
        self.grown.set()
        self.grown.clear()

    def scan(self, wanted: Wanted) -> AsyncGenerator[Sequence[Stored], None]:
        return self._scan(list(self.kept), wanted)

    def scan_backwards(self, wanted: Wanted) -> AsyncGenerator[Sequence[Stored], None]:
        return self._scan(list(reversed(self.kept)), wanted)

    async def _scan(self, records: list[Stored], wanted: Wanted) -> AsyncGenerator[Sequence[Stored], None]:
        earliest = milliseconds(max(filter(None, (wanted.since, self._clock.now() - KEPT_FOR))))
        async for piece in in_pieces(records):
            yield [each for each in piece if wanted.has_key(each.key) and each.milliseconds >= earliest]

    @contextlib.asynccontextmanager
    async def consumer(self, name: str) -> AsyncIterator[Consumer]:
        self.committed.setdefault(name, self.end)
        yield _MemoryConsumer(self, name)

    def _expire(self) -> None:
        oldest = milliseconds(self._clock.now() - KEPT_FOR)
        while self.kept and self.kept[0].milliseconds < oldest:
            self.kept.popleft()


class _MemoryConsumer:
    def __init__(self, journal: MemoryJournal, name: str) -> None:
        self._journal, self._name = journal, name
        self._position = journal.committed[name]

    async def fetch(self, limit: int) -> Sequence[Stored]:
        journal = self._journal
        while max(self._position, journal.start) >= journal.end:
            await journal.grown.wait()
        if (lost := journal.start - self._position) > 0:
            log.warning("outcomes were dropped before they were delivered", consumer=self._name, count=lost)
        skipped = max(self._position - journal.start, 0)
        records = list(itertools.islice(journal.kept, skipped, skipped + limit))
        self._position = records[-1].offset + 1
        return records

    async def commit(self, records: Sequence[Stored]) -> None:
        if records:
            self._journal.committed[self._name] = records[-1].offset + 1

    async def behind(self) -> int:
        return self._journal.end - max(self._journal.committed[self._name], self._journal.start)
