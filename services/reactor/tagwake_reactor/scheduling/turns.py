"""Gives out turns to patch: in the queue's order, under the shares, Retry-After and `--max-patches-per-minute`.

No worker waits here. A key with a patch that is due calls `take`. If it cannot start, it stays in the queue, and its
worker moves on. When its turn comes a slot is *reserved* for it, and it is woken to `take` again. From then until
`leave` it is *in flight*. One timer covers all that time alone changes, and each second wakes the keys whose reason for
waiting has changed.
"""

import asyncio
import math
from collections.abc import Callable

from tagwake.rules.reasons import Reason, Why
from tagwake.runtime.clock import Clock, Timer
from tagwake_reactor.scheduling.order import Flow, PatchQueue
from tagwake_reactor.scheduling.shares import Shares
from tagwake_reactor.scheduling.throttle import Throttle

_REVIEW_SECONDS = 1
_SHORTEST_TIMER_SECONDS = 0.001
_QUEUED, _PACED, _TROUBLED = Reason.QUEUED.format(), Reason.PACED.format(), Reason.NAMESPACE_TROUBLED.format()


class Turns:
    """The keys that wait to patch, have a slot reserved, or are in flight."""

    def __init__(self, clock: Clock, concurrency: int, per_minute: float, wake: Callable[[str], None]) -> None:
        """`wake` must soon bring that key back to `take` or `leave`."""
        self._clock, self._wake = clock, wake
        self._queue, self._shares, self.throttle = PatchQueue(), Shares(clock, concurrency), Throttle(clock)
        self._gap = 60 / per_minute if per_minute else 0
        self._next_turn = self._next_review = clock.monotonic()
        self._reasons: dict[str, Why] = {}
        self._reserved: dict[str, str] = {}  # with its namespace
        self._in_flight: dict[str, tuple[str, float]] = {}  # and since when
        self._timer: Timer | None = None
        self._timer_due = math.inf
        self.slots_empty = asyncio.Event()  # no patch is under way, but for those of troubled namespaces
        self.slots_empty.set()

    def __len__(self) -> int:
        return len(self._queue)

    def take(self, key: str, flow: Flow) -> Why | None:
        """Ask for a turn. Return None if the key may patch now, and otherwise why it waits."""
        if key in self._reserved and self.throttle.quiet_for(flow.namespace):
            self._shares.end(self._reserved.pop(key))
        if key not in self._reserved:
            self._queue.add(key, flow)
            self._advance(caller=key)
        if key not in self._reserved:
            self._reasons[key] = why = self._why(flow.namespace)
            return why
        now = self._clock.monotonic()
        self._in_flight[key] = self._reserved.pop(key), now
        if self._gap:
            self._next_turn = now + self._gap
            self._set_timer(self._gap)
        return None

    def answered(self, key: str, *, succeeded: bool) -> None:
        """Note the answer to a key's patch, if it had a turn."""
        if key in self._in_flight:
            namespace, began = self._in_flight[key]
            self._shares.answered(namespace, self._clock.monotonic() - began, succeeded=succeeded)
            if succeeded:
                self.throttle.succeeded(namespace)

    def leave(self, key: str) -> None:
        """Give up whatever the key holds: a position in the queue, a reserved slot or a turn."""
        self._queue.remove(key)
        self._reasons.pop(key, None)
        if key in self._reserved or key in self._in_flight:
            self._shares.end(self._reserved.pop(key) if key in self._reserved else self._in_flight.pop(key)[0])
            self._advance()

    def _advance(self, caller: str | None = None) -> None:
        """Reserve slots for as many queued keys as may start, and wake each of them but the caller."""
        self._shares.set_the_silent_aside()
        opens_in = max(self.throttle.quiet_for(), self._next_turn - self._clock.monotonic())
        while opens_in <= 0 and self._has_room() and (granted := self._queue.pop(self._may_start)):
            key, flow = granted
            self._reasons.pop(key, None)
            self._reserved[key] = flow.namespace
            self._shares.begin(flow.namespace)
            if key != caller:
                self._wake(key)
        if self._shares.in_slots:
            self.slots_empty.clear()
        else:
            self.slots_empty.set()
        self._set_timer(opens_in)

    def _has_room(self) -> bool:
        # A paced turn counts from when it is taken, so that one which is not needed after all wastes none.
        return not (self._gap and self._reserved) and self._shares.has_room()

    def _may_start(self, namespace: str) -> bool:
        return self._shares.may_start(namespace) and not self.throttle.quiet_for(namespace)

    def _why(self, namespace: str) -> Why:
        if throttled := self.throttle.why(namespace):
            return throttled
        if self._shares.is_troubled(namespace):
            return _TROUBLED
        return _PACED if self._gap else _QUEUED

    def _set_timer(self, opens_in: float) -> None:
        now, due = self._clock.monotonic(), self._shares.next_silence()
        if self._queue:
            # The review also finds a namespace whose own Retry-After has passed.
            due = min(due, self._next_review, now + opens_in if opens_in > 0 else math.inf)
        if due < self._timer_due:
            if self._timer:
                self._timer.cancel()
            self._timer_due = due
            self._timer = self._clock.call_later(max(due - now, _SHORTEST_TIMER_SECONDS), self._time_has_passed)

    def _time_has_passed(self) -> None:
        self._timer, self._timer_due = None, math.inf
        is_review = self._clock.monotonic() >= self._next_review
        if is_review:
            self._next_review = self._clock.monotonic() + _REVIEW_SECONDS
        self._advance()
        if is_review:
            self._review()

    def _review(self) -> None:
        """Wake the queued keys whose reason for waiting has changed, so that they report the new one."""
        flows = self._queue.flows
        reasons = {namespace: self._why(namespace) for namespace in {flow.namespace for flow in flows.values()}}
        for key, reported in self._reasons.items():
            if reported != reasons[flows[key].namespace]:
                self._wake(key)
