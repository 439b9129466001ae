"""What tagwake uses of aiokafka and kubernetes-asyncio beyond their documented interfaces, and why they are capped.

Before raising the cap, make these pass. None needs a server.
"""

import asyncio
import contextlib
import inspect
import ssl
from importlib.metadata import version

import pytest

PRODUCER, TOPICS = "src/tagwake/topics/kafka/writer.py", "src/tagwake/topics/kafka/topics.py"


@contextlib.contextmanager
def relied_on(package, file, what):
    """The library is imported inside this, so that a moved module is explained too."""
    try:
        yield
    except Exception as error:
        pytest.fail(
            f"{file} relies on {what}, which no longer holds in {package} {version(package)} ({error!r}). "
            "Adapt that file and this test, or keep the cap in pyproject.toml below this version."
        )


def fields(schema, *path):
    """The names in a Kafka message, or in the items of an array within it."""
    for name in path:
        schema = schema.fields[schema.names.index(name)].array_of
    return schema.names


def responses(request):
    found = [each.RESPONSE_TYPE.SCHEMA for each in request._CLASSES]
    assert found
    return found


async def test_a_producers_sender_task_can_be_reached_and_cancelled():
    with relied_on("aiokafka", PRODUCER, "producer._sender.sender_task and producer.client.close"):
        from aiokafka import AIOKafkaProducer

        producer = AIOKafkaProducer(bootstrap_servers=[])
        assert producer._sender.sender_task is None
        await producer._sender.start()  # without idempotence or records, it contacts nobody
        sender = producer._sender.sender_task
        assert sender.cancel()
        await producer.client.close()
        assert (await asyncio.wait([sender], timeout=5))[0]
        producer._closed = True  # spares the warning about a producer that was never stopped


def test_an_empty_assignment_lets_the_default_replication_through():
    with relied_on("aiokafka", TOPICS, "NewTopic taking a partition count, -1 and replica_assignments={}"):
        from aiokafka.admin import NewTopic

        topic = NewTopic("name", 12, -1, replica_assignments={}, topic_configs={})
        assert (topic.num_partitions, topic.replication_factor, topic.replica_assignments) == (12, -1, {})


def test_create_topics_answers_with_the_raw_response():
    with relied_on("aiokafka", TOPICS, "create_topics returning topic_errors of (topic, code, ...)"):
        from aiokafka.admin import AIOKafkaAdminClient
        from aiokafka.protocol.admin import CreateTopicsRequest

        assert "Response" in str(inspect.signature(AIOKafkaAdminClient.create_topics).return_annotation)
        for schema in responses(CreateTopicsRequest):
            assert fields(schema, "topic_errors")[:2] == ("topic", "error_code")


def test_describe_configs_answers_with_raw_responses():
    with relied_on("aiokafka", TOPICS, "describe_configs returning resources of (code, _, _, _, entries)"):
        from aiokafka.admin import AIOKafkaAdminClient
        from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
        from aiokafka.protocol.admin import DescribeConfigsRequest

        assert ConfigResource(ConfigResourceType.TOPIC, "name").name == "name"
        assert "Response]" in str(inspect.signature(AIOKafkaAdminClient.describe_configs).return_annotation)
        for schema in responses(DescribeConfigsRequest):
            code, _, _, _, entries = fields(schema, "resources")
            assert (code, entries) == ("error_code", "config_entries")
            assert fields(schema, "resources", entries)[:2] == ("config_names", "config_value")


def test_an_error_code_gives_a_class_that_says_whether_to_retry():
    with relied_on("aiokafka", TOPICS, "errors.for_code, errno and retriable"):
        from aiokafka.errors import TopicAlreadyExistsError, UnknownTopicOrPartitionError, for_code

        assert (TopicAlreadyExistsError.errno, UnknownTopicOrPartitionError.errno) == (36, 3)
        assert (for_code(7).retriable, for_code(29).retriable) == (True, False)


