"""Results as Kubernetes Events."""

from collections.abc import Iterator
from datetime import datetime

from tagwake.model.entry import Entry
from tagwake.model.names import STAMP
from tagwake.rules.deciding.event_reasons import ONLY_A_REACTOR_KNOWS, WAITS, EventReason, event_reason
from tagwake.rules.deciding.step import Patch
from tagwake.runtime.clock import Clock, Timer
from tagwake_reactor.result import Result
from tagwake_reactor.sinks.event_writer import EventWriter, Notice
from tagwake_reactor.sinks.news import Report
from tagwake_reactor.sinks.waits import LONG_WAIT_SECONDS


class EventSink:
    """Queues an Event for each patch, and for each new reason why a trigger does not act. A wait must last first."""

    def __init__(self, writer: EventWriter, clock: Clock) -> None:
        self._writer, self._clock = writer, clock
        self._waits: dict[str, Timer] = {}

    def __call__(self, report: Report) -> None:
        result, now = report.result, self._clock.now()
        if result.entry and result.applied:
            self._writer.put((result.key, now), list(_of_patch(result.entry, result.applied, now)))
        if not report.is_news:
            return
        if timer := self._waits.pop(result.key, None):
            timer.cancel()
        if report.waited < LONG_WAIT_SECONDS and any(each.reason in WAITS for each in result.decisions):
            self._writer.put(result.key, [])
            self._waits[result.key] = self._clock.call_later(
                LONG_WAIT_SECONDS - report.waited, lambda: self._tell(result, now)
            )
        else:
            self._tell(result, now)

    def _tell(self, result: Result, time: datetime) -> None:
        self._waits.pop(result.key, None)
        self._writer.put(result.key, list(_of_decisions(result, time)))


def _of_patch(entry: Entry, patch: Patch, now: datetime) -> Iterator[Notice]:
    workload, occasion = entry.workload, now.isoformat()
    listed = ", ".join(f"{change.container.label} to {change.image}" for change in patch.changes)
    if patch.set_back:
        advice = f"To keep another image, use {workload.command('rollback')} or {workload.command('pause')}"
        note = f"Someone changed a followed image. {advice}. Set {listed}"
        yield Notice(workload, EventReason.IMAGE_SET_BACK, note, now, occasion)
    else:
        note = f"Set {listed}. To undo it and hold: {workload.command('rollback')}"
        yield Notice(workload, EventReason.IMAGE_UPDATED, note, now, occasion)
    for problem in patch.write.skipped:
        yield Notice(workload, EventReason.OVERRIDE_SKIPPED, problem, now)


def _of_decisions(result: Result, now: datetime) -> Iterator[Notice]:
    if (entry := result.entry) is None:
        return
    for decision in result.decisions:
        if reason := event_reason(decision.reason):
            # `status` believes the latest of some Events, so each time is a new one. The rest are said once between
            # two patches, or a registry that flaps would fill the cluster with them.
            is_read_back = decision.reason in ONLY_A_REACTOR_KNOWS
            occasion = now.isoformat() if is_read_back else entry.verbatim.annotations.get(STAMP, "")
            label = decision.trigger.label
            note = f"{label}: {decision.message}" if label else decision.message
            yield Notice(entry.workload, reason, note, now, occasion, decision.why)
    if not entry.observed.ignored:
        for warning in entry.asked.warnings:
            yield Notice(entry.workload, EventReason.TRIGGER_SPELLING, warning, now)
