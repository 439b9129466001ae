"""Takes a look: a fresh read of the pods, revisions and workloads that a verdict on health rests on.

A look covers any number of workloads in one namespace. It is one list of each kind, so its requests do not grow with
the workloads in it.
"""

from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from typing import NamedTuple

from tagwake.kube.client import ApiError, Cluster
from tagwake.kube.lists import pages
from tagwake.kube.pods import list_pods, lost_nodes
from tagwake.kube.revisions import list_revisions
from tagwake.model.entry import Entry
from tagwake.model.kinds import Kind
from tagwake.model.names import ROLLOUT, STAMP
from tagwake.model.pod import PODS
from tagwake.model.reference import same_content
from tagwake.model.revision import KEPT_IN
from tagwake.model.status import Spec
from tagwake.model.workload import Workload, workload_model
from tagwake.rules.health.case import Look
from tagwake.rules.health.progress import (
    ARGO_ROLLOUTS,
    Progress,
    as_run_by_flagger,
    as_run_by_rollout,
    read_progress,
)
from tagwake.rules.health.snapshot import Snapshot
from tagwake.runtime.clock import Clock

_ABSENT_SECONDS = 300
_PRIMARY = "-primary"  # how Flagger names its copy of a workload

# Called for each resource that was asked for in a namespace, with the refusal if there was one.
OnRight = Callable[[str, str, ApiError | None], None]


class Subject(NamedTuple):
    """A workload to look at, with its last known progress."""

    entry: Entry
    progress: Progress


class Looker:
    """Takes looks. It remembers only where Argo's Rollouts are not served, or may not be listed."""

    def __init__(self, cluster: Cluster, clock: Clock, on_right: OnRight) -> None:
        self._cluster, self._clock, self._on_right = cluster, clock, on_right
        self._no_rollouts_until: dict[str, float] = {}  # by namespace, or "" for all

    def may_have_rollouts(self, namespace: str) -> bool:
        now = self._clock.monotonic()
        return all(self._no_rollouts_until.get(each, now) <= now for each in ("", namespace))

    async def look(self, namespace: str, subjects: Sequence[Subject]) -> dict[str, Look]:
        """Return a look at each subject, by key.

        One is left out if it has gone, or has other images or rules by now.
        """
        deployments = [each for each in subjects if each.entry.workload.kind.resource == "deployments.apps"]
        rollouts = await self._rollouts(namespace) if deployments else {}
        run_by = {
            each.entry.key: rollouts[name] for each in deployments if (name := each.entry.workload.name) in rollouts
        }
        with_pods = [each for each in subjects if each.entry.key in run_by or each.progress.may_have_pods]
        snapshots = await self._snapshots(namespace, with_pods) if with_pods else {}

        # Read last, so that the pods are not of a later rollout than the status.
        looks = {each.entry.key: Look(each.progress, None) for each in subjects if each.progress.is_idle}
        asked = [each.entry for each in subjects if each.entry.key in run_by or not each.progress.is_idle]
        for kind in {entry.workload.kind for entry in asked}:
            entries = [entry for entry in asked if entry.workload.kind == kind]
            found = await self._progress(kind, namespace, entries, run_by)
            for entry in entries:
                looks.pop(entry.key, None)
                if progress := found.get(entry.workload.name):
                    looks[entry.key] = Look(progress, snapshots.get(KEPT_IN.get(kind.resource)))
        return looks

    async def _rollouts(self, namespace: str) -> dict[str, Workload]:
        """Return the namespace's Argo Rollouts, by the name of the Deployment in their `workloadRef`."""
        if not self.may_have_rollouts(namespace):
            return {}
        try:
            listed = [each async for each in self._list(ARGO_ROLLOUTS, namespace, [{}])]
        except ApiError as error:
            if error.status not in (403, 404):
                raise
            self._no_rollouts_until[namespace if error.status == 403 else ""] = (
                self._clock.monotonic() + _ABSENT_SECONDS
            )
            return {}
        refs = ((each.spec.workload_ref, each) for each in listed if isinstance(each.spec, Spec))
        return {ref.name: each for ref, each in refs if ref and ref.kind == "Deployment"}

    async def _snapshots(self, namespace: str, subjects: Sequence[Subject]) -> dict[Kind | None, Snapshot]:
        """Return one snapshot of the pods and revisions, under each kind of revision that could be read."""
        labels, snapshot = _shared_labels(subjects), Snapshot()
        readable: dict[Kind | None, Snapshot] = {}
        for kind in (PODS, *{KEPT_IN[each.entry.workload.kind.resource] for each in subjects}):
            try:
                if kind is PODS:
                    snapshot.add(pods=await list_pods(self._cluster, namespace, labels))
                else:
                    snapshot.add(revisions=await list_revisions(self._cluster, kind, namespace, labels))
                    readable[kind] = snapshot
            except ApiError as error:
                if error.status != 403:
                    raise
                self._on_right(kind.resource, namespace, error)
                if kind is PODS:
                    return {}
            else:
                self._on_right(kind.resource, namespace, None)
        own = (pod for each in subjects for pod in snapshot.pods_of(each.progress.owner))
        snapshot.lost_nodes = await lost_nodes(self._cluster, own, lambda error: self._on_right("nodes", "", error))
        return readable

    async def _progress(
        self, kind: Kind, namespace: str, entries: Sequence[Entry], run_by: Mapping[str, Workload]
    ) -> dict[str, Progress]:
        """Return the progress of each unchanged workload, by name. It lists, since the indexer has no right to get."""
        wanted = {entry.workload.name: entry for entry in entries}
        queries: list[Mapping[str, str]] = [{}]
        if len(entries) == 1:
            queries = [{"fieldSelector": f"metadata.name={entries[0].workload.name}{end}"} for end in (_PRIMARY, "")]
        found, primaries = {}, set()
        async for workload in self._list(kind, namespace, queries):
            name, owner = workload.metadata.name, workload.metadata.controller
            if owner and owner.kind == "Canary":
                primaries.add(name)
            if (entry := wanted.get(name)) and _is_unchanged(entry, workload):
                rollout = run_by.get(entry.key)
                found[name] = as_run_by_rollout(workload, rollout) if rollout else read_progress(kind, workload)
        for name, progress in found.items():
            if name + _PRIMARY in primaries and wanted[name].key not in run_by:
                found[name] = as_run_by_flagger(progress, name + _PRIMARY)
        return found

    async def _list(self, kind: Kind, namespace: str, queries: Sequence[Mapping[str, str]]) -> AsyncIterator[Workload]:
        """Yield each object, and hold one page at a time: a whole namespace's would double the process's memory."""
        for query in queries:
            async for page, _ in pages(self._cluster, kind.path(namespace), workload_model(kind.pod_spec), query):
                for each in page:
                    yield each


def _shared_labels(subjects: Sequence[Subject]) -> str:
    """Return a label selector of what all the subjects' selectors ask for, which only narrows a list."""
    selectors = (each.progress.selector for each in subjects)
    first, *others = [set((each.match_labels or {}).items()) if each else set() for each in selectors]
    return ",".join(f"{key}={value}" for key, value in sorted(first.intersection(*others)))


def _is_unchanged(entry: Entry, workload: Workload) -> bool:
    annotations, expected = workload.metadata.annotations or {}, entry.guard_values.annotations
    images = {container.label: image for container, image in workload.images().items()}
    return (
        workload.metadata.uid == entry.workload.uid
        and all(annotations.get(name) == expected.get(name) for name in (STAMP, ROLLOUT))
        and all(same_content(images.get(label), image) for label, image in entry.images_by_label.items())
    )
