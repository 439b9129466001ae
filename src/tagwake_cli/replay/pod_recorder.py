"""The pods of the workloads that are rolling, for `record`.

The owner feeds it each workload. It judges their rollouts only to know which are on trial, and `run` watches the pods
of a namespace from when one there is, until a few seconds after the last has settled. It hands on the pods and
revisions of such a rollout, and takes the pods back when the watch ends. Cancelling `run` ends the watches.

A `Judge` keeps only a summary of each pod, whereas a replay needs each change of each pod.
"""

import asyncio
import contextlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from msgspec import to_builtins

from tagwake.errors import TagwakeError, Unavailable
from tagwake.indexing.entries import entry_for
from tagwake.indexing.index import next_entry
from tagwake.judging import PodWatches
from tagwake.kube.client import ApiError, Cluster
from tagwake.kube.lists import Scope
from tagwake.kube.pods import lost_nodes
from tagwake.kube.revisions import list_revisions
from tagwake.model.config import IndexerConfig
from tagwake.model.entry import Entry, WorkloadId
from tagwake.model.kinds import Kind, Resource
from tagwake.model.pod import PODS, Pod
from tagwake.model.revision import KEPT_IN, Revision
from tagwake.model.rollout import NamespaceRules
from tagwake.model.workload import Json, Workload
from tagwake.rules.health.trials import Trials
from tagwake.rules.releases.workload import rolled_back_fingerprints
from tagwake.runtime.clock import Clock
from tagwake_cli.render.terminal import say_warning
from tagwake_cli.replay.known_pods import KnownPods
from tagwake_cli.replay.recording import RECORDERS_LAG, PodsEvent
from tagwake_cli.replay.stripping import stripped_pod

_TICK_SECONDS = 1
_CAUSE_SECONDS = 0.25
_LINGER_SECONDS = 5  # longer than the indexer's, so that this watch is there whenever that one is


class PodRecorder:
    """Records the pods of rolling workloads, by calling `write` with the fields of each PODS line."""

    def __init__(self, cluster: Cluster, clock: Clock, write: Callable[[Json], None]) -> None:
        self._cluster, self._clock, self._write = cluster, clock, write
        self._trials = Trials()
        self._known = KnownPods(self._trials)
        self._entries: dict[str, Entry] = {}
        self._namespaces: dict[str, _Namespace] = {}
        self._watches = PodWatches(cluster, clock, self._namespaces.__getitem__)
        self._has_new = asyncio.Event()

    def see(self, kind: Kind, workload: Workload, namespace: NamespaceRules) -> None:
        """Take a workload's new state, and record its pods if it is on trial."""
        key, now = kind.key(workload.metadata.namespace, workload.metadata.name), self._clock.now()
        if (entry := next_entry(kind, workload, self._entries.get(key), IndexerConfig(), now, namespace)) is None:
            self.forget(key)
            return
        self._entries[key] = self._trials.see(entry, workload, now)
        if (case := self._trials.cases.get(key)) and case.trial.progress.may_have_pods:
            name = entry.workload.namespace
            if name not in self._namespaces:
                self._namespaces[name] = _Namespace(self._cluster, name, self._changed)
            if self._namespaces[name].select(entry.workload):
                self._has_new.set()
            self._namespaces[name].needed_at = self._clock.monotonic()

    async def wait_for_causes(self, kind: Kind, workloads: Iterable[Workload]) -> None:
        """Wait a moment if one of these has just been rolled back, since its crash comes by another watch."""
        now = self._clock.now()
        for workload in workloads:
            case = self._trials.cases.get(kind.key(workload.metadata.namespace, workload.metadata.name))
            # At a deadline the pods must stay as they were, and the rollback is about to delete them.
            if case is None or (case.due and case.due <= now + RECORDERS_LAG):
                continue
            entry = entry_for(kind, workload, IndexerConfig())
            if entry and not entry.has_images_of(case.entry) and rolled_back_fingerprints(entry):
                await self._clock.sleep(_CAUSE_SECONDS)
                return

    def forget(self, key: str) -> None:
        self._entries.pop(key, None)
        self._trials.forget(key)

    async def run(self) -> None:
        try:
            while True:
                self._has_new.clear()
                while key := self._trials.take_due(self._clock.now()):
                    self._entries[key] = self._entries[key].with_health(self._known.look(key, self._clock.now()))
                await self._adjust_watches()
                for namespace in list(self._namespaces.values()):
                    await namespace.catch_up()
                await self._clock.wait(self._has_new, _TICK_SECONDS)
        finally:
            await self._watches.close()

    async def _adjust_watches(self) -> None:
        now = self._clock.monotonic()
        with_pods = (case for case in self._trials.cases.values() if case.trial.progress.may_have_pods)
        on_trial = {case.entry.workload.namespace for case in with_pods}
        for name, namespace in list(self._namespaces.items()):
            if name in on_trial:
                namespace.needed_at = now
            elif now > namespace.needed_at + _LINGER_SECONDS:
                self._namespaces.pop(name).close()
        await self._watches.watch_only(set(self._namespaces))

    def _changed(self, fields: Json) -> None:
        self._write(fields)
        self._known.take(PodsEvent.model_validate(fields), self._clock.now())


