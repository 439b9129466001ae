"""Creates the topics, refuses ones that would lose state, and warns of settings that put it at risk."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import structlog
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import (
    ClusterAuthorizationFailedError,
    KafkaError,
    TopicAlreadyExistsError,
    TopicAuthorizationFailedError,
    UnknownTopicOrPartitionError,
    for_code,
)
from tenacity import retry, retry_if_exception_type, stop_after_delay, wait_fixed

from tagwake.errors import TagwakeError, quoted
from tagwake.model.outcome import KEPT_FOR
from tagwake.topics import ESSENTIAL_TOPICS, Topic
from tagwake.topics.kafka.clients import ANSWER_SECONDS, start, unreachable
from tagwake.topics.kafka.settings import KafkaSettings

_HOUR = 3_600_000
_COMMON = {"cleanup.policy": "compact", "message.timestamp.type": "LogAppendTime"}
# Twelve partitions split evenly between 1, 2, 3, 4 or 6 reactors. One partition keeps a batch of images together.
PARTITIONS = {Topic.TRIGGERS: 12, Topic.IMAGES: 1, Topic.FACTS: 1, Topic.OUTCOMES: 12}
CONFIGS = {
    Topic.TRIGGERS: _COMMON | {"segment.ms": str(_HOUR)},
    # Compaction keeps the last record, which may be a late event. The lag gives the sweep time to rewrite the newest.
    Topic.IMAGES: _COMMON | {"segment.ms": str(24 * _HOUR), "min.compaction.lag.ms": str(72 * _HOUR)},
    Topic.FACTS: _COMMON | {"segment.ms": str(_HOUR)},
    # Only a segment that has been closed expires.
    Topic.OUTCOMES: _COMMON
    | {
        "cleanup.policy": "delete",
        "retention.ms": str(KEPT_FOR.days * 24 * _HOUR),
        "retention.bytes": "-1",
        "segment.ms": str(7 * 24 * _HOUR),
    },
}
_NOT_ALLOWED = (TopicAuthorizationFailedError.errno, ClusterAuthorizationFailedError.errno)
_OUTCOMES_RIGHTS = "allow Read and DescribeConfigs on it, and Write for the indexer"

log = structlog.get_logger()


async def ensure_topics(
    settings: KafkaSettings, topics: Sequence[Topic] = ESSENTIAL_TOPICS, *, warn: bool = True, are_own: bool = True
) -> None:
    """Create the topics that are missing, and check their settings.

    Topics that are another cluster's are only looked for, and never created or checked.
    """
    admin = AIOKafkaAdminClient(**settings.connection)
    try:
        async with asyncio.timeout(ANSWER_SECONDS):
            await start(admin, settings)
            # Only a list of all topics is safe: asking for one by name may auto-create it, uncompacted.
            existing = await admin.list_topics()
            for topic in topics:
                name = settings.topic(topic)
                if not are_own:
                    if name not in existing:
                        raise TagwakeError(f"the topic {name} does not exist, or no ACL allows Read on it")
                    continue
                if name not in existing:
                    if not settings.creates_topics:
                        raise TagwakeError(
                            f"the topic {name} does not exist, or no ACL allows it to be seen; check --cluster, "
                            "or start the services first, since commands create no topic"
                        )
                    await _create(admin, name, topic)
                for risk in await _check(admin, name, topic):
                    if warn:
                        log.warning(risk, topic=name)
            if warn and are_own and settings.creates_topics:
                await _warn_of_one_replica(admin, set(map(settings.topic, topics)))
    except (KafkaError, OSError) as error:
        raise unreachable(settings, error) from None
    finally:
        await admin.close()


async def _create(admin: Any, name: str, topic: Topic) -> None:
    # The empty assignment lets -1, the broker's default replication, past the library's own check.
    wanted = NewTopic(name, PARTITIONS[topic], -1, replica_assignments={}, topic_configs=CONFIGS[topic])
    _, code, *words = (await admin.create_topics([wanted])).topic_errors[0]
    if code not in (0, TopicAlreadyExistsError.errno, *_NOT_ALLOWED):
        raise _refusal(code, f"cannot create the topic {name}", _brokers_words(*words))
    if code in _NOT_ALLOWED:
        advice = f"create it with cleanup.policy={CONFIGS[topic]['cleanup.policy']}"
        if topic is Topic.OUTCOMES:
            advice = (
                f"{_OUTCOMES_RIGHTS}, and allow Create or {advice} and retention.ms={CONFIGS[topic]['retention.ms']}"
            )
        raise _refusal(code, f"cannot create the topic {name}", advice)


async def _check(admin: Any, name: str, topic: Topic) -> list[str]:
    """Return a topic's risks, or raise if it would lose state.

    Nothing is decided from the outcomes, so their topic is used however it is set.
    """
    try:
        config = await _describe(admin, name)
    except TagwakeError as error:
        if topic is not Topic.OUTCOMES:
            raise
        if name not in await admin.list_topics():  # Create on the cluster makes a topic that may still be hidden
            raise TagwakeError(f"no ACL allows the topic {name} to be seen; {_OUTCOMES_RIGHTS}") from None
        return [str(error)]
    if topic is not Topic.OUTCOMES:
        _require_compaction(name, config)
    return list(risks(topic, config))


@retry(
    retry=retry_if_exception_type(UnknownTopicOrPartitionError),  # a new topic takes a moment to reach every broker
    wait=wait_fixed(0.1),
    stop=stop_after_delay(5),
    reraise=True,
)
async def _describe(admin: Any, name: str) -> dict[str, str | None]:
    (response,) = await admin.describe_configs([ConfigResource(ConfigResourceType.TOPIC, name)])
    code, words, _, _, entries = response.resources[0]
    if code == UnknownTopicOrPartitionError.errno:
        raise UnknownTopicOrPartitionError
    if code:
        advice = "allow DescribeConfigs on it" if code in _NOT_ALLOWED else _brokers_words(words)
        raise _refusal(code, f"cannot read the settings of the topic {name}", advice)
    return {entry[0]: entry[1] for entry in entries}


def _require_compaction(name: str, config: Mapping[str, str | None]) -> None:
    if (policy := config.get("cleanup.policy")) != "compact":
        raise TagwakeError(f"the topic {name} has cleanup.policy={policy}, so it would lose state; set it to compact")


def risks(topic: Topic, config: Mapping[str, str | None]) -> Iterator[str]:
    """Yield what is wrong with a topic that still works, and what to set."""
    if config.get("message.timestamp.type") != "LogAppendTime":
        yield "the topic trusts its producers' clocks; set message.timestamp.type=LogAppendTime"
    if topic is Topic.OUTCOMES:
        yield from _risks_to_history(config)
        return
    if wanted := CONFIGS[topic].get("min.compaction.lag.ms"):
        risk, advice = "compaction may keep a late event in place of the newest", f"set min.compaction.lag.ms={wanted}"
        # Redpanda ignores settings that it does not know, and has this one from 25.2 (redpanda-data/redpanda#26172).
        if (lag := _milliseconds(config.get("min.compaction.lag.ms"))) is None:
            yield f"{risk}; use a broker that has the setting (Redpanda from 25.2), and {advice}"
        elif lag < int(wanted):
            yield f"{risk}; {advice}"
    if (kept := _milliseconds(config.get("delete.retention.ms"))) is not None and kept < _HOUR:
        yield f"a reader that is catching up may miss a deletion; set delete.retention.ms={24 * _HOUR}"


async def _warn_of_one_replica(admin: Any, names: set[str]) -> None:
    """We ask for the broker's default. Redpanda's is `default_topic_replications`, which is 1 until someone sets it."""
    if len((await admin.describe_cluster())["brokers"]) > 1:
        for topic in await admin.describe_topics():
            if topic["topic"] in names and any(len(each["replicas"]) == 1 for each in topic["partitions"]):
                log.warning(
                    "the topic has one replica, and so goes with one broker; give it three", topic=topic["topic"]
                )


def _risks_to_history(config: Mapping[str, str | None]) -> Iterator[str]:
    if "compact" in (config.get("cleanup.policy") or ""):
        yield "compaction keeps only each workload's last outcome; set cleanup.policy=delete"
    wanted = CONFIGS[Topic.OUTCOMES]["retention.ms"]
    if (kept := _milliseconds(config.get("retention.ms"))) is not None and kept < int(wanted):
        yield f"history is kept for less than {KEPT_FOR.days} days; set retention.ms={wanted}"
    if (config.get("retention.bytes") or "").isdecimal():
        yield f"the topic's size may end history before {KEPT_FOR.days} days; set retention.bytes=-1"


def _milliseconds(value: str | None) -> int | None:
    """Return a setting as a number, or None if it is missing, or turned off with -1."""
    return int(value) if value and value.isdecimal() else None


def _brokers_words(words: str | None = None) -> str:
    return f"the broker says {quoted(words, 500)}" if words else "the broker gives no reason"


def _refusal(code: int, what: str, advice: str) -> Exception:
    error = for_code(code)
    failure: Exception = error() if error.retriable else TagwakeError(f"{what} ({error.__name__}); {advice}")
    return failure
