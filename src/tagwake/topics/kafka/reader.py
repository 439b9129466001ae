"""Reads a topic from its beginning, alone or as a member of the reactors' group, and knows when it has caught up.

`run` is a loop of sessions, each with a new consumer. In a session one task fetches records for the sink, and another
checks every few seconds that the reader is at the end of the topic that it began; that check sets `caught_up` and
answers `catch_up`. A rebalance resets the sink, and reads the new partitions from their beginning. An error, or a topic
that was replaced, ends the session: the sink is reset, missing topics are created, and the next one starts after a
pause. A broker that is merely away only clears `ready`. Cancelling `run` resets the sink and leaves the group.
"""

import asyncio
import re
import time
from typing import Any

import structlog
from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener
from aiokafka.errors import KafkaError, TopicAuthorizationFailedError

from tagwake.errors import TagwakeError, Unavailable
from tagwake.runtime.backoff import backoff
from tagwake.runtime.clock import SYSTEM_CLOCK
from tagwake.runtime.metrics import MISSING_RIGHTS, TOPIC_LAG, TOPIC_REACHABLE
from tagwake.runtime.service import together
from tagwake.topics import Sink, Topic
from tagwake.topics.kafka.clients import never_create_topics, stop_consumer, stored
from tagwake.topics.kafka.probes import Beginnings, EmptyTails, Span
from tagwake.topics.kafka.settings import KafkaSettings
from tagwake.topics.kafka.topics import ensure_topics

CHECK_SECONDS = 2
_CHECK_TIMEOUT = 5
_SESSION_MS = 10_000
_STALL_SECONDS = 1
# A check shares its connection with the fetches, so a longer wait would make every `catch_up` slower.
_FETCH_WAIT_MS = 500


log = structlog.get_logger()


class _Replaced(Unavailable):
    def __init__(self) -> None:
        super().__init__("the topic was deleted or truncated")


