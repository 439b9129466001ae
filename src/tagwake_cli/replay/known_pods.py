"""The pods that a recording has told of so far. They stand in for the API server when a rollout is looked at."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime

from tagwake.model.health import Health
from tagwake.model.pod import Pod
from tagwake.model.revision import Revision
from tagwake.model.status import Spec
from tagwake.model.workload import Owner, Workload
from tagwake.rules.health.case import Look
from tagwake.rules.health.snapshot import Snapshot
from tagwake.rules.health.trials import Trials
from tagwake_cli.replay.recording import PodsEvent


class KnownPods:
    """The pods and revisions of each namespace. One that no event has named counts as unreadable."""

    def __init__(self, trials: Trials) -> None:
        self._trials = trials
        self._snapshots: dict[str, Snapshot] = {}
        self._pods: dict[str, dict[str, Pod]] = defaultdict(dict)

    def take(self, event: PodsEvent, now: datetime, workloads: Iterable[Workload] = ()) -> None:
        """Apply a PODS line. `workloads` are for a recording of format version 1, whose pods name no owner."""
        snapshot, pods = self._snapshots.setdefault(event.namespace, Snapshot()), self._pods[event.namespace]
        snapshot.lost_nodes = event.lost_nodes
        snapshot.add(revisions=(Revision(each.id, each.owner, each.number, each.images) for each in event.revisions))
        near = [] if all(pod.metadata.uid for pod in event.changed) else list(workloads)
        for recorded in event.changed:
            pod = recorded if recorded.metadata.uid else _with_owner(recorded, near, snapshot)
            if before := pods.get(pod.metadata.name):
                snapshot.remove(before)
            pods[pod.metadata.name] = pod
            snapshot.add([pod])
            self._trials.pod_changed(pod, now)
        for pod in [pods.pop(name) for name in event.gone if name in pods]:
            snapshot.remove(pod)
            self._trials.pod_changed(pod, now, is_gone=True)

    def look(self, key: str, now: datetime) -> Health:
        """Judge a workload on trial by the pods that are known, and return its health."""
        case = self._trials.cases[key]
        return self._trials.looked(
            key, Look(case.trial.progress, self._snapshots.get(case.entry.workload.namespace)), now
        )


def _with_owner(pod: Pod, workloads: Iterable[Workload], snapshot: Snapshot) -> Pod:
    """Gives a pod of format version 1 the owner that its labels meant then, and a revision for its images."""
    meta, images = pod.metadata, {each.label: image for each, image in pod.spec.images().items() if image}
    for workload in workloads:
        selector, owner = workload.spec.selector if isinstance(workload.spec, Spec) else None, workload.metadata
        if owner.namespace == meta.namespace and selector and selector.selects(meta.labels or {}):
            known, id = snapshot.revisions_of(owner.uid), f"{owner.uid}/{sorted(images.items())}"
            if id not in (each.id for each in known):
                snapshot.add(revisions=[Revision(id, owner.uid, len(known) + 1, images)])
            made_by = Owner(kind="ReplicaSet", name=f"{owner.name}-0", uid=id, controller=True)
            owned = meta.model_copy(update={"uid": f"{meta.name}/{id}", "owner_references": [made_by]})
            return pod.model_copy(update={"metadata": owned})
    return pod
