"""A cluster of this folder's own, in which pods run, beside Gitea and Argo CD."""

import pytest

from tests.integration.gitops.support import Team
from tools.sandbox.argo import Argo
from tools.sandbox.checkout import Checkout
from tools.sandbox.cluster import Cluster
from tools.sandbox.gitea import Gitea
from tools.sandbox.kubelet import Kubelet
from tools.sandbox.objects import install_definitions
from tools.sandbox.programs import with_renderers


@pytest.fixture(autouse=True)
async def _renderers(monkeypatch):
    monkeypatch.setenv("PATH", await with_renderers())


@pytest.fixture(scope="session")
async def cluster(servers):
    started = await Cluster.start(servers)
    await install_definitions(started)
    await started.start_control_plane(servers)
    return started


@pytest.fixture(scope="session")
async def kubelet(servers, cluster):
    return await Kubelet.start(servers, cluster)


@pytest.fixture(scope="session")
async def gitea(servers):
    return await Gitea.start(servers)


@pytest.fixture(scope="session")
async def argo(servers, cluster):
    return await Argo.start(servers, cluster)


@pytest.fixture
async def team(sandbox, cluster, kubelet, gitea, argo, ns, start, monkeypatch):
    """Its repository is on Gitea, and Argo CD applies it."""
    monkeypatch.setenv("TAGWAKE_GIT_TOKEN_OPS", gitea.token)
    checkout = await Checkout.of(sandbox, await gitea.create(ns), gitea.token)
    made = Team(sandbox, cluster, kubelet, ns, start, checkout, argo)
    made.configure(forge="gitea")
    yield made
    for app in made.apps:
        await cluster.delete(app)


@pytest.fixture
async def local(sandbox, cluster, kubelet, ns, start):
    """Its repository is on disk, and only the test applies it."""
    made = Team(sandbox, cluster, kubelet, ns, start, await Checkout.of(sandbox))
    made.configure()
    return made
