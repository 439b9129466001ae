"""The status that a kubelet reports for a pod, given what each of its containers does.

Nothing here does I/O or reads a clock, so a test can replay minutes of a pod's life at once. A moment is a number of
seconds since `start`, when the kubelet took the pod.
"""

import math
import re
from collections.abc import Collection, Iterator, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any, Literal, NamedTuple

Json = dict[str, Any]
_CREATING = ("ContainerCreating", "PodInitializing")
_EXIT_CODES = {"Completed": 0, "Error": 1, "StartError": 128, "OOMKilled": 137}
_BACK_OFFS = ("10s", "10s", "20s", "40s", "1m20s", "2m40s", "5m0s")  # by restart count
_OWN_CONDITIONS = ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady")
_NEVER_RAN = {
    "reason": "ContainerStatusUnknown",
    "exitCode": 137,
    "message": "The container could not be located when the pod was terminated",
}
# The kubelet's own words, from pkg/kubelet/eviction/helpers.go. They do end with a space.
_OVER_ITS_LIMIT = "Pod ephemeral local storage usage exceeds the total limit of containers {}. "
_NODE_WAS_LOW = "The node was low on resource: memory. Threshold quantity: 100Mi, available: 51200Ki. "


class Step(NamedTuple):
    """What a container shows from `at` seconds after its turn to start. "evicted" ends the whole pod."""

    at: float = 0
    state: Literal["waiting", "running", "terminated", "evicted"] = "running"
    ready: bool = False
    restarts: int = 0
    reason: str | None = None
    exit_code: int | None = None
    message: str | None = None
    last: str | None = None  # the reason in lastState

    @property
    def has_run(self) -> bool:
        return self.state != "waiting" or self.last is not None


Steps = tuple[Step, ...]
Sequences = Mapping[str, Steps]  # by container name


class Report(NamedTuple):
    at: float
    status: Json


class _Life(NamedTuple):
    """A container's steps as they happen in its pod, with `at` counted from the pod's start."""

    container: Json
    begins: float
    steps: Steps


def status_at(pod: Json, sequences: Sequences, start: datetime, moment: float) -> Json:
    """Returns the pod's status, `moment` seconds after `start`."""
    return [each.status for each in timeline(pod, sequences, start) if each.at <= moment][-1]


def timeline(pod: Json, sequences: Sequences, start: datetime) -> list[Report]:
    """Returns the pod's status at its start and at each step of any container, in order."""
    lives, reports = list(_lives(pod, sequences)), list[Report]()
    status: Json = {"conditions": pod.get("status", {}).get("conditions", []), "startTime": _time(start)}
    for moment in sorted({0, *(step.at for life in lives for step in life.steps)} - {math.inf}):
        now = start + timedelta(seconds=moment)
        status = status | _containers_at(pod, lives, start, moment)
        status = _summed_up(pod, status, now, _phase(status))
        if any(step.state == "evicted" and step.at <= moment for life in lives for step in life.steps):
            status = evicted(pod, status, now)
        elif _cannot_go_on(pod, status):
            status = stopped(pod, status, now)
        reports.append(Report(moment, status))
        if has_ended(status):
            break
    return reports


def changed(pod: Json, sequences: Sequences, moment: float, changes: Sequences) -> Sequences:
    """Returns the sequences of a pod in which some containers take other steps from `moment` on.

    An init container that has completed does not run again.
    """
    result = dict(sequences)
    for container, begins, steps in _lives(pod, sequences):
        name = container["name"]
        is_done = _must_complete(pod, container) and any(each.ready and each.at <= moment for each in steps)
        if name in changes and not is_done:
            result[name] = followed_by(sequences[name], moment - begins, changes[name])
    return result


def followed_by(steps: Steps, at: float, others: Steps) -> Steps:
    """Returns `steps` up to `at`, and then `others`. Their restart counts add up."""
    past = tuple(each for each in steps if each.at < at)
    if not past or not past[-1].has_run:
        return (*past, *(each._replace(at=max(at, 0) + each.at) for each in others))
    present, coming = past[-1], [each for each in others if each.reason not in _CREATING]
    is_running = present.state == "running"
    outcome = "Error" if is_running else present.reason if present.state == "terminated" else present.last
    restarts = present.restarts + (not is_running and coming[0].has_run)

    def carried_on(step: Step) -> Step:
        inherited = present.last if is_running and step.state != "waiting" else outcome
        last = step.last if step.last or step.restarts else inherited
        return step._replace(at=at + (step.at - coming[0].at), restarts=restarts + step.restarts, last=last)

    return (*past, *map(carried_on, coming))


