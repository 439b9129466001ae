"""Reads the outcomes topic for one name, from the offsets that its group has committed.

Entering makes sure of the topic and, for a new name, commits every partition's end. From then on a partition without
an offset is read from its beginning: it has been added, or the topic was created again. A task then runs sessions, each
with a new member of the group, and one member has all the partitions. Every few seconds it checks that the offsets are
still there, since a broker drops them with their topic, and commits what could not be committed before. An error ends
the session, and the next starts after a pause. A broker that is merely away does not. Leaving gives up the partitions.
"""

import asyncio
import contextlib
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from typing import Any, Self

import structlog
from aiokafka import ConsumerRebalanceListener, TopicPartition
from aiokafka.coordinator.protocol import ConsumerProtocolMemberAssignment, ConsumerProtocolMemberMetadata
from aiokafka.errors import (
    CommitFailedError,
    ConsumerStoppedError,
    GroupAuthorizationFailedError,
    KafkaError,
    TopicAuthorizationFailedError,
    UnknownTopicOrPartitionError,
)

from tagwake.errors import TagwakeError, Unavailable
from tagwake.runtime.backoff import backoff
from tagwake.runtime.clock import SYSTEM_CLOCK
from tagwake.topics import Stored, Topic
from tagwake.topics.kafka.clients import ANSWER_SECONDS, committed_offsets, reading_errors, started_consumer, stored
from tagwake.topics.kafka.settings import KafkaSettings

_CHECK_SECONDS = 5
_MEMBER = {
    "session_timeout_ms": 8_000,
    "heartbeat_interval_ms": 1_000,
    "max_poll_interval_ms": 2**31 - 1,  # a caller whose target is dead does not fetch, and no other could do better
    "fetch_max_wait_ms": 1_000,
    "consumer_timeout_ms": 2_000,
    "max_partition_fetch_bytes": 2**18,
    "metadata_max_age_ms": 30_000,  # how soon an added partition is read
}

log = structlog.get_logger()


class AllToOne:
    """An assignor that gives one member every partition, so that it sees all of a push. Who has them keeps them."""

    name = "tagwake-all-to-one"

    def __init__(self) -> None:
        self._has_them = False

    def metadata(self, topics: Sequence[str]) -> Any:
        return ConsumerProtocolMemberMetadata(0, list(topics), bytes([self._has_them]))

    def assign(self, cluster: Any, members: Mapping[str, Any]) -> dict[str, Any]:
        chosen = max(members, key=lambda member: (members[member].user_data, member))
        everything = [(each, sorted(cluster.partitions_for_topic(each) or ())) for each in members[chosen].subscription]
        return {
            each: ConsumerProtocolMemberAssignment(0, everything if each == chosen else [], b"") for each in members
        }

    def on_assignment(self, assignment: Any) -> None:
        self._has_them = bool(assignment.partitions())


