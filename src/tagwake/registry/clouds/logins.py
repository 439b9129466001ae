"""The logins that --cloud-login adds: their tokens, the renewal of those, and the loading of the clouds' libraries."""

import asyncio
import importlib
import logging
import math
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from datetime import UTC, datetime
from functools import partial
from types import ModuleType

from tagwake.errors import TagwakeError
from tagwake.model.config import matches_host
from tagwake.registry.clouds.hosts import CLOUDS, Cloud
from tagwake.registry.clouds.identity import IdentityError, Issued
from tagwake.registry.keyring import CloudLogin
from tagwake.registry.logins import SUSPEND_SECONDS
from tagwake.registry.settings import RegistrySettings
from tagwake.registry.transport import Transport
from tagwake.registry.ttl_cache import ONE_DAY, TtlCache
from tagwake.runtime.backoff import backoff
from tagwake.runtime.clock import Clock
from tagwake.runtime.loop import in_thread

RENEWAL_SECONDS = 20
LONGEST_PAUSE_SECONDS = 60

_LIBRARY_LOGGERS = ("azure", "botocore", "google.auth", "msal", "urllib3")
_importing = threading.Lock()  # the libraries share modules that import each other

# Not structlog, which in a command would write to standard output.
log = logging.getLogger(__name__)


class Token:
    """Keeps one cloud token fresh, and logs each new cause of failure once.

    Nothing runs until a request needs the token. From half of its life on, a request starts a renewal and goes on with
    the old token. Only those that have no usable token wait, all for the same renewal, which outlives any that gives
    up. After a failure, requests get that failure at once until the next try is due.
    """

    def __init__(self, source: str, fetch: Callable[[], Awaitable[Issued]], clock: Clock) -> None:
        self._source, self._fetch, self._clock = source, fetch, clock
        self._issued: Issued | None = None
        self._usable_until = self._renew_at = self._trusted_until = -math.inf
        self._renewal: asyncio.Task[None] | None = None
        self._fault, self._failures = "", 0

    async def get(self) -> Issued:
        """Return a usable token, or raise IdentityError."""
        if self._renewal is None and self._clock.monotonic() >= self._renew_at:
            self._renewal = asyncio.create_task(self._renew())
        if self._renewal and not self._usable():
            await asyncio.shield(self._renewal)
        if issued := self._usable():
            return issued
        raise IdentityError(self._fault)

    async def after_refusal(self, refused: Issued) -> Issued:
        """Return a newer token than the refused one, if there is one.

        A missing right looks the same as an expired token, so refusals seldom start a renewal.
        """
        now = self._clock.monotonic()
        if refused is self._issued and now >= self._trusted_until and not self._failures:
            self._trusted_until, self._renew_at = now + SUSPEND_SECONDS, now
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


class CloudLogins:
    """Gives a cloud's token to the registries that may have it."""

    def __init__(self, settings: RegistrySettings, transport: Transport, clock: Clock) -> None:
        self._settings, self._transport, self._clock = settings, transport, clock
        self._clouds = [CLOUDS[name] for name in settings.clouds]
        self._tokens: dict[str, Token] = {}
        self._reported = TtlCache[bool](ONE_DAY, clock)

    def close(self) -> None:
        for token in self._tokens.values():
            token.close()

    async def logins(self, host: str, faults: list[str]) -> AsyncIterator[CloudLogin]:
        """Yield a host's cloud login, and a newer one if that is refused. What goes wrong comes first in `faults`."""
        if (cloud := next((each for each in self._clouds if each.owns(host)), None)) is None:
            return
        source = f"--cloud-login {cloud.name}"
        if not cloud.may_log_in(host, self._settings.allowed):
            faults.append(f"{source} gives it no token until --allow-registry names it, without a wildcard")
            return
        if matches_host(host, self._settings.insecure):
            faults.insert(0, f"{source} sends no token over plain HTTP; take the host out of --insecure-registry")
            return
        token, refused = self._token(cloud, host, source), list[Issued]()

        def login(issued: Issued) -> CloudLogin:
            return CloudLogin(issued.username, issued.password, source, on_refusal=partial(refused.append, issued))

        try:
            yield login(first := await token.get())
            if not refused:
                return
            if (second := await token.after_refusal(first)).password != first.password:
                refused.clear()
                yield login(second)
        except IdentityError as error:
            faults.insert(0, str(error))
            return
        if refused:
            faults.insert(0, f"it refused the login from {source}; {cloud.rights}")
            if not self._reported.get(host, False):
                log.warning("%s refused the login from %s; %s", host, source, cloud.rights)
            self._reported.put(host, True)

    def _token(self, cloud: Cloud, host: str, source: str) -> Token:
        key = cloud.name if cloud.one_token else host
        if key not in self._tokens:
            self._tokens[key] = Token(source, partial(self._fetch, cloud, host), self._clock)
        return self._tokens[key]

    async def _fetch(self, cloud: Cloud, host: str) -> Issued:
        module = await in_thread(partial(_load, cloud))
        issued: Issued = await module.log_in(host, self._transport)
        return issued


def _load(cloud: Cloud) -> ModuleType:
    for name in _LIBRARY_LOGGERS:
        # They log whole requests and answers, and their own tracebacks.
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)
    try:
        with _importing:
            return importlib.import_module(f"tagwake.registry.clouds.{cloud.name}")
    except ImportError:
        raise IdentityError(f"its library is incomplete: {cloud.install}") from None