def stopped(pod: Json, status: Json, now: datetime, killed: Collection[str] = ()) -> Json:
    """Returns the status once every container has stopped for good. Those in `killed` needed SIGKILL."""

    def stop(each: Json) -> Json:
        state, last = each["state"], each["lastState"]
        if "terminated" in state:
            return each
        if "running" in state:
            reason, code = ("Error", 137) if each["name"] in killed else ("Completed", 0)
            state = {"terminated": {"reason": reason, "exitCode": code, **state["running"], "finishedAt": _time(now)}}
        else:
            state, last = last or {"terminated": _NEVER_RAN}, {}
        return each | {"state": state, "lastState": last, "ready": False, "started": False}

    status = status | {key: list(map(stop, status[key])) for key in ("initContainerStatuses", "containerStatuses")}
    has_failed = "reason" in status or any(map(_exit_code, status["containerStatuses"]))
    return _summed_up(pod, status, now, "Failed" if has_failed else "Succeeded")


def evicted(pod: Json, status: Json, now: datetime, *, for_node_pressure: bool = False) -> Json:
    """Returns the status of a pod that was evicted for its own disk limit, or for its Node's lack of memory."""
    limits = (each.get("resources", {}).get("limits", {}).get("ephemeral-storage") for each in containers(pod))
    message = _NODE_WAS_LOW if for_node_pressure else _OVER_ITS_LIMIT.format(next(filter(None, limits), "1Gi"))
    status = status | {"reason": "Evicted", "message": message}
    if for_node_pressure:  # a pod that broke its own limit gets no such condition
        target = {"type": "DisruptionTarget", "status": "True", "reason": "TerminationByKubelet", "message": message}
        status["conditions"] = with_conditions(status["conditions"], [target], now)
    return stopped(pod, status, now, killed=[each["name"] for each in containers(pod)])


def with_conditions(before: list[Json], changes: list[Json], now: datetime) -> list[Json]:
    """Returns `before` with `changes` made. A condition's time moves only if its status does."""
    conditions = {each["type"]: each for each in before}
    for each in changes:
        old = conditions.get(each["type"], {})
        since = old.get("lastTransitionTime") if old.get("status") == each["status"] else None
        conditions[each["type"]] = each | {"lastTransitionTime": since or _time(now)}
    return list(conditions.values())


def is_kubelets(condition: Json) -> bool:
    """Tells whether the kubelet owns a condition. The scheduler and others own the rest."""
    return condition["type"] in _OWN_CONDITIONS or condition.get("reason") == "TerminationByKubelet"


def has_ended(status: Json) -> bool:
    return status.get("phase") in ("Succeeded", "Failed")


def containers(pod: Json) -> list[Json]:
    return [*_init_containers(pod), *pod["spec"]["containers"]]


def _lives(pod: Json, sequences: Sequences) -> Iterator[_Life]:
    """Starts each init container after the one before it, and the other containers after them all."""
    begins = 0.0
    for container in containers(pod):
        steps = tuple(each._replace(at=begins + each.at) for each in sequences[container["name"]])
        if _must_complete(pod, container):
            steps = _to_completion(steps)
        if pod["spec"].get("restartPolicy") == "Never" and not _is_sidecar(container):
            steps = _first_run(steps)
        yield _Life(container, begins, steps)
        if _must_complete(pod, container):
            begins = next((each.at for each in steps if each.ready), math.inf)
        elif _is_sidecar(container):
            begins = next((each.at for each in steps if _has_started(container, each)), math.inf)


def _to_completion(steps: Steps) -> Steps:
    """An init container completes where a server would become ready for good, and is not ready before."""
    *earlier, final = steps
    if final.ready:
        final = final._replace(state="terminated", reason="Completed", exit_code=0)
    return (*(each._replace(ready=False) for each in earlier), final)


def _first_run(steps: Steps) -> Steps:
    for number, step in enumerate(steps):
        if step.state == "terminated":
            return steps[: number + 1]
        if step.last:
            return (*steps[:number], Step(step.at, "terminated", reason=step.last, exit_code=_EXIT_CODES[step.last]))
    return steps


def _containers_at(pod: Json, lives: list[_Life], start: datetime, moment: float) -> Json:
    statuses = [
        _container_status(pod, life.container, [each for each in life.steps if each.at <= moment], start)
        for life in lives
    ]
    count = len(_init_containers(pod))
    return {"initContainerStatuses": statuses[:count], "containerStatuses": statuses[count:]}


def _container_status(pod: Json, container: Json, steps: list[Step], start: datetime) -> Json:
    past = [each for each in steps if each.state != "evicted"] or [Step(0, "waiting", reason="ContainerCreating")]
    step = past[-1]

    def started(run: int) -> str:
        return _time(start, next(each.at for each in past if each.restarts >= run and each.has_run))

    def ended(run: int, reason: str | None) -> Json:
        # A short run can end between two reports, and then shows only in the next one's lastState.
        later = (each for each in past if each.restarts >= run and each.has_run)
        end = next(each for each in later if each.restarts > run or each.state != "running")
        code = end.exit_code if (end.restarts, end.state) == (run, "terminated") else _EXIT_CODES[reason or "Error"]
        times = {"startedAt": started(run), "finishedAt": _time(start, end.at)}
        return {"terminated": {"reason": reason, "exitCode": code, **times}}

    if step.state == "running":
        state: Json = {"running": {"startedAt": started(step.restarts)}}
    elif step.state == "terminated":
        state = ended(step.restarts, step.reason)
    else:
        state = {"waiting": _waiting(pod, container, step)}
    last_run = step.restarts if step.state == "waiting" else step.restarts - 1
    return {
        "name": container["name"],
        "image": container["image"],
        "imageID": _as_pulled(container["image"]) if step.has_run and "@" in container["image"] else "",
        "ready": step.ready,
        "started": _has_started(container, step),
        "restartCount": step.restarts,
        "state": state,
        "lastState": ended(last_run, step.last) if step.last else {},
    }


