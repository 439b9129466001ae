"""Limits the patches that each namespace has in flight. An admission webhook can hang for one and not for the next.

`--concurrency` slots are for *prompt* namespaces, and one alone may use them all. A namespace goes *silent* when it has
had no answer for twice as long as another's patch has since taken, or for far longer than is usual. Its calls then go
on in the side pool, without a slot, and it starts no more. While every slot is taken and nothing comes back, a
namespace with nothing in flight may start one call all the same: if that returns, it shows the others to be silent.

Each answer decides a namespace's pool. After a slow answer it has a small share of the side pool, which all slow and
silent namespaces have in common. After a quick failure it has the same share of a small pool for failing namespaces, so
that one refused workload does not put its neighbours behind calls that hang. One quick success ends both.
"""

import math
from collections import OrderedDict
from dataclasses import dataclass
from enum import IntEnum, auto

from tagwake.model.base import Value
from tagwake.runtime.clock import Clock

MOST_CALLS = 4  # times --concurrency, whatever happens
_SMALL_SHARE = 1 / 8
_FAILING_POOL = 1 / 4
_OVERTAKEN = 2  # times as long as another namespace's patch took
_SLOW = 4  # times as long as is usual
_NEVER_SLOW_SECONDS = 1.0
_WEIGHT = 1 / 8  # of each success, in what is usual
_FORGET_SECONDS = 600


class _Pool(IntEnum):
    SLOTS = auto()
    FAILING = auto()
    ASIDE = auto()


@dataclass(slots=True)
class _Calls:
    pool: _Pool
    count: int
    last_answer: float  # when the last answer came, or else the first call began


class _Trouble(Value):
    pool: _Pool
    time: float


class Shares:
    """Counts the calls in flight by namespace and pool, and remembers which namespaces were lately slow or failing."""

    def __init__(self, clock: Clock, concurrency: int) -> None:
        self._clock, self._slots = clock, concurrency
        self._small_share = math.ceil(concurrency * _SMALL_SHARE)
        self._responsive: OrderedDict[str, _Calls] = OrderedDict()  # the oldest answer first
        self._aside: dict[str, _Calls] = {}
        self._busy = dict.fromkeys(_Pool, 0)
        self._sizes = dict.fromkeys(_Pool, concurrency) | {_Pool.FAILING: math.ceil(concurrency * _FAILING_POOL)}
        self._troubles: OrderedDict[str, _Trouble] = OrderedDict()  # oldest first
        self._usual: float | None = None
        self._last_success, self._last_took = -math.inf, 0.0

    @property
    def in_slots(self) -> int:
        return self._busy[_Pool.SLOTS]

    def has_room(self) -> bool:
        """Whether all calls together are below their limit."""
        return sum(self._busy.values()) < self._slots * MOST_CALLS

    def may_start(self, namespace: str) -> bool:
        """Whether the namespace's share and its pool allow another call."""
        calls, trouble = self._calls(namespace), self._troubles.get(namespace)
        if calls and calls.count >= (self._small_share if trouble else self._slots):
            return False
        pool = self._pool_of(namespace)
        if calls and calls.pool is not pool:  # it is silent
            return False
        if trouble:
            return self._busy[pool] < self._sizes[pool]
        return self.in_slots < self._slots or (calls is None and self._oldest_answer() >= self._last_success)

    def is_troubled(self, namespace: str) -> bool:
        """Whether a namespace was lately slow or failing, or its calls are overdue.

        Being overtaken for a moment does not count.
        """
        calls = self._aside.get(namespace)
        is_overdue = calls is not None and self._clock.monotonic() - calls.last_answer >= self._slow_after()
        return is_overdue or namespace in self._troubles

    def begin(self, namespace: str) -> None:
        if calls := self._calls(namespace):
            calls.count += 1
            self._busy[calls.pool] += 1
        else:
            self._put(namespace, _Calls(self._pool_of(namespace), 1, self._clock.monotonic()))

    def end(self, namespace: str) -> None:
        calls = self._responsive.get(namespace) or self._aside[namespace]
        calls.count -= 1
        self._busy[calls.pool] -= 1
        if calls.count == 0:
            self._take_out(namespace)

    def answered(self, namespace: str, took: float, *, succeeded: bool) -> None:
        """Move a namespace to the pool that this answer earns it. Call it before that call's `end`."""
        now = self._clock.monotonic()
        if succeeded:
            self._usual = took if self._usual is None else self._usual + (took - self._usual) * _WEIGHT
            self._last_success, self._last_took = now, took
        self._troubles.pop(namespace, None)
        if (is_slow := took > self._slow_after()) or not succeeded:
            self._troubles[namespace] = _Trouble(_Pool.ASIDE if is_slow else _Pool.FAILING, now)
        while self._troubles and now - next(iter(self._troubles.values())).time > _FORGET_SECONDS:
            self._troubles.popitem(last=False)
        self._put(namespace, _Calls(self._pool_of(namespace), self._take_out(namespace).count, now))

    def set_the_silent_aside(self) -> None:
        """Move the calls of each silent namespace to the side pool, which frees their slots."""
        while self.next_silence() < self._clock.monotonic():
            namespace = next(iter(self._responsive))
            calls = self._take_out(namespace)
            self._put(namespace, _Calls(_Pool.ASIDE, calls.count, calls.last_answer))

    def next_silence(self) -> float:
        """Return when the next namespace will be silent, if no answer comes."""
        last_answer, patience = self._oldest_answer(), self._slow_after()
        if last_answer < self._last_success:
            patience = min(patience, self._last_took * _OVERTAKEN)
        return last_answer + patience

    def _calls(self, namespace: str) -> _Calls | None:
        return self._responsive.get(namespace) or self._aside.get(namespace)

    def _pool_of(self, namespace: str) -> _Pool:
        trouble = self._troubles.get(namespace)
        return trouble.pool if trouble else _Pool.SLOTS

    def _oldest_answer(self) -> float:
        return next(iter(self._responsive.values())).last_answer if self._responsive else math.inf

    def _slow_after(self) -> float:
        return max(_NEVER_SLOW_SECONDS, (self._usual or 0) * _SLOW)

    def _put(self, namespace: str, calls: _Calls) -> None:
        (self._aside if calls.pool is _Pool.ASIDE else self._responsive)[namespace] = calls
        self._busy[calls.pool] += calls.count

    def _take_out(self, namespace: str) -> _Calls:
        calls = self._responsive.pop(namespace, None) or self._aside.pop(namespace)
        self._busy[calls.pool] -= calls.count
        return calls
