"""Tracks which logins one registry has refused. Registries lock an account whose wrong password keeps coming.

A password is sent only inside `trying`. Until the registry has accepted it, one request tries it at a time, so that
those behind it find it suspended. A changed password is another login, and so is tried at once.
"""

import asyncio
import contextlib
import logging
import math
from collections.abc import AsyncIterator
from dataclasses import dataclass, field

from tagwake.registry.keyring import CloudLogin, Login
from tagwake.registry.ttl_cache import ONE_DAY, TtlCache
from tagwake.runtime.backoff import doubling
from tagwake.runtime.clock import Clock

SUSPEND_SECONDS = 300

# Not structlog, which in a command would write to standard output.
log = logging.getLogger(__name__)


class LoginSuspended(Exception):
    """The login is not to be sent now."""

    def __init__(self, throttled_for: float | None = None) -> None:
        self.throttled_for = throttled_for  # None if it was refused


@dataclass
class _LoginState:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    accepted: bool = False
    wrong: bool = False
    strikes: int = 0  # 429s in a row
    suspended_until: float = -math.inf


class LoginTracker:
    """Suspends a wrong password for the whole registry, and a login that lacks a right only where it lacks it."""

    def __init__(self, host: str, clock: Clock) -> None:
        self._host, self._clock = host, clock
        self._states = TtlCache[_LoginState](ONE_DAY, clock)
        self._set_aside = TtlCache[bool](SUSPEND_SECONDS, clock)
        self._reported = TtlCache[bool](ONE_DAY, clock)

    def check(self, login: Login, resource: str) -> None:
        """Raise LoginSuspended if the login may not be sent for this resource now."""
        state = self._state(login)
        if self._set_aside.get((login, resource), False):
            raise LoginSuspended
        if (left := state.suspended_until - self._clock.monotonic()) > 0:
            raise LoginSuspended(None if state.wrong else left)

    @contextlib.asynccontextmanager
    async def trying(self, login: Login, resource: str) -> AsyncIterator[None]:
        state = self._state(login)
        if not state.accepted:
            async with state.lock:
                if not state.accepted:
                    self.check(login, resource)
                    yield
                    return
        self.check(login, resource)
        yield

    def is_accepted(self, login: Login) -> bool:
        return self._state(login).accepted

    def is_wrong(self, login: Login) -> bool:
        return self._state(login).wrong

    def accepted(self, login: Login) -> None:
        state = self._state(login)
        state.accepted, state.wrong, state.strikes = True, False, 0

    def wrong(self, login: Login) -> None:
        state = self._state(login)
        if not state.wrong and not isinstance(login, CloudLogin):
            log.warning("%s refused the login from %s; renew its password", self._host, login.source)
        state.accepted, state.wrong = False, True
        state.suspended_until = self._clock.monotonic() + SUSPEND_SECONDS

    def set_aside(self, login: Login, resource: str, why: str) -> None:
        """Suspend a login for one resource."""
        if not self._reported.get((login, resource), False) and not isinstance(login, CloudLogin):
            log.warning("%s %s the login from %s for %s", self._host, why, login.source, resource)
        self._reported.put((login, resource), True)
        self._set_aside.put((login, resource), True)

    def throttled(self, login: Login, retry_after: float | None) -> None:
        state = self._state(login)
        backoff = doubling(state.strikes, 1, SUSPEND_SECONDS)
        wait = max(retry_after or backoff, SUSPEND_SECONDS if state.wrong else 1)
        state.strikes, state.suspended_until = state.strikes + 1, self._clock.monotonic() + wait

    def _state(self, login: Login) -> _LoginState:
        state = self._states.get(login, _LoginState())
        self._states.put(login, state)
        return state
