"""What the kubelet's words about one pod mean: how often it has crashed, and whether its trouble is the image's."""

import re

from tagwake.errors import quoted
from tagwake.model.base import Value
from tagwake.model.entry import Entry
from tagwake.model.pod import ContainerStatus, Pod

_UNUSABLE = ("InvalidImageName", "ErrImageNeverPull")
_UNPULLED = ("ErrImagePull", "ImagePullBackOff")
_UNCREATED = ("CreateContainerConfigError", "CreateContainerError")
_UNSTARTED = ("ContainerCreating", "PodInitializing")

# The phrases of the kubelet, containerd and CRI-O that put a fault down to the image. Any other is no evidence.
_BAD_IMAGE = re.compile(
    r"runAsNonRoot and image|no (?:users|groups) found|unable to find (?:user|group)|/etc/(?:passwd|group)"
    r"|no command specified"
)
_NO_SUCH_IMAGE = re.compile(
    r": not found|manifest unknown|no match for platform|no matching manifest|no image found in"
)
_OWN_LIMIT = re.compile(r"exceeded its local ephemeral storage limit|exceeds the (?:total )?limit")
_QUERY = re.compile(r"\?[^\s\"]+")  # a blob's URL may be signed
_MESSAGE_CHARACTERS = 400


class Finding(Value):
    """A sentence about what is wrong, and whether that is evidence against the image."""

    text: str
    blames_image: bool = False
    containers: tuple[str, ...] = ()  # the names of those that it is about


def crash_count(pod: Pod) -> int:
    """Counts the crashes of the container that has had most. One that has yet to be restarted counts too."""
    return max((_crashes(pod, each) for each in pod.statuses), default=0)


def crash(entry: Entry, pod: Pod) -> Finding | None:
    """Describes the container that has crashed most, and a followed one among equals."""
    worst = max(pod.statuses, key=lambda each: (_crashes(pod, each), _runs_followed_image(entry, each)), default=None)
    if worst is None or not _crashes(pod, worst):
        return None
    words = ""
    if worst.waiting == "RunContainerError":
        words = _kubelets_words(worst)
    elif run := worst.last_exit:
        words = f" ({quoted(run.reason or '', 40)[1:-1]}, exit code {run.exit_code})"
    return Finding(f"{_named(pod, worst)} crash-loops{words}", _runs_followed_image(entry, worst), (worst.name,))


def cannot_start(entry: Entry, pod: Pod) -> Finding | None:
    """Describes a container that no retry will start."""
    found = [
        Finding(
            f"{_named(pod, each)} cannot start{_kubelets_words(each)}", _runs_followed_image(entry, each), (each.name,)
        )
        for each in pod.statuses
        if _is_hopeless(each)
    ]
    return max(found, key=lambda each: each.blames_image, default=None)


def has_failed(pod: Pod) -> bool:
    """Whether it is down, and has crashed or cannot start."""
    return not pod.is_ready and (crash_count(pod) > 0 or any(map(_is_hopeless, pod.statuses)))


def eviction(pod: Pod) -> Finding | None:
    """Describes an eviction for the pod's own limit. A drain or a node's pressure is none."""
    name, message = pod.metadata.name, pod.status.message or ""
    if pod.status.reason == "Evicted" and _OWN_LIMIT.search(message):
        return Finding(f"pod {name} was evicted ({quoted(message.strip(), _MESSAGE_CHARACTERS)})", True)
    # If its program exits with 0 when told to stop, the kubelet gives no reason. Every other end of a workload's pod
    # shows as a deletion or a DisruptionTarget.
    has_cause = (
        pod.status.reason or pod.metadata.deletion_timestamp or pod.condition("DisruptionTarget").status == "True"
    )
    if pod.status.phase == "Succeeded" and not has_cause:
        return Finding(f"pod {name} was ended by its kubelet, as when it is evicted for its own disk limit", True)
    return None


