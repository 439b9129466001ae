"""The health of kinds other than a Deployment."""

import shlex

import pytest

from tagwake.model.labels import fingerprint_of
from tests.integration.rollouts.support import ROLLS_BACK
from tools.sandbox.cluster import MERGE_PATCH, location
from tools.sandbox.kubelet import NODES, Behaviour
from tools.sandbox.objects import install_kind, workload

SOON = f"{ROLLS_BACK}\ndeadline: 3s"
PARALLEL = {"replicas": 2, "podManagementPolicy": "Parallel"}
PARTITIONED = {"replicas": 2, "updateStrategy": {"rollingUpdate": {"partition": 1}}}


@pytest.fixture(scope="session")
async def other_projects(cluster):
    await install_kind(cluster, "argoproj.io/v1alpha1", "Rollout", has_status=True)
    await install_kind(cluster, "serving.knative.dev/v1", "Service", has_status=True)
    return "--resource", "rollouts.argoproj.io", "--resource", "services.serving.knative.dev"


async def is_taken_back(web, bad):
    await web.told("RolledBack")
    assert (await web.image(), await web.rejected()) == (web.good, {fingerprint_of(bad)})


@pytest.mark.parametrize(
    ("kind", "behaviour", "spec"),
    [
        pytest.param("StatefulSet", Behaviour.NEVER_READY, PARALLEL, id="hanging-parallel-StatefulSet"),
        pytest.param("DaemonSet", Behaviour.CRASH_LOOPING, {}, id="crashing-DaemonSet"),
        pytest.param("DaemonSet", Behaviour.NEVER_READY, {}, id="hanging-DaemonSet"),
    ],
)
async def test_its_pods_recover_unaided_once_it_has_gone_back(shop, kind, behaviour, spec):
    await shop.start()
    web = await shop.healthy("web", SOON, kind, **spec)
    await is_taken_back(web, await web.push(behaviour))
    await web.proven(web.good)
    assert {pod["spec"]["containers"][0]["image"] for pod in await web.pods()} == {web.good}


async def test_a_stateful_sets_crashed_pod_is_deleted_once_it_has_gone_back(shop):
    await shop.start()
    web = await shop.healthy("ordered", kind="StatefulSet", replicas=2)
    first = (await web.pods())[0]["metadata"]["uid"]
    await is_taken_back(web, await web.push(Behaviour.CRASH_LOOPING))
    await web.proven(web.good)
    (note,) = await web.told("PodDeleted")
    assert note.startswith("Deleted pod ordered-1,")
    assert (await web.pods())[0]["metadata"]["uid"] == first


