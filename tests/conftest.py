"""Real servers, started once. One that cannot start fails the run; nothing is skipped."""

import asyncio
import gc
import itertools
import os
import secrets
import signal

import hypothesis
import pytest

from tools.sandbox.broker import Broker, admin_client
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
_brokers_in_use = set()
# A shell's background job starts with SIGINT ignored, and the programs that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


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
async def sandbox(name):  # so that its services have stopped before their topics go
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
    """No test waits for its compaction, so its cleaner seldom looks."""

    def _settings(self):
        return super()._settings() | {"log.cleaner.backoff.ms": 15_000}


@pytest.fixture(scope="session")
async def broker(servers):
    started = await SharedBroker.start(servers)
    _brokers_in_use.add(started.address)
    yield started
    async with admin_client(started.address) as admin:
        assert not [each for each in await admin.list_topics() if each.startswith("tagwake")], "topics were left"


@pytest.fixture(scope="session")
def brokers(request):
    address = os.environ.get("TAGWAKE_TEST_BROKERS") or request.getfixturevalue("broker").address
    _brokers_in_use.add(address)
    return address


@pytest.fixture
async def name(request):
    """Unique, for a namespace, a repository or topics.

    Its topics are deleted afterwards, since Redpanda allows 1,000 partitions a core (`topic_partitions_per_shard`).
    """
    yield (made := f"t{next(_numbers)}-{secrets.token_hex(3)}")
    for address in _brokers_in_use if {"broker", "brokers"} & set(request.fixturenames) else ():
        async with admin_client(address) as admin:
            if topics := [each for each in await admin.list_topics() if made in each]:
                await admin.delete_topics(topics)


@pytest.fixture
async def ns(cluster, name):
    return await cluster.create_namespace(name)
