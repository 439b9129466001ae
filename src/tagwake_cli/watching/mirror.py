"""A copy of some of the cluster's objects, which a watch keeps up to date.

The watch starts with the mirror, and runs until `close`. If its first list is refused it ends, and `refusal` says why.
Any later failure is passed on and tried again, since an API server that is starting refuses for a moment too.
"""

import asyncio
from collections.abc import Callable, Sequence
from typing import Generic, TypeGuard, TypeVar

from tagwake.errors import TagwakeError
from tagwake.kube.client import ApiError, Cluster
from tagwake.kube.watch import Scope, Watch
from tagwake.model.kinds import Kind
from tagwake.model.workload import Object
from tagwake.runtime.clock import Clock

T = TypeVar("T")
O = TypeVar("O", bound=Object)  # noqa: E741


class Mirror(Generic[O, T]):
    """Keeps what `keep` makes of each object, unless that is None."""

    def __init__(
        self,
        cluster: Cluster,
        scope: Scope,
        model: type[O],
        keep: Callable[[Kind, O], T | None],
        on_change: Callable[[], None],
        on_failure: Callable[[Scope, TagwakeError], None],
        clock: Clock,
    ) -> None:
        self._keep, self._on_change, self._on_failure = keep, on_change, on_failure
        self.kept: dict[str, T] = {}
        self.refusal: ApiError | None = None
        self._listed: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._task = asyncio.create_task(Watch(cluster, scope, model, self, clock).run())

    async def first_list(self) -> None:
        """Wait until the first list is complete or refused. Raises whatever else has ended the watch."""
        if not self._listed.done():
            await asyncio.wait([self._listed, self._task], return_when=asyncio.FIRST_COMPLETED)
        if self._task.done() and (error := self._task.exception()) and error is not self.refusal:
            raise error

    async def close(self) -> None:
        self._task.cancel()
        await asyncio.gather(self._task, return_exceptions=True)

    async def changed(self, kind: Kind, present: Sequence[tuple[bool, O]], *, relist: bool) -> None:
        for is_present, thing in present:
            key = kind.key(thing.metadata.namespace, thing.metadata.name)
            if is_present and (kept := self._keep(kind, thing)) is not None:
                self.kept[key] = kept
                self._on_change()
            elif self.kept.pop(key, None) is not None:
                self._on_change()

    async def listed(self, scope: Scope, keys: set[str]) -> None:
        self.kept = {key: each for key, each in self.kept.items() if key in keys}
        if not self._listed.done():
            self._listed.set_result(None)
        self._on_change()

    def failed(self, scope: Scope, error: TagwakeError) -> None:
        if is_refusal(error) and not self._listed.done():
            self.refusal = error
            raise error
        self._on_failure(scope, error)


def is_refusal(error: TagwakeError) -> TypeGuard[ApiError]:
    return isinstance(error, ApiError) and error.status in (400, 401, 403, 404)
