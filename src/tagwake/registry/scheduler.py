"""One registry's slots, queue and rate limit.

A request waits in `turn` until its pool has a free slot, the registry's limit allows a request, and no request that
could go is more urgent or has a lower position. It holds the slot for its block, in which it reports a 429 with
`throttled` or an answer with `passed`.

Each urgency has its own pool, so that a hook never waits for a poll's answer, and beside it a slow pool. A request that
hangs moves there, and its repository's requests follow until one of them is answered promptly. There is no task: turns
are granted when a request comes, goes, hangs or is promoted, and by one timer while the limit holds them back.
"""

import asyncio
import contextlib
import heapq
import math
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field
from enum import IntEnum
from functools import partial
from typing import NamedTuple

from tagwake.registry.ttl_cache import ONE_DAY, TtlCache
from tagwake.runtime.backoff import doubling
from tagwake.runtime.clock import Clock, Timer

CONCURRENCY = 4  # in each pool
HANGS_AFTER_SECONDS = 1
MAX_HANGING = 32  # in a slow pool; past that, a request that hangs keeps the slot that it has
STALLED_SECONDS = 120
_LONGEST_BACKOFF = 30
_LONGEST_GAP = 2  # between requests; a lower limit is met by backing off
_GAP_HALVES_IN = 60
_FORGET_AFTER = 600


class Urgency(IntEnum):
    """How soon a request is wanted. The lowest goes first."""

    HOOK = 0
    NEW_TRIGGER = 1
    ROUTINE = 2
    SIGNATURE = 3


@dataclass(eq=False, slots=True)
class Priority:
    """The urgency of a caller's requests, which can rise while they wait."""

    urgency: Urgency = Urgency.ROUTINE
    queued: list[Callable[[], None]] = field(default_factory=list)  # each moves one waiting request to its new pool

    def promote(self, urgency: Urgency) -> None:
        if urgency < self.urgency:
            self.urgency = urgency
            for move in self.queued:
                move()


class Position(NamedTuple):
    """A request's position in the queue. Within one urgency, the lowest goes first."""

    answered: float  # when this was last answered; minus infinity if never
    arrival: int
    repository: str = ""


class TooLate(Exception):
    """The registry's limit allows no turn before the deadline."""


@dataclass(order=True)
class _Waiter:
    position: Position
    deadline: float = field(compare=False)
    priority: Priority = field(compare=False)
    granted: asyncio.Future[bool] = field(compare=False)
    slot: "_Pool | None" = field(default=None, compare=False)


@dataclass(eq=False)
class _Pool:
    urgency: Urgency
    is_slow: bool
    waiting: list[_Waiter] = field(default_factory=list)  # a heap, which may still hold some that have gone
    running: int = 0


