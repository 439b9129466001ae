"""Keeps the health of rollouts up to date between status events, for the indexer and for `tagwake wait`.

The owner feeds its workloads to `Trials` and calls `wake`. `run` then does what needs the API server. It *looks* at a
rollout whose time has come: it makes sure that the status which it knows is the present one, reads the pods, and hands
the new health to the owner. And while something in a namespace has been rolling for a second, it watches that
namespace's pods, only to hear of a crash at once. It keeps only failing pods, and reads none while nothing rolls.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from datetime import timedelta
from typing import Any

from tagwake.errors import TagwakeError, Unavailable
from tagwake.kube.client import ApiError, Cluster
from tagwake.kube.pods import list_pods, lost_nodes
from tagwake.kube.watch import Scope, Watch, pages
from tagwake.model.entry import Entry
from tagwake.model.health import Health
from tagwake.model.kinds import Kind, Resource
from tagwake.model.pod import PODS, Pod
from tagwake.model.workload import workload_model
from tagwake.rules.health.pods import pods_of
from tagwake.rules.health.progress import Progress, read_progress
from tagwake.rules.health.trials import Trials
from tagwake.runtime.clock import Clock
from tagwake.runtime.service import together

MAX_POD_WATCHES = 100  # namespaces beyond that wait for one to end, or for their deadlines
_LOOKS_AT_ONCE = 4
_LOOK_AGAIN = timedelta(seconds=2)
_WATCH_AFTER_SECONDS = 1
_FORBIDDEN_SECONDS = 300


class Judge:
    """The looks and the pod watches of one set of trials."""

    def __init__(
        self,
        cluster: Cluster,
        trials: Trials,
        clock: Clock,
        judged: Callable[[Entry, Health], Awaitable[None]],
        pods_readable: Callable[[str, ApiError | None], None],
        nodes_refused: Callable[[ApiError], None] | None = None,
    ) -> None:
        """`judged` gets each look's health, with the entry that it is about.

        `pods_readable` gets a namespace whose pods were asked for, with the refusal if there was one.
        """
        self._cluster, self._trials, self._clock = cluster, trials, clock
        self._judged, self._pods_readable, self._nodes_refused = judged, pods_readable, nodes_refused
        self._timers_changed, self._needs_changed = asyncio.Event(), asyncio.Event()
        self._watches: dict[str, asyncio.Task[None]] = {}
        self._forbidden_until: dict[str, float] = {}

    def wake(self) -> None:
        if self._trials.cases or self._watches:
            self._timers_changed.set()
            self._needs_changed.set()

    async def run(self) -> None:
        due: asyncio.Queue[str] = asyncio.Queue(1)
        await together(self._keep_time(due), self._keep_watches(), *(self._look(due) for _ in range(_LOOKS_AT_ONCE)))

    async def changed(self, kind: Kind, present: Sequence[tuple[bool, Any]], *, relist: bool) -> None:
        before = self._trials.next_due()
        for _, pod in present:
            self._trials.pod_changed(pod, self._clock.now())
        if self._trials.next_due() != before:
            self._timers_changed.set()

    async def listed(self, scope: Scope, keys: set[str]) -> None:
        self._pods_readable(scope.namespace, None)

    def failed(self, scope: Scope, error: TagwakeError) -> None:
        if isinstance(error, ApiError) and error.status == 403:
            self._forbidden_until[scope.namespace] = self._clock.monotonic() + _FORBIDDEN_SECONDS
            self._pods_readable(scope.namespace, error)
            self._needs_changed.set()

    async def _keep_time(self, due: asyncio.Queue[str]) -> None:
        while True:
            self._timers_changed.clear()
            while key := self._trials.take_due(self._clock.now()):
                await due.put(key)
            if time := self._trials.next_due():
                await self._clock.wait(self._timers_changed, (time - self._clock.now()).total_seconds())
            else:
                await self._timers_changed.wait()

    async def _look(self, due: asyncio.Queue[str]) -> None:
        while True:
            key = await due.get()
            try:
                is_done = await self._look_at(key)
            except (ApiError, Unavailable):  # the watches report an API server that is away
                is_done = False
            if not is_done:
                self._trials.look_at(key, self._clock.now() + _LOOK_AGAIN)
            self.wake()

    async def _look_at(self, key: str) -> bool:
        if (case := self._trials.cases.get(key)) is None:
            return True
        entry, progress = case.entry, case.trial.progress
        pods = await self._pods(entry, progress)
        lost = await lost_nodes(self._cluster, pods_of(progress, pods or ()), self._nodes_refused)
        # Read last, so that the pods are not of a later rollout than this status.
        if await self._present_progress(entry) != progress:
            return False
        if self._trials.cases.get(key) is not case or case.trial.progress != progress:
            return False
        await self._judged(case.entry, self._trials.looked(key, pods, self._clock.now(), lost))
        return True

    async def _present_progress(self, entry: Entry) -> Progress | None:
        """By a list, since the indexer has no right to get."""
        kind, namespace, name = entry.workload.kind, entry.workload.namespace, entry.workload.name
        model, query = workload_model(kind.pod_spec), {"fieldSelector": f"metadata.name={name}"}
        found = [each async for page, _ in pages(self._cluster, kind.path(namespace), model, query) for each in page]
        return read_progress(kind, found[0]) if found and found[0].metadata.uid == entry.workload.uid else None

    async def _pods(self, entry: Entry, progress: Progress) -> list[Pod] | None:
        if progress.selector is None:
            return None
        namespace = entry.workload.namespace
        try:
            pods = await list_pods(self._cluster, namespace, progress.selector)
        except ApiError as error:
            if error.status != 403:
                raise
            self._pods_readable(namespace, error)
            return None
        self._pods_readable(namespace, None)
        return pods

    async def _keep_watches(self) -> None:
        try:
            while True:
                await self._needs_changed.wait()
                earlier = set(self._trials.namespaces_needing_pods())
                self._needs_changed.clear()
                await self._clock.sleep(_WATCH_AFTER_SECONDS)
                await self._adjust_watches(earlier)
        finally:
            await self._end_watches(list(self._watches))

    async def _adjust_watches(self, needed_earlier: set[str]) -> None:
        now = self._clock.monotonic()
        self._forbidden_until = {namespace: time for namespace, time in self._forbidden_until.items() if time > now}
        needed = set(self._trials.namespaces_needing_pods()) - self._forbidden_until.keys()
        for task in self._watches.values():
            if task.done():
                task.result()  # a watch only ends by a fault, which must not go unseen
        await self._end_watches([namespace for namespace in self._watches if namespace not in needed])
        unwatched = sorted((needed & needed_earlier) - self._watches.keys())
        for namespace in unwatched[: MAX_POD_WATCHES - len(self._watches)]:
            watch = Watch(self._cluster, Scope(Resource(PODS.resource), namespace), Pod, self, self._clock)
            self._watches[namespace] = asyncio.create_task(watch.run())

    async def _end_watches(self, namespaces: Sequence[str]) -> None:
        tasks = [self._watches.pop(namespace) for namespace in namespaces]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        for namespace in namespaces:
            self._trials.forget_pods(namespace)
