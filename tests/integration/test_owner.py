"""The topics and a data folder belong to one cluster."""

import pytest

from tagwake.topics.kafka.settings import KafkaSettings
from tagwake.topics.kafka.topics import ensure_topics
from tests.support import D1, ROOT, R
from tools.sandbox.broker import admin_client
from tools.sandbox.cluster import Cluster
from tools.sandbox.objects import workload
from tools.sandbox.process import Sandbox, free_port, until
from tools.sandbox.service import Service

TAG, RECORDING = f"{R}:prod", ROOT / "examples/shop.jsonl"


@pytest.fixture(scope="module")
async def second():
    async with Sandbox() as sandbox:
        yield await Cluster.start(sandbox)


@pytest.fixture
def kafka(brokers, ns):
    return "--brokers", brokers, "--cluster", ns


@pytest.fixture
def refusal(tagwake):
    async def refusal(command, kubeconfig, *flags):
        options = ("--kubeconfig", kubeconfig, "--listen", f"127.0.0.1:{free_port()}")
        return (await tagwake(command, *options, *flags, code=2, env={"TAGWAKE_POLL_INTERVAL": "0"})).err.splitlines()[
            -1
        ]

    return refusal


async def uid_of(cluster):
    return (await cluster.request("GET", "/api/v1/namespaces/kube-system"))["metadata"]["uid"]


async def test_another_clusters_services_are_refused_and_disturb_nothing(
    cluster, second, ns, kafka, start, rolled, refusal
):
    web = await cluster.create(workload("web", ns, f"web={TAG}"))
    app, way_out = await start(*kafka), f"--adopt-from {await uid_of(cluster)}"
    assert way_out in await refusal("indexer", second.kubeconfig, *kafka)
    assert way_out in await refusal("reactor", second.write_kubeconfig(second.guest_token), *kafka)
    await rolled(web, await app.announce(TAG, D1))


async def test_a_reactor_needs_no_right_to_know_its_own_cluster(sandbox, cluster, kafka, start):
    await (await start(*kafka)).stop()
    await Service.start(sandbox, "reactor", cluster.write_kubeconfig(cluster.guest_token), *kafka)


async def test_a_rebuilt_cluster_adopts_a_folder_with_its_tags(sandbox, cluster, second, ns, start, refusal, tmp_path):
    folder = ("--data-dir", tmp_path / "data")
    app = await start(*folder)
    await app.announce(TAG, D1)
    await app.stop()
    assert "its own --data-dir" in await refusal("run", second.kubeconfig, *folder)

    flags = (*folder, "--poll-interval", 0, "--adopt-from", await uid_of(cluster))
    run = await Service.start(sandbox, "run", second.kubeconfig, *flags)
    assert D1 in await (await run.session.get(f"{run.url}/v1/images")).text()
    await run.process.terminate()
    assert await uid_of(second) in await refusal("run", cluster.kubeconfig, "-n", ns, *folder)


async def test_a_deleted_topic_gets_its_owner_back(ns, brokers, kafka, start):
    app = await start(*kafka)
    tags = app.indexer._state.tags
    async with admin_client(brokers) as admin:
        await admin.delete_topics([f"tagwake.{ns}.images"])
    await until(lambda: tags.owner is None, "the loss to be seen", 60, every=0.005)
    await until(lambda: tags.owner, "a new claim", 60)


async def test_a_recording_is_not_published_by_a_variable_or_to_a_live_cluster(ns, brokers, kafka, start, tagwake):
    app = await start(*kafka)
    simulated = await tagwake("replay", RECORDING, env={"TAGWAKE_BROKERS": brokers, "TAGWAKE_CLUSTER": ns})
    assert "patched" in simulated.out
    assert "are a live cluster's" in (await tagwake("replay", RECORDING, *kafka, code=2)).err
    await app.indexer._state.catch_up()
    assert app.indexer._state.is_empty


async def test_a_recording_is_not_published_to_what_an_earlier_release_left(ns, brokers, kafka, tagwake):
    await ensure_topics(KafkaSettings(brokers=(brokers,), cluster=ns))
    await tagwake("announce", f"{TAG}@{D1}", *kafka)
    assert "are a live cluster's" in (await tagwake("replay", RECORDING, *kafka, code=2)).err


async def test_an_indexer_refuses_topics_that_hold_a_recording(cluster, ns, brokers, kafka, tagwake, refusal):
    await ensure_topics(KafkaSettings(brokers=(brokers,), cluster=ns))
    await tagwake("replay", RECORDING, *kafka)
    assert "replayed recording" in await refusal("indexer", cluster.kubeconfig, *kafka)
