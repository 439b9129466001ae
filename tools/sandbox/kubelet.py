"""A stand-in for the kubelets of a few Nodes, since the sandbox can run no container.

`start` registers the Nodes and watches the pods that the scheduler binds to them. Each pod gets a task, which reports
the statuses that a kubelet would for the behaviour of its images, and then ends. A pod that is being deleted is removed
at once. Everything stops with the sandbox.
"""

import asyncio
import contextlib
import itertools
from collections.abc import Coroutine, Iterator
from datetime import UTC, datetime
from enum import Enum, auto
from typing import Any, NamedTuple, Self

from tools.sandbox.cluster import MERGE_PATCH, Cluster, Json, RequestFailed, location
from tools.sandbox.process import Sandbox

NODES = ("node-1", "node-2", "node-3")
_BETWEEN_CRASHES_SECONDS = 0.1


class Behaviour(Enum):
    """What the containers of an image do."""

    READY = auto()
    NEVER_READY = auto()
    CRASH_LOOPING = auto()
    CANNOT_PULL = auto()
    LACKS_CONFIG = auto()
    CRASHES_LATER = auto()  # ready, and crash-looping after `seconds`
    SLOW = auto()  # ready after `seconds`


class _Stage(NamedTuple):
    """What a container shows from `at` seconds on."""

    at: float = 0
    ready: bool = False
    waiting: str | None = None
    restarts: int = 0


