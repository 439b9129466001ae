"""Creates the two topics, and refuses ones that would lose state."""

import asyncio
from typing import Any

import structlog
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import KafkaError, TopicAlreadyExistsError, UnknownTopicOrPartitionError, for_code
from tenacity import retry, retry_if_exception_type, stop_after_delay, wait_fixed

from tagwake.errors import TagwakeError, Unavailable
from tagwake.topics import Topic
from tagwake.topics.kafka.settings import KafkaSettings

_HOUR = 3_600_000
_COMMON = {"cleanup.policy": "compact", "message.timestamp.type": "LogAppendTime"}
# Twelve partitions split evenly between 1, 2, 3, 4 or 6 reactors. One partition keeps a batch of images together.
PARTITIONS = {Topic.TRIGGERS: 12, Topic.IMAGES: 1}
CONFIGS = {
    Topic.TRIGGERS: _COMMON | {"segment.ms": str(_HOUR)},
    # Compaction keeps the last record, which may be a late event. The lag gives the sweep time to rewrite the winner.
    Topic.IMAGES: _COMMON | {"segment.ms": str(24 * _HOUR), "min.compaction.lag.ms": str(72 * _HOUR)},
}

log = structlog.get_logger()


async def ensure_topics(settings: KafkaSettings) -> None:
    admin = AIOKafkaAdminClient(**settings.connection)
    try:
        async with asyncio.timeout(15):
            await admin.start()
            # Only a list of all topics is safe: asking for one by name may auto-create it, uncompacted.
            existing = await admin.list_topics()
            for topic in Topic:
                if settings.topic(topic) not in existing:
                    await _create(admin, settings.topic(topic), topic)
                await _verify(admin, settings.topic(topic))
    except (KafkaError, OSError) as error:
        raise Unavailable(
            f"cannot use the broker at {','.join(settings.brokers)} ({type(error).__name__}); "
            "check --brokers, and the --kafka-* options for TLS and SASL"
        ) from None
    finally:
        await admin.close()


async def _create(admin: Any, name: str, topic: Topic) -> None:
    # The empty assignment lets -1, the broker's default replication, past the library's own check.
    wanted = NewTopic(name, PARTITIONS[topic], -1, replica_assignments={}, topic_configs=CONFIGS[topic])
    _, code, *_ = (await admin.create_topics([wanted])).topic_errors[0]
    if code not in (0, TopicAlreadyExistsError.errno):
        raise _refusal(code, f"cannot create the topic {name}", "create it with cleanup.policy=compact")


@retry(
    retry=retry_if_exception_type(UnknownTopicOrPartitionError),  # a new topic takes a moment to reach every broker
    wait=wait_fixed(0.1),
    stop=stop_after_delay(5),
    reraise=True,
)
async def _verify(admin: Any, name: str) -> None:
    (response,) = await admin.describe_configs([ConfigResource(ConfigResourceType.TOPIC, name)])
    code, _, _, _, entries = response.resources[0]
    if code == UnknownTopicOrPartitionError.errno:
        raise UnknownTopicOrPartitionError
    if code:
        raise _refusal(code, f"cannot read the settings of the topic {name}", "allow DescribeConfigs on it")
    config = {entry[0]: entry[1] for entry in entries}
    if (policy := config.get("cleanup.policy")) != "compact":
        raise TagwakeError(f"the topic {name} has cleanup.policy={policy}, so it would lose state; set it to compact")
    if config.get("message.timestamp.type") != "LogAppendTime":
        log.warning("the topic trusts its producers' clocks; set message.timestamp.type=LogAppendTime", topic=name)


def _refusal(code: int, what: str, advice: str) -> Exception:
    error = for_code(code)
    failure: Exception = error() if error.retriable else TagwakeError(f"{what} ({error.__name__}); {advice}")
    return failure
