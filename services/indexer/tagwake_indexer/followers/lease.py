"""The status Lease, which tells commands that Followers are being kept, and which ones."""

import asyncio
import contextlib
from collections.abc import Callable

import msgspec
import structlog

from tagwake.errors import TagwakeError
from tagwake.kube import heartbeat
from tagwake.kube.client import ApiError, Cluster
from tagwake.runtime.clock import Clock
from tagwake.status.published import Coverage

_UNREADY_SECONDS = 0.1

log = structlog.get_logger()


class StatusLease:
    """`coverage` is asked at each renewal."""

    def __init__(self, cluster: Cluster, name: str, clock: Clock, coverage: Callable[[], Coverage]) -> None:
        self._cluster, self._name, self._clock, self._coverage = cluster, name, clock, coverage
        self._wake = asyncio.Event()

    def renew_now(self) -> None:
        self._wake.set()

    async def keep(self, is_listed: Callable[[], bool], is_current: Callable[[], bool]) -> None:
        """Renew it while Followers are kept. A stop ends it, so that no command trusts them any longer."""
        is_held, last_error = False, ""
        try:
            while True:
                self._wake.clear()
                if not is_listed():
                    await self._wake.wait()
                    continue
                if not is_current():
                    await asyncio.sleep(_UNREADY_SECONDS)
                    continue
                try:
                    await self._renew()
                    is_held = True
                except TagwakeError as error:
                    if isinstance(error, ApiError) and str(error) != last_error:
                        effect = "commands take no Follower as current"
                        log.warning("cannot renew the status Lease", effect=effect, cause=(last_error := str(error)))
                await self._clock.wait(self._wake, heartbeat.RENEW_SECONDS)
        finally:
            if is_held:
                with contextlib.suppress(TagwakeError, TimeoutError):
                    async with asyncio.timeout(1):
                        await self._renew(is_last=True)

    async def _renew(self, *, is_last: bool = False) -> None:
        text = msgspec.json.encode(self._coverage()).decode()
        await heartbeat.renew(self._cluster, self._name, text, self._clock.now(), is_last=is_last)
