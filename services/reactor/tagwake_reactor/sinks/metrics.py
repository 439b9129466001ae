"""Reports results as metrics."""

from collections import Counter
from datetime import datetime
from functools import partial

from tagwake.model.health import HealthState
from tagwake.rules.deciding.step import Purpose
from tagwake.rules.gates.table import GATE_NAMES, GateName
from tagwake.rules.reasons import State
from tagwake.runtime.clock import Clock
from tagwake.runtime.metrics import GATE_WAIT, GATED_TRIGGERS, PATCHES, REACTION, ROLLBACKS, TRIGGERS, WORKLOADS
from tagwake_reactor.result import Attempt
from tagwake_reactor.sinks.reporter import Report

_CAUSES = {Purpose.ROLLBACK: "failure", Purpose.GROUP_ROLLBACK: "group", Purpose.UNDO: "undo"}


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
        if report.is_changed:
            for state in report.states_before:
                self._states[state] -= 1
            for decision in report.result.decisions:
                self._states[decision.state] += 1


class GateMetrics:
    """Counts the triggers that each gate holds, and how long they have waited.

    One that several gates hold counts for each.
    """

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        # By workload, a time for each trigger. A rejected digest has none, since it is not waiting to roll.
        self._held: dict[GateName, dict[str, list[datetime | None]]] = {gate: {} for gate in GateName}
        self._workloads: set[str] = set()
        for gate in GateName:
            GATED_TRIGGERS.labels(gate).set_function(partial(self._count, gate))
            GATE_WAIT.labels(gate).set_function(partial(self._longest_wait, gate))

    def __call__(self, report: Report) -> None:
        key = report.result.key
        if key in self._workloads:
            self._workloads.remove(key)
            for workloads in self._held.values():
                workloads.pop(key, None)
        for decision in report.result.decisions:
            if gated := decision.gated:
                for gate in {GATE_NAMES[hold.why.reason] for hold in gated.holds}:
                    self._note(gate, key, gated.since)
            elif decision.reason in GATE_NAMES:
                self._note(GATE_NAMES[decision.reason], key, None)

    def _note(self, gate: GateName, key: str, since: datetime | None) -> None:
        self._workloads.add(key)
        self._held[gate].setdefault(key, []).append(since)

    def _count(self, gate: GateName) -> float:
        return sum(map(len, self._held[gate].values()))

    def _longest_wait(self, gate: GateName) -> float:
        now = self._clock.now()
        earliest = min((since for times in self._held[gate].values() for since in times if since), default=now)
        return max(0, (now - earliest).total_seconds())
