"""One suite that both logs must pass, then what only Kafka does."""

import asyncio
import time

import pytest
from aiokafka import AIOKafkaConsumer
from aiokafka.admin import NewTopic

from tagwake.errors import TagwakeError
from tagwake.topics import Record, Topic
from tagwake.topics.kafka.log import KafkaLog
from tagwake.topics.kafka.settings import KafkaSettings
from tagwake.topics.memory import MemoryLog
from tools.sandbox.broker import admin_client
from tools.sandbox.process import until


class Table:
    def __init__(self):
        self.reset()

    def apply(self, records):
        self.records += records

    def reset(self):
        self.records = []

    @property
    def values(self):
        return {key: value for key, value in {r.key: r.value for r in self.records}.items() if value is not None}


@pytest.fixture
def settings(brokers, name):
    return KafkaSettings(brokers=(brokers,), cluster=name)


@pytest.fixture
async def kafka(sandbox, settings):
    return await sandbox.enter_async_context(KafkaLog.connect(settings))


@pytest.fixture(params=["memory", "kafka"])
def log(request, kafka):
    return kafka if request.param == "kafka" else MemoryLog()


@pytest.fixture
async def admin(sandbox, brokers):
    return await sandbox.enter_async_context(admin_client(brokers))


@pytest.fixture
def read(sandbox):
    async def stop(task):
        task.cancel()
        await asyncio.wait([task])

    async def read(log, topic=Topic.TRIGGERS, **options):
        table = Table()
        table.reader = log.reader(topic, table, **options)
        table.task = asyncio.create_task(table.reader.run())
        sandbox.push_async_callback(stop, table.task)
        await table.reader.caught_up.wait()
        return table

    return read


def numbered(count, value=b"x"):
    return [Record(f"key-{n}", value) for n in range(count)]


@pytest.mark.parametrize("shared", [False, True])
async def test_a_new_reader_has_each_keys_last_value_once_it_has_caught_up(log, read, shared):
    await log.append(Topic.TRIGGERS, [*numbered(2000), Record("key-0", b"y"), Record("key-1", None)])
    table = await read(log, shared=shared)
    assert (len(table.values), table.values["key-0"], table.reader.ready) == (1999, b"y", True)


async def test_a_live_reader_gets_every_record_in_order_with_the_logs_time(log, read):
    table, started = await read(log, Topic.IMAGES), time.time()
    await log.append(Topic.IMAGES, [Record("é", b"%d" % n) for n in range(100)] + [Record("é", None)])
    await table.reader.catch_up()
    assert [record.value for record in table.records] == [b"%d" % n for n in range(100)] + [None]
    assert [record.offset for record in table.records] == list(range(101))
    assert all(started - 60 < record.milliseconds / 1000 < time.time() + 60 for record in table.records)


async def test_topics_are_apart_and_every_plain_reader_gets_everything(log, read):
    one, two, images = await read(log), await read(log), await read(log, Topic.IMAGES)
    await log.append(Topic.TRIGGERS, numbered(50))
    await asyncio.gather(*(table.reader.catch_up() for table in (one, two, images)))
    assert [len(table.values) for table in (one, two, images)] == [50, 50, 0]


async def test_shared_readers_split_the_keys_and_take_over_from_one_that_leaves(kafka, read, admin, settings):
    await kafka.append(Topic.TRIGGERS, numbered(200))
    one, two = await read(kafka, shared=True), await read(kafka, shared=True)
    await until(lambda: one.values and two.values and len(one.values) + len(two.values) == 200, "the split")
    assert not one.values.keys() & two.values.keys()
    two.task.cancel()
    await until(lambda: len(one.values) == 200, "the takeover")
    assert two.values == {}

    async def committed():
        return sum(each.offset for each in (await admin.list_consumer_group_offsets(settings.group)).values()) == 200

    await until(committed, "offsets for lag tools")


async def test_the_delta_type_is_a_header(kafka, settings, brokers):
    await kafka.append(Topic.TRIGGERS, [Record("k", None, "Deleted")])
    options = {"bootstrap_servers": brokers, "auto_offset_reset": "earliest"}
    async with AIOKafkaConsumer(settings.topic(Topic.TRIGGERS), **options) as consumer:
        record = await consumer.getone()
    assert (record.value, list(record.headers)) == (None, [("type", b"Deleted")])


@pytest.mark.parametrize("policy", ["delete", "compact,delete"])
async def test_a_topic_that_would_lose_state_is_refused(admin, settings, policy):
    await admin.create_topics([NewTopic(settings.topic(Topic.IMAGES), 1, 1, topic_configs={"cleanup.policy": policy})])
    with pytest.raises(TagwakeError, match=f"has cleanup.policy={policy}, so"):
        async with KafkaLog.connect(settings):
            pass


@pytest.mark.parametrize("count", [0, 1, 10])
async def test_a_topic_that_is_created_again_is_read_from_nothing(kafka, read, admin, settings, count):
    await kafka.append(Topic.IMAGES, [Record(f"old-{n}", b"x") for n in range(5)])
    table = await read(kafka, Topic.IMAGES)
    await admin.delete_topics([settings.topic(Topic.IMAGES)])
    async with KafkaLog.connect(settings) as again:
        await again.append(Topic.IMAGES, numbered(count))
    await until(lambda: table.reader.ready and table.values.keys() == {f"key-{n}" for n in range(count)}, "a rebuild")


async def test_a_group_whose_topic_goes_missing_creates_it_and_gets_its_partitions_back(kafka, read, admin, settings):
    await kafka.append(Topic.TRIGGERS, numbered(5))
    table = await read(kafka, shared=True)
    await admin.delete_topics([settings.topic(Topic.TRIGGERS)])
    await until(lambda: table.reader.ready and not table.values, "the reader to start over", 60)
    async with KafkaLog.connect(settings) as again:
        await again.append(Topic.TRIGGERS, numbered(50))
    await until(lambda: len(table.values) == 50, "the new records")


async def test_a_reader_that_is_left_without_partitions_is_ready_and_commits_nothing(sandbox, read, admin, settings):
    await admin.create_topics(
        [NewTopic(settings.topic(Topic.TRIGGERS), 1, 1, topic_configs={"cleanup.policy": "compact"})]
    )
    kafka = await sandbox.enter_async_context(KafkaLog.connect(settings))
    await kafka.append(Topic.TRIGGERS, numbered(5))
    tables = [await read(kafka, shared=True) for _ in range(2)]
    await until(
        lambda: all(each.reader.ready for each in tables) and sum(len(each.values) for each in tables) == 5, "the split"
    )
    idle = min(tables, key=lambda each: len(each.values))
    idle.reader._committed = {"a commit that ended after its partition had gone": 5}
    for _ in range(2):
        await asyncio.wait_for(idle.reader.catch_up(), 30)
    assert not idle.task.done()
