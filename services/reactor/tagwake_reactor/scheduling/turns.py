"""Who may patch now: the line's order, under the namespaces' shares, Retry-After and `--max-patches-per-minute`.

No worker waits here. A key with a patch that is due calls `take`. If it cannot start, it stays in the line, and its
worker moves on. When its turn comes it is *called*: a slot is kept for it, and it is woken to `take` again.
From then until `leave` its turn is *under way*. One timer covers all that time alone changes, and each second
wakes the keys whose reason for waiting is no longer the one that they were told.
"""

import asyncio
import math
from collections.abc import Callable

from tagwake.rules.reasons import Reason, Why
from tagwake.runtime.clock import Clock, Timer
from tagwake_reactor.scheduling.order import Line, Place
from tagwake_reactor.scheduling.shares import Shares
from tagwake_reactor.scheduling.throttle import Throttle

_REVIEW_SECONDS = 1
_SHORTEST_TIMER_SECONDS = 0.001
_QUEUED, _PACED, _TROUBLED = Reason.QUEUED.format(), Reason.PACED.format(), Reason.NAMESPACE_TROUBLED.format()


class Turns:
    """Gives out turns to patch."""

    def __init__(self, clock: Clock, concurrency: int, per_minute: float, wake: Callable[[str], None]) -> None:
        """`wake` must soon bring that key back to `take` or `leave`."""
        self._clock, self._wake = clock, wake
        self._line, self._shares, self.throttle = Line(), Shares(clock, concurrency), Throttle(clock)
        self._gap = 60 / per_minute if per_minute else 0
        self._next_turn = self._next_review = clock.monotonic()
        self._told: dict[str, Why] = {}
        self._called: dict[str, str] = {}  # with its namespace
        self._under_way: dict[str, tuple[str, float]] = {}  # and since when
        self._timer: Timer | None = None
        self._timer_due = math.inf
        self.calm = asyncio.Event()  # no patch is under way, but for those of troubled namespaces
        self.calm.set()

    def __len__(self) -> int:
        return len(self._line)

    def take(self, key: str, place: Place) -> Why | None:
        """None if the key may patch now, and else why it waits."""
        if key in self._called and self.throttle.quiet_for(place.namespace):
            self._shares.end(self._called.pop(key))
        if key not in self._called:
            self._line.join(key, place)
            self._advance(asking=key)
        if key not in self._called:
            self._told[key] = why = self._why(place.namespace)
            return why
        now = self._clock.monotonic()
        self._under_way[key] = self._called.pop(key), now
        if self._gap:
            self._next_turn = now + self._gap
            self._set_timer(self._gap)
        return None

    def answered(self, key: str, *, succeeded: bool) -> None:
        """What came of the key's turn, if it had one."""
        if key in self._under_way:
            namespace, began = self._under_way[key]
            self._shares.answered(namespace, self._clock.monotonic() - began, succeeded=succeeded)
            if succeeded:
                self.throttle.succeeded(namespace)

    def leave(self, key: str) -> None:
        """Gives up whatever the key holds: a place in the line, a call or a turn."""
        self._line.leave(key)
        self._told.pop(key, None)
        if key in self._called or key in self._under_way:
            self._shares.end(self._called.pop(key) if key in self._called else self._under_way.pop(key)[0])
            self._advance()

    def _advance(self, asking: str | None = None) -> None:
        self._shares.set_the_silent_aside()
        opens_in = max(self.throttle.quiet_for(), self._next_turn - self._clock.monotonic())
        while opens_in <= 0 and self._has_room() and (following := self._line.pop(self._may_start)):
            key, place = following
            self._told.pop(key, None)
            self._called[key] = place.namespace
            self._shares.begin(place.namespace)
            if key != asking:
                self._wake(key)
        if self._shares.in_slots:
            self.calm.clear()
        else:
            self.calm.set()
        self._set_timer(opens_in)

    def _has_room(self) -> bool:
        # A paced turn counts from when it is taken, so that one which is not needed after all wastes none.
        return not (self._gap and self._called) and self._shares.has_room()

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
        if self._line:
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
        places = self._line.places
        reasons = {namespace: self._why(namespace) for namespace in {place.namespace for place in places.values()}}
        for key, told in self._told.items():
            if told != reasons[places[key].namespace]:
                self._wake(key)
