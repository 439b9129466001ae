"""What Redpanda does differently, played by Apache Kafka. This broker is reached, and names itself, by IPv6 only."""

import asyncio
import os

import pytest
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.client import AIOKafkaClient
from aiokafka.protocol.fetch import FetchRequest
from structlog.testing import capture_logs

from tagwake.errors import TagwakeError
from tagwake.topics import ESSENTIAL_TOPICS, Record, Stored, Topic
from tagwake.topics.kafka.log import KafkaLog
from tagwake.topics.kafka.probes import Beginnings
from tagwake.topics.kafka.settings import KafkaSettings
from tagwake.topics.kafka.topics import PARTITIONS, ensure_topics
from tagwake_cli.flags import KafkaFlags
from tools.sandbox.broker import Broker, admin_client
from tools.sandbox.process import Sandbox, free_port, until


class BrokerOnIPv6(Broker):
    def __init__(self, sandbox):
        super().__init__(sandbox)
        self.address = f"[::1]:{free_port()}"


class Keys:
    def __init__(self):
        self.keys, self.resets = set(), 0

    def apply(self, records):
        self.keys |= {record.key for record in records}

    def reset(self):
        self.keys, self.resets = set(), self.resets + 1


@pytest.fixture(scope="module")
async def broker():
    async with Sandbox() as sandbox:
        yield await BrokerOnIPv6.start(sandbox)


@pytest.fixture
def settings(broker, name):
    return KafkaFlags.checked({"brokers": [broker.address], "cluster": name}).kafka_for_service


@pytest.fixture
async def kafka(sandbox, settings):
    return await sandbox.enter_async_context(KafkaLog.connect(settings))


@pytest.fixture
def read(sandbox, kafka):
    async def stop(task):
        task.cancel()
        await asyncio.wait([task])

    def read(topic, **options):
        reader = kafka.reader(topic, sink := Keys(), **options)
        sandbox.push_async_callback(stop, asyncio.create_task(reader.run()))
        return reader, sink

    return read


@pytest.fixture
def probes(monkeypatch):
    """The answers to the reader's own fetches. Each function in `faults` spoils one of them."""
    send, answers, faults = AIOKafkaClient.send, [], []

    class Probe(FetchRequest):
        pass

    async def watched(self, node, request, **options):
        response = await send(self, node, request, **options)
        if isinstance(request, Probe):
            if faults:
                response.topics = faults.pop(0)(response.topics)
            answers.append(response)
        return response

    monkeypatch.setattr("tagwake.topics.kafka.probes.FetchRequest", Probe)
    monkeypatch.setattr(AIOKafkaClient, "send", watched)
    return answers, faults


def records(prefix, count, value=b"x"):
    return [Record(f"{prefix}-{n}", value) for n in range(count)]


async def test_catching_up_finishes_when_the_last_tombstones_are_gone(broker, kafka, settings, read):
    """Kafka's cleaner never leaves such a gap, so it is cut into the broker's files."""
    kept = {Topic.TRIGGERS: records("kept", 8), Topic.IMAGES: records("kept", 3)}  # some partitions keep nothing
    for topic in ESSENTIAL_TOPICS:
        await kafka.append(topic, kept[topic])
        partitions = [TopicPartition(settings.topic(topic), n) for n in range(PARTITIONS[topic])]
        folders = {each: broker.folder / "data" / f"{each.topic}-{each.partition}" for each in partitions}
        segments = [folder / f"{0:020}.log" for folder in folders.values()]
        await until(lambda: all(each.exists() for each in segments), "the partitions")  # noqa: B023
        sizes = {segment: segment.stat().st_size for segment in segments}
        await kafka.append(topic, records("gone", 100, None))
        async with AIOKafkaConsumer(bootstrap_servers=broker.address) as consumer:
            for partition, end in (await consumer.end_offsets(partitions)).items():
                (folders[partition] / f"{end:020}.log").touch()
        for segment, size in sizes.items():
            os.truncate(segment, size)
    await broker.restart()

    readers = {topic: read(topic, shared=topic is Topic.TRIGGERS) for topic in ESSENTIAL_TOPICS}
    for topic, (reader, sink) in readers.items():
        await until(lambda: reader.ready, "the reader to catch up", 40)  # noqa: B023
        assert sink.keys == {record.key for record in kept[topic]}
    reader, sink = readers[Topic.IMAGES]
    async with KafkaLog.connect(settings) as again:
        await again.append(Topic.IMAGES, records("later", 1))
    await reader.catch_up()
    assert sink.keys == {"kept-0", "kept-1", "kept-2", "later-0"}


