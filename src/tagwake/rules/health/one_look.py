"""Health from one look, for a command that has not watched the rollout."""

from collections.abc import Mapping
from datetime import datetime

from tagwake.model.base import replace
from tagwake.model.entry import Entry
from tagwake.model.health import Health, HealthState, PodId
from tagwake.model.revision import Revision
from tagwake.rules.health.case import Case, Look, settled_health
from tagwake.rules.health.progress import Progress


def judge_by_one_look(entry: Entry, look: Look, now: datetime, soaking: dict[str, Case] | None = None) -> Health:
    """Judge a rollout as the indexer would, by one look. Its deadline counts from its pods' last step forward.

    A caller that looks again passes the same `soaking`. Where pods cannot be read, each look would begin a soak anew.
    """
    soaking = {} if soaking is None else soaking
    case = soaking.pop(entry.key, None)
    if health := settled_health(entry):
        return health
    if case and entry.continues_rollout_of(case.entry):
        case.follow(entry)
        if case.health.state is HealthState.SOAKING:
            case.see_look(look, now)
    else:
        case = _case_after(entry, look, now)
    if case.health.state is HealthState.ROLLING and case.evidence and case.evidence.pods:
        pods = case.evidence.pods
        last_step = max(pod.ready_since or pod.last_step for pod in pods)
        case.trial = replace(case.trial, headway=replace(case.trial.headway, moved_at=last_step))
        case.see_look(look, now)
    if case.evidence is None and case.health.state in (HealthState.SOAKING, HealthState.HEALTHY):
        soaking[entry.key] = case
    return replace(case.health, holds_until=None)


def stuck_by_one_look(entry: Entry, look: Look, now: datetime) -> Mapping[PodId, Revision]:
    """Return the pods that a StatefulSet will not replace, each with its revision."""
    evidence = _case_after(entry, look, now).evidence
    return evidence.stuck if evidence else {}


def needs_a_look(entry: Entry, progress: Progress) -> bool:
    """Whether its health, or the images that serve, are still to be found out."""
    if entry.observed.health or settled_health(entry):
        return progress.may_have_pods and not progress.is_complete
    return progress.selector is not None


def _case_after(entry: Entry, look: Look, now: datetime) -> Case:
    """Open the trial that the indexer would keep, and give it this one look."""
    case = Case.open(entry, look.progress, now)
    case.see_look(look, now)
    return case
