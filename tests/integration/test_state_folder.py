"""Where plain `tagwake run` keeps its state."""

import pytest

from tagwake.model.cluster import ClusterId
from tagwake_cli.state_folder import state_folder
from tests.support import D1, R
from tools.sandbox.process import free_port
from tools.sandbox.service import Service

TAG = f"{R}:prod"


@pytest.fixture
def home(tmp_path):
    return tmp_path / "xdg"


@pytest.fixture
def run(sandbox, cluster, home):
    def run(*flags, url=""):
        config, env = cluster.write_kubeconfig(url=url), {"XDG_STATE_HOME": str(home)}
        return Service.start(sandbox, "run", config, "--poll-interval", 0, *flags, env=env)

    return run


async def knows_the_tag(service):
    return D1 in await (await service.session.get(f"{service.url}/v1/images")).text()


async def test_a_restart_keeps_state_whatever_the_clusters_address_and_beside_another_scope(ns, api, run):
    first = await run("-n", ns)
    await first.announce(TAG, D1)
    assert not await knows_the_tag(await run("-n", f"{ns}-other"))
    await first.process.terminate()
    assert await knows_the_tag(await run("-n", ns, url=api.url))


async def test_a_wider_scope_goes_on_with_the_state_and_another_scope_leaves_it_alone(ns, run):
    first = await run("-n", ns)
    await first.announce(TAG, D1)
    await first.process.terminate()
    assert not await knows_the_tag(await run("-n", f"{ns}-other"))
    assert await knows_the_tag(await run("-n", ns, "-n", f"{ns}-other"))


@pytest.mark.parametrize("wide", [(), ("a", "b"), ("a", "c")])
def test_a_narrower_scope_starts_from_a_copy_and_leaves_the_wider_its_own(wide):
    cluster = ClusterId("uid")
    (state_folder(cluster, "server", wide) / "tagwake.db").write_text("wide")
    narrow = state_folder(cluster, "server", ("a",)) / "tagwake.db"
    assert narrow.read_text() == "wide"
    narrow.write_text("narrow")
    assert (state_folder(cluster, "server", wide) / "tagwake.db").read_text() == "wide"


@pytest.mark.parametrize("flag", ["--in-memory", "--dry-run"])
async def test_these_write_nothing(ns, run, home, flag):
    await (await run("-n", ns, flag)).announce(TAG, D1)
    assert not home.exists()


async def test_a_home_that_cannot_be_written_is_an_error_with_its_ways_out(ns, tagwake, home):
    home.write_text("a file, which not even root can write into")
    flags = ("-n", ns, "--poll-interval", 0, "--listen", f"127.0.0.1:{free_port()}")
    refused = await tagwake("run", *flags, env={"XDG_STATE_HOME": str(home)}, code=2)
    assert all(word in refused.err for word in ("cannot keep state", "--data-dir", "--in-memory"))
