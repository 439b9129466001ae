"""What the API server has of each Follower, as far as the writer needs it. Watches keep this up to date."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime

import structlog
from pydantic import AliasPath, AwareDatetime, Field, OnErrorOmit

from tagwake.errors import TagwakeError
from tagwake.kube.client import ApiError, Cluster
from tagwake.kube.lists import Scope
from tagwake.kube.watch import Watch
from tagwake.model.base import ApiModel, Value
from tagwake.model.follower import FOLLOWERS, Obstacle
from tagwake.model.kinds import Kind, Resource, WorkloadKey
from tagwake.model.workload import Object
from tagwake.runtime.clock import Clock
from tagwake.runtime.service import together
from tagwake_indexer.leader.rights import Right

_NOTHING: Mapping[str, str] = {}
_WITHOUT_THEM = "commands work the status out by themselves, and need --server to see all that the indexer knows"

log = structlog.get_logger()


class Stored(Value):
    """One Follower."""

    name: str
    version: int  # its resourceVersion
    hash: str = ""  # of its status
    lease: str = ""
    ready: tuple[str, str] | None = None  # that condition's status and time
    versions: Mapping[str, str] = _NOTHING
    outcomes: int = 0
    last_outcome_at: datetime | None = None
    obstacle: Obstacle | None = None


class _Outcome(ApiModel):
    time: AwareDatetime


class _Follower(Object):
    key: str = Field(default="", validation_alias=AliasPath("status", "key"))
    hash: str = Field(default="", validation_alias=AliasPath("status", "hash"))
    lease: str = Field(default="", validation_alias=AliasPath("status", "lease"))
    ready: str = Field(default="", validation_alias=AliasPath("status", "conditions", 0, "status"))
    ready_since: str = Field(default="", validation_alias=AliasPath("status", "conditions", 0, "lastTransitionTime"))
    versions: dict[str, str] = Field(default={}, validation_alias=AliasPath("status", "detail", "versions"))
    outcomes: list[OnErrorOmit[_Outcome]] = Field(default=[])
    obstacle: dict[str, str] | None = None

    @property
    def stored(self) -> Stored:
        meta, obstacle = self.metadata, self.obstacle
        return Stored(
            meta.name,
            meta.version,
            self.hash,
            self.lease,
            (self.ready, self.ready_since) if self.ready_since else None,
            self.versions or _NOTHING,
            len(self.outcomes),
            self.outcomes[-1].time if self.outcomes else None,
            Obstacle(obstacle.get("reason", ""), obstacle.get("message", "")) if obstacle else None,
        )


class StoredFollowers:
    """The Followers by their workloads' keys. `on_change` hears of those that someone else has written or deleted."""

    def __init__(
        self, cluster: Cluster, namespaces: Sequence[str], clock: Clock, on_change: Callable[[Iterable[str]], None]
    ) -> None:
        self._cluster, self._clock, self._on_change = cluster, clock, on_change
        self._scopes = [Scope(Resource(FOLLOWERS.resource), namespace) for namespace in namespaces or ("",)]
        self.by_key: dict[str, Stored] = {}
        self.listed_in: set[str] = set()  # namespaces, or "" for all
        self.on_listed: Callable[[], None] = lambda: None
        self.right = Right("followers", _WITHOUT_THEM, "write")
        self._has_said_missing = False

    def is_listed(self, namespace: str) -> bool:
        return "" in self.listed_in or namespace in self.listed_in

    async def run(self) -> None:
        try:
            await together(*(Watch(self._cluster, each, _Follower, self, self._clock).run() for each in self._scopes))
        finally:
            self.right.close()

    async def changed(self, kind: Kind, present: Sequence[tuple[bool, _Follower]], *, relist: bool) -> None:
        changed = []
        for exists, follower in present:
            key, known = follower.key, self.by_key.get(follower.key)
            is_echo = known is not None and known.version >= follower.metadata.version and not relist
            if is_echo or WorkloadKey.parse(key).namespace != follower.metadata.namespace:
                continue
            changed.append(key)
            if exists:
                self.by_key[key] = follower.stored
            else:
                self.by_key.pop(key, None)
        self._on_change(changed)

    async def listed(self, scope: Scope, keys: set[str]) -> None:
        for key, stored in list(self.by_key.items()):
            namespace = WorkloadKey.parse(key).namespace
            if scope.namespace in ("", namespace) and FOLLOWERS.key(namespace, stored.name) not in keys:
                del self.by_key[key]
        self.listed_in.add(scope.namespace)
        self.right.tried(scope.namespace, None)
        self.on_listed()

    def failed(self, scope: Scope, error: TagwakeError) -> None:
        if not isinstance(error, ApiError) or error.status not in (403, 404):
            return  # the workloads' watches report an API server that is away
        self.listed_in.discard(scope.namespace)
        if error.status == 403:
            self.right.tried(scope.namespace, error)
        elif not self._has_said_missing:
            self._has_said_missing = True
            way = "tagwake crds | kubectl apply --server-side -f -"
            log.warning("the cluster has no definition of Followers", effect=_WITHOUT_THEM, install=way)
