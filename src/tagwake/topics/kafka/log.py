"""The log's topics on a broker.

`connect` makes sure of the essential topics, and gives each topic a writer of its own, so that a slow or refused one
never holds up another. A writer connects on its first append. Leaving `connect` drops whatever is unsent and waits for
the writers' connections to close. Readers are not owned here: each lasts as long as the task that runs it.
"""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager
from datetime import datetime
from typing import Self

from tagwake.topics import ESSENTIAL_TOPICS, Consumer, Reader, Record, Sink, Stored, Topic, Wanted
from tagwake.topics.kafka.clients import unreachable
from tagwake.topics.kafka.consumer import KafkaConsumer
from tagwake.topics.kafka.reader import KafkaReader, OptionalReader
from tagwake.topics.kafka.scan import scan
from tagwake.topics.kafka.settings import KafkaSettings
from tagwake.topics.kafka.topics import ensure_topics
from tagwake.topics.kafka.writer import APPEND_SECONDS, KafkaWriter


class KafkaLog:
    """The Log that outlives a process, and that several processes can share."""

    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings
        self._writers = {topic: KafkaWriter(settings, topic) for topic in Topic}
        self.outcomes = KafkaJournal(settings, self._writers[Topic.OUTCOMES])

    @classmethod
    @contextlib.asynccontextmanager
    async def connect(cls, settings: KafkaSettings) -> AsyncIterator[Self]:
        await ensure_topics(settings)
        self = cls(settings)
        try:
            yield self
        finally:
            await asyncio.gather(*(writer.aclose() for writer in self._writers.values()))

    def reader(self, topic: Topic, sink: Sink, *, shared: bool = False) -> Reader:
        if topic in ESSENTIAL_TOPICS:
            return KafkaReader(self._settings, topic, sink, shared)
        return OptionalReader(self._settings, topic, sink)

    def peer_reader(self, peer: str, sink: Sink) -> Reader:
        return OptionalReader(self._settings.model_copy(update={"cluster": peer}), Topic.TRIGGERS, sink, is_peer=True)

    async def append(self, topic: Topic, records: Sequence[Record], *, rebuildable: bool = False) -> None:
        await self._writers[topic].append(records)


class KafkaJournal:
    """The outcomes topic on a broker, with no connection until it is used.

    It makes sure of the topic before its first append, and again after any failure.
    """

    complete_since: datetime | None = None  # tagwake gives the topic no limit of size

    def __init__(self, settings: KafkaSettings, writer: KafkaWriter) -> None:
        self._settings, self._writer = settings, writer
        self._is_prepared, self._has_warned = False, False
        self._lock = asyncio.Lock()  # so that no append overtakes one that is making sure

    async def prepare(self) -> None:
        self._is_prepared = False
        try:
            async with asyncio.timeout(APPEND_SECONDS):
                await ensure_topics(self._settings, [Topic.OUTCOMES], warn=not self._has_warned)
        except TimeoutError as error:
            raise unreachable(self._settings, error) from None
        self._is_prepared = self._has_warned = True

    async def append(self, records: Sequence[Record]) -> None:
        async with self._lock:
            if not self._is_prepared:
                await self.prepare()
            self._is_prepared = False
            await self._writer.append(records)
            self._is_prepared = True

    def scan(self, wanted: Wanted) -> AsyncGenerator[Sequence[Stored], None]:
        return scan(self._settings, wanted, backwards=False)

    def scan_backwards(self, wanted: Wanted) -> AsyncGenerator[Sequence[Stored], None]:
        return scan(self._settings, wanted, backwards=True)

    def consumer(self, name: str) -> AbstractAsyncContextManager[Consumer]:
        return KafkaConsumer(self._settings, name, self.prepare).running()
