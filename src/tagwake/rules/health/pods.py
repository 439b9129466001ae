"""What a workload's pods show: whether its images crash, or something else is in the way."""

from collections.abc import Collection, Iterable, Iterator
from datetime import datetime

from tagwake.errors import quoted
from tagwake.model.entry import Entry
from tagwake.model.labels import fingerprint
from tagwake.model.pod import ContainerStatus, Pod
from tagwake.model.reference import same_image
from tagwake.model.value import Value
from tagwake.rules.health.progress import Progress

# A program that waits for its database may well crash twice.
_RESTARTS_IN_BACKOFF, _RESTARTS = 2, 3
_UNUSABLE = ("InvalidImageName", "ErrImageNeverPull")
_UNPULLED = ("ErrImagePull", "ImagePullBackOff")


class Signs(Value):
    """Each is a sentence about one pod, where some pod shows it."""

    crash: str | None = None
    crash_is_the_images: bool = False
    obstacle: str | None = None  # plainly not the image's doing
    not_ready: str | None = None  # a pod of these images, with no such excuse
    to_delete: str | None = None  # a pod of other images that a StatefulSet will never replace
    is_complete: bool = False  # but for pods on nodes that are lost
    last_change: datetime | None = None  # by the cluster's clocks, so it may only put a deadline off


def pods_of(progress: Progress, pods: Iterable[Pod]) -> list[Pod]:
    """A DaemonSet's include those that are being deleted, since on a lost node they never go, and none follows."""
    selector = progress.selector
    selected = (pod for pod in pods if selector and selector.selects(pod.metadata.labels or {}))
    return [pod for pod in selected if progress.runs_on_each_node or not pod.has_ended]


def read_signs(entry: Entry, progress: Progress, pods: Iterable[Pod], lost_nodes: Collection[str] = ()) -> Signs:
    own = sorted(pods_of(progress, pods), key=lambda pod: pod.metadata.name)
    counted = [pod for pod in own if pod.spec.node_name not in lost_nodes and not pod.has_ended]
    lost = {pod.spec.node_name for pod in own if pod.spec.node_name in lost_nodes}
    new = [pod for pod in counted if has_images(pod, entry)]
    troubled = [pod for pod in new if not pod.is_ready]

    crashes = [(pod, each) for pod in new for each in pod.statuses if _has_failed(each)]
    blamed = [(pod, each) for pod, each in crashes if _runs_followed_image(entry, each)]
    stuck = (pod for pod in counted if progress.replaces_in_order and not (pod.is_ready or has_images(pod, entry)))
    # Only a DaemonSet waits for a lost node. Other kinds get a new pod elsewhere.
    covers_all = (
        progress.runs_on_each_node and len(new) + len(lost) >= progress.desired and 0 < len(new) == len(counted)
    )
    return Signs(
        crash=next((_crash(pod, each) for pod, each in blamed or crashes), None),
        crash_is_the_images=bool(blamed),
        obstacle=next(filter(None, (_obstacle(pod) or _other_container(entry, pod) for pod in troubled)), None),
        not_ready=next(map(_not_ready, troubled), None),
        to_delete=next(map(_how_to_delete, stuck), None),
        is_complete=covers_all and bool(lost) and not troubled,
        last_change=max((time for pod in new for time in _changes(pod)), default=None),
    )


def has_images(pod: Pod, entry: Entry) -> bool:
    return all(_is_same(pod.image(container), image) for container, image in entry.observed.images.items())


def is_failing(pod: Pod) -> bool:
    return any(map(_has_failed, pod.statuses))


def _is_same(in_pod: str | None, wanted: str | None) -> bool:
    """A webhook may have pointed the pod at a mirror."""
    digits = fingerprint(wanted)
    return digits == fingerprint(in_pod) if digits else same_image(in_pod, wanted)


def _has_failed(status: ContainerStatus) -> bool:
    if status.waiting == "CrashLoopBackOff":
        return status.restart_count >= _RESTARTS_IN_BACKOFF
    return status.waiting in _UNUSABLE or (not status.ready and status.restart_count >= _RESTARTS)


def _runs_followed_image(entry: Entry, status: ContainerStatus) -> bool:
    """What an init container or a volume brings can crash any container. Only a volume can fail another's pull."""
    shared = ("volumes",) if status.waiting in (*_UNUSABLE, *_UNPULLED) else ("volumes", "initContainers")
    return any(each.name == status.name or each.group in shared for each in entry.observed.images)


def _crash(pod: Pod, status: ContainerStatus) -> str:
    what = f"cannot start ({status.waiting})" if status.waiting in _UNUSABLE else "crash-loops"
    return f"container {status.name} of pod {pod.metadata.name} {what}"


def _obstacle(pod: Pod) -> str | None:
    name, reasons = pod.metadata.name, {each.waiting for each in pod.statuses}
    if not pod.spec.node_name:
        return f"pod {name} cannot be scheduled"
    if "CreateContainerConfigError" in reasons:
        return f"pod {name} lacks a ConfigMap, a Secret or a key (CreateContainerConfigError)"
    if reasons <= {"ContainerCreating", "PodInitializing"}:
        return f"no container of pod {name} has started, as when a volume cannot be mounted or its node is away"
    if pod.condition("ContainersReady").status == "True":
        return f"the containers of pod {name} are ready, but its node or a readiness gate is not"
    return None


def _other_container(entry: Entry, pod: Pod) -> str | None:
    """Such as a sidecar that cannot be pulled, or an init container that waits for a database."""
    unready = [each for each in pod.statuses if not each.ready and each.waiting != "PodInitializing"]
    others = [each for each in unready if not _runs_followed_image(entry, each)]
    for status in others:
        if status.waiting in _UNPULLED or others == unready:
            what = "cannot be pulled" if status.waiting in _UNPULLED else "is not ready"
            return f"container {status.name} of pod {pod.metadata.name}, whose image is not followed, {what}"
    return None


def _not_ready(pod: Pod) -> str:
    reason = next((each.waiting for each in pod.statuses if each.waiting in _UNPULLED), None)
    return f"pod {pod.metadata.name} " + (f"cannot pull an image ({quoted(reason)})" if reason else "is not ready")


def _how_to_delete(pod: Pod) -> str:
    """Left to wait, kubectl can hang for good, since a pod of the same name comes at once."""
    name = pod.metadata.name
    return (
        f"pod {name} has other images and is not ready, so its StatefulSet will not replace it; "
        f"run: kubectl delete pod {name} -n {pod.metadata.namespace} --wait=false"
    )


def _changes(pod: Pod) -> Iterator[datetime]:
    """Steps forward only: a restart or a lost readiness is none."""
    for condition in pod.status.conditions or ():
        if condition.last_transition_time and (condition.status == "True" or condition.type == "PodScheduled"):
            yield condition.last_transition_time
    for status in pod.statuses:
        if status.restart_count == 0 and status.state.running and status.state.running.started_at:
            yield status.state.running.started_at
