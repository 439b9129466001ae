"""Clients that never make the broker create a topic, and what their failures mean to a user."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterator
from typing import Any

from aiokafka import AIOKafkaConsumer
from aiokafka.errors import GroupAuthorizationFailedError, KafkaError, TopicAuthorizationFailedError

from tagwake.errors import TagwakeError, Unavailable
from tagwake.topics import Stored
from tagwake.topics.kafka.settings import KafkaSettings

ANSWER_SECONDS = 15


def never_create_topics(client: Any) -> None:
    """aiokafka asks for its topics by name, which may create them with the broker's defaults. A list of all is safe."""
    update = client._metadata_update
    client._metadata_update = lambda cluster, _: update(cluster, None)


@contextlib.asynccontextmanager
async def started_consumer(settings: KafkaSettings, **options: Any) -> AsyncIterator[Any]:
    """It has no partitions yet, and commits only when told to."""
    consumer = AIOKafkaConsumer(
        **settings.connection, enable_auto_commit=False, auto_offset_reset="earliest", fetch_max_bytes=2**22, **options
    )
    never_create_topics(consumer._client)
    try:
        async with asyncio.timeout(ANSWER_SECONDS):
            await consumer.start()
            await consumer._client.force_metadata_update()
        yield consumer
    finally:
        await stop_consumer(consumer)


async def stop_consumer(consumer: Any) -> None:
    async def stop() -> None:
        with contextlib.suppress(KafkaError, OSError):
            await consumer.stop()

    # A task of its own, since aiokafka lets the cancellation of its inner tasks escape from stop().
    await asyncio.wait([asyncio.create_task(stop())], timeout=3)


def stored(record: Any) -> Stored:
    key = (record.key or b"").decode(errors="replace")
    return Stored(key, record.value, record.timestamp, record.partition, record.offset)


def unreachable(settings: KafkaSettings, error: Exception) -> Unavailable:
    return Unavailable(
        f"cannot use the broker at {','.join(settings.brokers)} ({type(error).__name__}); "
        "check --brokers, and the --kafka-* options for TLS and SASL"
    )


@contextlib.contextmanager
def reading_errors(settings: KafkaSettings, topic: str, group: str = "") -> Iterator[None]:
    try:
        yield
    except TopicAuthorizationFailedError:
        raise TagwakeError(f"no ACL allows Read on the topic {topic}") from None
    except GroupAuthorizationFailedError:
        raise TagwakeError(f"no ACL allows Read on the group {group}") from None
    except (KafkaError, OSError) as error:
        raise unreachable(settings, error) from None
