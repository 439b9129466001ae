"""Finds out two things that a reader must know and a consumer does not show, with fetches of our own.

A probe only looks. It never moves the consumer, so no record is skipped because of one. Each class remembers its
findings, and lasts as long as one assignment of partitions.
"""

import asyncio
from collections.abc import Iterator, Mapping
from typing import Any

from aiokafka import TopicPartition
from aiokafka.errors import KafkaError, LeaderNotAvailableError, OffsetOutOfRangeError, for_code
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.record.memory_records import MemoryRecords

from tagwake.model.base import Value
from tagwake.topics import Stored

_READ_COMMITTED = 1
_MAX_BYTES = 2**20
_WAIT_MS = 500
_EMPTY_ANSWERS = 2


class Span(Value):
    """The offsets of a partition that a reader still has before it."""

    position: int
    end: int


class _Fetched(Value):
    end: int  # as the partition's leader knew it when it answered
    batches: bytes


class EmptyTails:
    """Finds the partitions that have no record left between the consumer's position and their end.

    Redpanda may compact away a partition's last tombstone (redpanda-data/redpanda#24187). A consumer's position then
    stays short of the end offset until the next record is written.
    """

    def __init__(self) -> None:
        self._empty: dict[TopicPartition, Span] = {}

    def unread(self, spans: Mapping[TopicPartition, Span]) -> dict[TopicPartition, Span]:
        """Return the spans that may still hold a record."""
        return {key: span for key, span in spans.items() if span.position < span.end and span != self._empty.get(key)}

    async def probe(self, consumer: Any, spans: Mapping[TopicPartition, Span]) -> None:
        """Mark the spans as empty, if their leaders say that they have reached the end and have nothing to send.

        Silence proves nothing.
        """
        positions = {partition: span.position for partition, span in spans.items()}
        for _ in range(_EMPTY_ANSWERS):  # more than one, in case a slow read ran out of time
            for partition, fetched in (await _fetch(consumer, positions, _WAIT_MS)).items():
                # One partition's records may have crowded out another's, so any record spoils the whole answer.
                if fetched.batches or fetched.end < spans[partition].end:
                    return
        self._empty.update(spans)


class Beginnings:
    """Notices a topic that was created again: it has other records at the offsets where reading began.

    A query by time is cheap, but Redpanda may answer it with the producer's time (redpanda-data/redpanda#27674).
    So an answer that has changed is only a reason to fetch the record itself.
    """

    def __init__(self) -> None:
        self._first: dict[TopicPartition, Stored] = {}
        self._answers: dict[TopicPartition, tuple[int, int] | None] = {}

    def note(self, partition: TopicPartition, record: Stored) -> None:
        if partition not in self._first:
            self._first[partition] = record._replace(value=None)
            self._answers[partition] = (record.offset, record.milliseconds)

    async def replaced(self, consumer: Any) -> bool:
        """Whether the topic now has another record where reading began."""
        if not self._first:
            return False
        answers = await consumer.offsets_for_times({key: max(0, r.milliseconds) for key, r in self._first.items()})
        changed = {partition: answer for partition, answer in answers.items() if answer != self._answers[partition]}
        return any(await asyncio.gather(*(self._differs(consumer, *each) for each in changed.items())))

    async def _differs(self, consumer: Any, partition: TopicPartition, answer: tuple[int, int] | None) -> bool:
        first = self._first[partition]
        batches = (await _fetch(consumer, {partition: first.offset}, 0))[partition].batches
        now = next((each for each in _records(batches) if each.offset >= first.offset), None)
        if now and now.offset == first.offset and now.timestamp != first.milliseconds:
            return True
        if batches:
            self._answers[partition] = answer
        return False


def _records(batches: bytes) -> Iterator[Any]:
    records = MemoryRecords(batches)
    while batch := records.next_batch():
        yield from batch


async def _fetch(consumer: Any, offsets: Mapping[TopicPartition, int], wait_ms: int) -> dict[TopicPartition, _Fetched]:
    """Ask each leader, once and as a consumer would, for what it has from these offsets on."""
    client, fetched = consumer._client, {}
    by_leader: dict[tuple[int, str], list[tuple[int, int, int]]] = {}
    for partition, offset in offsets.items():
        if (leader := client.cluster.leader_for_partition(partition)) in (None, -1):
            raise LeaderNotAvailableError
        by_leader.setdefault((leader, partition.topic), []).append((partition.partition, offset, _MAX_BYTES))
    responses = await asyncio.gather(
        *(
            client.send(leader, FetchRequest(wait_ms, 1, _MAX_BYTES, _READ_COMMITTED, [(topic, wanted)]))
            for (leader, topic), wanted in by_leader.items()
        )
    )
    for topic, partitions in (each for response in responses for each in response.topics):
        for number, code, _, stable_end, *_, batches in partitions:
            if code not in (0, OffsetOutOfRangeError.errno):
                raise for_code(code)
            fetched[TopicPartition(topic, number)] = _Fetched(-1 if code else stable_end, batches or b"")
    if fetched.keys() != offsets.keys():
        raise KafkaError("the broker left out a partition, as it does for a client that is over its quota")
    return fetched
