"""A stand-in for the kubelets of a few Nodes, since the sandbox can run no container.

`start` registers the Nodes and watches the pods that the scheduler binds to them. `sequences` says what each container
does, and `pod_status` what a kubelet would report of that. This module writes those reports on time and in order, and
removes a deleted pod once its containers have stopped. Everything stops with the sandbox.
"""

import asyncio
import contextlib
import time
from collections.abc import Coroutine, Iterator
from datetime import UTC, datetime
from typing import Any, Self

from tools.sandbox import pod_status
from tools.sandbox.cluster import MERGE_PATCH, Cluster, Json, RequestFailed, location
from tools.sandbox.pod_status import Sequences, Steps, containers, has_ended, is_kubelets, with_conditions
from tools.sandbox.process import Sandbox, until
from tools.sandbox.sequences import SPEED, Behaviour, recorded, steps_of

__all__ = ["NODES", "Behaviour", "Kubelet"]

NODES = ("node-1", "node-2", "node-3")
_STOP_SECONDS = 0.1  # from SIGTERM until a container exits
_JOB_SECONDS = 0.2
_CLEAN_UP_SECONDS = 0.1  # from then until its pod is removed


class _Pod:
    """A bound pod: what it will do, and how much of that has been reported."""

    def __init__(self, document: Json, sequences: Sequences) -> None:
        self.document, self._sequences = document, sequences
        self.status: Json = {}  # as last written
        self.deleted_at: float | None = None
        self.writer: asyncio.Task[None] | None = None
        self.news = asyncio.Event()
        self.writing = asyncio.Lock()
        self._begin()

    @property
    def key(self) -> tuple[str, str]:
        return self.document["metadata"]["namespace"], self.document["metadata"]["name"]

    @property
    def node(self) -> str:
        return str(self.document["spec"]["nodeName"])

    @property
    def age(self) -> float:
        return time.monotonic() - self._began

    @property
    def latest(self) -> Json:
        """Its status as last written, or else its first."""
        return self.status or self._timeline[0].status

    def next_report(self) -> pod_status.Report | None:
        coming = (each for each in self._timeline if each.at > self.reported_until)
        return None if has_ended(self.status) else next(coming, None)

    def change(self, changes: Sequences) -> None:
        self._sequences = pod_status.changed(self.document, self._sequences, self.age, changes)
        self._timeline = pod_status.timeline(self.document, self._sequences, self._start)

    def catch_up(self) -> None:
        """Skips what happened while its Node was lost. A pod that came in that time starts only now."""
        if self.status:
            *missed, _ = (each.at for each in self._timeline if each.at <= self.age)
            self.reported_until = max(missed, default=-1)
        else:
            self._begin()

    def _begin(self) -> None:
        self._start, self._began, self.reported_until = _now(), time.monotonic(), -1.0
        self._timeline = pod_status.timeline(self.document, self._sequences, self._start)


