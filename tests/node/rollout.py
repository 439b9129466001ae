"""One case's workload on the node, and all that is seen of it and its pods."""

import asyncio
import contextlib
import json
import re
import time

from tests.node.cases import DEFAULT_SOAK
from tools.sandbox.cluster import collection, location
from tools.sandbox.objects import STAMP, pod_spec, workload
from tools.sandbox.process import until

ROLLOUT = "tagwake.dev/rollout"
VERDICTS = "digest.tagwake.dev/"
PATIENCE = 180  # seconds for each step; the slowest takes 120
PROBED_FILES = {"readiness": "/tmp/ready", "liveness": "/tmp/live"}


class Rollout:
    """A workload whose container `app` follows a tag of its own."""

    def __init__(self, node, namespace, name, case):
        self.node, self.cluster, self.namespace, self.name, self.case = node, node.cluster, namespace, name, case
        self.first = self.second = None
        self.versions, self.pods, self.timeline = [], {}, []
        self._watches, self._began = [], time.monotonic()

    @contextlib.asynccontextmanager
    async def running(self):
        """Enters once the first release is proven. Leaving deletes the workload, to make room for the next."""
        self.first = await self._push(self.case.first, "the first release")
        # The first release need not sit out a long soak.
        is_long = (self.case.soak or 0) > DEFAULT_SOAK
        manifest = self._manifest(soak=None if is_long else self.case.soak)
        async with contextlib.AsyncExitStack() as self._cleanup:
            await self._create(manifest)
            self._watch(collection(manifest), self._see_workload)
            self._watch(f"/api/v1/namespaces/{self.namespace}/pods", self._see_pod)
            await self.until(lambda: self.versions and self.is_proven(self.first), "have its first release proven")
            if is_long:
                rules = self._rules(self.case.soak)
                await self.cluster.patch(manifest, {"metadata": {"annotations": {ROLLOUT: rules}}})
            yield self

    async def push_second(self):
        """Returns once the workload has been given it."""
        self.second = await self._push(self.case.second, "the second release")
        if self.case.beside_crashing_job:
            await self._create(self._crashing_job())
        await self.until(lambda: self.second in map(image_of, self.versions), "get the second release")

    async def stays(self):
        """Asserts that the second release is proven, and runs."""
        await self.until(lambda: self.is_proven(self.second) or self.image != self.second, "have its release proven")
        assert self.image == self.second, "the good release was rolled back"
        await self.until(lambda: self.runs(self.second), "have only ready pods of the second release")
        assert not any(map(rejections, self.versions)), "a digest was rejected"
        assert self.image == self.second, "the good release was rolled back"

    async def is_rolled_back(self):
        """Asserts that the second release is rejected without ever having passed, and that the first runs again."""
        await self.until(lambda: self.image == self.first or self._ever_passed(self.second), "be rolled back")
        assert not self._ever_passed(self.second), "the bad release was stamped healthy"
        digits = self.second.rpartition(":")[2]
        assert [digits.startswith(each) for each in rejections(self.versions[-1])] == [True], "it alone is rejected"
        await self.until(lambda: self.runs(self.first), "have only ready pods of the first release")
        assert not self._ever_passed(self.second), "the bad release was stamped healthy"
        assert self.image == self.first, "the rollback did not last"

    @property
    def image(self):
        return image_of(self.versions[-1])

    def is_proven(self, image):
        stamp = stamp_of(self.versions[-1])
        return (stamp.get("healthy"), stamp.get("standing")) == (image, "proven")

    def _ever_passed(self, image):
        return any(
            image in (stamp.get("healthy"), stamp.get("healthy_before"))
            or (stamp.get("image"), stamp.get("standing")) == (image, "proven")
            for stamp in map(stamp_of, self.versions)
        )

    def runs(self, image):
        """Whether each replica is a ready pod of this image, and no other is left. An evicted pod stays, as ended."""
        own = (each for each in self.pods.values() if not is_of_job(each))
        live = [each for each in own if each["status"]["phase"] not in ("Failed", "Succeeded")]
        return [image_of(each) == image and is_ready(each) for each in live] == [True] * self.case.replicas

    def job_restarts(self):
        (pod,) = filter(is_of_job, self.pods.values())
        return pod["status"]["containerStatuses"][0]["restartCount"]

    async def until(self, condition, what):
        def check():
            for watch in self._watches:
                assert not watch.done(), f"a watch ended: {watch.exception()!r}"
            return condition()

        await until(check, f"{self.name} to {what}", PATIENCE, every=0.2)

    def report(self, log):
        """What happened, and the lines of tagwake's log that name the workload."""
        own = re.compile(rf"(?<![\w-]){re.escape(self.name)}(?![\w-])")
        lines = [f"{seconds:6.1f} {text}" for seconds, _, text in self.timeline]
        lines += ["--- tagwake's log", *filter(own.search, log.splitlines())]
        text = "\n".join(lines)
        for image, name in ((self.first, "FIRST"), (self.second, "SECOND")):
            text = text.replace(image, name) if image else text
        return text

    async def _push(self, release, what):
        image = await self.node.registry.push_release(f"{self.namespace}/{self.name}", "prod", release)
        self._note("registry", f"pushed {what}")
        return image

    async def _create(self, manifest):
        await self.cluster.create(manifest)
        path = f"{location(manifest)}?propagationPolicy=Background"
        self._cleanup.push_async_callback(self.cluster.request, "DELETE", path)

    def _watch(self, path, see):
        async def watch():
            async for event in self.cluster.watch(f"{path}?labelSelector=app={self.name}", "0"):
                assert event["type"] != "ERROR", event
                see(event["object"], event["type"] == "DELETED")

        self._watches.append(task := asyncio.create_task(watch()))
        self._cleanup.callback(task.cancel)

    def _see_workload(self, thing, _deleted):
        self.versions.append(thing)
        stamp = {key: value for key, value in stamp_of(thing).items() if key in ("healthy", "standing")}
        self._note("workload", f"{image_of(thing)}, stamp {stamp}, rejected {rejections(thing)}")

    def _see_pod(self, pod, deleted):
        name = pod["metadata"]["name"]
        self.pods[name] = pod
        if deleted:
            del self.pods[name]
        self._note(name, "deleted" if deleted else f"{image_of(pod)} {status_in_words(pod)}")

    def _note(self, subject, text):
        """Adds to the timeline, unless that was also the last news of the subject."""
        line = f"{subject}: {text}"
        if line != next((said for _, of, said in reversed(self.timeline) if of == subject), None):
            self.timeline.append((time.monotonic() - self._began, subject, line))

    def _rules(self, soak):
        times = {"soak": soak, "deadline": self.case.deadline}
        return "onFailure: rollback\n" + "".join(f"{key}: {seconds}s\n" for key, seconds in times.items() if seconds)

    def _manifest(self, soak):
        case = self.case
        metadata = {"annotations": {ROLLOUT: self._rules(soak)}, "labels": {"app": self.name}}
        made = workload(self.name, self.namespace, "app", {"app": self.first}, kind=case.kind, **metadata)
        made["spec"] |= {"replicas": case.replicas, **case.spec}
        pod = pod_spec(made)
        pod |= {"hostNetwork": True, "terminationGracePeriodSeconds": 5, "volumes": [{"name": "data", "emptyDir": {}}]}
        (app,) = pod["containers"]
        app |= {"volumeMounts": [{"name": "data", "mountPath": "/data"}], **case.container}
        for probe in case.probes:
            command = ["/bin/test", "-e", PROBED_FILES[probe]]
            app[f"{probe}Probe"] = {"exec": {"command": command}, "periodSeconds": 4, "timeoutSeconds": 10}
        if case.place == "sidecar":
            app["restartPolicy"] = "Always"
        if case.place != "main":
            pod |= {"initContainers": [app], "containers": [{"name": "main", "image": self.node.idle_image}]}
        return made

    def _crashing_job(self):
        """Like a migration: it has the workload's labels, container name and new image."""
        job = workload(self.name, self.namespace, images={"app": self.second}, kind="Job")
        job["spec"]["backoffLimit"] = 100
        pod = pod_spec(job)
        pod |= {"hostNetwork": True, "restartPolicy": "OnFailure"}
        pod["containers"][0]["command"] = ["/bin/sh", "-c", "exit 1"]
        return job


