"""Appends to one topic through an idempotent producer, which is replaced after any failure.

Appends take turns. Each sends its records in pieces, and waits for the broker's answer to one piece before it sends the
next, so nothing overtakes a record that has to be sent again. The producer starts with the first piece. A failure
leaves a gap in its sequence numbers, and a stuck batch would be retried for ever, so it is then aborted in the
background and the next piece starts another. `aclose` aborts the last one, and waits for them all.
"""

import asyncio
import contextlib
from collections.abc import Sequence
from typing import Any

from aiokafka import AIOKafkaProducer, errors

from tagwake.errors import Unavailable, quoted
from tagwake.topics import Record, Refused, Topic
from tagwake.topics.kafka.clients import never_create_topics, start
from tagwake.topics.kafka.settings import KafkaSettings
from tagwake.wire.outcomes import CONTENT_TYPE

APPEND_SECONDS = 5  # without an answer from the broker
_PIECE_BYTES = 2**18
_MAX_RECORD_BYTES = 2**20
_OVERHEAD_BYTES = 192  # more than a batch, a record and the content type add to a key, a value and a type
_CONTENT_TYPE = ("content-type", CONTENT_TYPE.encode())


class InvalidRecordError(errors.BrokerResponseError):  # type: ignore[misc]
    """Kafka's INVALID_RECORD. aiokafka lacks it, and would report it like a passing fault of the broker's own."""

    errno = 87
    message = "INVALID_RECORD"


errors.kafka_errors[InvalidRecordError.errno] = InvalidRecordError

# The faults that trying again cannot fix, each with its way out. The first kind is about some record in a batch.
_RECORD_FAULTS = {
    errors.MessageSizeTooLargeError: (
        f"raise the topic's max.message.bytes, or shrink the record (tagwake sends {_MAX_RECORD_BYTES} bytes at most)"
    ),
    errors.RecordListTooLargeError: "raise the topic's segment.bytes",
    InvalidRecordError: "see the broker's log for the reason, and turn off any schema validation on the topic",
}
_TOPIC_FAULTS = {
    errors.TopicAuthorizationFailedError: "allow tagwake's user Write and Describe on the topic",
    errors.ClusterAuthorizationFailedError: (
        "allow tagwake's user Write on the topic and, before Kafka 2.8, IdempotentWrite on the cluster"
    ),
    errors.InvalidTimestampError: "set the topic's message.timestamp.type=LogAppendTime, or correct this host's clock",
}
_WAYS_OUT = _RECORD_FAULTS | _TOPIC_FAULTS

_Failure = tuple[Record, Exception]


class KafkaWriter:
    """Gets into a topic, in order, every record that the broker will take, and names the ones that it will not."""

    def __init__(self, settings: KafkaSettings, topic: Topic) -> None:
        self._is_journal = topic is Topic.OUTCOMES
        self._settings, self._name = settings, settings.topic(topic)
        self._producer: Any = None
        self._lock = asyncio.Lock()
        self._closing: set[asyncio.Task[None]] = set()

    async def append(self, records: Sequence[Record]) -> None:
        try:
            async with asyncio.timeout(APPEND_SECONDS) as deadline, self._lock:
                try:
                    refused = await self._write(list(records), deadline)
                finally:
                    if deadline.expired():
                        self._discard()
        except (errors.KafkaError, OSError) as error:
            cause = type(error).__name__
            raise Unavailable(f"the broker did not take the records for {self._name} ({cause})") from None
        if refused:
            raise _refusal(self._name, refused)

    async def aclose(self) -> None:
        self._discard()
        await asyncio.gather(*self._closing)

    async def _write(self, waiting: list[Record], deadline: asyncio.Timeout) -> list[_Failure]:
        """Send the records in pieces, and return those that the broker refuses for good.

        It refuses whole batches, so the pieces shrink until they pass, or the record at fault is alone.
        """
        refused: list[_Failure] = []
        piece_bytes = _PIECE_BYTES
        while waiting:
            piece, waiting = _split(waiting, piece_bytes)
            failures = await self._send(piece)
            deadline.reschedule(asyncio.get_running_loop().time() + APPEND_SECONDS)
            if not failures:
                continue
            self._discard()
            failed = [record for record, _ in failures]
            for _, error in failures:
                if type(error) in _TOPIC_FAULTS:
                    return refused + [(record, error) for record in failed + waiting]
                if type(error) not in _RECORD_FAULTS:
                    raise error
            if len(piece) == 1:
                refused += failures
            else:
                waiting, piece_bytes = failed + waiting, sum(map(_size, failed)) // 2
        return refused

    async def _send(self, piece: list[Record]) -> list[_Failure]:
        """Send one piece, and return its failures.

        A piece fits in one batch, so send() never pauses within it, and each partition takes all or none of it.
        """
        acks = []
        try:
            producer = self._producer or await self._start()
            for key, value, kind in piece:
                headers = [("type", kind.encode())] if kind else []
                if self._is_journal:
                    headers.append(_CONTENT_TYPE)
                acks.append(await producer.send(self._name, value, key.encode(), headers=headers))
            await asyncio.wait(acks)
            return [(record, ack.exception()) for record, ack in zip(piece, acks, strict=True) if ack.exception()]
        except (errors.KafkaError, OSError) as error:
            return [(record, error) for record in piece]
        finally:
            for ack in acks:
                if not ack.cancel() and not ack.cancelled():
                    ack.exception()

    async def _start(self) -> Any:
        self._producer = producer = AIOKafkaProducer(
            **self._settings.connection,
            enable_idempotence=True,
            max_batch_size=_PIECE_BYTES,
            max_request_size=_MAX_RECORD_BYTES,
        )
        if self._is_journal or not self._settings.creates_topics:
            never_create_topics(producer.client)
        try:
            await start(producer, self._settings)
        except BaseException:
            self._discard()
            raise
        return producer

    def _discard(self) -> None:
        producer, self._producer = self._producer, None
        if producer is not None:
            self._closing.add(task := asyncio.create_task(_abort(producer)))
            task.add_done_callback(self._closing.discard)


def _size(record: Record) -> int:
    return len(bytes(record.key, "utf-8")) + len(record.value or b"") + len(record.type or "") + _OVERHEAD_BYTES


def _split(records: list[Record], limit: int) -> tuple[list[Record], list[Record]]:
    """Return the first records that fit in the limit, but at least one, and then the rest."""
    total = 0
    for count, record in enumerate(records):
        total += _size(record)
        if count and total > limit:
            return records[:count], records[count:]
    return records, []


def _refusal(topic: str, refused: list[_Failure]) -> Refused:
    keys = [record.key for record, _ in refused]
    which = quoted(keys[0]) + (f" and {len(keys) - 1} more" if len(keys) > 1 else "")
    faults = dict.fromkeys(type(error) for _, error in refused)
    causes = "; ".join(f"{fault.__name__}: {_WAYS_OUT[fault]}" for fault in faults)
    return Refused(f"the topic {topic} refuses the record {which}; {causes}", keys)


async def _abort(producer: Any) -> None:
    """Close a producer and drop its batches.

    stop() flushes, which never ends during an outage, and the library has no public way to drop them.
    """
    producer._closed = True
    client, sender = producer.client, producer._sender.sender_task
    if sender:
        sender.cancel()
        await client.close()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(APPEND_SECONDS):
                # The sender waits for its requests, and a failed one for metadata that a closed client never fetches.
                while not (await asyncio.wait([sender], timeout=0.05))[0]:
                    if (metadata := client._md_update_fut) and not metadata.done():
                        metadata.set_result(False)
    await client.close()
