"""A Namespace's rules and freeze, on their way from the API server into the entries."""

import asyncio
from functools import partial

import pytest
from aiohttp import web
from prometheus_client import REGISTRY

from tagwake.kube.client import Cluster
from tagwake.kube.pods import lost_nodes
from tagwake.model.names import FREEZE, ROLLOUT
from tagwake_indexer.leader.namespaces import ARRIVAL_SECONDS, GET_SECONDS, WATCH_AGAIN_SECONDS
from tagwake_indexer.leader.rights import HealthRights
from tests.integration.conftest import App
from tests.support import D1, D2, R
from tests.unit.rules.health.support import pod
from tools.sandbox.objects import images_of, workload
from tools.sandbox.process import until
from tools.sandbox.service import TOKEN, client_session

TAG, OLD = f"{R}:prod", f"{R}:prod@{D1}"
RULE = f"web={TAG}"
DEPLOYMENTS = {"apiGroups": ["apps"], "resources": ["deployments"], "verbs": ["get", "list", "watch", "patch"]}


def annotate(cluster, name, annotations):
    thing = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}
    return cluster.patch(thing, {"metadata": {"annotations": annotations}})


def follower(cluster, namespace, name="web"):
    return cluster.create(workload(name, namespace, RULE, {"web": OLD}))


def entry(app, namespace, name="web"):
    return app.reactor._entries.cache.entries.get(f"deployments.apps/{namespace}/{name}")


def lists(api):
    """How often the watch has asked, which leaves out the question of which cluster this is."""
    return api.count("GET", "/api/v1/namespaces?") - api.count("GET", "name%3Dkube-system")


def fail_namespaces(api, status):
    async def intercept(request):
        is_one = request.path.startswith("/api/v1/namespaces") and request.path.count("/") <= 4
        return web.Response(status=status) if is_one and "kube-system" not in request.path_qs else None

    api.intercept = intercept
    api.cut()


async def in_time(clock, seconds, condition, what):
    def holds():
        clock.skip(seconds)
        return condition()

    return await until(holds, what, every=0.2)


async def is_held(app, cluster, thing):
    await app.settled()
    return images_of(await cluster.get(thing)) == [OLD]


async def test_a_freeze_holds_its_namespace_from_the_start_and_its_end_republishes_no_other(cluster, ns, start, rolled):
    other = await cluster.create_namespace(f"{ns}-b")
    await annotate(cluster, other, {FREEZE: "{}"})
    free, frozen = await follower(cluster, ns), await follower(cluster, other)
    app = await start("--namespace", other)
    await rolled(free, image := await app.announce(TAG, D2))
    assert await is_held(app, cluster, frozen)
    untouched = entry(app, ns)
    await annotate(cluster, other, {FREEZE: None})
    await rolled(frozen, image)
    assert entry(app, ns) is untouched


async def test_no_workload_is_listed_while_namespaces_fail_for_another_cause_than_rights(cluster, ns, api, start):
    await annotate(cluster, ns, {ROLLOUT: "soak: 1h"})
    await follower(cluster, ns)
    fail_namespaces(api, 500)
    starting = asyncio.create_task(start())
    await until(lambda: lists(api) >= 2, "a second try")
    assert api.count("GET", "/deployments") == 0
    api.intercept = None
    app = await starting
    assert (await until(lambda: entry(app, ns), "the entry")).asked.rules.soak.seconds == 3600


async def test_a_workload_that_overtakes_its_namespace_is_held_until_that_comes(cluster, ns, api, start, rolled, clock):
    late, release = f"{ns}-late", asyncio.Event()

    async def hold_the_watch(request):
        if "watch" in request.query and request.path == "/api/v1/namespaces":
            await release.wait()

    api.intercept = hold_the_watch
    app = await start("--namespace", late)
    image = await app.announce(TAG, D2)
    thing = await follower(cluster, await cluster.create_namespace(late))
    first = await in_time(clock, ARRIVAL_SECONDS, lambda: entry(app, late), "the entry")
    assert "has not been read yet" in first.asked.rules.problem
    assert await is_held(app, cluster, thing)
    release.set()
    await rolled(thing, image)


@pytest.mark.parametrize("flags", [("--no-require-namespace-rules",), ()], ids=["goes on", "holds"])
async def test_without_the_right_it_warns_once(cluster, ns, api, start, rolled, account, clock, capsys, flags):
    thing = await follower(cluster, ns)
    app = await start(*flags, token=await account(DEPLOYMENTS))
    await app.announce(TAG, D2)
    assert await is_held(app, cluster, thing) == (not flags)
    assert flags or "--no-require-namespace-rules" in entry(app, ns).asked.rules.problem
    await in_time(clock, WATCH_AGAIN_SECONDS, lambda: lists(api) >= 2, "a second try")
    assert await app.metric("tagwake_missing_rights", resource="namespaces") == 1
    assert capsys.readouterr().out.count("may not read namespaces") == 1


async def test_a_term_that_ends_leaves_no_missing_right_behind(cluster, ns, start, account):
    def missing():
        return [REGISTRY.get_sample_value("tagwake_missing_rights", {"resource": r}) for r in ("namespaces", "pods")]

    app = await start(token=await account(DEPLOYMENTS))
    await follower(cluster, ns)
    await cluster.kubectl(
        "patch", "deployment", "web", "-n", ns, "--subresource=status", "--type=merge",
        "--patch", '{"status": {"observedGeneration": 1}}',
    )  # fmt: skip
    await until(lambda: missing() == [1, 1], "both refusals")
    await app.stop()
    assert missing() == [0, 0]


