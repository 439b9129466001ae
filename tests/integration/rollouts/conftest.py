"""A cluster of this folder's own, in which pods run. The other tests rely on one where nothing reacts."""

import pytest

from tests.integration.rollouts.support import Shop
from tools.sandbox.cluster import Cluster
from tools.sandbox.kubelet import Kubelet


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
