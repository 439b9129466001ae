"""Which logins one registry has refused. Registries lock an account whose wrong password keeps coming.

A password is sent only inside `trying`. Until the registry has accepted it, one question tries it at a time, so that
those behind it find it resting. A changed password is another login, and so is tried at once.
"""

import asyncio
import contextlib
import logging
import math
from collections.abc import AsyncIterator
from dataclasses import dataclass, field

from tagwake.registry.keyring import CloudLogin, Login
from tagwake.registry.ttl_cache import Recent
from tagwake.runtime.clock import Clock

REST_SECONDS = 300
_REMEMBER_SECONDS = 86_400

# Not structlog, which in a command would write to standard output.
log = logging.getLogger(__name__)


class Resting(Exception):
    """The login is not to be sent now."""

    def __init__(self, throttled_for: float | None = None) -> None:
        self.throttled_for = throttled_for  # None if it was refused


@dataclass
class _Standing:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    accepted: bool = False
    wrong: bool = False
    strikes: int = 0  # 429s in a row
    rests_until: float = -math.inf


class Logins:
    """A wrong password rests for the whole registry, and one that lacks a right only where it lacks it."""

    def __init__(self, host: str, clock: Clock) -> None:
        self._host, self._clock = host, clock
        self._standings = Recent[_Standing](_REMEMBER_SECONDS, clock)
        self._set_aside = Recent[bool](REST_SECONDS, clock)
        self._reported = Recent[bool](_REMEMBER_SECONDS, clock)

    def check(self, login: Login, resource: str) -> None:
        standing = self._standing(login)
        if self._set_aside.get((login, resource), False):
            raise Resting
        if (left := standing.rests_until - self._clock.monotonic()) > 0:
            raise Resting(None if standing.wrong else left)

    @contextlib.asynccontextmanager
    async def trying(self, login: Login, resource: str) -> AsyncIterator[None]:
        standing = self._standing(login)
        if not standing.accepted:
            async with standing.lock:
                if not standing.accepted:
                    self.check(login, resource)
                    yield
                    return
        self.check(login, resource)
        yield

    def is_accepted(self, login: Login) -> bool:
        return self._standing(login).accepted

    def is_wrong(self, login: Login) -> bool:
        return self._standing(login).wrong

    def accepted(self, login: Login) -> None:
        standing = self._standing(login)
        standing.accepted, standing.wrong, standing.strikes = True, False, 0

    def wrong(self, login: Login) -> None:
        standing = self._standing(login)
        if not standing.wrong and not isinstance(login, CloudLogin):
            log.warning("%s refused the login from %s; renew its password", self._host, login.source)
        standing.accepted, standing.wrong = False, True
        standing.rests_until = self._clock.monotonic() + REST_SECONDS

    def set_aside(self, login: Login, resource: str, why: str) -> None:
        if not self._reported.get((login, resource), False) and not isinstance(login, CloudLogin):
            log.warning("%s %s the login from %s for %s", self._host, why, login.source, resource)
        self._reported.put((login, resource), True)
        self._set_aside.put((login, resource), True)

    def throttled(self, login: Login, retry_after: float | None) -> None:
        standing = self._standing(login)
        backoff = min(2.0 ** min(standing.strikes, 10), REST_SECONDS)
        wait = max(retry_after or backoff, REST_SECONDS if standing.wrong else 1)
        standing.strikes, standing.rests_until = standing.strikes + 1, self._clock.monotonic() + wait

    def _standing(self, login: Login) -> _Standing:
        standing = self._standings.get(login, _Standing())
        self._standings.put(login, standing)
        return standing
