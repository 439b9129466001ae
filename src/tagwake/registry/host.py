"""Sends a request to one registry: through its queue, and with each login in turn until one is answered."""

import itertools
import math
from collections.abc import AsyncIterator, Awaitable, Callable
from datetime import datetime
from functools import partial

from yarl import URL

from tagwake.model.base import Value, replace
from tagwake.registry.auth import Authoriser, ForeignRealm, Request
from tagwake.registry.errors import RegistryError
from tagwake.registry.keyring import CloudLogin, Login
from tagwake.registry.logins import LoginSuspended, LoginTracker
from tagwake.registry.scheduler import Position, Priority, Scheduler, TooLate
from tagwake.registry.transport import Reply, Transport
from tagwake.registry.ttl_cache import ONE_DAY, TtlCache
from tagwake.runtime.backoff import doubling
from tagwake.runtime.clock import Clock
from tagwake.runtime.metrics import REGISTRY_REQUESTS

StillWaiting = Callable[[RegistryError], Awaitable[None]]
_LONGEST_STEP_ASIDE = 30

FindLogins = Callable[[list[str]], AsyncIterator[Login | None]]  # ends with None, and names its faults in the list


class Patience(Value):
    """How long a caller lets one request be throttled, what to call in place of giving up, and how urgent it is."""

    seconds: float
    still_waiting: StillWaiting | None = None
    priority: Priority | None = None


class QueuedRequest:
    """One request's wait in a registry's queue, and its retries while the registry throttles it.

    It takes a turn for each try, always from the same position. Once it has waited too long it raises, unless its
    caller gave `still_waiting`. A tag list that waits on loses none of its pages.
    """

    def __init__(self, host: str, scheduler: Scheduler, position: Position, patience: Patience, clock: Clock) -> None:
        self._host, self._scheduler, self._position, self._patience, self._clock = (
            host,
            scheduler,
            position,
            patience,
            clock,
        )
        self._deadline = clock.monotonic() + patience.seconds
        self._strikes = 0

    async def ask(self, send: Callable[[], Awaitable[Reply]]) -> tuple[Reply, datetime]:
        """Call `send` in turn until it is not throttled. Return the answer, and when it was asked for."""
        while True:
            try:
                async with self._scheduler.turn(self._position, self._deadline, self._patience.priority) as epoch:
                    asked, reply = self._clock.now(), await send()
                    if not reply.is_throttled:
                        self._scheduler.passed(epoch)
                        return reply, asked
                    wait = self._scheduler.throttled(epoch, reply.retry_after, again=self._strikes > 0)
            except TooLate:
                await self._queued_for_long()
                continue
            # The registry may throttle only this request, which would otherwise stay in front of all the others.
            aside = doubling(self._strikes - 1, 1, _LONGEST_STEP_ASIDE) if self._strikes else 0
            await self.throttled_for(wait)
            if aside:
                await self._clock.sleep(min(wait + aside, self._longest_sleep()))

    async def throttled_for(self, wait: float) -> None:
        """Note that this request itself was asked to wait, and give up or report if that passes its deadline."""
        now = self._clock.monotonic()
        if self._strikes == 0 and self._patience.still_waiting:
            self._deadline = now + self._patience.seconds  # time in the queue is no fault
        self._strikes += 1
        if now + wait > self._deadline or self._deadline == math.inf:
            await self._overdue()

    def _longest_sleep(self) -> float:
        return math.inf if self._patience.still_waiting else self._deadline - self._clock.monotonic()

    async def _queued_for_long(self) -> None:
        if self._patience.still_waiting and not self._strikes and not self._scheduler.stalled:
            self._deadline += self._patience.seconds  # the queue is moving
        else:
            await self._overdue()

    async def _overdue(self) -> None:
        error = RegistryError("throttled", f"{self._host} is throttling (429 or Retry-After); tagwake waits as it asks")
        if self._patience.still_waiting is None:
            raise error
        await self._patience.still_waiting(error)
        REGISTRY_REQUESTS.labels(error.cause).inc()
        self._deadline = math.inf


