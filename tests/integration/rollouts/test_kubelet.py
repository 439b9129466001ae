"""The stand-in kubelet, as a real API server and its controllers see it."""

import asyncio
import contextlib
import time

import pytest

from tools.sandbox.kubelet import Behaviour
from tools.sandbox.objects import workload
from tools.sandbox.process import until
from tools.sandbox.sequences import recorded


@pytest.fixture
def image(ns):
    return f"registry.example/{ns}/web:prod"


@pytest.fixture
def create(cluster, ns, image):
    async def create(kind="Pod", **spec):
        manifest = workload("web", ns, images={"web": image}, kind=kind)
        manifest["spec"] |= spec
        return await cluster.create(manifest)

    return create


@pytest.fixture
def ready_pod(cluster, ns):
    async def find():
        return next(filter(is_ready, (await cluster.request("GET", f"/api/v1/namespaces/{ns}/pods"))["items"]), None)

    return lambda: until(find, "a pod to be ready")


def is_ready(pod):
    return any((each["type"], each["status"]) == ("Ready", "True") for each in pod["status"].get("conditions", ()))


def container(pod):
    return pod["status"]["containerStatuses"][0]


async def versions_after(cluster, pod):
    """Yields each later version of a pod that has a container's status, until the pod is gone."""
    path = f"/api/v1/namespaces/{pod['metadata']['namespace']}/pods"
    async with contextlib.aclosing(cluster.watch(path, pod["metadata"]["resourceVersion"])) as events:
        async for event in events:
            if event["type"] == "DELETED":
                return
            if "containerStatuses" in event["object"]["status"]:
                yield event["object"]


async def test_a_watch_sees_every_step_of_a_case_in_order_at_any_speed(cluster, kubelet, image, create):
    case = "exits at once, no probe, third run"
    kubelet.play(image, case, speed=10_000)
    async with asyncio.timeout(60), contextlib.aclosing(versions_after(cluster, await create())) as versions:
        for step in recorded(case):
            pod = await anext(versions)
            seen = (list(container(pod)["state"]), container(pod)["restartCount"], bool(container(pod)["lastState"]))
            assert (seen, is_ready(pod)) == (([step.state], step.restarts, bool(step.last)), step.ready)


async def test_a_deleted_pod_lingers_and_stops_before_it_goes(cluster, create, ready_pod):
    made = await create()
    pod = await ready_pod()
    await cluster.delete(made)
    first, *_, last = [each async for each in versions_after(cluster, pod)]
    assert ("deletionTimestamp" in first["metadata"], is_ready(first)) == (True, True)
    assert (container(last)["state"]["terminated"]["exitCode"], is_ready(last)) == (0, False)


async def test_a_container_that_ignores_sigterm_is_killed_when_its_grace_ends(
    cluster, kubelet, image, create, ready_pod
):
    kubelet.ignore_sigterm(image, 3600)
    made = await create(terminationGracePeriodSeconds=1)
    pod, started = await ready_pod(), time.monotonic()
    await cluster.delete(made)
    *_, last = [each async for each in versions_after(cluster, pod)]
    assert container(last)["state"]["terminated"]["exitCode"] == 137
    assert time.monotonic() - started >= 1


async def test_an_evicted_pod_stays_and_gets_a_replacement(cluster, kubelet, ns, create, ready_pod):
    await create("Deployment")
    name = (await ready_pod())["metadata"]["name"]
    await kubelet.evict(ns, name, for_node_pressure=True)
    assert (await ready_pod())["metadata"]["name"] != name
    status = (await cluster.request("GET", f"/api/v1/namespaces/{ns}/pods/{name}"))["status"]
    assert (status["phase"], status["reason"]) == ("Failed", "Evicted")
    assert {"DisruptionTarget", "PodScheduled"} <= {each["type"] for each in status["conditions"]}


async def test_one_pod_crashes_and_keeps_its_restarts_when_it_recovers(cluster, kubelet, ns, create, ready_pod):
    async def has_crashed_three_times():
        return container(await cluster.get(made))["restartCount"] == 2

    made = await create()
    await ready_pod()
    kubelet.behave_pod(ns, "web", Behaviour.CRASH_LOOPING)
    await until(has_crashed_three_times, "the third crash")
    kubelet.behave_pod(ns, "web", Behaviour.READY)
    assert container(await ready_pod())["restartCount"] == 3


async def test_a_pod_that_is_never_restarted_fails(cluster, kubelet, image, create):
    async def has_failed():
        return (await cluster.get(made))["status"]["phase"] == "Failed"

    kubelet.behave(image, Behaviour.CRASH_LOOPING)
    made = await create(restartPolicy="Never")
    await until(has_failed, "the pod to fail")
