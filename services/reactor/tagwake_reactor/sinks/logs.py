"""Reports results as log lines."""

from dataclasses import dataclass, field

import structlog

from tagwake.model.health import HealthState
from tagwake.rules.deciding.step import Purpose, Update
from tagwake.rules.events import WAITS
from tagwake.rules.reasons import BaseReason, Reason, State, Why
from tagwake.rules.recovery.on_failure import why_it_stays
from tagwake.runtime.clock import Clock, Timer
from tagwake_reactor.sinks.reporter import LONG_WAIT_SECONDS, Report

_NEEDS_A_PERSON = (
    State.REFUSED,
    State.REGISTRY_ERROR,
    State.BROKEN,
    State.HELD,
    State.FAILING,
    State.CONTESTED,
    State.EXPOSED,
)
_DONE = {
    Purpose.RELEASE: "patched",
    Purpose.SET_BACK: "set back",
    Purpose.ROLLBACK: "rolled back",
    Purpose.GROUP_ROLLBACK: "went back with its group",
    Purpose.GROUP: "noted where its group stands",
    Purpose.UNDO: "kept an undo",
    Purpose.APPROVAL: "noted an approval",
    Purpose.PROOF: "noted as healthy",
    Purpose.RESTORE: "put back what it had lost",
    Purpose.RULES: "noted its rules",
    Purpose.ARRIVAL: "noted what Git has brought",
    Purpose.DECLINED: "rejected what was declined in Git",
    Purpose.UNSTICK: "patched to what Git says",
}

_REMIND_SECONDS = 300
_OF_A_NAMESPACE = (Reason.NAMESPACE_THROTTLED, Reason.NAMESPACE_TROUBLED)
_AS_CONFIGURED = (Reason.QUEUED, Reason.PACED)

_Cause = tuple[BaseReason, str | None]

log = structlog.get_logger()


def write_log(report: Report) -> None:
    """Log what was patched or deleted, a rollout that has failed, and each new reason why a trigger does not act."""
    result = report.result
    if update := result.update:
        _log_update(report, update)
    for name in result.deleted_pods:
        log.info("deleted a stuck pod", workload=result.key, pod=name)
    if result.undeleted_pod:
        log.warning("cannot delete a stuck pod", workload=result.key, cause=result.undeleted_pod)
    health = report.health
    if result.entry and health and health != report.health_before and health.state is HealthState.FAILED:
        log.warning("rollout failed", workload=result.key, reason=health.reason, stays=why_it_stays(result.entry))
    if not (report.is_changed and result.entry):
        return
    for each in result.decisions:
        if each.state is not State.CURRENT and each.reason not in WAITS:  # those share a line, in WaitLog
            # Waiting for an answer is how every start begins.
            write = log.warning if each.state in _NEEDS_A_PERSON else log.info
            write = log.debug if each.state is State.WAITING or each.reason is Reason.PROPOSED else write
            write(
                "not changed", workload=result.key, container=each.trigger.label, state=each.state, reason=each.message
            )
    if not (result.entry.observed.ignored or result.awaits_turn):
        for warning in result.entry.asked.warnings:
            log.warning("read as meant", workload=result.key, reason=warning)


def _log_update(report: Report, update: Update) -> None:
    result, details = report.result, dict[str, object]()
    if update.edit.verdicts:
        details["approved" if update.purpose is Purpose.APPROVAL else "rejected"] = list(update.edit.verdicts)
    if update.purpose is Purpose.ROLLBACK and result.patched and result.patched.observed.health:
        details["reason"] = result.patched.observed.health.reason
    write = log.warning if update.purpose is Purpose.ROLLBACK else log.info
    images = {change.container.label: change.image for change in update.changes}
    done, undone = ("proposed", "would propose") if update.proposes else (_DONE[update.purpose], "would patch")
    write(done if result.applied else undone, workload=result.key, images=images, **details)
    for problem in result.skipped:
        log.warning("override skipped", workload=result.key, reason=problem)


@dataclass(slots=True)
class _Group:
    why: Why
    timer: Timer
    keys: set[str] = field(default_factory=set)


class WaitLog:
    """Logs waiting patches: one line for a cause or a namespace, however many wait, and none for a short wait."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._causes: dict[str, _Cause] = {}
        self._groups: dict[_Cause, _Group] = {}

    def __call__(self, report: Report) -> None:
        if not report.is_changed:
            return
        result = report.result
        self._leave(result.key)
        why = next((each.why for each in result.decisions if each.reason in WAITS), None)
        if why and result.entry:
            cause = why.reason, result.entry.workload.namespace if why.reason in _OF_A_NAMESPACE else None
            if cause not in self._groups:
                self._groups[cause] = _Group(why, self._log_after(LONG_WAIT_SECONDS, cause))
            self._causes[result.key] = cause
            self._groups[cause].keys.add(result.key)

    def _leave(self, key: str) -> None:
        if cause := self._causes.pop(key, None):
            group = self._groups[cause]
            group.keys.remove(key)
            if not group.keys:
                self._groups.pop(cause).timer.cancel()

    def _log_after(self, seconds: float, cause: _Cause) -> Timer:
        return self._clock.call_later(seconds, lambda: self._log(cause))

    def _log(self, cause: _Cause) -> None:
        (reason, namespace), group = cause, self._groups[cause]
        write = log.info if reason in _AS_CONFIGURED else log.warning
        where = {"namespace": namespace} if namespace else {}
        write("patches wait", **where, workloads=len(group.keys), reason=group.why.message)
        group.timer = self._log_after(_REMIND_SECONDS, cause)
