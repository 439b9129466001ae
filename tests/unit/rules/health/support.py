"""Workloads and pods as the API server shows them, and a trial that a test takes through time."""

from tagwake.model.kinds import kind_of
from tagwake.model.pod import Pod
from tagwake.model.workload import read_workload
from tagwake.rules.health.progress import read_progress
from tagwake.rules.health.trials import Trials
from tests.support import D1, D2, R, at, deployment, indexed

OLD, NEW = f"{R}:prod@{D1}", f"{R}:prod@{D2}"


def shown(status, kind="Deployment", generation=2, image=NEW, rules=None, **spec):
    """Unless the status says otherwise, the controller has seen this generation."""
    made = deployment(f"web={R}:prod", image, kind=kind, annotations={"tagwake.dev/rollout": rules} if rules else {})
    made["metadata"]["generation"] = generation
    made["spec"] |= spec
    return made | {"status": {"observedGeneration": generation, **status}}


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


def pod(waiting=None, restarts=0, *, ready=False, image=NEW, name="web-1", node="node-1", container="web", **metadata):
    """`container` is the one in that state: `web`, the sidecar `proxy`, or the init container `migrate`."""
    state = {"waiting": {"reason": waiting}} if waiting else {"running": {}}
    status = {"name": container, "ready": ready, "restartCount": restarts, "state": state}
    return Pod.model_validate(
        {
            "metadata": {"name": name, "namespace": "shop", "labels": {"app": "web"}, **metadata},
            "spec": {
                "nodeName": node,
                "containers": [{"name": "proxy", "image": "proxy"}, {"name": "web", "image": image}],
            },
            "status": {
                "conditions": [condition("Ready", ready), condition("ContainersReady", ready)],
                "initContainerStatuses" if container == "migrate" else "containerStatuses": [status] if node else [],
            },
        }
    )


class Court:
    """Does for one workload what the indexer does. `pods` is what a look finds; None if they cannot be read."""

    def __init__(self, pods=(), **workload):
        self.trials, self.entry, self.now = Trials(), None, 0
        self.pods, self.lost_nodes, self._workload = pods, (), workload
        self.published, self.looks = [], 0

    @property
    def health(self):
        return self.entry.observed.health

    @property
    def verdict(self):
        return self.health.state, self.health.blames_image

    def sees(self, status, **changes):
        self._workload |= changes
        new = indexed(shown(status, **self._workload), self.entry, now=self.now, trials=self.trials)
        if new.delta:
            self.published.append(new.entry.observed.health.state)
        self.entry = new.entry
        return self.health.state

    def hears_of(self, *pods):
        self.pods = pods
        for each in pods:
            self.trials.pod_changed(each, at(self.now))
        return self.waits(0)

    def waits(self, seconds):
        self.now += seconds
        while (due := self.trials.next_due()) and due <= at(self.now):
            if key := self.trials.take_due(due):
                self.looks += 1
                assert self.looks < 1000, "it looks in a busy loop"
                self.entry = self.entry.with_health(self.trials.looked(key, self.pods, due, self.lost_nodes))
        return self.health.state

    def restarts(self):
        """As on a broker, the last published entry is all that is left."""
        self.trials = Trials()