async def test_without_the_right_to_delete_that_pod_it_gives_the_command(shop, account):
    rules = {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch", "patch", "create"]}
    await shop.start(token=await account(rules))
    web = await shop.healthy("ordered", kind="StatefulSet", replicas=2)
    await is_taken_back(web, await web.push(Behaviour.CRASH_LOOPING))
    (note,) = await web.told("RolloutBlocked")
    command = note.partition("run: kubectl ")[2]
    assert command == f"delete pod ordered-1 -n {shop.namespace} --wait=false"
    await shop.cluster.kubectl(*shlex.split(command))
    await web.proven(web.good)


@pytest.mark.parametrize(
    ("kind", "spec", "why"),
    [
        pytest.param("StatefulSet", PARTITIONED, "partition", id="partitioned-StatefulSet"),
        pytest.param("DaemonSet", {"updateStrategy": {"type": "OnDelete"}}, "OnDelete", id="OnDelete-DaemonSet"),
        pytest.param("Deployment", {"replicas": 0}, "no replicas", id="empty-Deployment"),
        pytest.param("CronJob", {}, "CronJob", id="CronJob"),
    ],
)
async def test_a_workload_that_gives_no_evidence_is_unproven(shop, kind, spec, why):
    await shop.start()
    web = await shop.create("web", SOON, kind, **spec)
    await web.becomes("unproven", await web.push(Behaviour.CRASH_LOOPING), why)


async def test_a_lost_node_does_not_fail_a_daemon_set(shop, kubelet):
    await shop.start()
    agent = await shop.healthy("agent", SOON, "DaemonSet", updateStrategy={"rollingUpdate": {"maxUnavailable": 2}})
    # Or its controller would stop counting that node by itself.
    await agent.patch({"spec": {"template": {"spec": {"tolerations": [{"operator": "Exists"}]}}}})
    await kubelet.set_node(NODES[0], ready=False)
    try:
        await agent.proven(await agent.push())
        status = await agent.status()
        assert (status["desiredNumberScheduled"], status["numberAvailable"]) == (3, 2)
    finally:
        await kubelet.set_node(NODES[0], ready=True)
    assert await agent.rejected() == set()


def argo(generation, is_good):
    phase = {"phase": "Healthy"} if is_good else {"phase": "Degraded", "message": "RolloutAborted: analysis failed"}
    return {"observedGeneration": str(generation), "updatedReplicas": 1, "availableReplicas": 1, **phase}


def knative(generation, is_good):
    conditions = [{"type": each, "status": str(is_good)} for each in ("ConfigurationsReady", "Ready")]
    return {"observedGeneration": generation, "conditions": conditions}


@pytest.mark.parametrize(("kind", "status"), [("Rollout", argo), ("Service", knative)])
async def test_another_projects_kind_is_judged_by_its_controller(shop, other_projects, kind, status):
    await shop.start(*other_projects)
    web = await shop.create(kind.lower(), kind=kind)

    async def report(is_good):
        patch = {"status": status((await web.get())["metadata"]["generation"], is_good)}
        await shop.cluster.request("PATCH", f"{location(web.manifest)}/status", patch, {"Content-Type": MERGE_PATCH})

    web.good = await web.push()
    await web.becomes("rolling", web.good)
    await report(is_good=True)
    await web.proven(web.good)
    bad = await web.push()
    await web.becomes("rolling", bad)  # though its status still tells of a success
    await report(is_good=False)
    await is_taken_back(web, bad)
    await web.becomes("rolling", web.good)  # and now of a failure
    await report(is_good=True)
    await web.proven(web.good)


async def test_a_deployment_that_lends_its_template_to_an_argo_rollout_goes_by_that(shop, other_projects, tagwake):
    await shop.start()
    web = await shop.create("web", replicas=0)
    reference = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    rollout = workload("canary", shop.namespace, kind="Rollout") | {"spec": {"workloadRef": reference}}
    await shop.cluster.create(rollout)

    async def report(is_good):
        seen = {"workloadObservedGeneration": str((await web.get())["metadata"]["generation"])}
        patch = {"status": argo(1, is_good) | seen}
        await shop.cluster.request("PATCH", f"{location(rollout)}/status", patch, {"Content-Type": MERGE_PATCH})
        shop.clock.skip(5)  # no watch tells of it

    await web.becomes("rolling", good := await web.push())
    await report(is_good=True)
    await web.proven(good)
    await web.set_rules("onFailure: stay")
    await web.becomes("rolling", bad := await web.push())  # though the Rollout still tells of a success
    await report(is_good=False)
    await web.becomes("failed", bad, "Degraded")
    assert "failed: Argo Rollouts calls it Degraded" in (await tagwake("wait", bad, code=1)).out
    await web.set_rules(ROLLS_BACK)
    await web.gets(good)


async def test_a_deployment_that_flagger_tries_as_a_canary_proves_nothing(shop, cluster):
    await shop.start()
    await install_kind(cluster, "flagger.app/v1beta1", "Canary")
    primary = workload("web-primary", shop.namespace)
    owner = {"apiVersion": "flagger.app/v1beta1", "kind": "Canary", "metadata": {"name": "web"}}
    uid = (await cluster.request("POST", f"/apis/flagger.app/v1beta1/namespaces/{shop.namespace}/canaries", owner))[
        "metadata"
    ]["uid"]
    reference = {"apiVersion": owner["apiVersion"], "kind": "Canary", "name": "web", "uid": uid, "controller": True}
    primary["metadata"]["ownerReferences"] = [reference]
    await cluster.create(primary)
    web = await shop.create("web")
    await web.becomes("unproven", await web.push(), "Flagger runs its pods")
    assert "healthy" not in (await web.stamp())["web"]
