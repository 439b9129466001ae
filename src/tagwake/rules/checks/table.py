"""Finds the check that a name in `verify` stands for."""

from typing import Any

from tagwake.errors import BadInput
from tagwake.model.checks import ALERTS, JOB_PREFIX, Checks
from tagwake.rules.checks import Check
from tagwake.rules.checks.alerts import AlertsCheck
from tagwake.rules.checks.job import JobCheck
from tagwake.rules.checks.query import QueryCheck


def check_named(name: str, checks: Checks) -> Check[Any, Any]:
    """Return a check, or raise BadInput with what the installation lacks for it."""
    if name.startswith(JOB_PREFIX):
        return JobCheck(name.removeprefix(JOB_PREFIX))
    if not checks.has_prometheus:
        raise BadInput("tagwake has no --prometheus URL (in the chart, settings.prometheus)")
    if name == ALERTS:
        return AlertsCheck(checks.alerts_interval)
    if name not in checks.queries:
        known = f"it has {', '.join(sorted(checks.queries)[:10])}" if checks.queries else "it has none"
        raise BadInput(f"--checks FILE (in the chart, checks) has no check of that name; {known}")
    return QueryCheck(checks.queries[name])
