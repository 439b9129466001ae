"""Reads what the outcomes topic holds now, with a consumer that is in no group."""

import asyncio
import bisect
import contextlib
import math
from collections.abc import AsyncGenerator, Iterable, Mapping
from operator import attrgetter
from typing import Any

from aiokafka import TopicPartition
from aiokafka.errors import UnknownTopicOrPartitionError, for_code
from aiokafka.partitioner import DefaultPartitioner
from aiokafka.protocol.metadata import MetadataRequest

from tagwake.errors import TagwakeError
from tagwake.model.base import Value, replace
from tagwake.topics import Stored, Topic, Wanted, milliseconds
from tagwake.topics.kafka.clients import ANSWER_SECONDS, reading_errors, started_consumer, stored
from tagwake.topics.kafka.settings import KafkaSettings

_PIECE = 1000
_FIRST_STRIDE, _LONGEST_STRIDE = 100, 3200  # records of one partition
_CLOCK_SKEW_MS = 1000  # between brokers
# A fetch at one partition's end, or records that wait their turn, would hold up the next fetch for this long.
_PROMPTLY = {"fetch_max_wait_ms": 10, "consumer_timeout_ms": 10}
_TIME = attrgetter("milliseconds")


class _Span(Value):
    partition: TopicPartition
    start: int
    end: int


async def scan(settings: KafkaSettings, wanted: Wanted, *, backwards: bool) -> AsyncGenerator[list[Stored], None]:
    name = settings.topic(Topic.OUTCOMES)
    with reading_errors(settings, name):
        async with started_consumer(settings, **_PROMPTLY) as consumer:
            async with asyncio.timeout(ANSWER_SECONDS):
                partitions = await _partitions(consumer, name)
                spans = await _spans(consumer, partitions, max(0, milliseconds(wanted.since)) if wanted.since else 0)
                if wanted.key is not None:
                    spans = await _spans_of_key(consumer, spans, wanted.key)
            if spans := [each for each in spans if each.start < each.end]:
                consumer.assign([each.partition for each in spans])
                async with contextlib.aclosing((_newest if backwards else _oldest)(consumer, spans, wanted)) as batches:
                    async for batch in batches:
                        for start in range(0, len(batch), _PIECE):
                            yield batch[start : start + _PIECE]


def home(key: str, count: int) -> int:
    """Return the partition that a producer gives the key while the topic has `count` partitions."""
    numbers = list(range(count))
    return int(DefaultPartitioner()(key.encode(), numbers, numbers))


def former_homes(key: str, count: int, first_times: Mapping[int, int]) -> dict[int, int | None]:
    """Return the other partitions that may hold the key, if some were added, and until what time (None for any).

    Kafka does not say how many a topic once had. But it had n or fewer only before the first record in any partition
    from n on. Where none were added, that is close to the topic's beginning, so little more is read.
    """
    homes: dict[int, int | None] = {}
    for fewer in range(1, count):
        later = [time for number, time in first_times.items() if number >= fewer]
        homes[home(key, fewer)] = min(later) + _CLOCK_SKEW_MS if later else None
    homes.pop(home(key, count), None)
    return homes


async def _partitions(consumer: Any, name: str) -> list[TopicPartition]:
    """Return a topic's partitions. It asks by name, since only that tells a missing topic from a hidden one."""
    client = consumer._client
    answer = await client.send(client.get_random_node(), MetadataRequest([name], allow_auto_topic_creation=False))
    code, *_, partitions = answer.topics[0]
    if code == UnknownTopicOrPartitionError.errno:
        raise TagwakeError(f"the topic {name} does not exist; check --cluster, and that the indexer may create it")
    if code:
        raise for_code(code)
    return [TopicPartition(name, number) for number in range(len(partitions))]


async def _spans(consumer: Any, partitions: list[TopicPartition], since: int) -> list[_Span]:
    ends = await consumer.end_offsets(partitions)
    starts = await consumer.offsets_for_times(dict.fromkeys(partitions, since))
    return [_Span(each, starts[each].offset if starts[each] else ends[each], ends[each]) for each in partitions]


