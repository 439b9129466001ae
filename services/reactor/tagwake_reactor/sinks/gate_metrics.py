"""What gates hold, as metrics."""

from datetime import datetime
from functools import partial

from tagwake.rules.gates.table import GATE_NAMES, GateName
from tagwake.runtime.clock import Clock
from tagwake.runtime.metrics import GATE_WAIT, GATED_TRIGGERS
from tagwake_reactor.sinks.news import Report


class GateMetrics:
    """Keeps the triggers that each gate holds, and since when. One that several gates hold counts for each."""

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
