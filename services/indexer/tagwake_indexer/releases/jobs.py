"""Watches the CronJobs, and tagwake's own Jobs, of the namespaces whose rollout rules name one, and makes Jobs.

A store lasts for one term, and remembers nothing that the cluster does not. So a new leader finds each Job again.
"""

import asyncio
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import structlog

from tagwake.errors import TagwakeError
from tagwake.kube.client import Cluster, status_of
from tagwake.kube.jobs import CronJob, Job, create_job, let_expire
from tagwake.kube.lists import Scope
from tagwake.kube.watch import Watch
from tagwake.model.checks import JOB_PREFIX
from tagwake.model.entry import Entry
from tagwake.model.job import CRON_JOBS, JOBS, CronJobRuns, JobOrder, JobRun, Role
from tagwake.model.kinds import Kind, Resource
from tagwake.model.names import JOB_ROLE_LABEL
from tagwake.rules.gates import verify
from tagwake.runtime.clock import Clock
from tagwake.runtime.metrics import JOBS_MADE
from tagwake.runtime.service import together
from tagwake_indexer.leader.cache import LeaderCache, add_count
from tagwake_indexer.leader.writing import require_leading

RETRY_SECONDS = 5
_NO_RIGHT = "tagwake may not run Jobs in this namespace; add it to the chart's jobNamespaces (see docs/pipelines.md)"

log = structlog.get_logger()


@dataclass
class _Namespace:
    """What the two watches of one namespace have shown."""

    cron_jobs: dict[str, CronJob] = field(default_factory=dict)
    jobs: dict[str, Job] = field(default_factory=dict)
    unseen: dict[str, Job] = field(default_factory=dict)  # made by this leader, and not yet shown by the watch
    listed: set[str] = field(default_factory=set)  # resources
    forbidden: set[str] = field(default_factory=set)
    refusals: dict[str, tuple[float, str]] = field(default_factory=dict)  # when and why, by the Job's name


class JobStore:
    """Listens to the leader's cache. Each of `listeners` hears the name of a namespace in which something changed."""

    def __init__(
        self, cluster: Cluster, cache: LeaderCache, clock: Clock, leading: Callable[[], bool], *, dry_run: bool
    ) -> None:
        """`cache` must still be empty, so that this sees every entry."""
        self._cluster, self._clock, self._leading, self._dry_run = cluster, clock, leading, dry_run
        self._wanted = Counter[str]()
        self._namespaces: dict[str, _Namespace] = {}
        self._wake = asyncio.Event()
        self.listeners: list[Callable[[str], None]] = []
        cache.listeners.append(self._entry_cached)

    def runs_of(self, namespace: str, name: str, role: Role) -> CronJobRuns | None:
        """Return a CronJob's Jobs of one role, or None until the watches have answered."""
        known = self._namespaces.get(namespace)
        if known and known.forbidden:
            return CronJobRuns(problem=_NO_RIGHT)
        if known is None or len(known.listed) < 2:
            return None
        runs = (each.run for each in (known.unseen | known.jobs).values() if each.origin == (name, role))
        in_order = tuple(sorted(runs, key=lambda each: (each.created, each.attempt)))
        if (cron_job := known.cron_jobs.get(name)) is None:
            return CronJobRuns(in_order, f"there is no CronJob {name} in this namespace")
        if not cron_job.is_suspended:
            return CronJobRuns(in_order, f"the CronJob {name} is not suspended, so it would also run by itself")
        return CronJobRuns(in_order)

    async def start(self, order: JobOrder) -> str | None:
        """Make a Job, unless it is there. Return the cause if that fails, and try again only after a pause."""
        known = self._namespaces.get(order.namespace)
        if known is None or order.cron_job not in known.cron_jobs or order.name in known.unseen | known.jobs:
            return None
        if self._dry_run:
            return "a dry run makes no Job"
        refused_at, cause = known.refusals.get(order.name, (None, ""))
        if refused_at is not None and self._clock.monotonic() < refused_at + RETRY_SECONDS:
            return cause
        try:
            require_leading(self._leading)
            made = await create_job(self._cluster, known.cron_jobs[order.cron_job], order)
        except TagwakeError as error:
            cause = f"the Job {order.name} cannot be made: {error}"
            known.refusals[order.name] = self._clock.monotonic(), cause
            return cause
        known.refusals.pop(order.name, None)
        if order.name not in known.jobs:
            known.unseen[order.name] = made
        JOBS_MADE.labels(order.role).inc()
        log.info("made a Job", namespace=order.namespace, job=order.name, role=order.role.value)
        return None

    async def let_expire(self, run: JobRun) -> None:
        if not self._dry_run:
            await let_expire(self._cluster, run)

    async def run(self) -> None:
        tasks: dict[str, asyncio.Task[None]] = {}
        async with asyncio.TaskGroup() as group:
            while True:
                await self._wake.wait()
                self._wake.clear()
                for namespace in tasks.keys() - self._wanted.keys():
                    tasks.pop(namespace).cancel()
                    del self._namespaces[namespace]
                for namespace in self._wanted.keys() - tasks.keys():
                    self._namespaces[namespace] = _Namespace()
                    tasks[namespace] = group.create_task(self._watch(namespace))

    async def changed(self, kind: Kind, present: Sequence[tuple[bool, Any]], *, relist: bool) -> None:
        for exists, each in present:
            known, name = self._namespaces[each.metadata.namespace], each.metadata.name
            objects: dict[str, Any] = known.jobs if kind.resource == JOBS.resource else known.cron_jobs
            objects.pop(name, None)
            if kind.resource == JOBS.resource:
                known.unseen.pop(name, None)
            if exists:
                objects[name] = each
        for namespace in {each.metadata.namespace for _, each in present}:
            self._tell(namespace)

    async def listed(self, scope: Scope, keys: set[str]) -> None:
        known, resource = self._namespaces[scope.namespace], scope.resource.name
        objects: dict[str, Any] = known.jobs if resource == JOBS.resource else known.cron_jobs
        for name in [name for name in objects if scope.prefix + name not in keys]:
            del objects[name]
        known.listed.add(resource)
        known.forbidden.discard(resource)
        self._tell(scope.namespace)

    def failed(self, scope: Scope, error: TagwakeError) -> None:
        known = self._namespaces[scope.namespace]
        # Once it has listed, a watch that is allowed again would not say so. Making a Job then gives the cause.
        if status_of(error) == 403 and scope.resource.name not in known.listed:
            known.forbidden.add(scope.resource.name)
            self._tell(scope.namespace)

    async def _watch(self, namespace: str) -> None:
        cron_jobs = Scope(Resource(CRON_JOBS.resource), namespace)
        jobs = Scope(Resource(JOBS.resource), namespace, labels=JOB_ROLE_LABEL)
        await together(
            Watch(self._cluster, cron_jobs, CronJob, self, self._clock).run(),
            Watch(self._cluster, jobs, Job, self, self._clock).run(),
        )

    def _tell(self, namespace: str) -> None:
        for listener in self.listeners:
            listener(namespace)

    def _entry_cached(self, _key: str, old: Entry | None, new: Entry | None) -> None:
        for entry, change in ((new, 1), (old, -1)):
            if entry and entry.is_gated and _names_a_cron_job(entry):
                add_count(self._wanted, entry.workload.namespace, change)
                if (entry.workload.namespace in self._wanted) != (entry.workload.namespace in self._namespaces):
                    self._wake.set()


def _names_a_cron_job(entry: Entry) -> bool:
    rules = entry.rules_or_default
    return bool(rules.before) or any(name.startswith(JOB_PREFIX) for name in verify.KEY.of(rules))
