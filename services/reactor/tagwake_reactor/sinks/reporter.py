"""Hands each result to the sinks, and marks those that differ from the last, so that each thing is reported once."""

from collections.abc import Callable

from tagwake.model.base import Value
from tagwake.model.health import Health
from tagwake.rules.reasons import Reason, State
from tagwake.runtime.clock import Clock, Timer
from tagwake_reactor.result import Result

LONG_WAIT_SECONDS = 5
_HOLD_SECONDS = 4  # less than it takes a wait to earn an Event


class Report(Value):
    """A result, beside what was last reported of its workload."""

    result: Result
    is_changed: bool  # its decisions differ from the last ones
    states_before: tuple[State, ...]
    health_before: Health | None
    waited: float  # seconds, since the change behind it reached this reactor

    @property
    def health(self) -> Health | None:
        return self.result.entry.observed.health if self.result.entry else None


Sink = Callable[[Report], None]


class _Reported(Value):
    states: tuple[State, ...] = ()
    fingerprint: int = 0  # of the words, which would take too much memory
    health: Health | None = None


_NOTHING = _Reported()


class Reporter:
    """Hands each result to every sink.

    Most keys of a rollout are queued for a moment, so that is reported only later.
    """

    def __init__(self, sinks: list[Sink], clock: Clock) -> None:
        self._sinks, self._clock = sinks, clock
        self._held: dict[str, tuple[Result, float]] = {}
        self._timer: Timer | None = None
        self._reported: dict[str, _Reported] = {}

    def emit(self, result: Result, since: float) -> None:
        """Report a result. `since` is when the change behind it came, by the monotonic clock."""
        if (
            result.awaits_turn
            and not result.attempts
            and any(each.reason is Reason.QUEUED for each in result.decisions)
        ):
            self._held[result.key] = result, since
            self._timer = self._timer or self._clock.call_later(_HOLD_SECONDS, self._report_held)
        else:
            self._held.pop(result.key, None)
            self._report(result, since)

    def _report_held(self) -> None:
        held, self._held, self._timer = self._held, {}, None
        for result, since in held.values():
            self._report(result, since)

    def _report(self, result: Result, since: float) -> None:
        before, current = self._reported.pop(result.key, _NOTHING), _NOTHING
        if entry := result.entry:
            words = (entry.workload.uid, entry.asked.warnings, *(each.message for each in result.decisions))
            states = tuple(each.state for each in result.decisions)
            self._reported[result.key] = current = _Reported(states, hash(words), entry.observed.health)
        is_changed = (current.states, current.fingerprint) != (before.states, before.fingerprint)
        report = Report(result, is_changed, before.states, before.health, self._clock.monotonic() - since)
        for sink in self._sinks:
            sink(report)
