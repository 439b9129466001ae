"""The chart's own pod at work, from the Dockerfile's image, with only the chart's account and roles."""

import contextlib
import json
import sys
from pathlib import Path

import psutil
import pytest

from tagwake import __version__
from tests.integration.charts import CHART, Helm
from tests.node.cases import CRASH, GOOD, Case
from tests.node.rollout import Rollout
from tests.support import ROOT
from tools.sandbox.image import Image

pytestmark = [pytest.mark.node, pytest.mark.timeout(900, func_only=True)]

HOME, WATCHED = "tagwake", "shop"


async def add_post_renderer(helm, folder):
    """Helm 4 takes one only as a plugin."""
    command = {"command": sys.executable, "args": [str(Path(__file__).with_name("host_network.py"))]}
    plugin = {"apiVersion": "v1", "type": "postrenderer/v1", "name": "host-network", "version": "1.0.0"}
    plugin |= {"runtime": "subprocess", "runtimeConfig": {"platformCommand": [command]}}
    (folder / "plugin.yaml").write_text(json.dumps(plugin))
    await helm.run("plugin", "install", folder)


async def add_volume(cluster, folder):
    """Nothing provisions one here. Unlike a hostPath, a local volume is given to the pod's fsGroup."""
    on_linux = {"matchExpressions": [{"key": "kubernetes.io/os", "operator": "In", "values": ["linux"]}]}
    spec = {"capacity": {"storage": "1Ti"}, "accessModes": ["ReadWriteOnce"], "local": {"path": str(folder)}}
    spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [on_linux]}}
    await cluster.create({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "data"}, "spec": spec})


def pod_log():
    return "".join(each.read_text() for each in sorted(Path("/var/log/pods").glob(f"{HOME}_*/tagwake/*.log")))


@pytest.fixture(scope="session")
async def installed(servers, node):
    host = node.registry.host
    await (await Image.build(servers, ROOT)).push(f"{host}/tagwake:{__version__}")
    helm = Helm(servers.subfolder("helm"), node.cluster.kubeconfig)
    await add_post_renderer(helm, servers.subfolder("plugin"))
    await add_volume(node.cluster, servers.subfolder("volume"))
    values = {
        "image": {"repository": f"{host}/tagwake"},
        "namespaces": [await node.create_namespace(WATCHED)],  # the other cases have a tagwake of their own
        "webhook": {"replicas": 1},  # two could not share the node's port
        "settings": {"poll-interval": 2, "allow-registry": [host], "insecure-registry": [host]},
    }
    options = ("--namespace", HOME, "--create-namespace", "--post-renderer=host-network", "--wait", "--timeout=4m")
    result = await helm.run("install", "tagwake", CHART, *options, values=values, check=False)
    if result.code:
        described = await node.cluster.kubectl("describe", "pods,persistentvolumeclaims", "--namespace", HOME)
        pytest.fail(f"{result.err}\n{described.out}\n{pod_log()}")


@pytest.fixture
def follower(node, installed):
    @contextlib.asynccontextmanager
    async def follower(name, case):
        rollout = Rollout(node, WATCHED, name, case)
        try:
            async with rollout.running():
                yield rollout
        finally:
            print(rollout.report(pod_log()))
        troubles = [line for line in pod_log().splitlines() if "forbidden" in line.lower() or "Traceback" in line]
        # A release for named namespaces has only Roles, which cannot grant Nodes.
        assert [line for line in troubles if "may not get nodes" not in line] == []

    return follower


async def test_its_pod_rolls_a_deployment_to_a_new_push(follower):
    async with follower("web", Case(GOOD)) as web:
        await web.push_second()
        await web.until(lambda: web.runs(web.second), "have only ready pods of the second release")


async def test_its_webhook_keeps_the_pods_when_the_bare_tag_is_applied_again(follower, node):
    async with follower("api", Case(GOOD)) as api:
        before = await node.cluster.get(api.versions[-1])
        bare = f"app={api.first.partition('@')[0]}"
        said = await node.cluster.kubectl("set", "image", "deploy/api", bare, "--namespace", WATCHED)
        assert "keeps its image" in said.err
        assert (await node.cluster.get(before))["spec"]["template"] == before["spec"]["template"]


async def test_its_pod_takes_a_crashing_push_back_and_the_stuck_pod_recovers(follower):
    async with follower("db", Case(CRASH, kind="StatefulSet")) as db:
        await db.push_second()
        await db.is_rolled_back()


async def test_its_pods_run_as_the_images_user_and_group(installed):
    own = [each for each in psutil.process_iter(["cmdline"]) if "/opt/tagwake/bin/tagwake" in each.info["cmdline"]]
    assert {(each.uids().real, each.gids().real) for each in own} == {(65532, 65532)}