class KafkaConsumer(ConsumerRebalanceListener):  # type: ignore[misc]
    """The Consumer on Kafka.

    It hands out each record at least once, and a rebalance that leaves it the partitions repeats none.
    """

    def __init__(self, settings: KafkaSettings, name: str, prepare: Callable[[], Awaitable[None]]) -> None:
        self._settings, self._prepare = settings, prepare
        self._topic, self._group = settings.topic(Topic.OUTCOMES), settings.notifier_group(name)
        self._member: Any = None
        self._assigned: list[TopicPartition] | None = None  # a new list for each assignment
        self._reading = False  # the member has the partitions, and stands where it should in each
        self._failure: Exception | None = None  # that `fetch` met, and that ends the session
        self._refusal: TagwakeError | None = None
        self._changed, self._check_now, self._joined = asyncio.Event(), asyncio.Event(), asyncio.Event()
        self._lock = asyncio.Lock()
        self._handed: deque[Stored] = deque()  # and not done with, without their values
        self._done: dict[int, int] = {}  # by partition, the offset to commit
        self._ends: dict[int, int] = {}
        self._task: asyncio.Task[None]

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[Self]:
        await self._prepare()
        with reading_errors(self._settings, self._topic, self._group):
            is_new = await self._start_at_the_end()
        self._task = task = asyncio.create_task(self._run())
        task.add_done_callback(lambda _: self._changed.set())
        try:
            if is_new:  # once the group has a member, a twin that also found the name new cannot move its offsets
                await SYSTEM_CLOCK.wait(self._joined, ANSWER_SECONDS)
            yield self
        finally:
            task.cancel()
            await asyncio.wait([task])

    async def fetch(self, limit: int) -> Sequence[Stored]:
        while True:
            if self._task.done():
                self._task.result()
            if self._refusal:
                raise TagwakeError(str(self._refusal))
            if not self._reading:
                self._changed.clear()
                await self._changed.wait()
            elif records := await self._take(limit):
                self._handed.extend(each._replace(value=None) for each in records)
                for each in records:
                    self._ends[each.partition] = max(self._ends.get(each.partition, 0), each.offset + 1)
                return records

    async def commit(self, records: Sequence[Stored]) -> None:
        if not records or (last := records[-1]._replace(value=None)) not in self._handed:
            return  # from a topic that is gone, or from before another member had the partitions
        while True:
            each = self._handed.popleft()
            self._done[each.partition] = max(self._done.get(each.partition, 0), each.offset + 1)
            if each == last:
                break
        if self._reading:
            try:
                async with asyncio.timeout(_CHECK_SECONDS), self._lock:
                    await self._save(self._member, self._assigned or [])
            except (KafkaError, OSError, Unavailable):
                self._check_now.set()

    async def behind(self) -> int:
        return sum(max(0, end - self._done.get(number, end)) for number, end in self._ends.items())

    async def on_partitions_revoked(self, revoked: object = ()) -> None:
        self._assigned, self._reading = None, False

    async def on_partitions_assigned(self, assigned: Any) -> None:
        self._assigned = sorted(assigned)
        if assigned:
            self._member.pause(*assigned)
        elif self._member.partitions_for_topic(self._topic):  # so another member has them
            self._forget()
        self._check_now.set()

    async def _start_at_the_end(self) -> bool:
        """Commit each partition's end if the group has no offsets, and return whether it had none."""
        async with started_consumer(self._settings, group_id=self._group) as consumer, asyncio.timeout(ANSWER_SECONDS):
            while not (numbers := consumer.partitions_for_topic(self._topic)):  # a new topic takes a moment
                await asyncio.sleep(0.1)
                await consumer._client.force_metadata_update()
            partitions = [TopicPartition(self._topic, number) for number in numbers]
            if await committed_offsets(consumer, partitions):
                return False
            consumer.assign(partitions)
            consumer.pause(*partitions)
            with contextlib.suppress(CommitFailedError):  # the group has a member, so the name is not new
                await consumer.commit(await consumer.end_offsets(partitions))
            return True

    async def _take(self, limit: int) -> list[Stored]:
        member = self._member
        try:
            fetched = await member.getmany(timeout_ms=_CHECK_SECONDS * 1000, max_records=limit)
        except ConsumerStoppedError:
            return []
        except KafkaError as error:
            if member is self._member:
                self._failure, self._reading = error, False
                self._check_now.set()
            return []
        return [stored(each) for records in fetched.values() for each in records] if member is self._member else []

    async def _run(self) -> None:
        failures = 0
        while True:
            try:
                if failures:
                    await self._prepare()
                with reading_errors(self._settings, self._topic, self._group):
                    await self._session()
            except Unavailable as error:
                if not failures or self._joined.is_set():
                    log.warning("reading the outcomes again", group=self._group, cause=str(error))
            except TagwakeError as error:
                self._refusal = error
                self._changed.set()
            failures = 1 if self._joined.is_set() and not self._refusal else failures + 1
            self._joined.clear()
            await asyncio.sleep(backoff(failures, 0.2, 10))

    async def _session(self) -> None:
        options = {"group_id": self._group, "partition_assignment_strategy": [AllToOne()], **_MEMBER}
        async with started_consumer(self._settings, **options) as member:
            self._member, self._failure = member, None
            try:
                member.subscribe([self._topic], listener=self)
                while True:
                    self._check_now.clear()
                    await self._check(member)
                    await SYSTEM_CLOCK.wait(self._check_now, _CHECK_SECONDS)
            finally:
                self._member = None
                await self.on_partitions_revoked()

    async def _check(self, member: Any) -> None:
        """Resume new partitions, commit what is done, and note each partition's end. Raises if the session must end."""
        if self._failure:
            raise self._failure
        member._coordinator.check_errors()  # the library rejoins only once someone has seen its error
        if (partitions := self._assigned) is None:
            return
        try:
            async with asyncio.timeout(_CHECK_SECONDS), self._lock:
                if not member.partitions_for_topic(self._topic):
                    # A broker that is starting knows no topic either. Only lost offsets prove a deletion.
                    raise Unavailable("the broker does not know the topic")
                if partitions and not self._reading:
                    await self._resume(member, partitions)
                if partitions:
                    await self._save(member, partitions)
                    self._ends = _by_number(await member.end_offsets(partitions))
        except (TopicAuthorizationFailedError, GroupAuthorizationFailedError, UnknownTopicOrPartitionError):
            raise
        except (KafkaError, TimeoutError):
            return  # a rebalance, or a broker that is away: the member sees to both
        self._refusal = None
        self._joined.set()

    async def _resume(self, member: Any, partitions: list[TopicPartition]) -> None:
        """Seek to just after what was handed out, unless another member has come further, and go on reading."""
        committed = await self._checked_offsets(member, partitions)
        starts = _by_number(await member.beginning_offsets(partitions))
        if partitions is not self._assigned:
            return
        done = {n: max(start, committed.get(n, 0), self._done.get(n, 0)) for n, start in starts.items()}
        await member.commit({each: done[each.partition] for each in partitions})
        if partitions is not self._assigned:
            return
        self._done = {number: max(offset, self._done.get(number, 0)) for number, offset in done.items()}
        handed = {each.partition: each.offset + 1 for each in self._handed}
        for each in partitions:
            member.seek(each, max(self._done[each.partition], handed.get(each.partition, 0)))
        member.resume(*partitions)
        self._reading, self._refusal = True, None
        self._changed.set()

    async def _save(self, member: Any, partitions: list[TopicPartition]) -> None:
        if not self._reading or partitions is not self._assigned:
            return
        committed = await self._checked_offsets(member, partitions)
        if ahead := {n: offset for n, offset in self._done.items() if offset > committed.get(n, -1)}:
            await member.commit({TopicPartition(self._topic, number): offset for number, offset in ahead.items()})

    async def _checked_offsets(self, member: Any, partitions: list[TopicPartition]) -> dict[int, int]:
        """Return the group's committed offsets. Raises if some have gone, which shows that the topic was deleted."""
        committed = await committed_offsets(member, partitions)
        if self._done.keys() - committed.keys():
            self._forget()
            self._failure, self._reading = Unavailable("the topic was deleted"), False
            raise self._failure
        return committed

    def _forget(self) -> None:
        self._handed.clear()
        self._done, self._ends = {}, {}


def _by_number(offsets: Mapping[TopicPartition, int]) -> dict[int, int]:
    return {partition.partition: offset for partition, offset in offsets.items()}