class Kubelet:
    """Gives each bound pod the status that a test chose for its images. Any other image is ready at once.

    In a Job's pod it then completes.

    An `image` is a whole reference, or only its digest.
    """

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._image_steps: dict[str, Steps] = {}
        self._pod_steps: dict[tuple[str, str], Steps] = {}  # by namespace and name
        self._stop_seconds: dict[str, float] = {}  # by image
        self._pods: dict[str, _Pod] = {}  # by uid
        self._tasks: set[asyncio.Task[None]] = set()
        self._failures: list[BaseException] = []
        self._lost: set[str] = set()
        self.pulled: dict[str, str] = {}  # the digest that a bare tag gives, for `imageID`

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
        """Sets what an image's containers do. Pods that already run it change their ways too."""
        self.take_steps(image, steps_of(behaviour, seconds))

    def play(self, image: str, case_name: str, speed: float = SPEED) -> None:
        """Makes an image's containers take every step of a case in kubelet.json, `speed` times as fast."""
        self.take_steps(image, recorded(case_name, speed))

    def behave_pod(self, namespace: str, name: str, behaviour: Behaviour, seconds: float = 1) -> None:
        """Sets what one pod's `containers` do, whatever their images. A pod that replaces it is not affected."""
        steps = self._pod_steps[namespace, name] = steps_of(behaviour, seconds)
        if pod := self._find(namespace, name):
            pod.change({each["name"]: steps for each in pod.document["spec"]["containers"]})
            self._wake(pod)

    def ignore_sigterm(self, image: str, seconds: float) -> None:
        """Keeps an image's containers running for `seconds` after a deletion, or until the grace period ends."""
        self._stop_seconds[image] = seconds

    async def evict(self, namespace: str, name: str, *, for_node_pressure: bool = False) -> None:
        """Fails a pod for its own disk limit, or for its Node's lack of memory. The pod stays until it is deleted."""
        pod = await until(lambda: self._find(namespace, name), f"pod {name} in {namespace} to be on a Node")
        async with pod.writing:
            status = pod_status.evicted(pod.document, pod.latest, _now(), for_node_pressure=for_node_pressure)
            await self._write(pod, status)

    async def set_node(self, name: str, *, ready: bool) -> None:
        """As the node controller would, a lost Node's pods are marked as not ready. Nothing more is heard of them."""
        taints = None if ready else [{"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}]
        readiness = [{"type": "Ready", "status": str(ready)}]
        await self._set_status(_node(name), {"conditions": with_conditions([], readiness, _now())})
        await self._cluster.patch(_node(name), {"spec": {"taints": taints}})
        self._lost = self._lost - {name} if ready else self._lost | {name}
        for pod in [each for each in self._pods.values() if each.node == name]:
            async with pod.writing:
                if ready:
                    pod.catch_up()
                    self._wake(pod)
                elif pod.status:
                    await self._write(pod, pod.status | {"conditions": readiness})

    def running(self) -> Iterator[tuple[Json, float]]:
        """Yields each running pod, with its age in seconds."""
        return ((each.document, each.age) for each in self._pods.values() if each.status.get("phase") == "Running")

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
        document, uid = {"apiVersion": "v1", "kind": "Pod", **listed}, listed["metadata"]["uid"]
        pod = self._pods.get(uid)
        if is_gone:
            self._pod_steps.pop((listed["metadata"]["namespace"], listed["metadata"]["name"]), None)
            self._pods.pop(uid, None)
            if pod and pod.writer:
                pod.writer.cancel()
        elif document["spec"].get("nodeName") in NODES:
            if pod is None:
                pod = self._pods[uid] = _Pod(document, self._sequences(document))
                self._wake(pod)
            pod.document = document
            if pod.deleted_at is None and "deletionTimestamp" in document["metadata"]:
                pod.deleted_at = time.monotonic()
                self._wake(pod)

    def _find(self, namespace: str, name: str) -> _Pod | None:
        return next((each for each in self._pods.values() if each.key == (namespace, name)), None)

    def _sequences(self, document: Json) -> Sequences:
        is_of_job = any(each["kind"] == "Job" for each in document["metadata"].get("ownerReferences", ()))
        usual = steps_of(Behaviour.COMPLETES, _JOB_SECONDS) if is_of_job else steps_of(Behaviour.READY)

        def steps(container: Json) -> Steps:
            return next(filter(None, map(self._image_steps.get, _names(container))), usual)

        return {each["name"]: steps(each) for each in containers(document)} | self._overrides(document)

    def _overrides(self, document: Json) -> dict[str, Steps]:
        steps = self._pod_steps.get((document["metadata"]["namespace"], document["metadata"]["name"]))
        return {each["name"]: steps for each in document["spec"]["containers"]} if steps else {}

    def take_steps(self, image: str, steps: Steps) -> None:
        """Makes an image's containers take these steps."""
        self._image_steps[image] = steps
        for pod in self._pods.values():
            names = {each["name"] for each in containers(pod.document) if image in _names(each)}
            if names := names - self._overrides(pod.document).keys():
                pod.change(dict.fromkeys(names, steps))
                self._wake(pod)

    def _wake(self, pod: _Pod) -> None:
        # A writer is not cancelled and replaced, since its last request could then land after a newer one.
        pod.news.set()
        if pod.writer is None or pod.writer.done():
            pod.writer = self._spawn(self._report(pod))

    async def _report(self, pod: _Pod) -> None:
        """Writes each of a pod's statuses when it is due. One that is late is still written."""
        while pod.node not in self._lost:
            if pod.deleted_at is not None:
                await self._shut_down(pod, pod.deleted_at)
                return
            if (report := pod.next_report()) is None:
                return
            if (delay := report.at - pod.age) > 0:
                pod.news.clear()
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(delay):
                        await pod.news.wait()
            else:
                pod.reported_until = report.at
                async with pod.writing:
                    await self._write(pod, report.status)

    async def _shut_down(self, pod: _Pod, deleted_at: float) -> None:
        """Stops a deleted pod's containers and removes it, both within its grace period."""
        grace = pod.document["metadata"].get("deletionGracePeriodSeconds", 0)
        statuses = (*pod.latest["initContainerStatuses"], *pod.latest["containerStatuses"])
        needs = {each["name"]: self._seconds_to_stop(each) for each in statuses if "running" in each["state"]}
        stops_after = max(needs.values(), default=_STOP_SECONDS)

        async def is_heard_after(seconds: float) -> bool:
            await asyncio.sleep(deleted_at + min(seconds, grace) - time.monotonic())
            return pod.node not in self._lost

        if await is_heard_after(stops_after):
            killed = [name for name, seconds in needs.items() if seconds > grace]
            async with pod.writing:
                await self._write(pod, pod_status.stopped(pod.document, pod.latest, _now(), killed))
            if await is_heard_after(stops_after + _CLEAN_UP_SECONDS):
                await self._remove(pod.document)

    def _seconds_to_stop(self, container: Json) -> float:
        chosen = (self._stop_seconds[each] for each in _names(container) if each in self._stop_seconds)
        return next(chosen, _STOP_SECONDS)

    async def _write(self, pod: _Pod, status: Json) -> None:
        """Writes a status, unless it says nothing new or the pod has ended."""
        own = with_conditions(pod.status.get("conditions", []), [*filter(is_kubelets, status["conditions"])], _now())
        status = status | {"conditions": own}
        for each in status.get("containerStatuses", ()):
            if "running" in each["state"] and (digest := self.pulled.get(each["image"])):
                each["imageID"] = f"{each['image'].rpartition(':')[0]}@{digest}"
        if status != pod.status and not has_ended(pod.status):
            pod.status = status
            # A merge patch replaces a list whole. That drops a container's stale keys, and others' conditions too.
            others = [each for each in pod.document["status"].get("conditions", ()) if not is_kubelets(each)]
            await self._set_status(pod.document, status | {"conditions": [*others, *own]})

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


def _node(name: str) -> Json:
    room = {"cpu": "64", "memory": "256Gi", "pods": "5000"}
    metadata = {"name": name, "labels": {"kubernetes.io/hostname": name}}
    return {"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": {"capacity": room, "allocatable": room}}


def _names(container: Json) -> tuple[str, str]:
    return container["image"], container["image"].partition("@")[2]


def _now() -> datetime:
    return datetime.now(UTC)