class KafkaReader(ConsumerRebalanceListener):  # type: ignore[misc]
    """Keeps a sink equal to a topic, or to this member's share of it, through rebalances and outages."""

    def __init__(self, settings: KafkaSettings, topic: Topic, sink: Sink, shared: bool, label: str = "") -> None:
        self._settings, self._topic, self._sink, self._shared = settings, topic, sink, shared
        self._label = label or topic  # in logs and metrics
        self.caught_up = asyncio.Event()
        self.refusal: str | None = None
        self._consumer: Any = None
        self._is_reachable = False
        self._failures = 0
        self._check_now = asyncio.Event()
        self._waiting: list[asyncio.Event] = []
        self._partitions: list[Any] | None = None  # a new list for each assignment; None between them
        self._beginnings, self._tails = Beginnings(), EmptyTails()
        self._next: dict[Any, int] = {}
        self._committed: dict[Any, int] = {}
        TOPIC_REACHABLE.labels(self._label).set_function(lambda: self._is_reachable)

    @property
    def ready(self) -> bool:
        return self.caught_up.is_set() and self._is_reachable

    async def catch_up(self) -> None:
        self._waiting.append(done := asyncio.Event())
        self._check_now.set()
        await done.wait()

    async def run(self) -> None:
        while True:
            try:
                await self._attempt()
            except (KafkaError, Unavailable, OSError) as error:
                self._is_reachable = False
                log.warning("reading the topic again", topic=self._label, cause=str(error) or type(error).__name__)
            await asyncio.sleep(backoff(self._failures, 0.2, 3))
            self._failures += 1

    async def on_partitions_revoked(self, revoked: object = ()) -> None:
        self.caught_up.clear()
        self._partitions, self._next, self._committed = None, {}, {}
        self._beginnings, self._tails = Beginnings(), EmptyTails()
        self._sink.reset()

    async def on_partitions_assigned(self, assigned: Any) -> None:
        # No heartbeat is sent while this runs, so it only rewinds. Committed offsets are never used.
        await self.on_partitions_revoked()
        for partition in assigned:
            self._consumer.seek(partition, 0)
        self._partitions = list(assigned)
        self._check_now.set()

    async def _attempt(self) -> None:
        if self._failures:
            await self._ensure(warn=True)
        await self._session()

    async def _ensure(self, *, warn: bool) -> None:
        await ensure_topics(self._settings, warn=warn)

    def _subscribe(self, name: str) -> None:
        self._consumer.subscribe([name], listener=self if self._shared else None)

    def _reached_end(self) -> None:
        self._failures = 0
        self.caught_up.set()

    async def _session(self) -> None:
        self._consumer = consumer = AIOKafkaConsumer(
            **self._settings.connection,
            group_id=self._settings.group if self._shared else None,
            enable_auto_commit=False,
            auto_offset_reset="earliest",
            isolation_level="read_committed",
            session_timeout_ms=_SESSION_MS,
            heartbeat_interval_ms=500,  # also how soon a rebalance is noticed
            fetch_max_bytes=2**22,
            fetch_max_wait_ms=_FETCH_WAIT_MS,
            # The fetcher's own timer. Each answer wakes it anyway, so one that fires sooner only costs CPU.
            consumer_timeout_ms=2 * _FETCH_WAIT_MS,
            metadata_max_age_ms=5_000,  # a group that formed while its topic was missing must notice its return
        )
        if not self._settings.creates_topics:
            never_create_topics(consumer._client)
        self._subscribe(self._settings.topic(self._topic))
        try:
            async with asyncio.timeout(3 * _SESSION_MS / 1000):
                await consumer.start()
            if not self._shared:
                await self.on_partitions_assigned(consumer.assignment())
            await together(self._fetch(), self._check())
        finally:
            await self.on_partitions_revoked()
            await stop_consumer(consumer)

    async def _fetch(self) -> None:
        while True:
            for partition, records in (await self._consumer.getmany(timeout_ms=60_000, max_records=1000)).items():
                batch = list(map(stored, records))
                if batch[0].offset < self._next.get(partition, 0):
                    raise _Replaced
                self._beginnings.note(partition, batch[0])
                self._next[partition] = batch[-1].offset + 1
                self._sink.apply(batch)
            await asyncio.sleep(0)  # buffered records come without a pause, which would starve the heartbeat

    async def _check(self) -> None:
        """Check again and again whether this reader is at the end of the same topic that it began."""
        while True:
            self._check_now.clear()
            if (partitions := self._partitions) is not None:
                try:
                    async with asyncio.timeout(_CHECK_TIMEOUT):
                        await self._check_once(partitions)
                except (KafkaError, TimeoutError):
                    if partitions is self._partitions:
                        await self._diagnose()
            await SYSTEM_CLOCK.wait(self._check_now, CHECK_SECONDS)

    async def _check_once(self, partitions: list[Any]) -> None:
        consumer, waiting, seen = self._consumer, list(self._waiting), dict(self._next)
        exists = consumer.partitions_for_topic(self._settings.topic(self._topic))
        if not exists or consumer.assignment() != set(partitions):
            raise _Replaced
        ends = await consumer.end_offsets(partitions) if partitions else {}
        self._is_reachable = True
        if any(ends[partition] < offset for partition, offset in seen.items()):
            raise _Replaced
        await self._reach(ends)
        if partitions is not self._partitions:
            return
        self._reached_end()
        if await self._beginnings.replaced(consumer):
            raise _Replaced
        for done in waiting:
            self._waiting.remove(done)
            done.set()
        if self._shared and ends and ends != self._committed:
            await consumer.commit(ends)  # only so that ordinary lag tools work
            self._committed = ends

    async def _reach(self, ends: dict[Any, int]) -> None:
        """Wait until no record before these offsets is still to come."""
        consumer, tails = self._consumer, self._tails
        before, since = None, time.monotonic()
        while True:
            unread = tails.unread({key: Span(await consumer.position(key), end) for key, end in ends.items()})
            TOPIC_LAG.labels(self._label).set(sum(span.end - span.position for span in unread.values()))
            if not unread:
                return
            if unread != before:
                before, since = unread, time.monotonic()
            elif time.monotonic() - since > _STALL_SECONDS:
                await tails.probe(consumer, unread)
                since = time.monotonic()
            await asyncio.sleep(0.01)

    async def _diagnose(self) -> None:
        """Find out why a check failed: the broker may be away, the topic gone, or this reader merely far behind."""
        try:
            await self._ensure(warn=False)
        except Unavailable as error:
            if self._is_reachable:
                log.warning("lost touch with the broker", topic=self._label, cause=str(error))
            self._is_reachable = False
        else:
            self._check_now.set()


class OptionalReader(KafkaReader):
    """Reads a topic that tagwake can do without: the facts topic, or a peer's.

    It makes sure of its topic before each session. A refusal, which for an essential topic ends the process, is logged
    once and shown in `refusal` and in a metric, and the reader goes on trying.
    """

    def __init__(self, settings: KafkaSettings, topic: Topic, sink: Sink, *, is_peer: bool = False) -> None:
        super().__init__(settings, topic, sink, shared=False, label=f"{settings.cluster}.{topic}" if is_peer else topic)
        self._is_peer, self._has_warned = is_peer, False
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
        if not self._has_warned:
            self._has_warned = True
            log.warning("cannot use a topic", topic=self._label, effect="gates that need it wait", cause=cause)
        self.refusal, self._is_reachable = cause, True  # the broker has answered
        self._missing.set(1)
        self._sink.reset()
        await asyncio.sleep(backoff(self._failures, 0.2, 30))
