"""What only the journal on Kafka does. This broker creates any topic that a client names, as many do."""

import asyncio
import contextlib
import json

import jsonschema
import pytest
from aiokafka import AIOKafkaConsumer
from aiokafka.admin import NewPartitions, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from cloudevents.core.bindings.kafka import KafkaMessage, from_kafka_event
from structlog.testing import capture_logs

from tagwake.errors import TagwakeError, Unavailable
from tagwake.model.entry import WorkloadId
from tagwake.model.kinds import kind_of
from tagwake.model.outcome import Outcome, OutcomeType
from tagwake.topics import Record, Topic
from tagwake.topics.kafka import scan
from tagwake.topics.kafka.log import KafkaLog
from tagwake.topics.kafka.settings import KafkaSettings
from tagwake.topics.kafka.topics import CONFIGS
from tagwake.wire.outcomes import decode_outcome, encode_outcome
from tests.integration.journals import by_key, numbered, scanned, taken
from tests.support import D1, D2, ROOT, R, at
from tools.sandbox.broker import Broker, admin_client
from tools.sandbox.process import Sandbox, until


class CreatingBroker(Broker):
    def _settings(self):
        return super()._settings() | {"auto.create.topics.enable": "true"}


@pytest.fixture(scope="module")
async def broker():
    async with Sandbox() as sandbox:
        yield await CreatingBroker.start(sandbox)


@pytest.fixture
def settings(broker, name):
    return KafkaSettings(brokers=(broker.address,), cluster=name)


@pytest.fixture
def topic(settings):
    return settings.topic(Topic.OUTCOMES)


@pytest.fixture
async def journal(sandbox, settings):
    return (await sandbox.enter_async_context(KafkaLog.connect(settings))).outcomes


@pytest.fixture
async def admin(sandbox, broker):
    return await sandbox.enter_async_context(admin_client(broker.address))


async def assert_set_as_wanted(admin, topic):
    (response,) = await admin.describe_configs([ConfigResource(ConfigResourceType.TOPIC, topic)])
    config = {entry[0]: entry[1] for entry in response.resources[0][4]}
    assert CONFIGS[Topic.OUTCOMES].items() <= config.items()
    assert (config["cleanup.policy"], config["retention.ms"]) == ("delete", str(90 * 86_400_000))
    assert len((await admin.describe_topics([topic]))[0]["partitions"]) == 12


async def delete(admin, topic):
    async def gone():
        return topic not in await admin.list_topics()

    await admin.delete_topics([topic])
    await until(gone, f"{topic} to go")


async def append_in_the_end(journal, records):
    async def appended():
        with contextlib.suppress(Unavailable):
            await journal.append(records)
            return True

    await until(appended, "the journal to take records", 60)


async def test_every_type_is_a_cloudevent_in_the_structured_binding(journal, broker, topic, admin):
    own = WorkloadId(kind_of("apps/v1", "Deployment"), "shop", "web", "u-1")
    before, after = {"web": f"{R}@{D1}"}, {"web": f"{R}@{D2}"}
    more = {"image": after["web"], "how": "release", "gate": "window", "until": at(9), "known_since": at(0)}
    outcomes = [
        Outcome(f"id-{each}", each, own, at(1), before, after, 'a "cause"', cluster="eu 1", **more)
        for each in OutcomeType
    ]
    await journal.append([Record(own.key, encode_outcome(each, "eu 1")) for each in outcomes])
    await assert_set_as_wanted(admin, topic)
    schema = json.loads((ROOT / "schemas/outcome.json").read_text())
    async with AIOKafkaConsumer(topic, bootstrap_servers=broker.address, auto_offset_reset="earliest") as consumer:
        for outcome in outcomes:
            record = await consumer.getone()
            assert dict(record.headers) == {"content-type": b"application/cloudevents+json"}
            event = from_kafka_event(KafkaMessage(dict(record.headers), record.key, record.value))
            assert (event.get_id(), event.get_type()) == (outcome.id, f"dev.tagwake.{outcome.type}")
            assert (event.get_subject(), event.get_time(), event.get_data()["after"]) == (own.key, at(1), after)
            jsonschema.validate(json.loads(record.value), schema)
            assert decode_outcome(record.value) == outcome


async def test_a_scan_of_a_missing_topic_says_so_and_creates_nothing(journal, admin, topic):
    with pytest.raises(TagwakeError, match=f"the topic {topic} does not exist"):
        await scanned(journal)
    assert topic not in await admin.list_topics()


async def test_a_topic_that_loses_history_is_used_with_one_warning_for_each_setting(journal, admin, topic):
    await admin.create_topics([NewTopic(topic, 1, 1, topic_configs={"cleanup.policy": "compact"})])
    with capture_logs() as logs:
        await journal.prepare()
        await journal.prepare()
        await journal.append(numbered(1))
    assert [each["event"].rpartition("; set ")[2] for each in logs] == [
        "message.timestamp.type=LogAppendTime",
        "cleanup.policy=delete",
        "retention.ms=7776000000",
    ]


async def refusal(call):
    with pytest.raises(TagwakeError) as caught:
        await call
    assert not isinstance(caught.value, Unavailable)
    return str(caught.value)


async def fetch_once(journal):
    async with journal.consumer("chat") as consumer, asyncio.timeout(30):
        await consumer.fetch(1)


