"""The pods of the workloads that are rolling, for `record`.

The owner feeds it each workload. It judges their rollouts only to know which are on trial, and `run` watches the pods
of a namespace from when one there is, until a few seconds after the last has settled. It hands on the pods that such a
rollout has selected, and takes them all back when the watch ends. Cancelling `run` ends the watches.

A `Judge` keeps only failing pods and a `Mirror` only the present, whereas a replay needs each change of each pod.
"""

import asyncio
import contextlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from tagwake.errors import TagwakeError
from tagwake.kube.client import Cluster
from tagwake.kube.pods import lost_nodes
from tagwake.kube.watch import Scope, Watch
from tagwake.model.entry import Entry
from tagwake.model.kinds import Kind, Resource
from tagwake.model.pod import PODS, Pod
from tagwake.model.rollout import NamespaceRules
from tagwake.model.site import Site
from tagwake.model.status import LabelSelector
from tagwake.model.workload import Json, Workload
from tagwake.rules.health.trials import Trials
from tagwake.rules.indexing.entries import entry_for
from tagwake.rules.indexing.index import next_entry
from tagwake.runtime.clock import Clock
from tagwake_cli.inputs.known_pods import KnownPods
from tagwake_cli.inputs.recording import RECORDERS_LAG, PodsEvent
from tagwake_cli.output.stripped import stripped_pod
from tagwake_cli.output.terminal import warn

_TICK_SECONDS = 1
_CAUSE_SECONDS = 0.25
_LINGER_SECONDS = 5  # longer than the indexer's, so that this watch is there whenever that one is


class RollingPods:
    """Calls `write` with the fields of each PODS line."""

    def __init__(self, cluster: Cluster, clock: Clock, write: Callable[[Json], None]) -> None:
        self._cluster, self._clock, self._write = cluster, clock, write
        self._trials = Trials()
        self._known = KnownPods(self._trials)
        self._entries: dict[str, Entry] = {}
        self._namespaces: dict[str, _Namespace] = {}
        self._watches: dict[str, asyncio.Task[None]] = {}
        self._has_new = asyncio.Event()

    def see(self, kind: Kind, workload: Workload, namespace: NamespaceRules) -> None:
        key, now = kind.key(workload.metadata.namespace, workload.metadata.name), self._clock.now()
        if (entry := next_entry(kind, workload, self._entries.get(key), Site(), now, namespace)) is None:
            self.forget(key)
            return
        self._entries[key] = self._trials.see(entry, workload, now)
        if (case := self._trials.cases.get(key)) and (selector := case.trial.progress.selector):
            name = entry.workload.namespace
            if name not in self._namespaces:
                self._namespaces[name] = _Namespace(name, self._changed)
                self._has_new.set()
            self._namespaces[name].select(key, selector)
            self._namespaces[name].needed_at = self._clock.monotonic()

    async def wait_for_causes(self, kind: Kind, workloads: Iterable[Workload]) -> None:
        """A rollback can overtake the crash that led to it, which comes by another watch."""
        now = self._clock.now()
        for workload in workloads:
            case = self._trials.cases.get(kind.key(workload.metadata.namespace, workload.metadata.name))
            # At a deadline the pods must stay as they were, and the rollback is about to delete them.
            if case is None or (case.due and case.due <= now + RECORDERS_LAG):
                continue
            entry = entry_for(kind, workload, Site())
            if entry and not entry.has_images_of(case.entry) and any(a.left for a in entry.observed.stamp.values()):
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
                    await namespace.check_nodes(self._cluster)
                await self._clock.wait(self._has_new, _TICK_SECONDS)
        finally:
            for task in self._watches.values():
                task.cancel()
            await asyncio.gather(*self._watches.values(), return_exceptions=True)

    async def _adjust_watches(self) -> None:
        now, ended = self._clock.monotonic(), []
        on_trial = {case.entry.workload.namespace for case in self._trials.cases.values()}
        for name, namespace in list(self._namespaces.items()):
            if name in on_trial:
                namespace.needed_at = now
            if name not in self._watches:
                watch = Watch(self._cluster, Scope(Resource(PODS.resource), name), Pod, namespace, self._clock)
                self._watches[name] = asyncio.create_task(watch.run())
            elif self._watches[name].done():
                self._watches[name].result()
            elif now > namespace.needed_at + _LINGER_SECONDS:
                ended.append(self._watches.pop(name))
                ended[-1].cancel()
                self._namespaces.pop(name).close()
        await asyncio.gather(*ended, return_exceptions=True)

    def _changed(self, fields: Json) -> None:
        self._write(fields)
        self._known.take(PodsEvent.model_validate(fields), self._clock.now())


class _Namespace:
    """One watch's pods, and what has been written of them."""

    def __init__(self, name: str, write: Callable[[Json], None]) -> None:
        self._name, self._write = name, write
        self.needed_at = 0.0
        self._selectors: dict[str, LabelSelector] = {}
        self._labels: set[str] = set()
        self._pods: dict[str, Pod] = {}
        self._written: dict[str, Json] = {}
        self._lost_nodes: set[str] = set()
        self._is_listed = self._are_nodes_checked = False

    def select(self, key: str, selector: LabelSelector) -> None:
        if self._selectors.get(key) != selector:
            self._selectors[key] = selector
            self._labels |= {*(selector.match_labels or ()), *(each.key for each in selector.match_expressions or ())}
            self._tell(name for name, pod in self._pods.items() if selector.selects(pod.metadata.labels or {}))

    def close(self) -> None:
        self._pods.clear()
        self._tell(list(self._written))

    async def check_nodes(self, cluster: Cluster) -> None:
        if self._are_nodes_checked:
            return
        self._are_nodes_checked = True
        with contextlib.suppress(TagwakeError):  # the watches report an API server that is away
            lost = await lost_nodes(cluster, [self._pods[name] for name in self._written if name in self._pods])
            if lost != self._lost_nodes:
                self._lost_nodes = lost
                self._tell((), even_if_none=True)

    async def changed(self, kind: Kind, present: Sequence[tuple[bool, Any]], *, relist: bool) -> None:
        for exists, pod in present:
            if exists:
                self._pods[pod.metadata.name] = pod
            else:
                self._pods.pop(pod.metadata.name, None)
            # Each by itself, or a crash would be hidden by the deletion that it led to.
            if not relist:
                self._tell([pod.metadata.name])

    async def listed(self, scope: Scope, keys: set[str]) -> None:
        self._pods = {name: pod for name, pod in self._pods.items() if PODS.key(self._name, name) in keys}
        self._is_listed = True
        self._tell({**self._written, **self._pods}, even_if_none=True)

    def failed(self, scope: Scope, error: TagwakeError) -> None:
        warn(f"warning: cannot watch {scope}, so a replay may see a crash only at its deadline: {error}")

    def _tell(self, names: Iterable[str], *, even_if_none: bool = False) -> None:
        if not self._is_listed:
            return
        changed, gone = [], []
        for name in names:
            pod = self._pods.get(name)
            if pod and any(each.selects(pod.metadata.labels or {}) for each in self._selectors.values()):
                if (document := stripped_pod(pod, self._labels)) != self._written.get(name):
                    self._written[name] = document
                    changed.append(document)
            elif self._written.pop(name, None):
                gone.append(name)
        if changed or gone:
            self._are_nodes_checked = False
        if changed or gone or even_if_none:
            fields = {"namespace": self._name, "changed": changed, "gone": gone, "lostNodes": sorted(self._lost_nodes)}
            self._write({name: value for name, value in fields.items() if value})
