"""A cluster of this folder's own, in which pods run. The other tests rely on one where nothing reacts."""

import asyncio
import collections

import pytest

from tests.integration.rollouts.fleet import Fleet
from tests.integration.rollouts.support import Shop
from tools.sandbox.cluster import Cluster
from tools.sandbox.kubelet import Kubelet
from tools.sandbox.objects import images_of


@pytest.fixture(scope="session")
async def cluster(servers):
    started = await Cluster.start(servers)
    await started.start_control_plane(servers)
    return started


@pytest.fixture(scope="session")
async def kubelet(servers, cluster):
    return await Kubelet.start(servers, cluster)


@pytest.fixture(autouse=True)
def _pods_run(kubelet):
    yield
    kubelet.check()


@pytest.fixture
def shop(cluster, kubelet, ns, start):
    return Shop(cluster, kubelet, ns, start)


@pytest.fixture
def fleet(cluster, kubelet, ns, start, log):
    return Fleet(cluster, kubelet, ns, start, replicas=2 if log == "kafka" else 1)


@pytest.fixture
def log():
    """A test that is marked `on_both_logs` also gets "kafka"."""
    return "memory"


@pytest.fixture
def log_flags(request, log, ns):
    flags = ("--brokers", request.getfixturevalue("brokers"), "--cluster", ns) if log == "kafka" else ()
    return lambda: flags


@pytest.fixture
async def history(cluster, ns):
    """By name, each Deployment's images in the order in which it had them."""
    seen, path = collections.defaultdict(list), f"/apis/apps/v1/namespaces/{ns}/deployments"

    async def follow(version):
        while True:  # the API server ends a watch that falls behind in a burst
            async for event in cluster.watch(path, version):
                assert event["type"] != "ERROR", event
                version = event["object"]["metadata"]["resourceVersion"]
                images = seen[event["object"]["metadata"]["name"]]
                if images[-1:] != images_of(event["object"]):
                    images += images_of(event["object"])

    task = asyncio.create_task(follow((await cluster.request("GET", path))["metadata"]["resourceVersion"]))
    yield seen
    assert task.cancel(), task.exception()
    await asyncio.wait([task])
