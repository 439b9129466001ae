"""Workloads and pods as the API server shows them, and a trial that a test takes through time."""

import json
import zlib

from tagwake.model.kinds import kind_of
from tagwake.model.pod import Pod
from tagwake.model.revision import Revision
from tagwake.model.workload import read_workload
from tagwake.rules.health.case import Look
from tagwake.rules.health.progress import read_progress
from tagwake.rules.health.snapshot import Snapshot
from tagwake.rules.health.trials import Trials
from tests.support import D1, D2, R, at, deployment, indexed
from tools.sandbox.objects import STAMP

OLD, NEW = f"{R}:prod@{D1}", f"{R}:prod@{D2}"
ROLLS_BACK = "onFailure: rollback"
ROLLING, BLAMED, EXCUSED = ("rolling", False), ("failed", True), ("failed", False)


def shown(status, kind="Deployment", generation=2, image=NEW, rules=None, stamp=None, labels=None, **spec):
    """Unless the status says otherwise, the controller has seen this generation."""
    notes = {name: text for name, text in (("tagwake.dev/rollout", rules), (STAMP, stamp)) if text}
    made = deployment(f"web={R}:prod", image, kind=kind, annotations=notes, labels=labels)
    made["metadata"]["generation"] = generation
    made["spec"] |= spec
    return made | {"status": {"observedGeneration": generation, **status}}


def stamp_of(image=NEW, previous=OLD, healthy=OLD, revision=2, **more):
    """After a release under rules."""
    applied = {"source": f"DockerImage/{R}:prod", "image": image, "time": at(0).isoformat(), "revision": revision}
    return json.dumps({"web": applied | {"previous": previous, "healthy": healthy, "standing": "trial"} | more})


def counts(total, updated, available, **more):
    """A count of zero is left out."""
    numbers = {"replicas": total, "updatedReplicas": updated, "availableReplicas": available}
    return {name: number for name, number in numbers.items() if number} | more


def on_nodes(desired, updated, available):
    numbers = {"desiredNumberScheduled": desired, "currentNumberScheduled": desired}
    return numbers | {"updatedNumberScheduled": updated, "numberAvailable": available}


def condition(name, status, reason=None):
    return {"type": name, "status": str(status), "reason": reason}


def progress_of(document):
    kind = kind_of(document["apiVersion"], document["kind"])
    return read_progress(kind, read_workload(document, kind.pod_spec))


def owned(template=NEW, workload="web"):
    """The metadata of a pod that was made from that template, which is an image and anything after a space."""
    name = f"{workload}-{zlib.crc32(template.encode())}"
    return {
        "ownerReferences": [{"kind": "ReplicaSet", "name": name, "uid": f"{workload}/{template}", "controller": True}]
    }


def pod(
    waiting=None,
    restarts=0,
    *,
    ready=False,
    image=NEW,
    name="web-1",
    node="node-1",
    container="web",
    message=None,
    made=0,
    since=None,
    status=None,
    **metadata,
):
    """`container` is the one in that state: `web`, the sidecar `proxy`, or the init container `migrate`.

    It was `made` at that second, and has been ready or not `since` another.
    """
    state = {"waiting": {"reason": waiting, "message": message}} if waiting else {"running": {}}
    own = {"name": container, "ready": ready, "restartCount": restarts, "state": state}
    changed = {"lastTransitionTime": at(made if since is None else since)}
    named = {"name": name, "namespace": "shop", "uid": name, "labels": {"app": "web"}, "creationTimestamp": at(made)}
    return Pod.model_validate(
        {
            "metadata": named | owned(image) | metadata,
            "spec": {
                "nodeName": node,
                "containers": [{"name": "proxy", "image": "proxy"}, {"name": "web", "image": image}],
            },
            "status": {
                "conditions": [condition(each, ready) | changed for each in ("Ready", "ContainersReady")],
                "initContainerStatuses" if container == "migrate" else "containerStatuses": [own] if node else [],
                **(status or {}),
            },
        }
    )


def pods(count, *state, first=0, **more):
    return [pod(*state, name=f"web-{first + n}", **more) for n in range(count)]


class Court:
    """Does for one workload what the indexer does. `pods` is what a look finds; None if they cannot be read."""

    def __init__(self, pods=(), **workload):
        self.trials, self.entry, self.now = Trials(), None, 0
        self.pods, self.lost_nodes, self._workload = pods, (), workload
        self.templates = [OLD]  # the newest last
        self.published, self.looks = [], 0

    @property
    def health(self):
        return self.entry.observed.health

    @property
    def verdict(self):
        return self.health.state, self.health.blames_image

    def sees(self, status, template="", **changes):
        """`template` stands for a change of the pod template beside its image."""
        self._workload |= changes
        present = f"{self._workload.get('image', NEW)} {template}".strip()
        if template or not self.templates[-1].startswith(present):
            self.templates = [*(each for each in self.templates if each != present), present]
        new = indexed(shown(status, **self._workload), self.entry, now=self.now, trials=self.trials)
        self._publish(new.entry)
        return self.waits(0)

    def hears_of(self, *pods):
        self.pods = pods
        for each in pods:
            self.trials.pod_changed(each, at(self.now))
        return self.waits(0)

    def waits(self, seconds):
        self.now += seconds
        while (due := self.trials.next_due()) and due <= at(self.now):
            if key := self.trials.take_due(due := max(due, at(self.now - seconds))):
                self.looks += 1
                assert self.looks < 5000, "it looks in a busy loop"
                look = Look(self.trials.cases[key].trial.progress, self.snapshot())
                self._publish(self.entry.with_health(self.trials.looked(key, look, due)))
        return self.health.state

    def restarts(self):
        """As on a broker, the last published entry is all that is left."""
        self.trials = Trials()

    def snapshot(self):
        numbered = enumerate(self.templates, 1)
        revisions = [Revision(f"web/{each}", "u-1", number, {"web": each.split()[0]}) for number, each in numbered]
        return None if self.pods is None else Snapshot(self.pods, revisions, self.lost_nodes)

    def _publish(self, entry):
        if self.entry is None or entry.observed.health != self.health:
            self.published.append(entry.observed.health.state)
        self.entry = entry