async def test_losing_the_right_opens_no_gate_and_getting_it_back_mends_all(cluster, ns, api, start, rolled, clock):
    await annotate(cluster, ns, {FREEZE: "{}"})
    app = await start("--no-require-namespace-rules")
    fail_namespaces(api, 403)
    missing = lambda: app.metric("tagwake_missing_rights", resource="namespaces")  # noqa: E731
    await in_time(clock, GET_SECONDS, missing, "the refusal")
    thing, image = await follower(cluster, ns), await app.announce(TAG, D2)
    await annotate(cluster, ns, {FREEZE: None})
    assert await is_held(app, cluster, thing)
    api.intercept = None
    await in_time(clock, WATCH_AGAIN_SECONDS, lambda: entry(app, ns).asked.rules is None, "a new list")
    await rolled(thing, image)
    assert await missing() == 0


async def test_a_role_in_the_namespace_is_enough_to_see_its_freeze(cluster, ns, start, account, clock):
    await follower(cluster, ns)
    token = await account(DEPLOYMENTS, {"apiGroups": [""], "resources": ["namespaces"], "verbs": ["get"]})
    app = await start(token=token)
    assert not (await until(lambda: entry(app, ns), "the entry")).is_gated
    await annotate(cluster, ns, {FREEZE: "{}"})
    await in_time(clock, GET_SECONDS, lambda: entry(app, ns).asked.freeze, "the freeze")
    assert await app.metric("tagwake_missing_rights", resource="namespaces") == 0


async def test_a_cluster_role_that_names_the_namespace_is_enough_to_watch_it(cluster, ns, start, account):
    token = await account(DEPLOYMENTS)
    await cluster.kubectl(
        "create", "clusterrole", ns, "--verb=list,watch", "--resource=namespaces", f"--resource-name={ns}"
    )
    await cluster.kubectl("create", "clusterrolebinding", ns, f"--clusterrole={ns}", f"--serviceaccount={ns}:limited")
    await follower(cluster, ns)
    app = await start(token=token)
    assert not (await until(lambda: entry(app, ns), "the entry")).is_gated
    await annotate(cluster, ns, {FREEZE: "{}"})
    await until(lambda: entry(app, ns).asked.freeze, "the freeze")


@pytest.fixture
def start_everywhere(sandbox, cluster, api, ns, clock, monkeypatch):
    """Without --namespace. Other tests' workloads follow no tag that these announce."""
    monkeypatch.setenv("TAGWAKE_TOKEN", TOKEN)

    async def start(*flags, token=""):
        arguments = ("--kubeconfig", cluster.write_kubeconfig(token, api.url, ns), "--poll-interval", 0, *flags)
        return await App(await client_session(sandbox)).start(sandbox, cluster, ns, arguments, clock)

    return start


async def test_one_watch_brings_every_namespace_also_one_made_later(cluster, ns, api, start_everywhere):
    app, later = await start_everywhere("--dry-run"), f"{ns}-later"
    metadata = {"name": later, "annotations": {ROLLOUT: "approval: required"}}
    await cluster.create({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
    await follower(cluster, later)
    assert (await until(lambda: entry(app, later), "the entry")).asked.rules.gates == (("approval", True),)
    assert (api.count("GET", "/api/v1/namespaces?limit"), api.count("GET", "/api/v1/namespaces/")) == (1, 0)


async def test_with_rights_to_workloads_alone_a_whole_cluster_is_served_if_asked(
    cluster, ns, start_everywhere, account, rolled, capsys
):
    token, kinds = await account(DEPLOYMENTS), "deployments,statefulsets,daemonsets,cronjobs"
    await cluster.kubectl("create", "clusterrole", ns, "--verb=list,watch", f"--resource={kinds}")
    await cluster.kubectl("create", "clusterrolebinding", ns, f"--clusterrole={ns}", f"--serviceaccount={ns}:limited")
    app = await start_everywhere("--no-require-namespace-rules", token=token)
    thing = await cluster.create(workload("web", ns, f"web={R}:{ns}"))
    await rolled(thing, await app.announce(f"{R}:{ns}", D2))
    assert entry(app, ns).asked.rules is None
    assert capsys.readouterr().out.count("may not read namespaces") == 1


async def test_a_missing_right_to_get_nodes_is_told_once_and_in_no_metric(cluster, capsys):
    refused = partial(HealthRights().tried, "nodes", "")
    async with Cluster.connect(str(cluster.write_kubeconfig(cluster.guest_token))) as guest:
        for _ in range(2):
            assert await lost_nodes(guest, [pod()], refused) == set()
    assert capsys.readouterr().out.count("may not get nodes") == 1
    assert REGISTRY.get_sample_value("tagwake_missing_rights", {"resource": "nodes"}) is None


async def test_a_mistyped_annotation_on_a_namespace_gets_a_warning(cluster, ns, tagwake):
    await cluster.kubectl("annotate", "namespace", ns, "tagwake.dev/rollouts=approval: required")
    await cluster.create(workload("web", ns, "web=127.0.0.1:1/web:prod"))
    warned = (await tagwake("status", "--offline", code=1)).err
    assert f"namespace/{ns}: " in warned
    assert "did you mean tagwake.dev/rollout?" in warned