class _Namespace:
    """One watch's pods, and what has been written of them."""

    def __init__(self, cluster: Cluster, name: str, write: Callable[[Json], None]) -> None:
        self._cluster, self._name, self._write = cluster, name, write
        self.needed_at, self._last_error = 0.0, ""
        self._workloads: set[WorkloadId] = set()
        self._revisions: dict[str, Revision] = {}  # theirs, by id
        self._unwritten: list[Revision] = []
        self._pods: dict[str, Pod] = {}
        self._written: dict[str, Json] = {}
        self._lost_nodes: set[str] = set()
        self._is_listed = self._are_nodes_checked = self._are_revisions_read = False

    def select(self, workload: WorkloadId) -> bool:
        """Add a workload whose pods are to be written, and return whether it is new."""
        is_new = workload not in self._workloads
        self._workloads.add(workload)
        self._are_revisions_read &= not is_new
        return is_new

    def close(self) -> None:
        self._pods.clear()
        self._write_changes(list(self._written))

    async def catch_up(self) -> None:
        """Read the revisions and the lost nodes, which no watch reports."""
        if self._is_listed and not self._are_revisions_read:
            await self._read_revisions()
            self._write_changes(self._pods)
        if self._are_nodes_checked:
            return
        self._are_nodes_checked = True
        with contextlib.suppress(TagwakeError):  # the watches report an API server that is away
            lost = await lost_nodes(self._cluster, [self._pods[name] for name in self._written if name in self._pods])
            if lost != self._lost_nodes:
                self._lost_nodes = lost
                self._write_changes((), even_if_none=True)

    async def changed(self, kind: Kind, present: Sequence[tuple[bool, Any]], *, relist: bool) -> None:
        names = {each.name for each in self._workloads}
        if any(pod.metadata.name not in self._pods and pod.workload_name in names for _, pod in present):
            await self._read_revisions()  # a new pod may be of a new one
        for exists, pod in present:
            if exists:
                self._pods[pod.metadata.name] = pod
            else:
                self._pods.pop(pod.metadata.name, None)
            # Each by itself, or a crash would be hidden by the deletion that it led to.
            if not relist:
                self._write_changes([pod.metadata.name])

    async def listed(self, scope: Scope, keys: set[str]) -> None:
        self._pods = {name: pod for name, pod in self._pods.items() if PODS.key(self._name, name) in keys}
        self._is_listed = True
        self._write_changes({**self._written, **self._pods}, even_if_none=True)

    def failed(self, scope: Scope, error: TagwakeError) -> None:
        if str(error) != self._last_error:
            self._last_error = str(error)
            say_warning(f"cannot read {scope}, so a replay may see a crash only at its deadline: {error}")

    async def _read_revisions(self) -> None:
        owners, self._are_revisions_read = {each.uid for each in self._workloads}, True
        for kind in {KEPT_IN[each.kind.resource] for each in self._workloads}:
            try:
                listed = await list_revisions(self._cluster, kind, self._name)
            except ApiError as error:
                self.failed(Scope(Resource(kind.resource), self._name), error)
            except Unavailable:
                self._are_revisions_read = False
            else:
                if news := [each for each in listed if each.owner in owners and self._revisions.get(each.id) != each]:
                    self._revisions |= {each.id: each for each in news}
                    self._unwritten += news

    def _write_changes(self, names: Iterable[str], *, even_if_none: bool = False) -> None:
        """Write a PODS line with those of the named pods that have changed or gone."""
        if not self._is_listed:
            return
        changed, gone = [], []
        for name in names:
            pod = self._pods.get(name)
            if pod and pod.revision_id in self._revisions:
                if (document := stripped_pod(pod)) != self._written.get(name):
                    self._written[name] = document
                    changed.append(document)
            elif self._written.pop(name, None):
                gone.append(name)
        revisions, self._unwritten = to_builtins(self._unwritten), []
        if changed or gone:
            self._are_nodes_checked = False
        if changed or gone or revisions or even_if_none:
            fields = {"namespace": self._name, "changed": changed, "gone": gone, "revisions": revisions}
            self._write(
                {name: value for name, value in (fields | {"lostNodes": sorted(self._lost_nodes)}).items() if value}
            )
