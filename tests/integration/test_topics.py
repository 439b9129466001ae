"""One suite that every log must pass, then what only Kafka does."""

import asyncio
import contextlib
import time

import pytest
from aiokafka import AIOKafkaConsumer
from aiokafka.admin import NewTopic

from tagwake.errors import TagwakeError, Unavailable
from tagwake.topics import Record, Refused, Topic
from tagwake.topics.kafka.log import KafkaLog
from tagwake.topics.kafka.settings import KafkaSettings
from tagwake.topics.memory import MemoryLog
from tagwake.topics.sqlite.log import SqliteLog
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


@pytest.fixture(params=["memory", "kafka", "sqlite"])
async def log(request, kafka, sandbox, tmp_path):
    if request.param == "sqlite":
        return await sandbox.enter_async_context(SqliteLog.open(tmp_path))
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


@pytest.fixture
def configured(sandbox, admin, settings):
    """A log whose triggers topic someone else created."""

    async def configured(configs, partitions=1):
        configs = {"cleanup.policy": "compact"} | configs
        await admin.create_topics([NewTopic(settings.topic(Topic.TRIGGERS), partitions, 1, topic_configs=configs)])
        return await sandbox.enter_async_context(KafkaLog.connect(settings))

    return configured


@pytest.fixture
async def own_kafka(sandbox, broker, name):
    """On the sandbox's broker even when another is named, for tests that change or stop it."""
    return await sandbox.enter_async_context(KafkaLog.connect(KafkaSettings(brokers=(broker.address,), cluster=name)))


def history(records):
    """Each key's values in order, which is all the order that several partitions keep."""
    values = {}
    for record in records:
        values.setdefault(record.key, []).append(record.value)
    return values


def versions(count, size):
    return [Record(f"key-{n % 40}", b"%d" % n + b"." * size, "Updated") for n in range(count)]


async def refusal(log, records, within):
    started = time.monotonic()
    with pytest.raises(Refused) as caught:
        await log.append(Topic.TRIGGERS, records)
    assert time.monotonic() - started < within
    return caught.value


@pytest.mark.parametrize("partitions", [1, 12])
@pytest.mark.parametrize("position", [0, 250, 499])
async def test_a_record_too_large_for_the_topic_is_refused_alone(configured, read, settings, partitions, position):
    kafka, others = await configured({"max.message.bytes": "4096"}, partitions), versions(499, 100)
    refused = await refusal(kafka, [*others[:position], Record("large", b"x" * 5000), *others[position:]], within=10)
    assert refused.keys == ("large",)
    assert all(part in str(refused) for part in (settings.topic(Topic.TRIGGERS), '"large"', "max.message.bytes"))
    assert history((await read(kafka)).records) == history(others)


async def test_a_record_too_large_for_the_client_is_refused_alone(configured, read):
    kafka, large = await configured({"max.message.bytes": "4000000"}), b"x" * 2**20
    others = [Record("a", b"1"), Record("fits", b"x" * 900_000), Record("a", b"2")]
    refused = await refusal(kafka, [others[0], Record("one", large), *others[1:], Record("two", large)], within=10)
    assert (refused.keys, "1048576 bytes at most" in str(refused)) == (("one", "two"), True)
    assert history((await read(kafka)).records) == history(others)


@pytest.mark.parametrize("partitions", [1, 12])
async def test_a_batch_too_large_for_the_topic_is_written_in_pieces(configured, read, partitions):
    kafka, records = await configured({"max.message.bytes": "4096"}, partitions), versions(500, 3000)
    await kafka.append(Topic.TRIGGERS, records)
    assert history((await read(kafka)).records) == history(records)


async def test_a_refusal_does_not_touch_the_appends_beside_it(configured, read):
    kafka, records = await configured({"max.message.bytes": "4096"}), numbered(100)
    records[50] = Record("large", b"x" * 5000)
    appends = (kafka.append(Topic.TRIGGERS, [record]) for record in records)
    results = await asyncio.gather(*appends, return_exceptions=True)
    assert (results.pop(50).keys, results) == (("large",), [None] * 99)
    assert [record.key for record in (await read(kafka)).records] == [f"key-{n}" for n in range(100) if n != 50]


async def test_an_invalid_record_is_refused_alone(own_kafka, read):
    class Keyless(str):
        """Sent without a key, the one thing that a plain broker finds invalid in a compacted topic."""

        def encode(self):
            return None

    others = versions(499, 100)
    refused = await refusal(own_kafka, [*others[:250], Record(Keyless("bad"), b"x"), *others[250:]], within=10)
    assert (refused.keys, "InvalidRecordError" in str(refused)) == (("bad",), True)
    assert history((await read(own_kafka)).records) == history(others)


@pytest.mark.parametrize("connected", [False, True])
@pytest.mark.parametrize("denial", ["deny_writes", "deny_access"])
async def test_a_denied_topic_is_refused_at_once_until_it_is_allowed(own_kafka, broker, name, read, denial, connected):
    topic, records = f"tagwake.{name}.triggers", versions(500, 2000)
    if connected:
        await own_kafka.append(Topic.TRIGGERS, [Record("earlier", None)])
    async with getattr(broker, denial)(topic):
        refused = await refusal(own_kafka, records, within=3)
        await own_kafka.append(Topic.IMAGES, numbered(1))
    assert refused.keys == tuple(record.key for record in records)
    assert all(part in str(refused) for part in (topic, "TopicAuthorizationFailed", "Write"))
    await own_kafka.append(Topic.TRIGGERS, numbered(3))
    assert len((await read(own_kafka)).values) == 3


async def test_a_cluster_that_denies_producers_refuses_everything_at_once(own_kafka, broker):
    async with broker.deny_producers():
        refused = await refusal(own_kafka, numbered(500), within=3)
    assert (len(refused.keys), "ClusterAuthorizationFailed" in str(refused)) == (500, True)
    await own_kafka.append(Topic.TRIGGERS, numbered(1))


async def test_a_broker_that_is_away_is_only_unavailable(own_kafka, broker, read):
    await own_kafka.append(Topic.TRIGGERS, [Record("before", b"x")])
    broker.process.suspend()
    try:
        with pytest.raises(Unavailable, match="did not take the records"):
            await own_kafka.append(Topic.TRIGGERS, numbered(5))
    finally:
        broker.process.resume()

    async def appended():
        with contextlib.suppress(Unavailable):
            await own_kafka.append(Topic.TRIGGERS, [Record("after", b"x")])
            return True

    await until(appended, "the broker to be used again", 60)
    assert {"before", "after"} <= (await read(own_kafka)).values.keys()
