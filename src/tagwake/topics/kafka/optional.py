"""Reads a topic that tagwake can do without: the facts topic, or a peer's.

It lives as any reader does, but makes sure of its topic before each session. A refusal, which for an essential topic
ends the process, is told once and shown in a metric, and the reader goes on trying.
"""

import asyncio
import re

import structlog
from aiokafka.errors import TopicAuthorizationFailedError

from tagwake.errors import TagwakeError, Unavailable
from tagwake.runtime.backoff import backoff
from tagwake.runtime.metrics import MISSING_RIGHTS, TOPIC_LAG, TOPIC_REACHABLE
from tagwake.topics import Sink, Topic
from tagwake.topics.kafka.reader import KafkaReader
from tagwake.topics.kafka.settings import KafkaSettings
from tagwake.topics.kafka.topics import ensure_topics

log = structlog.get_logger()


class OptionalReader(KafkaReader):
    """Says in `refusal` why it cannot catch up."""

    def __init__(self, settings: KafkaSettings, topic: Topic, sink: Sink, *, is_peer: bool = False) -> None:
        super().__init__(settings, topic, sink, shared=False, label=f"{settings.cluster}.{topic}" if is_peer else topic)
        self._is_peer, self._was_told = is_peer, False
        self._missing = MISSING_RIGHTS.labels(f"{self._label} topic")

    async def run(self) -> None:
        try:
            await super().run()
        finally:  # a peer's reader ends with the leader's term, and must leave no alert behind
            self._missing.set(0)
            TOPIC_LAG.remove(self._label)
            TOPIC_REACHABLE.remove(self._label)

    async def _attempt(self) -> None:
        try:
            await self._ensure(warn=self.refusal is None)
            await self._session()
        except Unavailable:
            raise
        except TopicAuthorizationFailedError:
            await self._refused(f"no ACL allows Read on the topic {self._settings.topic(self._topic)}")
        except TagwakeError as error:
            await self._refused(str(error))

    async def _ensure(self, *, warn: bool) -> None:
        await ensure_topics(self._settings, [self._topic], warn=warn, are_own=not self._is_peer)

    def _subscribe(self, name: str) -> None:
        # By name, a consumer would have the broker auto-create the topic if it were deleted, and uncompacted.
        self._consumer.subscribe(pattern=f"^{re.escape(name)}$")

    def _reached_end(self) -> None:
        if self.refusal:
            log.info("the topic can now be read", topic=self._label)
        self.refusal = None
        self._missing.set(0)
        super()._reached_end()

    async def _refused(self, cause: str) -> None:
        if not self._was_told:
            self._was_told = True
            log.warning("cannot use a topic", topic=self._label, effect="gates that need it wait", cause=cause)
        self.refusal, self._in_touch = cause, True  # the broker has answered
        self._missing.set(1)
        self._sink.reset()
        await asyncio.sleep(backoff(self._failures, 0.2, 30))
