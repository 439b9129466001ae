"""One cloud token, and its renewal.

Nothing runs until a question needs the token. From half of its life on, a question starts a renewal and goes on with
the old token. Only those that have no usable token wait, all for the same renewal, which outlives any that gives up.
After a failure, questions get that failure at once until the next try is due.
"""

import asyncio
import logging
import math
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime

from tagwake.errors import TagwakeError
from tagwake.registry.clouds.identity import IdentityError, Issued
from tagwake.registry.logins import REST_SECONDS
from tagwake.runtime.backoff import backoff
from tagwake.runtime.clock import Clock

RENEWAL_SECONDS = 20
LONGEST_PAUSE_SECONDS = 60

# Not structlog, which in a command would write to standard output.
log = logging.getLogger(__name__)


class Token:
    """Keeps a login fresh, and logs each new cause of failure once."""

    def __init__(self, source: str, fetch: Callable[[], Awaitable[Issued]], clock: Clock) -> None:
        self._source, self._fetch, self._clock = source, fetch, clock
        self._issued: Issued | None = None
        self._usable_until = self._renew_at = self._trusted_until = -math.inf
        self._renewal: asyncio.Task[None] | None = None
        self._fault, self._failures = "", 0

    async def get(self) -> Issued:
        """Raises IdentityError."""
        if self._renewal is None and self._clock.monotonic() >= self._renew_at:
            self._renewal = asyncio.create_task(self._renew())
        if self._renewal and not self._usable():
            await asyncio.shield(self._renewal)
        if issued := self._usable():
            return issued
        raise IdentityError(self._fault)

    async def after_refusal(self, refused: Issued) -> Issued:
        """A newer one, if there is one. A missing right looks the same, so refusals seldom start a renewal."""
        now = self._clock.monotonic()
        if refused is self._issued and now >= self._trusted_until and not self._failures:
            self._trusted_until, self._renew_at = now + REST_SECONDS, now
        issued = await self.get()
        if issued is refused and self._renewal:
            await asyncio.shield(self._renewal)
        if self._failures:
            raise IdentityError(self._fault)
        return self._issued or issued

    def close(self) -> None:
        if self._renewal:
            self._renewal.cancel()

    def _usable(self) -> Issued | None:
        return self._issued if self._clock.monotonic() < self._usable_until else None

    async def _renew(self) -> None:
        try:
            async with self._clock.timeout(RENEWAL_SECONDS):
                self._keep(await self._fetch())
        except TimeoutError:
            self._failed(f"its identity service did not answer within {RENEWAL_SECONDS} s; check the pod's egress")
        except TagwakeError as error:
            self._failed(str(error))
        except Exception as error:  # the libraries raise anything, and may quote a token
            self._failed(f"it gave no login ({type(error).__name__}); check the pod's identity variables and any proxy")
        finally:
            self._renewal = None

    def _keep(self, issued: Issued) -> None:
        # The libraries date an expiry by the machine's own time.
        life, now = (issued.expires - datetime.now(UTC)).total_seconds(), self._clock.monotonic()
        if life < 1:
            raise IdentityError("its token had already expired; check the node's clock")
        self._issued, self._renew_at, self._usable_until = issued, now + life / 2, now + life - min(life / 10, 60)
        self._fault, self._failures = "", 0

    def _failed(self, cause: str) -> None:
        fault = f"cannot use {self._source}: {cause}"
        if fault != self._fault:
            log.warning("%s", fault)
        self._renew_at = self._clock.monotonic() + backoff(self._failures, 4, LONGEST_PAUSE_SECONDS)
        self._fault, self._failures = fault, self._failures + 1
