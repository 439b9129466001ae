"""Sends an edit as one guarded patch, and finds out why the API server refused it.

A failed `test` and an invalid value both come back as a bare 422, so only a read can tell them apart. If the object
differs from the entry, that is a conflict, and the caller decides again. If not, an override may be at fault, and the
patch is tried without them: an override must never block an image.
"""

from collections.abc import Callable
from datetime import datetime, timedelta

from tagwake.delivery.patch import Patch, build_patch, guards
from tagwake.indexing.index import next_entry
from tagwake.kube.client import ApiError, Cluster
from tagwake.model.base import Value
from tagwake.model.entry import Entry
from tagwake.model.names import REACTOR_MANAGER
from tagwake.model.workload import Workload, workload_model
from tagwake.rules.releases.edit import Edit
from tagwake.runtime.clock import Clock

_REFUSALS = (400, 403, 409, 422)
_TRY_BARE_AGAIN_AFTER = timedelta(minutes=5)

# Called before each request, with the patch or, for a read, None. It may raise to stop the request.
BeforeRequest = Callable[[Patch | None], None]


class Landed(Value):
    """The API server has taken this patch."""

    patch: Patch
    refusal: ApiError | None = None  # why it went without its overrides


class Conflict(Value):
    """Nothing was written, since the workload has changed."""

    entry: Entry | None  # as it is now. None if it follows nothing any more
    live: Workload


class Sender:
    """Patches workloads as one field manager."""

    def __init__(
        self, cluster: Cluster, clock: Clock, manager: str = REACTOR_MANAGER, *, dry_run: bool = False
    ) -> None:
        self._cluster, self._clock, self._manager, self._dry_run = cluster, clock, manager, dry_run
        self._refused_bare: dict[str, tuple[str, datetime]] = {}  # by key: the first refusal's words, and when

    async def send(self, entry: Entry, edit: Edit, before: BeforeRequest = lambda _: None) -> Landed | Conflict:
        """Patch one workload. Raise ApiError for a refusal that is no conflict, and for any other failure."""
        patch = build_patch(entry, edit)
        if (refusal := await self._patch(entry, patch, before)) is None:
            return Landed(patch)
        before(None)
        kind = entry.workload.kind
        live = workload_model(kind.pod_spec).model_validate_json(await self._cluster.call("GET", entry.workload.path))
        fresh = next_entry(kind, live, entry, entry.observed.config, self._clock.now())
        if fresh is None or refusal.status == 409 or guards(fresh, edit) != guards(entry, edit):
            return Conflict(fresh, live)
        bare = build_patch(entry, edit, with_overrides=False)
        if bare.edits == patch.edits or self._was_refused_bare(entry.key, refusal):
            raise refusal
        if (second := await self._patch(entry, bare, before)) is None:
            return Landed(bare, refusal)
        if second.status != 409:
            self._refused_bare[entry.key] = str(refusal), self._clock.now()
        raise refusal

    def forget(self, key: str) -> None:
        """Forget the refusals of a workload that is not to be tried again."""
        self._refused_bare.pop(key, None)

    def _was_refused_bare(self, key: str, refusal: ApiError) -> bool:
        """Whether leaving the overrides out has lately failed to help, so that a retry need not cost two patches."""
        words, time = self._refused_bare.get(key, (None, self._clock.now()))
        return words == str(refusal) and self._clock.now() - time < _TRY_BARE_AGAIN_AFTER

    async def _patch(self, entry: Entry, patch: Patch, before: BeforeRequest) -> ApiError | None:
        """Return a refusal, and raise any other failure."""
        before(patch)
        try:
            await self._cluster.patch(entry.workload.path, patch.operations, self._manager, dry_run=self._dry_run)
        except ApiError as error:
            if error.status not in _REFUSALS:
                raise
            return error
        return None