class Kubelet:
    """Gives each bound pod the status that a test chose for its images. Any other image is ready at once."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._behaviours: dict[str, list[_Stage]] = {}
        self._pods: dict[str, Json] = {}  # by uid
        self._runs: dict[str, asyncio.Task[None]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._failures: list[BaseException] = []
        self._lost: set[str] = set()

    @classmethod
    async def start(cls, sandbox: Sandbox, cluster: Cluster) -> Self:
        self = cls(cluster)
        for name in NODES:
            await cluster.create(_node(name))
            await self.set_node(name, ready=True)
        sandbox.push_async_callback(self._stop)
        self._spawn(self._watch())
        return self

    def behave(self, image: str, behaviour: Behaviour, seconds: float = 1) -> None:
        """`image` is a whole reference, or only its digest. Pods that already run it change their ways too."""
        self._behaviours[image] = _stages(behaviour, seconds)
        for pod in self._pods.values():
            if any(image in _names(each) for each in _containers(pod)):
                self._run(pod)

    async def set_node(self, name: str, *, ready: bool) -> None:
        """As the node controller would, a lost Node's pods are marked as not ready. Nothing more is heard of them."""
        taints = None if ready else [{"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}]
        await self._set_status(_node(name), {"conditions": [_condition("Ready", ready)]})
        await self._cluster.patch(_node(name), {"spec": {"taints": taints}})
        self._lost = self._lost - {name} if ready else self._lost | {name}
        for pod in [each for each in self._pods.values() if each["spec"]["nodeName"] == name]:
            if ready:
                self._run(pod)
            else:
                others = [each for each in pod["status"].get("conditions", ()) if each["type"] != "Ready"]
                await self._set_status(pod, {"conditions": [*others, _condition("Ready", False)]})

    def check(self) -> None:
        """Raises what went wrong in the background, if anything did."""
        if self._failures:
            raise self._failures.pop()

    async def _watch(self) -> None:
        version = "0"
        while True:
            async for event in self._cluster.watch("/api/v1/pods", version):
                if event["type"] == "ERROR":
                    version = "0"
                    break
                version = event["object"]["metadata"]["resourceVersion"]
                self._see(event["object"], is_gone=event["type"] == "DELETED")

    def _see(self, listed: Json, *, is_gone: bool) -> None:
        pod, uid = {"apiVersion": "v1", "kind": "Pod", **listed}, listed["metadata"]["uid"]
        if is_gone:
            self._pods.pop(uid, None)
            if run := self._runs.pop(uid, None):
                run.cancel()
        elif pod["spec"].get("nodeName") in NODES:
            before, self._pods[uid] = self._pods.get(uid), pod
            if before is None or _is_deleted(pod) != _is_deleted(before):
                self._run(pod)

    def _run(self, pod: Json) -> None:
        uid = pod["metadata"]["uid"]
        if earlier := self._runs.get(uid):
            earlier.cancel()
        if pod["spec"]["nodeName"] not in self._lost:
            self._runs[uid] = self._spawn(self._remove(pod) if _is_deleted(pod) else self._live(pod))

    async def _live(self, pod: Json) -> None:
        lives = {
            container["name"]: next(filter(None, map(self._behaviours.get, _names(container))), [_Stage(ready=True)])
            for container in _containers(pod)
        }
        started, moments = _now(), sorted({stage.at for life in lives.values() for stage in life})
        for last, moment in itertools.pairwise([0, *moments]):
            await asyncio.sleep(moment - last)
            stages = {name: [each for each in life if each.at <= moment][-1] for name, life in lives.items()}
            await self._set_status(pod, _pod_status(pod, stages, started))

    async def _remove(self, pod: Json) -> None:
        options = {"gracePeriodSeconds": 0, "preconditions": {"uid": pod["metadata"]["uid"]}}
        with _unless_replaced():
            await self._cluster.request("DELETE", location(pod), options)

    async def _set_status(self, thing: Json, status: Json) -> None:
        # A StatefulSet's next pod has the same name.
        patch = {"status": status} | ({"metadata": {"uid": uid}} if (uid := thing["metadata"].get("uid")) else {})
        with _unless_replaced():
            await self._cluster.request("PATCH", f"{location(thing)}/status", patch, {"Content-Type": MERGE_PATCH})

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._ended)
        return task

    def _ended(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self._failures.append(error)

    async def _stop(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        self.check()


@contextlib.contextmanager
def _unless_replaced() -> Iterator[None]:
    try:
        yield
    except RequestFailed as error:
        if error.status not in (404, 409) and "metadata.uid" not in str(error):
            raise


def _stages(behaviour: Behaviour, seconds: float) -> list[_Stage]:
    def crashes(start: float) -> list[_Stage]:
        return [_Stage(start + n * _BETWEEN_CRASHES_SECONDS, False, "CrashLoopBackOff", n + 1) for n in range(3)]

    return {
        Behaviour.READY: [_Stage(ready=True)],
        Behaviour.NEVER_READY: [_Stage()],
        Behaviour.CRASH_LOOPING: crashes(0),
        Behaviour.CANNOT_PULL: [_Stage(waiting="ImagePullBackOff")],
        Behaviour.LACKS_CONFIG: [_Stage(waiting="CreateContainerConfigError")],
        Behaviour.CRASHES_LATER: [_Stage(ready=True), *crashes(seconds)],
        Behaviour.SLOW: [_Stage(), _Stage(seconds, ready=True)],
    }[behaviour]


def _pod_status(pod: Json, stages: dict[str, _Stage], started: str) -> Json:
    def status(container: Json) -> Json:
        stage = stages[container["name"]]
        state = {"waiting": {"reason": stage.waiting}} if stage.waiting else {"running": {"startedAt": started}}
        names = {"name": container["name"], "image": container["image"], "imageID": ""}
        return {**names, "ready": stage.ready, "restartCount": stage.restarts, "state": state}

    is_ready = all(stage.ready for stage in stages.values())
    is_pending = any(stage.waiting and not stage.restarts for stage in stages.values())
    scheduled = [each for each in pod["status"].get("conditions", ()) if each["type"] == "PodScheduled"]
    return {
        "phase": "Pending" if is_pending else "Running",
        "conditions": [*scheduled, _condition("ContainersReady", is_ready), _condition("Ready", is_ready)],
        "initContainerStatuses": list(map(status, pod["spec"].get("initContainers", ()))),
        "containerStatuses": list(map(status, pod["spec"]["containers"])),
    }


def _node(name: str) -> Json:
    room = {"cpu": "64", "memory": "256Gi", "pods": "5000"}
    metadata = {"name": name, "labels": {"kubernetes.io/hostname": name}}
    return {"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": {"capacity": room, "allocatable": room}}


def _condition(name: str, holds: bool) -> Json:
    return {"type": name, "status": str(holds), "lastTransitionTime": _now()}


def _containers(pod: Json) -> list[Json]:
    return [*pod["spec"].get("initContainers", ()), *pod["spec"]["containers"]]


def _names(container: Json) -> tuple[str, str]:
    return container["image"], container["image"].partition("@")[2]


def _is_deleted(pod: Json) -> bool:
    return "deletionTimestamp" in pod["metadata"]


def _now() -> str:
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
