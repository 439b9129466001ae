"""Clients that never make the broker create a topic, and what their failures mean to a user."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterator, Sequence
from typing import Any

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.conn import collect_hosts, create_conn
from aiokafka.errors import (
    GroupAuthorizationFailedError,
    KafkaConnectionError,
    KafkaError,
    SaslAuthenticationFailed,
    TopicAuthorizationFailedError,
    UnsupportedSaslMechanismError,
    for_code,
)
from aiokafka.protocol.commit import OffsetFetchRequest
from tenacity import TryAgain, retry, retry_never, wait_fixed

from tagwake.errors import TagwakeError, Unavailable
from tagwake.topics import Stored
from tagwake.topics.kafka.settings import KafkaSettings

ANSWER_SECONDS = 15
_LAST_MOMENT_SECONDS = 0.5


def never_create_topics(client: Any) -> None:
    """Make a client ask for the metadata of all topics, which is safe.

    aiokafka asks for its topics by name, which may create them with the broker's defaults.
    """
    update = client._metadata_update
    client._metadata_update = lambda cluster, _: update(cluster, None)


class LoginRefused(KafkaConnectionError):  # type: ignore[misc]
    """The broker was reached, and turned the login down."""


async def start(client: Any, settings: KafkaSettings) -> None:
    """Start a client.

    A start that is cancelled leaves its first connection open, so it gets a moment to end by itself.
    """
    starting = asyncio.create_task(client.start())
    try:
        await asyncio.shield(starting)
    except KafkaConnectionError:
        if settings.username:
            await _check_login(settings)
        raise
    except asyncio.CancelledError:
        await asyncio.wait([starting], timeout=_LAST_MOMENT_SECONDS)
        if not starting.cancel() and not starting.cancelled():
            starting.exception()
        raise


async def _check_login(settings: KafkaSettings) -> None:
    """Raise LoginRefused if that is why a start has failed. aiokafka reports it as any other failure to connect."""
    options = dict(settings.connection)
    host, port, _ = collect_hosts(options.pop("bootstrap_servers"))[0]
    try:
        (await create_conn(host, port, **options)).close()
    except (SaslAuthenticationFailed, UnsupportedSaslMechanismError):
        raise LoginRefused from None
    except (KafkaError, OSError):
        return


@contextlib.asynccontextmanager
async def started_consumer(settings: KafkaSettings, **options: Any) -> AsyncIterator[Any]:
    """Yield a started consumer that has no partitions yet, and never commits by itself."""
    consumer = AIOKafkaConsumer(
        **settings.connection, enable_auto_commit=False, auto_offset_reset="earliest", fetch_max_bytes=2**22, **options
    )
    never_create_topics(consumer._client)
    try:
        async with asyncio.timeout(ANSWER_SECONDS):
            await start(consumer, settings)
            await consumer._client.force_metadata_update()
        yield consumer
    finally:
        await stop_consumer(consumer)


async def stop_consumer(consumer: Any) -> None:
    async def stop() -> None:
        try:
            await consumer.stop()
        except (KafkaError, OSError):  # from leaving the group, which comes before the rest is closed
            if consumer._fetcher:
                await consumer._fetcher.close()
            await consumer._client.close()

    # A task of its own, since aiokafka lets the cancellation of its inner tasks escape from stop().
    await asyncio.wait([asyncio.create_task(stop())], timeout=3)


@retry(retry=retry_never, wait=wait_fixed(0.1))  # only after TryAgain
async def committed_offsets(consumer: Any, partitions: Sequence[TopicPartition]) -> dict[int, int]:
    """Return the group's committed offsets in one topic, by partition.

    The library overlooks a coordinator that is still loading, and says there are none.
    """
    if not partitions:
        return {}
    coordinator = consumer._coordinator
    await coordinator.ensure_coordinator_known()
    wanted = [(partitions[0].topic, [each.partition for each in partitions])]
    answer = await coordinator._send_req(OffsetFetchRequest(coordinator.group_id, wanted))
    rows = [row for _, each in answer.topics for row in each]
    if not (code := answer.error_code or next((code for *_, code in rows if code), 0)):
        return {number: offset for number, offset, *_ in rows if offset >= 0}
    if not (error := for_code(code)()).retriable:
        raise error
    coordinator.coordinator_dead()
    raise TryAgain


def stored(record: Any) -> Stored:
    key = (record.key or b"").decode(errors="replace")
    return Stored(key, record.value, record.timestamp, record.partition, record.offset)


def unreachable(settings: KafkaSettings, error: Exception) -> Unavailable:
    if isinstance(error, LoginRefused):
        # `rpk security user create` has that default for --mechanism, by Redpanda's reference for the command.
        return Unavailable(
            f"the broker at {','.join(settings.brokers)} refuses the login by {settings.mechanism}; check the name, "
            "the password and --kafka-mechanism, which for a user that Redpanda's rpk made is SCRAM-SHA-256"
        )
    return Unavailable(
        f"cannot use the broker at {','.join(settings.brokers)} ({type(error).__name__}); "
        "check --brokers, and the --kafka-* options for TLS and SASL"
    )


@contextlib.contextmanager
def reading_errors(settings: KafkaSettings, topic: str, group: str = "") -> Iterator[None]:
    """Turn aiokafka's errors into ours, which name the missing ACL or the broker."""
    try:
        yield
    except TopicAuthorizationFailedError:
        raise TagwakeError(f"no ACL allows Read on the topic {topic}") from None
    except GroupAuthorizationFailedError:
        raise TagwakeError(f"no ACL allows Read on the group {group}") from None
    except (KafkaError, OSError) as error:
        raise unreachable(settings, error) from None
