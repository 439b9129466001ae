"""The leader's work: watch, poll and sweep."""

import asyncio
import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import structlog

from tagwake.errors import TagwakeError
from tagwake.kube.client import ApiError, Cluster
from tagwake.kube.watch import Scope, Watch
from tagwake.model.kinds import Kind, Resource
from tagwake.model.workload import workload_model
from tagwake.registry.client import Registries
from tagwake.rules.indexing.streams import STREAMS, ImageStream
from tagwake.runtime.service import together
from tagwake.topics import Log
from tagwake_indexer.polling.poller import Poller
from tagwake_indexer.publisher import Publisher
from tagwake_indexer.settings import IndexerSettings
from tagwake_indexer.topic_state import Mirror

SWEEP_SECONDS = 15

log = structlog.get_logger()


class Leader:
    def __init__(
        self, cluster: Cluster, topics: Log, mirror: Mirror, settings: IndexerSettings, leading: Callable[[], bool]
    ) -> None:
        self._cluster, self._mirror, self._settings = cluster, mirror, settings
        self._publisher = Publisher(topics, mirror, settings.site, leading)
        resources = (*settings.resources, Resource(STREAMS.resource))
        self._scopes = [Scope(each, namespace) for each in resources for namespace in settings.namespaces or ("",)]
        self._listed: set[Scope] = set()
        self._unavailable: set[Scope] = set()
        self._sweep_now = asyncio.Event()

    @property
    def ready(self) -> bool:
        """A kind that is missing or forbidden stops no other, but with none at all there is nothing to be ready for."""
        workloads = any(scope.resource.name != STREAMS.resource for scope in self._listed)
        return workloads and (self._listed | self._unavailable) >= set(self._scopes)

    async def run(self, registries: Registries) -> None:
        jobs = [self._sweep(), *(self._watch(scope).run() for scope in self._scopes)]
        if interval := self._settings.poll_interval:
            jobs.append(Poller(registries, self._mirror, self._publisher, interval).run())
        await together(*jobs)

    def _watch(self, scope: Scope) -> Watch:
        model = ImageStream if scope.resource.name == STREAMS.resource else workload_model(scope.resource.pod_spec)
        return Watch(self._cluster, scope, model, self)

    async def changed(self, kind: Kind, present: Sequence[tuple[bool, Any]], *, relist: bool) -> None:
        if kind.resource == STREAMS.resource:
            await self._publisher.streams_changed(present)
        else:
            await self._publisher.workloads_changed(kind, present, relist=relist)

    async def listed(self, scope: Scope, keys: set[str]) -> None:
        await self._publisher.listed(scope, keys)
        log.info("listed", scope=str(scope), objects=len(keys))
        self._listed.add(scope)
        self._sweep_now.set()

    def failed(self, scope: Scope, error: TagwakeError) -> None:
        status = error.status if isinstance(error, ApiError) else None
        if status in (403, 404):
            self._unavailable.add(scope)
        if status == 404 and scope.resource.name == STREAMS.resource:
            log.info("the cluster has no ImageStreams; they are watched once it does")
        else:
            log.warning("cannot watch; trying until it works", scope=str(scope), cause=str(error))

    async def _sweep(self) -> None:
        while True:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(SWEEP_SECONDS):
                    await self._sweep_now.wait()
            self._sweep_now.clear()
            await self._publisher.sweep()
