"""`--data-dir` on a real volume that fills up. Mounting one takes root."""

import contextlib
import os
import shutil
from types import SimpleNamespace

import pytest

from tagwake.topics.sqlite.log import SqliteLog
from tests.integration.rollouts.support import Shop
from tools.bench.many_outcomes import fill
from tools.sandbox.cluster import Cluster
from tools.sandbox.kubelet import Behaviour, Kubelet
from tools.sandbox.process import execute
from tools.sandbox.service import Service

pytestmark = pytest.mark.debian

AS_ROOT = () if os.geteuid() == 0 else ("sudo", "--non-interactive")


@pytest.fixture
async def volume(sandbox):
    folder = sandbox.subfolder("volume")
    await execute(*AS_ROOT, "mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", folder)
    sandbox.push_async_callback(execute, *AS_ROOT, "umount", "--lazy", folder)
    return folder


@pytest.fixture(scope="module")
async def pods(servers):
    cluster = await Cluster.start(servers)
    await cluster.start_control_plane(servers)
    return SimpleNamespace(cluster=cluster, kubelet=await Kubelet.start(servers, cluster))


@pytest.mark.parametrize("filler", ["history", "history, and then another program"])
async def test_a_bad_push_is_taken_back_and_announcements_go_on(sandbox, pods, name, volume, filler):
    async with SqliteLog.open(volume / "data") as log:
        await fill(log.outcomes, 100_000)  # more than the volume holds
    shop = Shop(pods.cluster, pods.kubelet, await pods.cluster.create_namespace(name), None)
    flags = ("-n", name, "--poll-interval", 0, "--data-dir", volume / "data")
    shop.app = await Service.start(sandbox, "run", pods.cluster.kubeconfig, *flags)
    web = await shop.healthy("web")
    if filler != "history":
        shop.app.process.kill()  # leaves the WAL as short as it is, so that it must grow
        shop.app.process.start()
        await shop.app.ready()
        with contextlib.suppress(OSError), (volume / "other").open("wb", buffering=0) as other:
            while other.write(bytes(4096)):
                pass
        assert shutil.disk_usage(volume).free == 0

    bad = await web.push(Behaviour.CRASH_LOOPING)
    await web.until(web.rejected, f"reject {bad}")
    assert await web.image() == web.good
    await web.proven(await web.push())
    async with shop.app.session.get(f"{shop.app.url}/v1/history", params={"namespace": name}) as response:
        assert "dev.tagwake.rolledback" in await response.text()
    assert "cannot store anything" not in shop.app.process.output()
