"""Results as metrics."""

from collections import Counter
from functools import partial

from tagwake.rules.deciding.reasons import State
from tagwake.runtime.metrics import PATCHES, REACTION, TRIGGERS
from tagwake_reactor.result import Attempt
from tagwake_reactor.sinks.news import Report


class MetricsSink:
    """Counts attempts as they come, and keeps the number of triggers in each state."""

    def __init__(self) -> None:
        self._states: Counter[State] = Counter()
        for state in State:
            TRIGGERS.labels(state).set_function(partial(self._states.__getitem__, state))
        for attempt in (Attempt.APPLIED, Attempt.FAILED):
            PATCHES.labels(attempt)

    def __call__(self, report: Report) -> None:
        for attempt in report.result.attempts:
            PATCHES.labels(attempt).inc()
        if report.result.applied:
            REACTION.observe(report.waited)
        if report.is_news:
            for state in report.states_before:
                self._states[state] -= 1
            for decision in report.result.decisions:
                self._states[decision.state] += 1
