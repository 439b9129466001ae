"""The leader's watches: one for each kind and namespace, all feeding the publisher.

Namespaces and ImageStreams are listed first, so that no trigger is published without its Namespace's rules, or before
the tag that it names. Each watch then runs by itself until the term ends. One whose kind is missing or forbidden goes
on trying, and stops no other.
"""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any

import structlog

from tagwake.errors import TagwakeError
from tagwake.indexing.streams import STREAMS, ImageStream
from tagwake.kube.client import Cluster, status_of
from tagwake.kube.lists import Scope
from tagwake.kube.watch import Watch
from tagwake.model.kinds import Kind, Resource
from tagwake.model.workload import workload_model
from tagwake.runtime.clock import Clock
from tagwake.runtime.service import together
from tagwake_indexer.leader.namespaces import Namespaces
from tagwake_indexer.leader.publisher import Publisher
from tagwake_indexer.settings import IndexerSettings

_STREAMS_HEAD_START_SECONDS = 10

log = structlog.get_logger()


class Watches:
    """Runs the watches, and tracks which of them have listed."""

    def __init__(
        self,
        cluster: Cluster,
        publisher: Publisher,
        settings: IndexerSettings,
        clock: Clock,
        on_listed: Callable[[], None],
        on_changed: Callable[[], None],
    ) -> None:
        self._cluster, self._publisher, self._clock, self._on_listed = cluster, publisher, clock, on_listed
        self._on_changed = on_changed
        self._namespaces = Namespaces(cluster, publisher, settings, clock, on_changed)
        namespaces = settings.namespaces or ("",)
        self._streams = [Scope(Resource(STREAMS.resource), namespace) for namespace in namespaces]
        self._workloads = [Scope(resource, namespace) for resource in settings.resources for namespace in namespaces]
        self.scopes = self._streams + self._workloads
        self._listed: set[Scope] = set()
        self._unavailable: set[Scope] = set()
        self._streams_tried = asyncio.Event()
        self.ready = False  # every scope has answered, and some kind of workload is there to be ready for

    async def run(self) -> None:
        streams = (Watch(self._cluster, scope, ImageStream, self, self._clock).run() for scope in self._streams)
        await together(self._namespaces.run(), *streams, *map(self._watch_workloads, self._workloads))

    async def changed(self, kind: Kind, present: Sequence[tuple[bool, Any]], *, relist: bool) -> None:
        if kind.resource == STREAMS.resource:
            await self._publisher.streams_changed(present)
        else:
            await self._namespaces.wait_for({each.metadata.namespace for exists, each in present if exists})
            await self._publisher.workloads_changed(kind, present, relist=relist, rules_in=self._namespaces.store.rules)
            self._on_changed()

    async def listed(self, scope: Scope, keys: set[str]) -> None:
        await self._publisher.listed(scope, keys)
        log.info("listed", scope=str(scope), objects=len(keys))
        self._note(self._listed, scope)
        self._on_listed()

    def failed(self, scope: Scope, error: TagwakeError) -> None:
        status = status_of(error)
        if status in (403, 404):
            self._note(self._unavailable, scope)
        if status == 404 and scope in self._streams:
            log.info("the cluster has no ImageStreams; they are watched once it does")
        else:
            log.warning("cannot watch; trying until it works", scope=str(scope), cause=str(error))

    async def _watch_workloads(self, scope: Scope) -> None:
        await self._clock.wait(self._streams_tried, _STREAMS_HEAD_START_SECONDS)
        await self._namespaces.answered.wait()
        await Watch(self._cluster, scope, workload_model(scope.resource.pod_spec), self, self._clock).run()

    def _note(self, scopes: set[Scope], scope: Scope) -> None:
        scopes.add(scope)
        self.ready = self._have_answered(self.scopes) and not self._listed.isdisjoint(self._workloads)
        if self._have_answered(self._streams):
            self._streams_tried.set()

    def _have_answered(self, scopes: Sequence[Scope]) -> bool:
        return all(scope in self._listed or scope in self._unavailable for scope in scopes)
