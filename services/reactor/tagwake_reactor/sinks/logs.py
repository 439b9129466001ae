"""Results as log lines."""

import structlog

from tagwake.rules.deciding.event_reasons import WAITS
from tagwake.rules.deciding.reasons import State
from tagwake_reactor.sinks.news import Report

_NEEDS_A_PERSON = (State.REFUSED, State.REGISTRY_ERROR, State.BROKEN, State.HELD, State.FAILING, State.CONTESTED)

log = structlog.get_logger()


def write_log(report: Report) -> None:
    result = report.result
    if patch := result.patch:
        what = "would patch" if not result.applied else "set back" if patch.set_back else "patched"
        log.info(what, workload=result.key, images={change.container.label: change.image for change in patch.changes})
        for problem in patch.write.skipped:
            log.warning("override skipped", workload=result.key, reason=problem)
    if not (report.is_news and result.entry):
        return
    for each in result.decisions:
        if each.state is not State.CURRENT and each.reason not in WAITS:  # those share a line, in waits.py
            # Waiting for an answer is how every start begins.
            write = log.warning if each.state in _NEEDS_A_PERSON else log.info
            write = log.debug if each.state is State.WAITING else write
            write(
                "not changed", workload=result.key, container=each.trigger.label, state=each.state, reason=each.message
            )
    if not (result.entry.observed.ignored or result.in_line):
        for warning in result.entry.asked.warnings:
            log.warning("read as meant", workload=result.key, reason=warning)
