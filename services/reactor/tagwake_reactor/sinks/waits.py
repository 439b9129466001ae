"""Waiting patches as log lines: one for a cause or a namespace, however many wait, and none for a short wait."""

from dataclasses import dataclass, field

import structlog

from tagwake.rules.events import WAITS
from tagwake.rules.reasons import BaseReason, Reason, Why
from tagwake.runtime.clock import Clock, Timer
from tagwake_reactor.sinks.news import Report

LONG_WAIT_SECONDS = 5
_REMIND_SECONDS = 300
_OF_A_NAMESPACE = (Reason.NAMESPACE_THROTTLED, Reason.NAMESPACE_TROUBLED)
_AS_CONFIGURED = (Reason.QUEUED, Reason.PACED)

_Cause = tuple[BaseReason, str | None]

log = structlog.get_logger()


@dataclass(slots=True)
class _Group:
    why: Why
    timer: Timer
    keys: set[str] = field(default_factory=set)


class WaitLog:
    """Keeps who waits for what, and tells of each cause that lasts."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._causes: dict[str, _Cause] = {}
        self._groups: dict[_Cause, _Group] = {}

    def __call__(self, report: Report) -> None:
        if not report.is_news:
            return
        result = report.result
        self._leave(result.key)
        why = next((each.why for each in result.decisions if each.reason in WAITS), None)
        if why and result.entry:
            cause = why.reason, result.entry.workload.namespace if why.reason in _OF_A_NAMESPACE else None
            if cause not in self._groups:
                self._groups[cause] = _Group(why, self._tell_in(LONG_WAIT_SECONDS, cause))
            self._causes[result.key] = cause
            self._groups[cause].keys.add(result.key)

    def _leave(self, key: str) -> None:
        if cause := self._causes.pop(key, None):
            group = self._groups[cause]
            group.keys.remove(key)
            if not group.keys:
                self._groups.pop(cause).timer.cancel()

    def _tell_in(self, seconds: float, cause: _Cause) -> Timer:
        return self._clock.call_later(seconds, lambda: self._tell(cause))

    def _tell(self, cause: _Cause) -> None:
        (reason, namespace), group = cause, self._groups[cause]
        write = log.info if reason in _AS_CONFIGURED else log.warning
        where = {"namespace": namespace} if namespace else {}
        write("patches wait", **where, workloads=len(group.keys), reason=group.why.message)
        group.timer = self._tell_in(_REMIND_SECONDS, cause)