def test_aiokafkas_errors_and_loggers_go_by_its_name():
    with relied_on("aiokafka", "src/tagwake/runtime/logs.py", "its errors' modules and its loggers' names"):
        from aiokafka import client, conn, errors

        names = (errors.KafkaConnectionError.__module__, client.log.name, conn.log.name)
        assert {name.partition(".")[0] for name in names} == {"aiokafka"}


def test_an_error_code_can_be_given_a_class_of_ours():
    with relied_on("aiokafka", PRODUCER, "for_code reading errors.kafka_errors"):
        from aiokafka.errors import for_code

        from tagwake.topics.kafka.writer import InvalidRecordError

        assert (for_code(87), InvalidRecordError.retriable) == (InvalidRecordError, False)


async def test_send_never_pauses_while_the_batch_has_room():
    with relied_on("aiokafka", PRODUCER, "send() filling one batch before the sender can take it"):
        from aiokafka import AIOKafkaProducer

        producer = AIOKafkaProducer(bootstrap_servers=[], max_batch_size=2**18)
        producer._closed = True  # spares the warning about a producer that was never stopped
        metadata = producer.client.cluster
        metadata.partitions_for_topic = metadata.available_partitions_for_topic = lambda _: {0}
        asyncio.get_running_loop().call_soon((paused := asyncio.Event()).set)
        for _ in range(1000):
            await producer.send("topic", b"x" * 100, b"key")
        assert not paused.is_set()


async def test_a_producer_can_be_abandoned_while_it_waits_for_metadata():
    with relied_on("aiokafka", PRODUCER, "producer._closed, and requests waiting on client._md_update_fut"):
        from aiokafka import AIOKafkaProducer

        producer = AIOKafkaProducer(bootstrap_servers=[])
        assert (producer._closed, producer.client._md_update_fut) == (False, None)
        producer._closed = True
        producer.client.force_metadata_update()
        waiting = asyncio.create_task(producer.client._maybe_wait_metadata())
        producer.client._md_update_fut.set_result(False)
        await asyncio.wait_for(waiting, 5)


async def test_a_clients_questions_for_metadata_can_be_replaced():
    with relied_on("aiokafka", "src/tagwake/topics/kafka/clients.py", "client._metadata_update(cluster, topics)"):
        from aiokafka import AIOKafkaConsumer

        consumer = AIOKafkaConsumer(bootstrap_servers=[])
        assert list(inspect.signature(consumer._client._metadata_update).parameters) == ["cluster_metadata", "topics"]
        await consumer.stop()


def test_a_groups_coordinator_gives_its_offsets_and_its_errors():
    with relied_on("aiokafka", "src/tagwake/topics/kafka/consumer.py", "the coordinator's requests and errors"):
        from aiokafka.consumer.group_coordinator import GroupCoordinator

        assert list(inspect.signature(GroupCoordinator._send_req).parameters) == ["self", "request"]
        assert inspect.iscoroutinefunction(GroupCoordinator.ensure_coordinator_known)
        assert not inspect.iscoroutinefunction(GroupCoordinator.coordinator_dead)
        assert not inspect.iscoroutinefunction(GroupCoordinator.check_errors)


async def test_a_consumers_parts_can_be_closed_one_by_one():
    with relied_on("aiokafka", "src/tagwake/topics/kafka/clients.py", "consumer._fetcher and consumer._client"):
        from aiokafka import AIOKafkaConsumer
        from aiokafka.consumer.fetcher import Fetcher

        consumer = AIOKafkaConsumer(bootstrap_servers=[])
        assert consumer._fetcher is None
        assert all(map(inspect.iscoroutinefunction, (Fetcher.close, consumer._client.close)))
        await consumer.stop()


async def test_a_cluster_sessions_tls_context_and_cookie_jar_can_be_reached():
    with relied_on("kubernetes-asyncio", "src/tagwake/kube/login.py", "RESTClientObject's session and its context"):
        from kubernetes_asyncio.client import Configuration
        from kubernetes_asyncio.client.rest import RESTClientObject

        async with RESTClientObject(Configuration()).pool_manager as session:
            assert isinstance(session.connector._ssl, ssl.SSLContext)
            assert session._cookie_jar is session.cookie_jar
