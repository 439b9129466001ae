"""One question's waiting: its place in a registry's queue, and what it does when the registry throttles it.

A question takes a turn for each try, always from the same place. Once it has waited too long it raises, unless its
caller would rather be told and wait on. A tag list that waits on loses none of its pages.
"""

import math
from collections.abc import Awaitable, Callable
from datetime import datetime

from tagwake.model.base import Value
from tagwake.registry.errors import RegistryError
from tagwake.registry.scheduler import Place, Scheduler, TooLate
from tagwake.registry.transport import Reply
from tagwake.registry.urgency import Priority
from tagwake.runtime.clock import Clock
from tagwake.runtime.metrics import REGISTRY_REQUESTS

StillWaiting = Callable[[RegistryError], Awaitable[None]]
_LONGEST_STEP_ASIDE = 30


class Patience(Value):
    """How long a caller lets one question be throttled, whom to tell instead of giving up, and how urgent it is."""

    seconds: float
    still_waiting: StillWaiting | None = None
    priority: Priority | None = None


class Question:
    """Tries until the registry does not throttle it, or the patience ends."""

    def __init__(self, host: str, scheduler: Scheduler, place: Place, patience: Patience, clock: Clock) -> None:
        self._host, self._scheduler, self._place, self._patience, self._clock = host, scheduler, place, patience, clock
        self._deadline = clock.monotonic() + patience.seconds
        self._strikes = 0

    async def ask(self, send: Callable[[], Awaitable[Reply]]) -> tuple[Reply, datetime]:
        """The answer, and when it was asked for."""
        while True:
            try:
                async with self._scheduler.turn(self._place, self._deadline, self._patience.priority) as era:
                    asked, reply = self._clock.now(), await send()
                    if not reply.is_throttled:
                        self._scheduler.passed(era)
                        return reply, asked
                    wait = self._scheduler.throttled(era, reply.retry_after, again=self._strikes > 0)
            except TooLate:
                await self._queued_for_long()
                continue
            # The registry may throttle only this question, which would otherwise stay in front of all the others.
            aside = min(2.0 ** min(self._strikes - 1, 10), _LONGEST_STEP_ASIDE) if self._strikes else 0
            await self.throttled_for(wait)
            if aside:
                await self._clock.sleep(min(wait + aside, self._longest_sleep()))

    async def throttled_for(self, wait: float) -> None:
        """Notes that this question itself was told to wait."""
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
