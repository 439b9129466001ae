"""Leader election on a Lease. Only this process's own monotonic clock is trusted, never the times in the Lease.

A standby reads the Lease every second, and claims it once it is released or has not changed for twelve seconds. A
leader renews it every second, with one write, and reads it again only after a write has failed. Its term ends eight
seconds after it last asked with success, so it has stopped before another starts. Its work is then cancelled, and it
stands by again. On the way out it releases the Lease.
"""

import contextlib
import secrets
import socket
from collections.abc import Callable, Coroutine
from typing import Any

import aiohttp
import structlog
from pydantic import Field
from tenacity import retry, retry_if_exception_type, stop_after_attempt

from tagwake.errors import Unavailable
from tagwake.kube.client import ApiError, Cluster, status_of, wait_of
from tagwake.kube.heartbeat import LEASES
from tagwake.model.base import ApiModel
from tagwake.model.workload import Json
from tagwake.runtime.clock import Clock
from tagwake.runtime.service import together

LEASE_SECONDS = 12  # how long a standby waits for a silent leader
TERM_SECONDS = 8  # how long a leader acts after it last asked to renew
RETRY_SECONDS = 1
_TIMEOUT = aiohttp.ClientTimeout(total=3)

log = structlog.get_logger()


class _LeaseSpec(ApiModel, extra="allow"):  # other fields are written back as they were read
    holder_identity: str | None = None
    lease_duration_seconds: int = LEASE_SECONDS
    lease_transitions: int | None = None
    acquire_time: str | None = None
    renew_time: str | None = None


class _Lease(ApiModel):
    metadata: Json
    spec: _LeaseSpec = Field(default_factory=_LeaseSpec)


class _TermOver(Exception):
    pass


class Election:
    """One candidate for one Lease."""

    def __init__(self, cluster: Cluster, namespace: str, name: str, clock: Clock) -> None:
        self._clock = clock
        self._pause: float = RETRY_SECONDS
        self._cluster, self._namespace, self._name = cluster, namespace, name
        self.identity = f"{socket.gethostname()}_{secrets.token_hex(4)}"
        self._term_end = 0.0
        self._seen: tuple[str, float] = ("", 0)  # the Lease's version, and when that was first seen
        self._written: _Lease | None = None  # the Lease as our last write left it, if that write succeeded
        self._last_error: str | None = None
        self._started = False
        self.standing_by = False

    def leading(self) -> bool:
        """Whether this process holds the Lease, and its term has not run out."""
        return self._clock.monotonic() < self._term_end

    async def run(self, lead: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Stand for election for ever, and run `lead` during each term."""
        try:
            while True:
                while not await self._claim():
                    await self._clock.sleep(self._pause)
                log.info("leading", identity=self.identity)
                with contextlib.suppress(_TermOver):
                    await together(lead(), self._renew())
                log.warning("no longer leading: the Lease could not be renewed in time")
        finally:
            await self._release()

    async def _renew(self) -> None:
        while self.leading():
            with contextlib.suppress(TimeoutError):
                async with self._clock.timeout(self._term_end - self._clock.monotonic()):
                    await self._clock.sleep(self._pause)
                    await self._claim()
        raise _TermOver

    async def _claim(self) -> bool:
        """Take or renew the Lease, and return whether this process now holds it."""
        asked, self._pause = self._clock.monotonic(), RETRY_SECONDS
        try:
            if not await self._write_again():
                lease = await self._read()
                self.standing_by = not self._is_free(lease)
                if self.standing_by:
                    self._term_end = 0
                    return False
                self._written = await self._write(lease, self.identity)
        except (ApiError, Unavailable) as error:
            status, wait = status_of(error), wait_of(error)
            self._pause = max(RETRY_SECONDS, wait or 0)
            if status in (403, 404) and not self._started:
                raise Unavailable(f"cannot use the Lease {self._namespace}/{self._name}: {error}") from None
            if status != 409 and str(error) != self._last_error:
                self._last_error = str(error)
                log.warning("cannot reach the Lease", cause=str(error))
            return False
        self._term_end, self._last_error, self._started = asked + TERM_SECONDS, None, True
        return True

    async def _write_again(self) -> bool:
        """Renew the Lease without reading it. Return False if it may have changed since our last write."""
        lease, self._written = self._written, None
        if lease is None:
            return False
        try:
            self._written = await self._write(lease, self.identity)
        except ApiError as error:
            if error.status not in (404, 409):
                raise
        return self._written is not None

    def _is_free(self, lease: _Lease | None) -> bool:
        """Whether the Lease is missing, released, ours, or has not changed for its whole duration."""
        if lease is None:
            return True
        self._started = True
        if (version := lease.metadata["resourceVersion"]) != self._seen[0]:
            self._seen = version, self._clock.monotonic()
        expired = self._clock.monotonic() - self._seen[1] > lease.spec.lease_duration_seconds
        return expired or lease.spec.holder_identity in (None, "", self.identity)

    async def _read(self) -> _Lease | None:
        found = await self._cluster.find(LEASES.path(self._namespace, self._name), _TIMEOUT)
        return _Lease.model_validate_json(found) if found else None

    async def _write(self, lease: _Lease | None, holder: str) -> _Lease:
        """Give the Lease to `holder`, or with "" release it. Creates it if there is none."""
        now, spec = self._clock.now().isoformat(timespec="microseconds"), lease.spec if lease else _LeaseSpec()
        if holder and spec.holder_identity != holder:
            spec.acquire_time = now
            spec.lease_transitions = 0 if spec.lease_transitions is None else spec.lease_transitions + 1
        spec.holder_identity, spec.lease_duration_seconds, spec.renew_time = holder, LEASE_SECONDS, now
        # The version that was read goes back with the write, so of two claims only one succeeds.
        metadata = lease.metadata if lease else {"name": self._name}
        body = {"metadata": metadata, "spec": spec.model_dump(by_alias=True, exclude_none=True)}
        path = LEASES.path(self._namespace, self._name if lease else "")
        answer = await self._cluster.call("PUT" if lease else "POST", path, body=body, timeout=_TIMEOUT)
        return _Lease.model_validate_json(answer)

    @retry(
        retry=retry_if_exception_type((ApiError, Unavailable)),
        stop=stop_after_attempt(2),  # a renewal that was under way may land in between
        retry_error_callback=lambda _: None,  # the Lease then runs out by itself
    )
    async def _release(self) -> None:
        self._term_end = 0
        lease = await self._read()
        if lease and lease.spec.holder_identity == self.identity:
            await self._write(lease, "")
