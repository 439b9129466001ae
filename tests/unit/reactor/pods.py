"""The one pod of a model's Deployment, and the truth about it, which tagwake can only infer."""

import itertools
import json
import zlib

from tagwake.model.pod import Pod
from tagwake.model.revision import Revision
from tagwake.rules.health.snapshot import Snapshot

OVER_ITS_LIMIT = "Pod ephemeral local storage usage exceeds the total limit of containers 1Gi. "
NODE_WAS_LOW = "The node was low on resource: memory. "


class Pods:
    """`heard` gets each change of a pod, as a watch would."""

    def __init__(self, clock, heard):
        self._clock, self._heard, self._numbers = clock, heard, itertools.count()
        self._listed, self._own, self._template = {}, None, None
        self.crashes = 0  # of the present template, with its evictions
        self.first_crashed_at = None  # None once some of them may be lost
        self.disturbed_at = None  # when it last crashed, or lost its readiness
        self.is_ready, self.first_ready_at = False, None

    def run(self, template, *, is_ready):
        """The template's pod, which replaces any other, is ready or not."""
        if template != self._template:
            self._listed = {name: pod for name, pod in self._listed.items() if pod.status.reason or not pod.revision_id}
            self._template, self.crashes, self.disturbed_at, self.is_ready = template, 0, None, False
            self.first_ready_at = None
            self._new_pod()
        if is_ready != self.is_ready:
            self.disturbed_at = self._clock.now() if self.is_ready or self.disturbed_at else None
            self.is_ready, self.first_ready_at = is_ready, self.first_ready_at or self._clock.now()
            self._report(changed_at=self._clock.now())

    def restart(self):
        """Between two statuses, so that only the count shows it."""
        self._crashed()
        self._report(restarts=self._own["restarts"] + 1, started_at=self._clock.now())

    def evict(self, *, for_its_own_limit):
        self._report(eviction=OVER_ITS_LIMIT if for_its_own_limit else NODE_WAS_LOW, changed_at=self._clock.now())
        if for_its_own_limit:
            self._crashed()
        else:  # as after a drain, this pod's own restarts go with it
            self.first_crashed_at = self.disturbed_at = None
        self._new_pod()

    def crash_anothers(self, kind):
        """It has the same labels and images, and a name that could be the Deployment's."""
        owner = {"kind": kind, "name": "web" if kind == "Job" else "web-1", "uid": "another", "controller": True}
        self._put(self._pod({**self._own, "name": kind, "restarts": 9}, owner, is_ready=False))

    def snapshot(self, templates):
        numbered = enumerate(templates, 1)
        return Snapshot(self._listed.values(), [Revision(each, "u-1", n, json.loads(each)) for n, each in numbered])

    def _crashed(self):
        self.first_crashed_at = self.first_crashed_at if self.crashes else self._clock.now()
        self.crashes, self.disturbed_at = self.crashes + 1, self._clock.now()

    def _new_pod(self):
        now = self._clock.now()
        self._own = {"name": f"web-{next(self._numbers)}", "restarts": 0, "eviction": None}
        self._report(made_at=now, started_at=now, changed_at=now)

    def _report(self, **changes):
        self._own |= changes
        name = f"web-{zlib.crc32(self._template.encode())}"
        owner = {"kind": "ReplicaSet", "name": name, "uid": self._template, "controller": True}
        self._put(self._pod(self._own, owner, is_ready=self.is_ready and not self._own["eviction"]))

    def _put(self, pod):
        self._listed[pod.metadata.name] = pod
        self._heard(pod)

    @staticmethod
    def _pod(own, owner, is_ready):
        metadata = {"name": own["name"], "uid": own["name"], "namespace": "shop", "labels": {"app": "web"}}
        running = {"running": {"startedAt": own["started_at"]}}
        status = {
            "conditions": [{"type": "Ready", "status": str(is_ready), "lastTransitionTime": own["changed_at"]}],
            "containerStatuses": [
                {"name": "web", "ready": is_ready, "restartCount": own["restarts"], "state": running}
            ],
        }
        if own["eviction"]:
            status |= {"phase": "Failed", "reason": "Evicted", "message": own["eviction"]}
        metadata |= {"ownerReferences": [owner], "creationTimestamp": own["made_at"]}
        return Pod.model_validate({"metadata": metadata, "spec": {"nodeName": "node-1"}, "status": status})
