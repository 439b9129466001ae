"""Keeps the health of rollouts up to date between status events.

The owner feeds its workloads to `Trials` and calls `wake`. `run` then does what needs the API server. It *looks* at the
rollouts whose time has come, all of a namespace's together, and hands their new health to the owner. While something
in a namespace has been on trial for a second, it watches that namespace's pods, to hear of a crash at once. No verdict
waits for that watch, and it reads no pod while nothing is on trial.
"""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Collection, Sequence
from datetime import timedelta
from typing import Any

from tagwake.errors import TagwakeError, Unavailable
from tagwake.kube.client import ApiError, Cluster
from tagwake.kube.lists import Scope
from tagwake.kube.looks import Looker, OnRight, Subject
from tagwake.kube.watch import Handler, Watch
from tagwake.model.entry import Entry
from tagwake.model.kinds import Kind, Resource
from tagwake.model.pod import PODS, Pod
from tagwake.rules.health.trials import Trials
from tagwake.runtime.clock import Clock
from tagwake.runtime.service import together

MAX_POD_WATCHES = 100  # namespaces beyond that wait for one to end, and are looked at all the same
_LOOKS_AT_ONCE = 4
_REST_SECONDS = 0.25  # between two looks at one namespace, so that rollouts which fall due meanwhile share the next
_REST_FOR_WORK = 3
_LOOK_AGAIN = timedelta(seconds=2)
_WATCH_AFTER_SECONDS = 1
_FORBIDDEN_SECONDS = 300


class PodWatches:
    """One watch on the pods of each wanted namespace. `handler_for` gives the handler of a namespace's new watch."""

    def __init__(self, cluster: Cluster, clock: Clock, handler_for: Callable[[str], Handler]) -> None:
        self._cluster, self._clock, self._handler_for = cluster, clock, handler_for
        self._tasks: dict[str, asyncio.Task[None]] = {}

    @property
    def namespaces(self) -> set[str]:
        return set(self._tasks)

    async def watch_only(self, namespaces: Collection[str]) -> None:
        """Start the watches that are missing, and end all others. Raises the fault of any that has died."""
        for task in self._tasks.values():
            if task.done():
                task.result()
        for name in sorted(set(namespaces) - self.namespaces):
            scope = Scope(Resource(PODS.resource), name)
            watch = Watch(self._cluster, scope, Pod, self._handler_for(name), self._clock)
            self._tasks[name] = asyncio.create_task(watch.run())
        await self._end(self.namespaces.difference(namespaces))

    async def close(self) -> None:
        await self._end(self.namespaces)

    async def _end(self, namespaces: set[str]) -> None:
        tasks = [self._tasks.pop(name) for name in namespaces]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