async def _spans_of_key(consumer: Any, spans: list[_Span], key: str) -> list[_Span]:
    firsts = await consumer.offsets_for_times({span.partition: 0 for span in spans})
    first_times = {partition.partition: first.timestamp for partition, first in firsts.items() if first}
    homes = former_homes(key, len(spans), first_times)
    times = {spans[number].partition: until + 1 for number, until in homes.items() if until is not None}
    ends = {each: found.offset for each, found in (await consumer.offsets_for_times(times)).items() if found}
    wanted = (spans[number] for number in (*homes, home(key, len(spans))))
    return [replace(span, end=min(span.end, ends.get(span.partition, span.end))) for span in wanted]


async def _oldest(consumer: Any, spans: list[_Span], wanted: Wanted) -> AsyncGenerator[list[Stored], None]:
    """Yield the spans' records merged by time, which keeps a key's in order even if its partition has changed."""
    ends = {span.partition: span.end for span in spans}
    for span in spans:
        consumer.seek(span.partition, span.start)
    reached = dict.fromkeys(ends, 0)  # the time that each unfinished partition has been read to
    waiting: list[Stored] = []
    while reached:
        partition = min(reached, key=reached.__getitem__)
        records = (await _next_fetch(consumer, {partition: ends[partition]})).get(partition, [])
        waiting += _among(records, wanted)
        waiting.sort(key=_TIME)
        if await consumer.position(partition) >= ends[partition]:
            del reached[partition]
            consumer.pause(partition)
        elif records:
            reached[partition] = records[-1].timestamp
        count = bisect.bisect_right(waiting, min(reached.values()), key=_TIME) if reached else len(waiting)
        ready, waiting = waiting[:count], waiting[count:]
        yield ready


async def _newest(consumer: Any, spans: list[_Span], wanted: Wanted) -> AsyncGenerator[list[Stored], None]:
    """Yield the spans' records, the newest first. Kafka reads only forwards, so it steps back in growing strides."""
    unread = {span.partition: span for span in spans}
    reached = dict.fromkeys(unread, math.inf)  # the time that each unfinished partition has been read back to
    waiting: list[Stored] = []
    stride, latest = _FIRST_STRIDE, math.inf
    consumer.pause(*unread)
    while reached:
        # Those whose records have all been yielded. The others may be far behind, and would only fill memory.
        due = [unread[each] for each in reached if reached[each] >= latest]
        steps = [replace(span, start=max(span.start, span.end - stride)) for span in due]
        for step, records in zip(steps, await _read(consumer, steps), strict=True):
            unread[step.partition] = span = replace(unread[step.partition], end=step.start)
            waiting += _among(reversed(records), wanted)
            if span.start == span.end:
                del reached[step.partition]
            elif records:
                reached[step.partition] = min(each.timestamp for each in records)
        stride, latest = min(2 * stride, _LONGEST_STRIDE), max(reached.values(), default=0)
        waiting.sort(key=_TIME, reverse=True)
        yield [each for each in waiting if each.milliseconds >= latest]
        waiting = [each for each in waiting if each.milliseconds < latest]


async def _read(consumer: Any, spans: list[_Span]) -> list[list[Any]]:
    """Return each span's records. Their partitions are paused before and after, and share their fetches."""
    ends = {span.partition: span.end for span in spans}
    found: dict[TopicPartition, list[Any]] = {partition: [] for partition in ends}
    for span in spans:
        consumer.seek(span.partition, span.start)
    consumer.resume(*ends)
    while ends:
        for partition, records in (await _next_fetch(consumer, ends)).items():
            found[partition] += records
        for partition in [each for each, end in ends.items() if await consumer.position(each) >= end]:
            consumer.pause(partition)
            del ends[partition]
    return list(found.values())


def _among(records: Iterable[Any], wanted: Wanted) -> list[Stored]:
    part = (wanted.key or wanted.key_part).encode(errors="replace")
    return [found for each in records if part in (each.key or b"") and wanted.has_key((found := stored(each)).key)]


async def _next_fetch(consumer: Any, ends: Mapping[TopicPartition, int]) -> dict[TopicPartition, list[Any]]:
    """Wait for records of these partitions, and return those before their ends. There are none once one has ended.

    It takes all that was fetched, since aiokafka frees a part that is left only at a rare collection of garbage.
    """
    async with asyncio.timeout(ANSWER_SECONDS):
        while all([await consumer.position(partition) < end for partition, end in ends.items()]):
            if fetched := await consumer.getmany(*ends, timeout_ms=500):
                return {each: [one for one in records if one.offset < ends[each]] for each, records in fetched.items()}
    return {}
