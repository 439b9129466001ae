"""Watches the objects of Argo CD and Flux, each kind from when a workload first needs it, and wakes them."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial

from tagwake.errors import BadInput, TagwakeError, quoted
from tagwake.kube.client import Cluster
from tagwake.kube.lists import Scope
from tagwake.kube.watch import Watch
from tagwake.model import kinds
from tagwake.model.kinds import Kind
from tagwake.runtime.clock import Clock
from tagwake.runtime.service import together
from tagwake_committer.appliers import Applier, Resource, Wake, argo, flux
from tagwake_committer.places import ObjectId

_RESOURCES = {
    argo.KIND: "applications.argoproj.io",
    "Kustomization": "kustomizations.kustomize.toolkit.fluxcd.io",
    "HelmRelease": "helmreleases.helm.toolkit.fluxcd.io",
    "GitRepository": "gitrepositories.source.toolkit.fluxcd.io",
    "HelmRepository": "helmrepositories.source.toolkit.fluxcd.io",
    "OCIRepository": "ocirepositories.source.toolkit.fluxcd.io",
}
_Read = tuple[Applier, frozenset[ObjectId]]


class NotListedYet(Exception):
    """Raised for a kind whose first list is on its way. `changed` is called once it has come, or failed."""


class _Watched:
    """One kind's objects, as a watch's handler."""

    def __init__(self, changed: Callable[[], None]) -> None:
        self._changed = changed
        self.wanted = asyncio.Event()
        self.objects: dict[str, Resource] = {}
        self.kind: Kind | None = None
        self.is_listed = False
        self.failure: str | None = None

    async def changed(self, kind: Kind, present: Sequence[tuple[bool, Resource]], *, relist: bool) -> None:
        self.kind = kind
        for is_there, each in present:
            self.objects.pop(each.key, None)
            self.objects.update({each.key: each} if is_there else {})
        self._changed()

    async def listed(self, scope: Scope, keys: set[str]) -> None:
        self.objects = {key: each for key, each in self.objects.items() if f"{scope.prefix}{key}" in keys}
        self.is_listed, self.failure = True, None
        self._changed()

    def failed(self, scope: Scope, error: TagwakeError) -> None:
        self.failure = f"{scope.resource.name} cannot be listed: {error}"
        self._changed()


class Appliers:
    """Calls `changed` whenever an answer of `find` may have changed."""

    def __init__(self, cluster: Cluster, clock: Clock, changed: Callable[[], None]) -> None:
        self._cluster, self._clock, self._on_change = cluster, clock, changed
        self._kinds = {name: _Watched(partial(self._changed, name)) for name in _RESOURCES}
        self._read: dict[tuple[str, str], tuple[Resource, _Read | str]] = {}
        self._by_object: dict[ObjectId, list[Resource]] | None = None

    async def run(self) -> None:
        await together(*map(self._watch, self._kinds))

    def find(self, claim: str | None, id: ObjectId) -> Applier:
        """Return what applies a workload, or raise BadInput. Its own claim counts only if that object lists it too."""
        kind, _, name = (claim or f"{argo.KIND}/").partition("/")
        if kind == "HelmRelease":
            return flux.read_helm_release(self._lookup(kind, name), id.namespace, self._lookup)
        if kind == "Kustomization":
            applier, listed = self._cached(kind, self._lookup(kind, name))
            if id not in listed:
                raise BadInput(f"its labels name {applier.name}, which does not list it")
            return applier
        if not claim and self._kinds[kind].failure and not self._kinds[kind].is_listed:
            raise BadInput("it has no mark of Argo CD or Flux")
        found = [each for each in self._listing(id) if not name or argo.is_called(each, name)]
        if len(found) != 1:
            called = f" called {quoted(name)}" if name else ""
            raise BadInput(f"{'more than one' if found else 'no'} Application{called} applies it to this cluster")
        return self._cached(kind, found[0])[0]

    def known(self) -> Iterator[Applier]:
        """Yield every Application and Kustomization that has been listed."""
        for kind in (argo.KIND, "Kustomization"):
            for each in list(self._kinds[kind].objects.values()):
                with suppress(BadInput, NotListedYet):
                    yield self._cached(kind, each)[0]

    async def wake(self, wake: Wake) -> None:
        annotation = {"reconcile.fluxcd.io/requestedAt": self._clock.now().isoformat()}
        if wake.kind == argo.KIND:
            annotation = {"argocd.argoproj.io/refresh": "normal"}
        if kind := self._kinds[wake.kind].kind:
            await self._cluster.merge(kind.path(*wake.key.split("/")), {"metadata": {"annotations": annotation}})

    async def _watch(self, name: str) -> None:
        await self._kinds[name].wanted.wait()
        scope = Scope(kinds.Resource(_RESOURCES[name]))
        await Watch(self._cluster, scope, Resource, self._kinds[name], self._clock).run()

    def _changed(self, kind: str) -> None:
        objects = self._kinds[argo.KIND].objects
        self._read = {key: each for key, each in self._read.items() if key[0] == argo.KIND and key[1] in objects}
        if kind == argo.KIND:
            self._by_object = None
        self._on_change()

    def _objects(self, kind: str) -> dict[str, Resource]:
        watched = self._kinds[kind]
        watched.wanted.set()
        if not watched.is_listed:
            raise BadInput(watched.failure) if watched.failure else NotListedYet
        return watched.objects

    def _lookup(self, kind: str, key: str) -> Resource:
        if (found := self._objects(kind).get(key)) is None:
            raise BadInput(f"there is no {kind} {quoted(key)}")
        return found

    def _listing(self, id: ObjectId) -> list[Resource]:
        applications = self._objects(argo.KIND)
        if self._by_object is None:
            self._by_object = {}
            for each in applications.values():
                with suppress(BadInput):
                    for listed in self._cached(argo.KIND, each)[1]:
                        self._by_object.setdefault(listed, []).append(each)
        return self._by_object.get(id, [])

    def _cached(self, kind: str, found: Resource) -> _Read:
        if (known := self._read.get((kind, found.key))) is None or known[0] is not found:
            try:
                is_argo = kind == argo.KIND
                known = found, argo.read_application(found) if is_argo else flux.read_kustomization(found, self._lookup)
            except BadInput as error:
                known = found, str(error)
            self._read[kind, found.key] = known
        if isinstance(known[1], str):
            raise BadInput(known[1])
        return known[1]