async def test_a_stalled_reader_is_not_caught_up_while_records_are_to_come(kafka, read, probes, monkeypatch):
    (answers, faults), getmany, flowing = probes, AIOKafkaConsumer.getmany, asyncio.Event()

    async def stalled(self, **options):
        await flowing.wait()
        return await getmany(self, **options)

    def once_empty(topics):
        return [(topic, [(*each[:-1], b"") for each in partitions]) for topic, partitions in topics]

    monkeypatch.setattr(AIOKafkaConsumer, "getmany", stalled)
    faults.append(once_empty)
    await kafka.append(Topic.TRIGGERS, records("key", 50))
    reader, sink = read(Topic.TRIGGERS)
    await until(lambda: len(answers) >= 3 or reader.caught_up.is_set(), "a second round of probes")
    assert not reader.caught_up.is_set()
    flowing.set()
    await reader.catch_up()
    assert len(sink.keys) == 50


@pytest.mark.parametrize("skew", [30_000, -30_000])
async def test_the_producers_time_in_a_time_query_is_no_deleted_topic(kafka, read, probes, monkeypatch, skew):
    ask = AIOKafkaConsumer.offsets_for_times

    async def skewed(self, times):
        return {key: each._replace(timestamp=each.timestamp + skew) for key, each in (await ask(self, times)).items()}

    monkeypatch.setattr(AIOKafkaConsumer, "offsets_for_times", skewed)
    await kafka.append(Topic.IMAGES, records("key", 5))
    reader, sink = read(Topic.IMAGES)
    for _ in range(2):
        await asyncio.wait_for(reader.catch_up(), 20)
    assert (len(sink.keys), sink.resets, len(probes[0])) == (5, 1, 1)


@pytest.mark.parametrize("skew", [30_000, -30_000])
async def test_a_topic_that_is_created_again_is_noticed_whatever_the_time_query_says(broker, kafka, settings, skew):
    class Skewed(AIOKafkaConsumer):
        async def offsets_for_times(self, times):
            answers = await super().offsets_for_times(times)
            return {key: each._replace(timestamp=each.timestamp + skew) for key, each in answers.items()}

    partition, beginnings = TopicPartition(settings.topic(Topic.IMAGES), 0), Beginnings()
    await kafka.append(Topic.IMAGES, records("new", 5))
    async with Skewed(partition.topic, bootstrap_servers=broker.address, auto_offset_reset="earliest") as consumer:
        first = await consumer.getone()
        beginnings.note(partition, Stored("old-0", b"x", first.timestamp - 1000, 0, 0))
        assert await beginnings.replaced(consumer)


async def test_topics_with_risky_settings_are_used_with_a_warning(broker, settings):
    configs = {"cleanup.policy": "compact", "message.timestamp.type": "LogAppendTime"}
    async with admin_client(broker.address) as admin:
        await admin.create_topics([NewTopic(settings.topic(Topic.IMAGES), 1, 1, topic_configs=configs)])
    with capture_logs() as logs:
        async with KafkaLog.connect(settings) as kafka:
            await kafka.append(Topic.IMAGES, records("key", 1))
    assert {(each["topic"], each["event"].partition("; ")[2]) for each in logs} == {
        (settings.topic(Topic.IMAGES), "set min.compaction.lag.ms=259200000")
    }


async def test_a_topic_that_the_broker_refuses_is_told_in_the_brokers_words(broker, name):
    async with admin_client(broker.address) as admin:
        await admin.create_topics([NewTopic(f"tagwake_{name}_triggers", 1, 1)])
        await until(lambda: admin.describe_topics([f"tagwake_{name}_triggers"]), "the topic")
    with pytest.raises(TagwakeError, match=f"the broker says .* collides with .*tagwake_{name}_triggers") as caught:
        await ensure_topics(KafkaSettings(brokers=(broker.address,), cluster=name))
    assert "cleanup.policy" not in str(caught.value)


@pytest.mark.parametrize("count", [1, 3])
async def test_one_replica_among_several_brokers_is_a_warning(broker, name, monkeypatch, count):
    async def describe_cluster(_):  # the sandbox has one broker
        return {"brokers": [{}] * count}

    monkeypatch.setattr(AIOKafkaAdminClient, "describe_cluster", describe_cluster)
    with capture_logs() as lines:
        await ensure_topics(KafkaSettings(brokers=(broker.address,), cluster=name))
    assert ["one replica" in each["event"] for each in lines] == [True] * (2 if count > 1 else 0)
