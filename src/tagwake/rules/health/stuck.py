"""A StatefulSet never replaces a pod that is not ready, so going back leaves its crashed pod until that is deleted."""

from collections.abc import Callable, Mapping

from tagwake.model.base import replace
from tagwake.model.entry import Entry
from tagwake.model.health import Health, HealthState, PodId
from tagwake.model.revision import Revision

_MOST = 10  # in one entry. The next look finds the rest


def with_stuck_pods(health: Health, entry: Entry, stuck: Mapping[PodId, Revision]) -> Health:
    """Names the stuck pods in a rollout's health: for the reactor to delete, or else for a person."""
    if health.state not in (HealthState.ROLLING, HealthState.FAILED) or health.blames_image:
        return health
    doomed = tuple(on_images(stuck, entry.is_rejected)[:_MOST]) if _may_delete(entry) else ()
    pod = doomed[0] if doomed else min(stuck)
    way_out = "tagwake deletes it" if doomed else f"run: {delete_command(entry, pod)}"
    advice = f"pod {pod.name} has other images and is not ready, so its StatefulSet will not replace it; {way_out}"
    reason = advice if health.state is HealthState.ROLLING else f"{health.reason}; {advice}"
    return replace(health, reason=reason, stuck_pods=doomed)


def on_images(stuck: Mapping[PodId, Revision], is_bad: Callable[[str], bool]) -> list[PodId]:
    """Return the stuck pods whose revision has a bad image."""
    return sorted(pod for pod, revision in stuck.items() if any(map(is_bad, revision.images.values())))


def pods_to_delete(entry: Entry) -> list[PodId]:
    """Return the pods for the reactor to delete. A record can name only those called after its own StatefulSet."""
    health, workload = entry.observed.health, entry.workload
    if not (health and health.stuck_pods and workload.kind.resource == "statefulsets.apps" and _may_delete(entry)):
        return []
    return [pod for pod in health.stuck_pods if pod.uid and pod.name.rpartition("-")[0] == workload.name]


def delete_command(entry: Entry, pod: PodId) -> str:
    """Return the command that deletes a stuck pod. If it waited, it could hang: one of that name comes at once."""
    return f"kubectl delete pod {pod.name} -n {entry.workload.namespace} --wait=false"


def _may_delete(entry: Entry) -> bool:
    rules = entry.asked.rules
    return rules is not None and rules.rolls_back and not entry.asked.paused
