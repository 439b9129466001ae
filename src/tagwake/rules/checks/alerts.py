"""`alerts`: no Prometheus alert fires for the workload or its new pods."""

import json
import re
from collections.abc import Sequence
from datetime import timedelta

from tagwake.errors import quoted
from tagwake.model.checks import PromQuery, Reading, Result, Sample
from tagwake.rules.checks import Check, Subject

# Beside its kind's own, such as `deployment`, these labels name a workload.
_NAMING = ("workload", "service", "app", "app_kubernetes_io_name")
_NAMED = 3


class AlertsCheck(Check[PromQuery, Sequence[Sample]]):
    """It reads the series ALERTS, with one query for a whole namespace."""

    def __init__(self, interval: timedelta) -> None:
        self.interval = interval

    def question(self, subject: Subject) -> PromQuery:
        return PromQuery(_alerts_in(subject, "firing"))

    def read(self, subject: Subject, answer: Sequence[Sample]) -> Reading:
        return self.read_again(subject, answer, ())

    def question_before(self, subject: Subject) -> PromQuery:
        return PromQuery(_alerts_in(subject, "pending|firing"), subject.began_at)

    def read_again(self, subject: Subject, answer: Sequence[Sample], before: Sequence[Sample]) -> Reading:
        if not (firing := _names(subject, answer, subject.pods)):
            return Reading(Result.GOOD, "no alert")
        new = firing - _names(subject, before, subject.old_pods or None)
        names = ", ".join(quoted(name, 80)[1:-1] for name in sorted(new or firing)[:_NAMED])
        return Reading(Result.BAD, names, f"Prometheus fires {names}", was_bad_before=not new)


def _alerts_in(subject: Subject, states: str) -> str:
    """Return the query. Alerts of the two lowest severities call for no action, and often come with a start."""
    namespace = json.dumps(subject.entry.workload.namespace)
    return f'ALERTS{{namespace={namespace},alertstate=~"{states}",severity!~"info|none"}}'


def _names(subject: Subject, alerts: Sequence[Sample], pods: Sequence[str] | None) -> set[str]:
    """Return the names of the alerts that are about the workload, or these of its pods. None stands for them all."""
    workload, any_pod, own = subject.entry.workload, re.compile(subject.any_pod), set(pods or ())
    naming = (workload.kind.name.lower(), *_NAMING)

    def is_about_it(alert: Sample) -> bool:
        pod = alert.labels.get("pod", "")
        if pod in own or any_pod.fullmatch(pod):  # any other is an exporter's, such as kube-state-metrics
            return pods is None or pod in own
        return workload.name in map(alert.labels.get, naming)

    return {each.labels.get("alertname", "") for each in alerts if is_about_it(each)}
