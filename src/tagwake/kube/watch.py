"""Lists a kind and then watches it, for ever.

A watch first finds its kind, and lists it page by page. It then follows changes from that list's version, over one
connection after another, each of which the server ends within twenty seconds. A connection that stays silent for longer
is dead, and is replaced. When the version has expired, the kind has gone or an event cannot be read, it starts again
with a list. Other failures are retried with backoff. Only cancellation ends it.
"""

import asyncio
import itertools
import random
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Generic, Literal, Protocol, TypeVar

import aiohttp
import structlog
from pydantic import AliasPath, BaseModel, Field, ValidationError

from tagwake.errors import TagwakeError, Unavailable
from tagwake.kube.client import ApiError, Cluster, status_of, wait_of
from tagwake.kube.discovery import discover
from tagwake.kube.lists import Scope, pages, parse
from tagwake.model.kinds import Kind
from tagwake.model.workload import Object
from tagwake.runtime.backoff import backoff
from tagwake.runtime.clock import Clock
from tagwake.runtime.metrics import WATCH_RESTARTS

WATCH_SECONDS = 20  # the server ends each watch by then, so a longer silence is a dead connection
SILENCE_MARGIN = 5
MAX_RETRY_SECONDS = 5
_BATCH_SECONDS = 0.05  # the first event goes at once; those of a burst share their trips to the broker

T = TypeVar("T", bound=Object)
log = structlog.get_logger()


class WatchEvent(BaseModel, Generic[T]):
    """One line of a watch."""

    type: Literal["ADDED", "MODIFIED", "DELETED", "BOOKMARK"]
    object: T


class _WatchError(BaseModel):
    """The line with which the server ends a watch. It holds a Status, and no object of the watched kind."""

    type: Literal["ERROR"]
    code: int = Field(default=0, validation_alias=AliasPath("object", "code"))


class Handler(Protocol):
    """Receives a watch's changes. A slow handler holds the watch back, which bounds memory while the broker is away."""

    async def changed(self, kind: Kind, present: Sequence[tuple[bool, Any]], *, relist: bool) -> None: ...

    async def listed(self, scope: Scope, keys: set[str]) -> None:
        """Called when a list is complete: whatever it did not hold has been deleted."""

    def failed(self, scope: Scope, error: TagwakeError) -> None:
        """Called once for each new cause. The watch goes on trying, unless this raises."""


class Watch:
    """Sends a handler every object in a scope, and every change to them."""

    def __init__(self, cluster: Cluster, scope: Scope, model: type[Object], handler: Handler, clock: Clock) -> None:
        self._clock = clock
        self._cluster, self._scope, self._model, self._handler = cluster, scope, model, handler
        self._version = ""

    async def run(self) -> None:
        failures, last_error = 0, ""
        while True:
            started = time.monotonic()
            try:
                if not self._version:
                    self._kind = await discover(self._cluster, self._scope.resource)
                    await self._list()
                await self._watch()
                cause, wait, failures, last_error = "ended", 0.0, 0, ""
            except (ApiError, Unavailable) as error:
                status, asked = status_of(error), wait_of(error)
                cause = {410: "expired", 404: "missing"}.get(status or 0, "error")
                wait = asked or (0 if status == 410 else backoff(failures, 0.2, MAX_RETRY_SECONDS))
                failures += 1
                if status in (404, 410):
                    self._version = ""
                if status != 410 and str(error) != last_error:
                    last_error = str(error)
                    self._handler.failed(self._scope, error)
            WATCH_RESTARTS.labels(self._scope.resource.name, cause).inc()
            # A server that ends every watch at once must not make this a busy loop.
            await asyncio.sleep(max(wait, started + 0.5 - time.monotonic()))

    async def _list(self) -> None:
        kind, keys, version = self._kind, set[str](), ""
        path = kind.path(self._scope.namespace)
        async for items, version in pages(self._cluster, path, self._model, self._scope.selector):  # noqa: B007
            keys.update(kind.key(item.metadata.namespace, item.metadata.name) for item in items)
            await self._handler.changed(kind, list(zip(itertools.repeat(True), items)), relist=True)
        await self._handler.listed(self._scope, keys)
        self._version = version

    async def _watch(self) -> None:
        seconds = random.randint(WATCH_SECONDS * 3 // 4, WATCH_SECONDS)
        query = {
            "watch": "true",
            "resourceVersion": self._version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": str(seconds),
            **self._scope.selector,
        }
        silence = seconds + SILENCE_MARGIN
        timeout = aiohttp.ClientTimeout(sock_connect=10, sock_read=silence)
        path, rest = self._kind.path(self._scope.namespace), b""
        async with self._cluster.stream("GET", path, query, timeout=timeout) as response:
            while chunk := await self._next_chunk(response, silence):
                arrived, (*lines, rest) = time.monotonic(), (rest + chunk).split(b"\n")
                await self._deliver(lines, path)
                if lines:
                    await asyncio.sleep(arrived + _BATCH_SECONDS - time.monotonic())

    async def _next_chunk(self, response: aiohttp.ClientResponse, silence: float) -> bytes:
        """Return all that has arrived, so that it is also published together.

        Not readline(), which has a length limit.
        """
        async with self._clock.timeout(silence):
            return await response.content.readany()

    async def _deliver(self, lines: list[bytes], path: str) -> None:
        model = WatchEvent[self._model]  # type: ignore[name-defined]
        try:
            events = [parse(model, line, path) for line in lines]
        except Unavailable:
            self._version = ""  # resuming would meet the same line again
            for line in lines:
                with suppress(ValidationError):
                    raise ApiError(_WatchError.model_validate_json(line).code, "the watch broke off") from None
            raise
        if changes := [(event.type != "DELETED", event.object) for event in events if event.type != "BOOKMARK"]:
            await self._handler.changed(self._kind, changes, relist=False)
        if events:
            self._version = events[-1].object.metadata.resource_version
