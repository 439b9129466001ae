"""Appends through one idempotent producer, which is replaced after any failure."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Sequence
from typing import Any, Self

from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError

from tagwake.errors import Unavailable
from tagwake.topics import Reader, Record, Sink, Topic
from tagwake.topics.kafka.reader import KafkaReader
from tagwake.topics.kafka.settings import KafkaSettings
from tagwake.topics.kafka.topics import ensure_topics

APPEND_SECONDS = 5


class KafkaLog:
    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings
        self._producer: Any = None
        self._sending = asyncio.Lock()  # concurrent send() calls can reorder under backpressure
        self._closing: set[asyncio.Task[None]] = set()

    @classmethod
    @contextlib.asynccontextmanager
    async def connect(cls, settings: KafkaSettings) -> AsyncIterator[Self]:
        await ensure_topics(settings)
        self = cls(settings)
        try:
            yield self
        finally:
            self._discard(self._producer)
            await asyncio.gather(*self._closing)

    def reader(self, topic: Topic, sink: Sink, *, shared: bool = False) -> Reader:
        return KafkaReader(self._settings, topic, sink, shared)

    async def append(self, topic: Topic, records: Sequence[Record]) -> None:
        name, producer, acks = self._settings.topic(topic), None, []
        try:
            async with asyncio.timeout(APPEND_SECONDS):
                async with self._sending:
                    producer = self._producer or await self._start()
                    for key, value, kind in records:
                        headers = [("type", kind.encode())] if kind else None
                        acks.append(await producer.send(name, value, key.encode(), headers=headers))
                for ack in acks:
                    await ack
        except (KafkaError, OSError) as error:
            # A failed batch leaves a gap in the sequence numbers, and a stuck one would be retried for ever.
            self._discard(producer)
            raise Unavailable(f"the broker did not take the records for {name} ({type(error).__name__})") from None
        finally:
            for ack in acks:
                if not ack.cancel() and not ack.cancelled():
                    ack.exception()

    async def _start(self) -> Any:
        self._producer = producer = AIOKafkaProducer(
            **self._settings.connection, enable_idempotence=True, max_batch_size=2**18
        )
        try:
            await producer.start()
        except BaseException:
            self._discard(producer)
            raise
        return producer

    def _discard(self, producer: Any) -> None:
        if producer is not None and producer is self._producer:
            self._producer = None
            self._closing.add(task := asyncio.create_task(_abort(producer)))
            task.add_done_callback(self._closing.discard)


async def _abort(producer: Any) -> None:
    """stop() alone flushes, which never ends during an outage; the library has no public way to drop batches."""
    if sender := producer._sender.sender_task:
        sender.cancel()
        await producer.client.close()
        await asyncio.wait([sender], timeout=APPEND_SECONDS)
    with contextlib.suppress(KafkaError, TimeoutError):
        await asyncio.wait_for(producer.stop(), 1)
    await producer.client.close()