def why_not_ready(entry: Entry, pod: Pod, earlier: Finding | None = None) -> Finding:
    """Describe why a pod is not ready.

    `earlier` is what this gave before, for an older kubelet, whose back-off does not repeat the pull's error.
    """
    name = pod.metadata.name
    if not pod.spec.node_name:
        return Finding(f"pod {name} cannot be scheduled")
    if found := cannot_start(entry, pod):
        return found
    for status in pod.statuses:
        if status.waiting in _UNCREATED:
            return Finding(f"{_named(pod, status)} cannot be created{_kubelets_words(status)}")
    if pulls := [_failed_pull(entry, pod, each, earlier) for each in pod.statuses if each.waiting in _UNPULLED]:
        return min(pulls, key=lambda each: each.blames_image)
    if all(each.waiting in _UNSTARTED for each in pod.statuses):
        return Finding(
            f"no container of pod {name} has started, as when a volume cannot be mounted or its node is away"
        )
    if pod.condition("ContainersReady").status == "True":
        return Finding(f"the containers of pod {name} are ready, but its node or a readiness gate is not")
    unready = [each for each in pod.statuses if not each.ready and each.waiting != "PodInitializing"]
    if unready and not any(_runs_followed_image(entry, each) for each in unready):
        return Finding(f"{_named(pod, unready[0])}, whose image is not followed, is not ready")
    return Finding(f"pod {name} is not ready", True, tuple(each.name for each in unready))


def telling_phrase(message: str) -> str | None:
    """Return the part of a kubelet's message that a verdict rests on."""
    found = _BAD_IMAGE.search(message) or _NO_SUCH_IMAGE.search(message) or _OWN_LIMIT.search(message)
    return found[0] if found else None


def _crashes(pod: Pod, status: ContainerStatus) -> int:
    if ended := status.state.terminated:
        is_down = ended.exit_code != 0 or status not in (pod.status.init_container_statuses or ())
    else:
        is_down = status.waiting in ("CrashLoopBackOff", "RunContainerError")
    return status.restart_count + is_down


def _is_hopeless(status: ContainerStatus) -> bool:
    return status.waiting in _UNUSABLE or (status.waiting in _UNCREATED and bool(_BAD_IMAGE.search(status.message)))


def _failed_pull(entry: Entry, pod: Pod, status: ContainerStatus, earlier: Finding | None) -> Finding:
    is_followed, start = _runs_followed_image(entry, status), f"{_named(pod, status)} cannot pull its image"
    is_missing = bool(_NO_SUCH_IMAGE.search(status.message))
    has_cause = is_missing or status.waiting == "ErrImagePull" or "ErrImagePull" in status.message
    if earlier and earlier.text.startswith(start) and not has_cause:
        return earlier
    whose = "" if is_followed else ", which is not followed"
    return Finding(f"{start}{whose}{_kubelets_words(status)}", is_followed and is_missing, (status.name,))


def _runs_followed_image(entry: Entry, status: ContainerStatus) -> bool:
    """Whether a followed image can be the cause of this container's trouble.

    What an init container or a volume brings can crash any container. Only a volume can fail another's pull.
    """
    is_unstarted = status.waiting in (*_UNUSABLE, *_UNPULLED, *_UNCREATED)
    shared = ("volumes",) if is_unstarted else ("volumes", "initContainers")
    return any(each.name == status.name or each.group in shared for each in entry.observed.images)


def _named(pod: Pod, status: ContainerStatus) -> str:
    return f"container {status.name} of pod {pod.metadata.name}"


def _kubelets_words(status: ContainerStatus) -> str:
    # A pull's cause comes last, behind several copies of the image's name.
    message = re.sub(r"(?<=sha256:[0-9a-f]{12})[0-9a-f]+", "", _QUERY.sub("", status.message))
    if len(message) > _MESSAGE_CHARACTERS:
        message = "..." + message[3 - _MESSAGE_CHARACTERS :]
    return f" ({status.waiting}: {quoted(message, _MESSAGE_CHARACTERS)})" if message else f" ({status.waiting})"
