"""The outcomes topic on a broker. It has no connection until it is used."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from contextlib import AbstractAsyncContextManager
from datetime import datetime

from tagwake.topics import Consumer, Record, Stored, Topic
from tagwake.topics.kafka.clients import unreachable
from tagwake.topics.kafka.consumer import KafkaConsumer
from tagwake.topics.kafka.scan import scan
from tagwake.topics.kafka.settings import KafkaSettings
from tagwake.topics.kafka.topics import ensure_topics
from tagwake.topics.kafka.writer import APPEND_SECONDS, KafkaWriter


class KafkaJournal:
    """Makes sure of the topic before its first append, and again after any failure."""

    def __init__(self, settings: KafkaSettings, writer: KafkaWriter) -> None:
        self._settings, self._writer = settings, writer
        self._is_sure, self._has_warned = False, False
        self._turn = asyncio.Lock()  # so that no append overtakes one that is making sure

    async def prepare(self) -> None:
        self._is_sure = False
        try:
            async with asyncio.timeout(APPEND_SECONDS):
                await ensure_topics(self._settings, [Topic.OUTCOMES], warn=not self._has_warned)
        except TimeoutError as error:
            raise unreachable(self._settings, error) from None
        self._is_sure = self._has_warned = True

    async def append(self, records: Sequence[Record]) -> None:
        async with self._turn:
            if not self._is_sure:
                await self.prepare()
            self._is_sure = False
            await self._writer.append(records)
            self._is_sure = True

    def scan(self, *, key: str | None = None, since: datetime | None = None) -> AsyncGenerator[Sequence[Stored], None]:
        return scan(self._settings, key, since)

    def consumer(self, name: str) -> AbstractAsyncContextManager[Consumer]:
        return KafkaConsumer(self._settings, name, self.prepare).running()
