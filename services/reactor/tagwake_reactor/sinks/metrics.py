"""Results as metrics."""

from collections import Counter
from functools import partial

from tagwake.model.health import HealthState
from tagwake.rules.deciding.step import Purpose
from tagwake.rules.reasons import State
from tagwake.runtime.metrics import PATCHES, REACTION, ROLLBACKS, TRIGGERS, WORKLOADS
from tagwake_reactor.result import Attempt
from tagwake_reactor.sinks.news import Report

_CAUSES = {Purpose.ROLLBACK: "failure", Purpose.UNDO: "undo"}


class MetricsSink:
    """Counts attempts as they come, and keeps the number of triggers in each state, and of workloads in each health."""

    def __init__(self) -> None:
        self._states: Counter[State] = Counter()
        for state in State:
            TRIGGERS.labels(state).set_function(partial(self._states.__getitem__, state))
        self._healths: Counter[HealthState] = Counter()
        for health in HealthState:
            WORKLOADS.labels(health).set_function(partial(self._healths.__getitem__, health))
        for cause in _CAUSES.values():
            ROLLBACKS.labels(cause)
        for attempt in (Attempt.APPLIED, Attempt.FAILED):
            PATCHES.labels(attempt)

    def __call__(self, report: Report) -> None:
        for attempt in report.result.attempts:
            PATCHES.labels(attempt).inc()
        if patch := report.result.applied:
            if patch.changes:
                REACTION.observe(report.waited)
            if patch.purpose in _CAUSES and (patch.changes or patch.edit.verdicts):
                ROLLBACKS.labels(_CAUSES[patch.purpose]).inc()
        if report.health_before:
            self._healths[report.health_before.state] -= 1
        if report.health:
            self._healths[report.health.state] += 1
        if report.is_news:
            for state in report.states_before:
                self._states[state] -= 1
            for decision in report.result.decisions:
                self._states[decision.state] += 1