class Host:
    """A registry, with its own queue, challenge and refused logins."""

    def __init__(self, name: str, root: URL, transport: Transport, clock: Clock) -> None:
        self.name, self.root, self._transport, self._clock = name, root, transport, clock
        self.scheduler, self._logins = Scheduler(clock), LoginTracker(name, clock)
        self._authoriser = Authoriser(root, transport, self._logins, clock)
        self._elsewhere = TtlCache[Authoriser](ONE_DAY, clock)
        self._answered = TtlCache[float](ONE_DAY, clock)
        self._arrivals = itertools.count()

    def position(self, repository: str, what: str) -> Position:
        """Return the position in the queue for a new request. What was answered longest ago goes first."""
        return Position(self._answered.get(what, -math.inf), next(self._arrivals), repository)

    def answered(self, what: str) -> None:
        self._answered.put(what, self._clock.monotonic())

    async def ask(
        self, request: Request, what: str, logins: FindLogins, position: Position, patience: Patience
    ) -> tuple[Reply, datetime]:
        """Return the first 200 that some login gets, and when it was asked for. Raises RegistryError if none does."""
        queued = QueuedRequest(self.name, self.scheduler, position, patience, self._clock)
        while True:
            faults, refusals, throttled = list[str](), list[Reply](), dict[Login, float]()
            async for login in logins(faults):
                try:
                    if login:
                        self._logins.check(login, request.resource)
                    reply, asked = await queued.ask(partial(self._send, request, login))
                except LoginSuspended as suspension:
                    if login and suspension.throttled_for:
                        throttled[login] = suspension.throttled_for
                    elif isinstance(login, CloudLogin):
                        login.on_refusal()
                    elif login:
                        source = "a follower's pull secret" if login.is_private else login.source
                        faults.insert(0, f"it refused the login from {source}; check its password and rights")
                    continue
                except ForeignRealm:
                    faults.insert(0, "its token service is on another host, which gets no token of --cloud-login")
                    continue
                if reply.status == 200:
                    for each in throttled:  # it is not needed here, and may be locked
                        self._logins.set_aside(each, request.resource, "throttled")
                    return reply, asked
                # Artifactory answers 404 to a login that lacks the right, so another may still work.
                if reply.status not in (401, 403, 404):
                    raise self._error(reply, what, faults)
                refusals.append(reply)
                if self._authoriser.challenge is None:
                    break  # no login was sent, so the next would ask the same
                if isinstance(login, CloudLogin) and reply.status != 404 and not reply.cross_origin:
                    login.on_refusal()
            if not throttled:
                raise self._error(next((each for each in refusals if each.status == 404), refusals[-1]), what, faults)
            await queued.throttled_for(wait := min(throttled.values()))
            await self._clock.sleep(wait)

    async def _send(self, request: Request, login: Login | None) -> Reply:
        reply = await self._authoriser.send(request, login)
        if reply.status != 401 or not reply.cross_origin:
            return reply
        # Another origin's challenge is answered apart, and never with a login.
        origin = reply.url.origin()
        guest = self._elsewhere.get(origin, Authoriser(origin, self._transport, self._logins, self._clock))
        self._elsewhere.put(origin, guest)
        return replace(await guest.send(replace(request, url=reply.url), None, redirected=True), cross_origin=True)

    def _error(self, reply: Reply, what: str, faults: list[str]) -> RegistryError:
        if reply.status == 404:
            return RegistryError(
                "missing", "; ".join([f"{self.name} answered 404: it has no {what}", *faults[:1]]), 404
            )
        answered = f"{self.name} answered {reply.status} for {what}"
        if reply.status not in (401, 403):
            return RegistryError("error", answered, reply.status)
        if reply.cross_origin:
            advice = "it redirects to another host that wants a login, so name that host in the trigger"
        elif reply.challenges and self._authoriser.challenge is None:
            advice = "it offers no way to log in that tagwake knows, which are Basic and Bearer"
        else:
            advice = faults[0] if faults else "give tagwake a login with --docker-config or --pull-secrets"
        return RegistryError("unauthorized", f"{answered}; {advice}", reply.status)
