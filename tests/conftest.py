"""Real servers, started once. One that cannot start fails the run; nothing is skipped."""

import asyncio
import gc
import itertools
import os
import secrets

import hypothesis
import pytest

from tools.sandbox.broker import Broker
from tools.sandbox.cluster import Cluster
from tools.sandbox.cosign import Cosign
from tools.sandbox.process import Sandbox
from tools.sandbox.registry import Registry

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=300,
    suppress_health_check=hypothesis.HealthCheck,
)
hypothesis.settings.load_profile("seeded")
_numbers = itertools.count()


def pytest_collection_finish():
    """Spares each later garbage collection a walk through all modules and tests, which would stall the event loop."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch, tmp_path):
    """Nothing of the user's may be reached: no cluster, login, proxy, setting or state."""
    for name in os.environ:
        if name.lower().endswith("_proxy") or (name.startswith("TAGWAKE_") and name != "TAGWAKE_TEST_BROKERS"):
            monkeypatch.delenv(name)
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "no-kubeconfig"))
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


@pytest.fixture(scope="session")
async def servers():
    async with Sandbox() as sandbox:
        yield sandbox


@pytest.fixture
async def sandbox():
    before = asyncio.all_tasks()
    async with Sandbox() as sandbox:
        yield sandbox
        for log in sandbox.folder.glob("*/*.log"):
            print(f"--- {log.name}\n{log.read_text(errors='replace')[-4000:]}")
    if left := asyncio.all_tasks() - before - {asyncio.current_task()}:
        assert not (await asyncio.wait(left, timeout=10))[1], "the test leaked tasks"


@pytest.fixture(scope="session")
async def cluster(servers):
    return await Cluster.start(servers)


@pytest.fixture(scope="session")
async def registry(servers):
    return await Registry.start(servers)


@pytest.fixture(scope="session")
async def cosign(servers):
    return await Cosign.start(servers)


class SharedBroker(Broker):
    """It gathers thousands of partitions, and no test waits for their compaction, so its cleaner seldom looks."""

    def _settings(self):
        return super()._settings() | {"log.cleaner.backoff.ms": 15_000}


@pytest.fixture(scope="session")
async def broker(servers):
    return await SharedBroker.start(servers)


@pytest.fixture(scope="session")
def brokers(request):
    return os.environ.get("TAGWAKE_TEST_BROKERS") or request.getfixturevalue("broker").address


@pytest.fixture
def name():
    """Unique, for a namespace, a repository or a pair of topics."""
    return f"t{next(_numbers)}-{secrets.token_hex(3)}"


@pytest.fixture
async def ns(cluster, name):
    return await cluster.create_namespace(name)
