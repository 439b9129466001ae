"""Health and the serving images from one look, for a command that has not watched the rollout."""

from collections.abc import Collection, Sequence
from datetime import datetime

from tagwake.model.entry import Entry
from tagwake.model.health import Health
from tagwake.model.pod import Pod
from tagwake.model.rollout import DEFAULT_RULES
from tagwake.model.status import Spec
from tagwake.model.value import replace
from tagwake.model.workload import Container, Workload
from tagwake.rules.health.pods import pods_of, read_signs
from tagwake.rules.health.progress import Progress, read_progress
from tagwake.rules.health.trial import after_look, begin
from tagwake.rules.health.trials import settled_health

_WITH_OWN_PODS = ("deployments.apps", "statefulsets.apps", "daemonsets.apps", "rollouts.argoproj.io")


def pods_matter(entry: Entry, workload: Workload) -> bool:
    """Not where the status alone says that all pods are ready with the wanted images."""
    progress = read_progress(entry.workload.kind, workload)
    return not progress.is_complete and _with_selector(entry, workload, progress).selector is not None


def own_pods(entry: Entry, workload: Workload, pods: Sequence[Pod]) -> list[Pod]:
    return pods_of(_with_selector(entry, workload, read_progress(entry.workload.kind, workload)), pods)


def health_at_a_glance(
    entry: Entry, workload: Workload, pods: Sequence[Pod] | None, lost_nodes: Collection[str], now: datetime
) -> Health:
    """The deadline counts from the pods' last step forward."""
    progress, rules = read_progress(entry.workload.kind, workload), entry.asked.rules or DEFAULT_RULES
    if health := settled_health(entry, progress):
        return health
    if pods is None or progress.selector is None:
        return begin(None, progress, rules, now).health
    signs = read_signs(entry, progress, pods, lost_nodes)
    return after_look(begin(None, progress, rules, min(signs.last_change or now, now)), signs, rules, now).health


def serving_images(entry: Entry, workload: Workload, pods: Sequence[Pod] | None) -> dict[Container, list[str]]:
    """What the ready pods run. Empty where that is not known."""
    containers = [trigger.container for trigger in entry.triggers if trigger.container]
    if read_progress(entry.workload.kind, workload).is_complete:
        return {each: [image] for each in containers if (image := entry.image(each))}
    if pods is None:
        return {}
    ready = [pod for pod in own_pods(entry, workload, pods) if pod.is_ready and not pod.has_ended]
    return {each: sorted({image for pod in ready if (image := pod.image(each))}) for each in containers}


def _with_selector(entry: Entry, workload: Workload, progress: Progress) -> Progress:
    """A rollout that proves nothing, or that its controller has not seen, still has pods that serve."""
    if entry.workload.kind.resource in _WITH_OWN_PODS and isinstance(workload.spec, Spec):
        return replace(progress, selector=workload.spec.selector)
    return progress
