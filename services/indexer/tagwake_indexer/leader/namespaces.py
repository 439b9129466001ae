"""The leader's watch on Namespaces: one on all of them, or one on each that `--namespace` names.

It starts from the rules that the last leader's entries carry. Workloads wait until it has listed or been refused; any
other failure is tried again, and they go on waiting. From then on a change of a Namespace's rules republishes the
entries there. Where the watch is refused it is tried again every half minute, and meanwhile a named Namespace is read
every few seconds with a get, which is all that a Role inside it can grant.
"""

import asyncio
import contextlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import structlog

from tagwake.errors import TagwakeError, Unavailable
from tagwake.indexing.namespaces import ALL, KnownNamespaces, namespace_rules
from tagwake.kube.client import ApiError, Cluster, status_of
from tagwake.kube.lists import Scope
from tagwake.kube.namespaces import NAMESPACES, read_namespace
from tagwake.kube.watch import Watch
from tagwake.model.kinds import Kind, Resource, WorkloadKey
from tagwake.model.workload import Metadata, Object
from tagwake.runtime.clock import Clock
from tagwake.runtime.service import together
from tagwake_indexer.leader.publisher import Publisher
from tagwake_indexer.leader.rights import Right
from tagwake_indexer.settings import IndexerSettings

GET_SECONDS = 5
WATCH_AGAIN_SECONDS = 30
ARRIVAL_SECONDS = 2
_HOLDS = "every release waits; grant that right, or go on without rules and freezes with --no-require-namespace-rules"
_GOES_ON = "rules and freezes on Namespaces are not seen; where some were seen before, releases wait"

log = structlog.get_logger()


class Namespaces:
    """Keeps each Namespace's rules in `store`, and republishes the entries there when they change."""

    def __init__(
        self,
        cluster: Cluster,
        publisher: Publisher,
        settings: IndexerSettings,
        clock: Clock,
        on_changed: Callable[[], None],
    ) -> None:
        self._cluster, self._publisher, self._clock, self._on_changed = cluster, publisher, clock, on_changed
        self._scopes = set(settings.namespaces or (ALL,))
        self.store = KnownNamespaces(required=settings.require_namespace_rules)
        publisher.namespace_uid = self.store.uid
        self._right = Right(NAMESPACES.resource, _HOLDS if settings.require_namespace_rules else _GOES_ON)
        self._pending, self.answered = set(self._scopes), asyncio.Event()
        self._just_listed: set[str] = set()
        self._arrival = asyncio.Event()
        self._overdue: set[str] = set()

    async def run(self) -> None:
        for entry in self._publisher.cache.triggers.entries.values():
            self.store.inherit(entry.workload.namespace, entry.asked.namespace)
        with contextlib.closing(self._right):
            await together(*map(self._follow, self._scopes))

    async def wait_for(self, names: set[str]) -> None:
        """Wait briefly until these Namespaces have been seen, since a new one's workloads can overtake it.

        After that, the workloads are published as held.
        """
        if late := {name for name in names - self._overdue if not self.store.is_settled(name)}:
            with contextlib.suppress(TimeoutError):
                async with self._clock.timeout(ARRIVAL_SECONDS):
                    while not all(map(self.store.is_settled, late)):
                        self._arrival.clear()
                        await self._arrival.wait()
            self._overdue = {name for name in self._overdue | late if not self.store.is_settled(name)}

    async def changed(self, kind: Kind, present: Sequence[tuple[bool, Any]], *, relist: bool) -> None:
        changed = set()
        for exists, namespace in present:
            name = namespace.metadata.name
            self._overdue.discard(name)
            if not exists:
                self.store.remove(name)
                changed.discard(name)
            elif self._put(namespace.metadata):
                changed.add(name)
        await self._republish(changed)

    async def listed(self, scope: Scope, keys: set[str]) -> None:
        self._just_listed.add(scope.name)
        self._note_listed(scope.name, {WorkloadKey.parse(key).name for key in keys})
        self._note_answer(scope.name, None)

    def failed(self, scope: Scope, error: TagwakeError) -> None:
        if status_of(error) == 403:
            raise error  # ends the watch
        log.warning("cannot watch; trying until it works", scope=str(scope), cause=str(error))

    def _put(self, namespace: Metadata) -> bool:
        """Record a Namespace, and return whether its rules have changed."""
        return self.store.put(namespace.name, namespace_rules(namespace), namespace.uid)

    def _note_listed(self, scope: str, names: set[str]) -> None:
        if scope and not names and scope in self._pending:
            log.warning("--namespace names a namespace that does not exist", namespace=scope)
        self.store.listed(scope, names)

    async def _follow(self, name: str) -> None:
        """Watch one Namespace, or all of them. While that is forbidden, fall back to gets."""
        scope = Scope(Resource(NAMESPACES.resource), name=name)
        while True:
            self._just_listed.discard(name)
            try:
                await Watch(self._cluster, scope, Object, self, self._clock).run()
            except ApiError as refusal:
                if name in self._just_listed:  # the next list shows whether that is still allowed
                    await self._clock.sleep(GET_SECONDS)
                elif not (name and await self._get_for_a_while(name)):
                    await self._refused(name, refusal)
                    await self._clock.sleep(WATCH_AGAIN_SECONDS)

    async def _get_for_a_while(self, name: str) -> bool:
        """Read a Namespace every few seconds until the next watch is due.

        Return False as soon as a get is forbidden.
        """
        for _ in range(WATCH_AGAIN_SECONDS // GET_SECONDS):
            try:
                found = await read_namespace(self._cluster, name)
            except (ApiError, Unavailable) as error:
                if status_of(error) == 403:
                    return False
                log.warning("cannot read a Namespace; trying until it works", namespace=name, cause=str(error))
            else:
                self._note_listed(name, {name} if found else set())
                if found and self._put(found):
                    await self._republish([name])
                self._note_answer(name, None)
            await self._clock.sleep(GET_SECONDS)
        return True

    async def _refused(self, name: str, refusal: ApiError) -> None:
        self.store.forbidden(name)
        await self._republish([name] if name else list(self._publisher.cache.by_namespace))
        self._note_answer(name, refusal)

    async def _republish(self, names: Iterable[str]) -> None:
        self._arrival.set()
        for name in names:
            await self._publisher.namespace_changed(name, self.store.rules)
            self._on_changed()

    def _note_answer(self, name: str, refusal: ApiError | None) -> None:
        self._right.tried(name, refusal)
        self._pending.discard(name)
        if not self._pending:
            self.answered.set()