def _waiting(pod: Json, container: Json, step: Step) -> Json:
    if step.reason in _CREATING and _init_containers(pod):
        return {"reason": "PodInitializing"}
    metadata, name, image = pod["metadata"], container["name"], container["image"]
    which = f"{metadata['name']}_{metadata.get('namespace', 'default')}({metadata.get('uid', '')})"
    if step.reason == "CrashLoopBackOff":
        delay = _BACK_OFFS[min(step.restarts, len(_BACK_OFFS) - 1)]
        return {"reason": step.reason, "message": f"back-off {delay} restarting failed container={name} pod={which}"}
    if not step.message:
        return {"reason": step.reason}
    # The recorded messages name the image as R, and the pod and container that they were recorded from.
    url = re.sub(r"[@:](sha256:\w+|[\w.-]+)$", r"/manifests/\1", _as_pulled(image)).replace("/", "/v2/", 1)
    message = step.message.replace("R:prod@sha256:…", image).replace("R@sha256:…", _as_pulled(image))
    message = message.replace("R/manifests/sha256:…", url)
    message = re.sub(r'\(pod: ".*", container: .*\)', f'(pod: "{which}", container: {name})', message)
    return {"reason": step.reason, "message": message}


def _phase(status: Json) -> str:
    is_waiting = any("waiting" in each["state"] and not each["lastState"] for each in status["containerStatuses"])
    return "Pending" if is_waiting else "Running"


def _cannot_go_on(pod: Json, status: Json) -> bool:
    if pod["spec"].get("restartPolicy") != "Never":
        return False
    inits = zip(_init_containers(pod), status["initContainerStatuses"], strict=True)
    init_failed = any(_exit_code(each) for container, each in inits if not _is_sidecar(container))
    return init_failed or all("terminated" in each["state"] for each in status["containerStatuses"])


def _summed_up(pod: Json, status: Json, now: datetime, phase: str) -> Json:
    """Returns the status with a phase, and with the conditions that follow from its containers."""
    inits = list(zip(_init_containers(pod), status["initContainerStatuses"], strict=True))
    incomplete = [each["name"] for spec, each in inits if not each["started" if _is_sidecar(spec) else "ready"]]
    if any((each["type"], each["status"]) == ("Initialized", "True") for each in status["conditions"]):
        incomplete = []  # a sidecar that crashes later does not undo it
    serving = [*(each for spec, each in inits if _is_sidecar(spec)), *status["containerStatuses"]]
    unready = [each["name"] for each in serving if not each["ready"]]

    ending = {"Succeeded": "PodCompleted", "Failed": "PodFailed"}.get(phase)
    readiness = {"status": "False", "reason": ending} if ending else _unless(unready, "ContainersNotReady", "unready")
    conditions = [
        {"type": "PodReadyToStartContainers", "status": str(not ending)},
        {"type": "Initialized", **_unless(incomplete, "ContainersNotInitialized", "incomplete")},
        {"type": "Ready", **readiness},
        {"type": "ContainersReady", **readiness},
    ]
    return status | {"phase": phase, "conditions": with_conditions(status["conditions"], conditions, now)}


def _unless(names: list[str], reason: str, adjective: str) -> Json:
    if not names:
        return {"status": "True"}
    return {"status": "False", "reason": reason, "message": f"containers with {adjective} status: [{' '.join(names)}]"}


def _init_containers(pod: Json) -> list[Json]:
    return list(pod["spec"].get("initContainers", ()))


def _is_sidecar(container: Json) -> bool:
    return container.get("restartPolicy") == "Always"


def _must_complete(pod: Json, container: Json) -> bool:
    return container in _init_containers(pod) and not _is_sidecar(container)


def _has_started(container: Json, step: Step) -> bool:
    return step.state == "running" and (step.ready or "startupProbe" not in container)


def _exit_code(container_status: Json) -> int:
    return int(container_status["state"].get("terminated", {}).get("exitCode", 0))


def _as_pulled(image: str) -> str:
    """containerd drops the tag where there is a digest."""
    return re.sub(r":[\w.-]+@", "@", image)


def _time(start: datetime, seconds: float = 0) -> str:
    return f"{start.astimezone(UTC) + timedelta(seconds=seconds):%Y-%m-%dT%H:%M:%SZ}"
