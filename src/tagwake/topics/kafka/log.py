"""The log's topics on a broker.

`connect` makes sure of the essential topics, and gives each topic a writer of its own, so that a slow or refused one
never holds up another. A writer connects on its first append. Leaving `connect` drops whatever is unsent and waits for
the writers' connections to close. Readers are not owned here: each lasts as long as the task that runs it.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Sequence
from typing import Self

from tagwake.topics import ESSENTIAL_TOPICS, Reader, Record, Sink, Topic
from tagwake.topics.kafka.journal import KafkaJournal
from tagwake.topics.kafka.optional import OptionalReader
from tagwake.topics.kafka.reader import KafkaReader
from tagwake.topics.kafka.settings import KafkaSettings
from tagwake.topics.kafka.topics import ensure_topics
from tagwake.topics.kafka.writer import KafkaWriter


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

    async def append(self, topic: Topic, records: Sequence[Record]) -> None:
        await self._writers[topic].append(records)
