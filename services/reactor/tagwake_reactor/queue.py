"""The keyed work queue.

A key is in one of three places. It is *waiting* from `add` until a worker's `get`, and further adds merge with that
one. It is *active* from `get` until `done`, so it is never in two workers; an add meanwhile makes it wait again
afterwards. Or it has a *timer*, because it failed or asked for a time, and then waits again when that fires or when
something changes, whichever is first. The queue holds no state of a workload: the worker looks that up.
"""

import asyncio
from collections import OrderedDict, deque
from collections.abc import Hashable
from typing import NamedTuple

from tagwake.model.base import Value
from tagwake.runtime.backoff import backoff
from tagwake.runtime.clock import Clock, Timer

FIRST_RETRY_SECONDS = 0.1
MAX_RETRY_SECONDS = 30.0
_ENTRIES, _TIMERS = "entries", "timers"


class Work(NamedTuple):
    """A key that a worker has taken."""

    key: str
    since: float  # when the first change that is still unhandled came, by the monotonic clock


class _Queued(Value):
    flow: Hashable
    since: float


class KeyedQueue:
    """Hands out keys from flows that take turns, so one change does not wait behind another tag's many followers."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._flows: OrderedDict[Hashable, OrderedDict[str, None]] = OrderedDict()
        self._waiting: dict[str, float] = {}  # since when
        self._active: dict[str, Work] = {}
        self._changed_meanwhile: dict[str, _Queued] = {}
        self._unfinished: dict[str, float] = {}  # since when
        self._getters: deque[asyncio.Future[None]] = deque()
        self._failures: dict[str, int] = {}
        self._timers: dict[str, Timer] = {}
        self.idle = asyncio.Event()
        self.idle.set()

    def __len__(self) -> int:
        return len(self._waiting)

    def add(self, key: str, flow: Hashable = _ENTRIES) -> None:
        """Queue a key in a flow, which names what caused the change: a tag, a fact, or by default an entry."""
        self._enqueue(key, _Queued(flow, self._clock.monotonic()))

    def add_later(self, key: str, seconds: float) -> None:
        self._cancel_timer(key)
        self._timers[key] = self._clock.call_later(seconds, lambda: self.add(key, _TIMERS))

    async def get(self) -> Work:
        """Wait for the next key, and make it active. The caller must call `done`."""
        while not self._waiting:
            self._flows.clear()
            self._getters.append(getter := asyncio.get_running_loop().create_future())
            await getter
        key = self._next_key()
        self._cancel_timer(key)
        since = self._waiting.pop(key)
        self._active[key] = Work(key, self._unfinished.pop(key, since))
        return self._active[key]

    def done(self, key: str, *, failed: bool = False, awaits_turn: bool = False, again_in: float | None = None) -> None:
        """End the work on a key, and set when it comes back.

        A key that failed comes back with backoff. That, and one that awaits a turn, keep their count of failures and
        their `since`.
        """
        work, failures = self._active.pop(key), self._failures.pop(key, 0)
        if failed:
            self._failures[key] = failures + 1
            again_in = max(again_in or 0, backoff(failures, FIRST_RETRY_SECONDS, MAX_RETRY_SECONDS))
        elif awaits_turn and failures:
            self._failures[key] = failures
        if failed or awaits_turn:
            self._unfinished[key] = work.since
        if again_in is not None:
            self.add_later(key, again_in)
        if meanwhile := self._changed_meanwhile.pop(key, None):
            self._enqueue(key, meanwhile)
        elif not (self._waiting or self._active):
            self.idle.set()

    def _enqueue(self, key: str, queued: _Queued) -> None:
        if key in self._active:
            self._changed_meanwhile.setdefault(key, queued)
            return
        self._waiting.setdefault(key, queued.since)
        if queued.flow not in self._flows:
            self._flows[queued.flow] = OrderedDict()
        self._flows[queued.flow][key] = None
        self.idle.clear()
        while self._getters:
            if not (getter := self._getters.popleft()).done():
                getter.set_result(None)
                break

    def _next_key(self) -> str:
        while True:
            flow, keys = self._flows.popitem(last=False)
            key, _ = keys.popitem(last=False)
            if keys:
                self._flows[flow] = keys
            if key in self._waiting:  # else another flow has already served it
                return key

    def _cancel_timer(self, key: str) -> None:
        if timer := self._timers.pop(key, None):
            timer.cancel()