class Judge:
    """Takes the looks and keeps the pod watches of one set of trials. `judged` gets the entries of each look."""

    def __init__(
        self,
        cluster: Cluster,
        trials: Trials,
        clock: Clock,
        judged: Callable[[Sequence[Entry]], Awaitable[None]],
        on_right: OnRight,
    ) -> None:
        self._trials, self._clock, self._judged, self._on_right = trials, clock, judged, on_right
        self._looker = Looker(cluster, clock, on_right)
        trials.may_have_rollouts = self._looker.may_have_rollouts
        self._timers_changed, self._needs_changed = asyncio.Event(), asyncio.Event()
        self._due: dict[str, set[str]] = {}  # by namespace. One stays here while it is queued, looked at or resting
        self._queue: asyncio.Queue[str] = asyncio.Queue()
        self._pods = PodWatches(cluster, clock, lambda _: self)
        self._forbidden_until: dict[str, float] = {}

    def wake(self) -> None:
        """Check the timers and the pod watches again, after a change to the trials."""
        if self._trials.cases or self._pods.namespaces:
            self._timers_changed.set()
            self._needs_changed.set()

    async def run(self) -> None:
        await together(self._keep_time(), self._keep_watches(), *(self._look() for _ in range(_LOOKS_AT_ONCE)))

    async def changed(self, kind: Kind, present: Sequence[tuple[bool, Any]], *, relist: bool) -> None:
        before = self._trials.next_due()
        for exists, pod in present:
            self._trials.pod_changed(pod, self._clock.now(), is_gone=not exists)
        if self._trials.next_due() != before:
            self._timers_changed.set()

    async def listed(self, scope: Scope, keys: set[str]) -> None:
        self._on_right(PODS.resource, scope.namespace, None)

    def failed(self, scope: Scope, error: TagwakeError) -> None:
        if isinstance(error, ApiError) and error.status == 403:
            self._forbidden_until[scope.namespace] = self._clock.monotonic() + _FORBIDDEN_SECONDS
            self._on_right(PODS.resource, scope.namespace, error)
            self._needs_changed.set()

    async def _keep_time(self) -> None:
        """Queue each namespace when one of its looks is due."""
        while True:
            self._timers_changed.clear()
            while key := self._trials.take_due(self._clock.now()):
                namespace = self._trials.cases[key].entry.workload.namespace
                if namespace not in self._due:
                    self._queue.put_nowait(namespace)
                self._due.setdefault(namespace, set()).add(key)
            if due := self._trials.next_due():
                await self._clock.wait(self._timers_changed, (due - self._clock.now()).total_seconds())
            else:
                await self._timers_changed.wait()

    async def _look(self) -> None:
        while True:
            namespace, started = await self._queue.get(), time.monotonic()
            keys, self._due[namespace] = self._due[namespace], set()
            with contextlib.suppress(ApiError, Unavailable):  # the watches report an API server that is away
                keys -= await self._look_at(namespace, keys)
            for key in keys:
                self._trials.look_at(key, self._clock.now() + _LOOK_AGAIN)
            self.wake()
            rest = max(_REST_SECONDS, _REST_FOR_WORK * (time.monotonic() - started))
            asyncio.get_running_loop().call_later(rest, self._rested, namespace)

    def _rested(self, namespace: str) -> None:
        if self._due[namespace]:
            self._queue.put_nowait(namespace)
        else:
            del self._due[namespace]

    async def _look_at(self, namespace: str, keys: set[str]) -> set[str]:
        """Look at these workloads of one namespace, and return the keys of those that were judged."""
        cases = {key: case for key in keys if (case := self._trials.cases.get(key))}
        began = self._clock.now()
        looks = await self._looker.look(
            namespace, [Subject(each.entry, each.trial.progress) for each in cases.values()]
        )
        judged = []
        for key, look in looks.items():
            if self._trials.cases.get(key) is cases[key]:
                self._trials.looked(key, look, began)
                judged.append(cases[key].entry)
        await self._judged(judged)
        return {entry.key for entry in judged}

    async def _keep_watches(self) -> None:
        try:
            while True:
                await self._needs_changed.wait()
                earlier = set(self._trials.namespaces_needing_pods())
                self._needs_changed.clear()
                await self._clock.sleep(_WATCH_AFTER_SECONDS)
                await self._adjust_watches(earlier)
        finally:
            watched = self._pods.namespaces
            await self._pods.close()
            for namespace in watched:
                self._trials.forget_pods(namespace)

    async def _adjust_watches(self, needed_earlier: set[str]) -> None:
        """Watch the namespaces that need it now and did a second ago, and end the watches that none needs."""
        now = self._clock.monotonic()
        self._forbidden_until = {namespace: time for namespace, time in self._forbidden_until.items() if time > now}
        needed = set(self._trials.namespaces_needing_pods()) - self._forbidden_until.keys()
        watched = self._pods.namespaces
        kept, new = watched & needed, sorted((needed & needed_earlier) - watched)
        await self._pods.watch_only({*kept, *new[: MAX_POD_WATCHES - len(kept)]})
        for namespace in watched - kept:
            self._trials.forget_pods(namespace)