def image_of(thing):
    pod = pod_spec(thing)
    return next(each["image"] for each in pod["containers"] + pod.get("initContainers", []) if each["name"] == "app")


def stamp_of(thing):
    """The followed container's part."""
    return next(iter(json.loads(thing["metadata"]["annotations"].get(STAMP, "{}")).values()), {})


def rejections(thing):
    """The fingerprints of the rejected digests."""
    verdicts = {key: text for key, text in thing["metadata"]["labels"].items() if key.startswith(VERDICTS)}
    return [key.removeprefix(VERDICTS) for key, text in verdicts.items() if text.startswith("rejected")]


def is_of_job(pod):
    return "job-name" in pod["metadata"]["labels"]


def is_ready(pod):
    conditions = {each["type"]: each["status"] for each in pod["status"].get("conditions", [])}
    return conditions.get("Ready") == "True" and "deletionTimestamp" not in pod["metadata"]


def status_in_words(pod):
    """A pod's status on one line, without its times and ids."""

    def brief(fields):
        return " ".join(str(fields[key]) for key in ("reason", "exitCode", "message") if key in fields)

    def state(states):
        return "".join(f"{name}({brief(fields)})" for name, fields in states.items())

    status = pod["status"]
    parts = [f"{status['phase']} {brief(status)}".strip(), "ready" if is_ready(pod) else "not ready"]
    for each in status.get("conditions", []):
        if each["type"] in ("DisruptionTarget", "PodScheduled") and "reason" in each:
            parts.append(f"{each['type']}={each['status']} {brief(each)}")
    for each in status.get("initContainerStatuses", []) + status.get("containerStatuses", []):
        last = f" after {state(each['lastState'])}" if each.get("lastState") else ""
        parts.append(f"{each['name']} {state(each['state'])}{last}, {each['restartCount']} restarts")
    return "; ".join(parts)