class Scheduler:
    """Grants turns by urgency and then by position, at the pace that the registry was seen to allow."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._pools = {(urgency, slow): _Pool(urgency, slow) for urgency in Urgency for slow in (False, True)}
        self._slow = TtlCache[bool](ONE_DAY, clock)  # by repository
        self._timer: Timer | None = None
        self._opens = -math.inf  # no turn is granted before
        self._epoch = 0  # ends at a 429; what was already sent says nothing new about the limit
        self._strikes = 0  # 429s in a row
        self._struck = -math.inf  # when the last such row began
        self._passed = 0  # answers since then
        self._gap = 0.0  # between turns, as it was then

    @property
    def stalled(self) -> bool:
        """Whether the registry has sent only 429s for a long time, or has asked for that much silence."""
        return self._strikes > 0 and self._opens - self._struck > STALLED_SECONDS

    @contextlib.asynccontextmanager
    async def turn(self, position: Position, deadline: float, priority: Priority | None = None) -> AsyncIterator[int]:
        """Wait for a slot, hold it for the block, and yield the epoch to give to `passed` or `throttled`.

        The deadline bounds waiting for the limit, but not for a slot.
        """
        if self._opens > max(deadline, self._clock.monotonic()):
            raise TooLate
        waiter = _Waiter(position, deadline, priority or Priority(), asyncio.get_running_loop().create_future())
        waiter.priority.queued.append(queue := partial(self._queue, waiter))
        queue()
        try:
            if not await waiter.granted:
                raise TooLate
            began = self._clock.monotonic()
            with contextlib.ExitStack() as stack:
                stack.callback(self._clock.call_later(HANGS_AFTER_SECONDS, partial(self._hangs, waiter)).cancel)
                yield self._epoch
            if self._clock.monotonic() - began < HANGS_AFTER_SECONDS and self._slow.get(position.repository, False):
                self._slow.put(position.repository, False)
        finally:
            waiter.priority.queued.remove(queue)
            if waiter.slot:
                waiter.slot.running -= 1
                self._grant()

    def passed(self, epoch: int) -> None:
        self._passed += 1
        if epoch == self._epoch:
            self._strikes = 0

    def throttled(self, epoch: int, retry_after: float | None, *, again: bool = False) -> float:
        """Note a 429, and return the seconds until the next turn.

        A request that is throttled `again` does not set the pace.
        """
        now = self._clock.monotonic()
        if epoch == self._epoch:
            if self._strikes == 0:
                if not again:
                    self._learn_pace(now - self._struck)
                self._struck, self._passed = now, 0
            self._epoch, self._strikes = self._epoch + 1, self._strikes + 1
        wait = max(1.0, retry_after or doubling(self._strikes - 1, 1, _LONGEST_BACKOFF))
        self._opens = max(self._opens, now + wait)
        self.close()
        return self._opens - now

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None

    def _learn_pace(self, span: float) -> None:
        # What got through from one row of 429s to the next is the limit. Stay a little under it.
        self._gap = min(1.1 * span / max(self._passed, 1), _LONGEST_GAP) if span < _FORGET_AFTER else 0

    def _queue(self, waiter: _Waiter) -> None:
        """Put a waiter in its pool.

        One that is promoted stays in its old pool too, and takes the first turn to come.
        """
        if not waiter.granted.done():
            is_slow = self._slow.get(waiter.position.repository, False)
            heapq.heappush(self._pools[waiter.priority.urgency, is_slow].waiting, waiter)
            self._grant()

    def _hangs(self, waiter: _Waiter) -> None:
        """Mark a request's repository as slow, and move the request to the slow pool to free its slot."""
        self._slow.put(waiter.position.repository, True)
        if (pool := waiter.slot) and (slow := self._pools[pool.urgency, True]).running < MAX_HANGING:
            pool.running -= 1
            slow.running += 1
            waiter.slot = slow
            self._grant()

    def _grant(self) -> None:
        now = self._clock.monotonic()
        while self._opens <= now and (pool := self._next_pool()):
            waiter = heapq.heappop(pool.waiting)
            if waiter.granted.done():
                continue
            if not pool.is_slow and self._slow.get(waiter.position.repository, False):
                heapq.heappush(self._pools[pool.urgency, True].waiting, waiter)
                continue
            waiter.granted.set_result(True)
            waiter.slot = pool
            pool.running += 1
            if (calm := now - self._struck) < _FORGET_AFTER:
                self._opens = now + self._gap * 0.5 ** (calm / _GAP_HALVES_IN)
        if self._opens > now and self._timer is None and any(pool.waiting for pool in self._pools.values()):
            self._timer = self._clock.call_later(self._opens - now, self._reopen)
            self._turn_away_the_late()

    def _next_pool(self) -> _Pool | None:
        free = (pool for pool in self._pools.values() if pool.waiting and pool.running < CONCURRENCY)
        return min(free, key=lambda pool: (pool.urgency, pool.waiting[0].position), default=None)

    def _turn_away_the_late(self) -> None:
        for pool in self._pools.values():
            for waiter in pool.waiting:
                if waiter.deadline < self._opens and not waiter.granted.done():
                    waiter.granted.set_result(False)
            pool.waiting = [waiter for waiter in pool.waiting if not waiter.granted.done()]
            heapq.heapify(pool.waiting)

    def _reopen(self) -> None:
        self._timer = None
        self._grant()