async def test_a_refusal_names_the_right_and_ends_when_it_is_given(journal, broker, topic, settings):
    async with broker.deny_access(topic):
        for call in (journal.prepare(), journal.append(numbered(1)), fetch_once(journal)):
            assert "allow Read and DescribeConfigs on it, and Write" in await refusal(call)
        assert await refusal(scanned(journal)) == f"no ACL allows Read on the topic {topic}"
    await journal.append(numbered(1))
    async with broker.deny_writes(topic):
        assert "Write" in await refusal(journal.append(numbered(1)))
    async with broker.deny_reads(topic):
        for call in (scanned(journal), fetch_once(journal)):
            assert await refusal(call) == f"no ACL allows Read on the topic {topic}"
    async with broker.deny_group(group := settings.notifier_group("chat")):
        assert await refusal(fetch_once(journal)) == f"no ACL allows Read on the group {group}"
    await journal.append(numbered(1))
    assert len(await scanned(journal)) == 2


async def test_a_consumer_that_loses_its_right_says_so_and_goes_on_when_it_is_back(journal, broker, topic):
    async with journal.consumer("chat") as consumer:
        async with broker.deny_reads(topic):
            assert await refusal(taken(consumer, 1)) == f"no ACL allows Read on the topic {topic}"
            await journal.append(records := numbered(40))

        async def fetched():
            with contextlib.suppress(TagwakeError):
                return await taken(consumer, 40)

        assert by_key(await until(fetched, "the right to count")) == by_key(records)


async def test_a_scan_of_one_key_reads_little_but_its_partition(journal, monkeypatch):
    await journal.append(numbered(200))
    monkeypatch.setattr(scan, "_CLOCK_SKEW_MS", 0)
    await journal.append(numbered(12_000, start=200))
    read, next_fetch = [], scan._next_fetch

    async def counted(*arguments):
        fetched = await next_fetch(*arguments)
        read.extend(each for records in fetched.values() for each in records)
        return fetched

    monkeypatch.setattr(scan, "_next_fetch", counted)
    assert len(await scanned(journal, key="key-7")) == 305
    assert sum(each.partition != scan.home("key-7", 12) for each in read) <= 2 * 200  # once in each direction


async def test_added_partitions_hide_nothing_and_keep_each_key_in_order(journal, admin, topic, settings):
    await admin.create_topics([NewTopic(topic, 3, 1, topic_configs=CONFIGS[Topic.OUTCOMES])])
    async with journal.consumer("chat"):
        await journal.append(records := numbered(200))
    for count in (5, 12):
        await admin.create_partitions({topic: NewPartitions(count)})

        async def grown(count=count):
            return len((await admin.describe_topics([topic]))[0]["partitions"]) == count

        await until(grown, "the new partitions")
        async with KafkaLog.connect(settings) as log:
            await log.outcomes.append(more := numbered(200, start=len(records)))
        records += more
    assert by_key(await scanned(journal)) == by_key(records)
    for key in ("key-0", "key-1", "key-2", "key-3", "key-4"):
        assert by_key(await scanned(journal, key=key)) == {key: by_key(records)[key]}
    async with journal.consumer("chat") as consumer:
        assert {each.value for each in await taken(consumer, 600)} == {each.value for each in records}


async def test_a_writer_brings_a_deleted_topic_back_as_it_should_be(journal, admin, topic):
    await journal.append(numbered(40))
    await delete(admin, topic)
    await append_in_the_end(journal, numbered(40))
    await assert_set_as_wanted(admin, topic)


async def test_a_topic_that_is_created_again_is_read_from_its_beginning(journal, admin, topic):
    async with journal.consumer("chat") as consumer:
        await journal.append(numbered(100))
        old = await taken(consumer, 100)
        await consumer.commit(old[:50])
        await delete(admin, topic)
        await append_in_the_end(journal, records := numbered(300, start=100))
        await assert_set_as_wanted(admin, topic)
        await consumer.commit(old)  # which must not skip the new records at those offsets
        values = set()
        while not values >= {each.value for each in records}:
            values |= {each.value for each in await asyncio.wait_for(consumer.fetch(300), 30)}


async def test_one_of_two_consumers_has_everything_until_it_leaves(journal, admin, settings):
    async def both_are_members():
        (response,) = await admin.describe_consumer_groups([settings.notifier_group("chat")])
        _, _, state, _, _, members, *_ = response.groups[0]
        return (state, len(members)) == ("Stable", 2)

    async with contextlib.AsyncExitStack() as stack:
        async with journal.consumer("chat") as first:
            await journal.append(records := numbered(300))
            got = await taken(first, 100)
            second = await stack.enter_async_context(journal.consumer("chat"))
            rest = asyncio.create_task(taken(second, 100))
            await until(both_are_members, "the rebalance")
            await first.commit(got := got + await taken(first, 100))
            assert (await first.behind(), await second.behind(), rest.done()) == (100, 0, False)
        assert by_key(got + await rest) == by_key(records)


async def test_a_consumer_goes_on_through_a_restart_of_the_broker(journal, broker):
    async with journal.consumer("chat") as consumer:
        await journal.append(records := numbered(100))
        got = await taken(consumer, 100)
        broker.process.suspend()
        try:
            await consumer.commit(got[:50])
            assert await consumer.behind() == 50
        finally:
            await broker.restart()
        await append_in_the_end(journal, more := numbered(100, start=100))
        assert by_key(got + await taken(consumer, 100)) == by_key(records + more)
