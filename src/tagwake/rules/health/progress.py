"""What a workload's status says of its rollout, at one moment: one function for each kind.

They go by counts, as `kubectl rollout status` does. A Deployment's `Progressing` condition is never read, since it can
still tell of the rollout before this one.
"""

from collections.abc import Callable
from datetime import datetime, timedelta

from tagwake.errors import quoted
from tagwake.model.base import Value, replace
from tagwake.model.kinds import Kind
from tagwake.model.revision import KEPT_IN
from tagwake.model.status import LabelSelector, Spec, Status
from tagwake.model.workload import Workload

DEFAULT_DEADLINE = timedelta(minutes=10)
ARGO_ROLLOUTS = Kind("rollouts.argoproj.io", "argoproj.io/v1alpha1", "Rollout")
_NO_REPLICAS = "it has no replicas"
_NEVER = 2**31 - 1  # as a Deployment's progressDeadlineSeconds
_NO_SPEC, _NO_STATUS = Spec(), Status()


class Progress(Value):
    """With no `deadline`, only the kind's own controller can call it failed."""

    unproven: str | None = None  # why there can be no evidence
    is_complete: bool = False
    failure: str | None = None  # the controller's own word
    obstacle: str | None = None  # what stops it, where that is plainly not the image
    deadline: timedelta | None = None
    owner: str = ""  # the uid of the object whose revisions have the pods
    version: int = 0  # that object's resourceVersion
    is_seen: bool = False  # the controller has seen this generation; until then the counts are zero
    desired: int = 0
    updated: int = 0
    outdated: int = 0
    available: int = 0  # updated or outdated
    is_down: bool = False  # more than a tenth of what should serve does not
    was_down: bool = False  # by the status of an earlier generation, over half of its pods were not available
    ready_since: datetime | None = None  # by its controller's word, for a kind whose pods are not read
    min_ready: timedelta = timedelta()  # from a pod being ready to its being available
    selector: LabelSelector | None = None
    replaces_in_order: bool = False  # a pod that is not ready is never replaced
    runs_on_each_node: bool = False
    run_by: str | None = None  # the name of another controller's object, which runs the pods from this template

    @property
    def new_available(self) -> int:
        """The least number of available pods that are updated."""
        return max(self.available - self.outdated, 0)

    def is_older_than(self, other: "Progress") -> bool:
        """Whether this is an earlier status of the same object. A watch and a list can each be behind the other."""
        return self.owner == other.owner and self.version < other.version

    @property
    def is_idle(self) -> bool:
        return self.unproven == _NO_REPLICAS and not self.run_by

    @property
    def may_have_pods(self) -> bool:
        return self.selector is not None and not self.is_idle


def may_be_run_by_rollout(kind: Kind, progress: Progress) -> bool:
    """Whether this is a Deployment with no replicas, which may only lend its template to an Argo Rollout."""
    return kind.resource == "deployments.apps" and progress.is_idle


def is_over_a_tenth(some: int, total: int) -> bool:
    return 10 * some > total


def read_progress(kind: Kind, workload: Workload) -> Progress:
    rule = _RULES.get(kind.resource)
    if rule is None:
        return Progress(unproven=f"there is no health rule for a {kind.name}")
    spec = workload.spec if isinstance(workload.spec, Spec) else _NO_SPEC
    status = workload.status if isinstance(workload.status, Status) else _NO_STATUS
    selector = spec.selector if kind.resource in KEPT_IN else None
    min_ready = timedelta(seconds=min(max(spec.min_ready_seconds, 0), _NEVER))
    start = Progress(
        owner=workload.metadata.uid, version=workload.metadata.version, selector=selector, min_ready=min_ready
    )
    if spec.paused:
        return replace(start, unproven="its spec is paused, so no pod gets the images")
    if spec.replicas == 0:
        return replace(start, unproven=_NO_REPLICAS)
    generation = workload.metadata.generation
    if generation > 0 and str(status.observed_generation) == str(generation):
        return rule(spec, status, replace(start, is_seen=True))
    # The event that brings new images still has the last status of the old pods.
    pods, available = (
        status.replicas or status.current_number_scheduled,
        status.available_replicas or status.number_available,
    )
    return rule(spec, _NO_STATUS, replace(start, was_down=2 * available < pods))


def as_run_by_rollout(deployment: Workload, rollout: Workload) -> Progress:
    """Return the progress of a Deployment that an Argo Rollout names in `workloadRef`, which is the Rollout's."""
    status = rollout.status if isinstance(rollout.status, Status) else _NO_STATUS
    if status.workload_observed_generation != str(deployment.metadata.generation):
        rollout = rollout.model_copy(update={"status": status.model_copy(update={"observed_generation": 0})})
    progress = read_progress(ARGO_ROLLOUTS, rollout)
    selector = deployment.spec.selector if isinstance(deployment.spec, Spec) else None
    return replace(progress, selector=progress.selector or selector, run_by=rollout.metadata.name)


def as_run_by_flagger(progress: Progress, primary: str) -> Progress:
    """Mark a Flagger canary unproven. Flagger copies the template to its primary only if the canary's pods pass."""
    unproven = f"Flagger runs its pods, in {primary}, and tagwake cannot read that verdict"
    return replace(progress, unproven=unproven, is_complete=False, run_by=primary)


def deployment(spec: Spec, status: Status, start: Progress) -> Progress:
    seconds = spec.progress_deadline_seconds
    deadline = timedelta(seconds=min(seconds, _NEVER)) if seconds and seconds > 0 else DEFAULT_DEADLINE
    return replace(_replicated(spec, status, start), deadline=deadline, obstacle=_refusal(status))


def stateful_set(spec: Spec, status: Status, start: Progress) -> Progress:
    in_order = spec.pod_management_policy != "Parallel"
    return _by_hand(spec, start) or replace(_replicated(spec, status, start), replaces_in_order=in_order)


def daemon_set(spec: Spec, status: Status, start: Progress) -> Progress:
    desired, updated = status.desired_number_scheduled, status.updated_number_scheduled
    if start.is_seen and desired == 0:
        return replace(start, unproven="no node is to run it")
    outdated = max(status.current_number_scheduled - updated, 0)
    counted = _counted(start, desired, updated, outdated, status.number_available)
    return _by_hand(spec, start) or replace(counted, runs_on_each_node=True)


def argo_rollout(spec: Spec, status: Status, start: Progress) -> Progress:
    counted = replace(_replicated(spec, status, start), deadline=None)
    if status.phase != "Degraded":
        # Old pods do not count, since a blue-green rollout keeps them for a while.
        has_all = min(counted.updated, counted.available) >= counted.desired
        return replace(counted, is_complete=status.phase == "Healthy" and has_all)
    failure = f"Argo Rollouts calls it Degraded: {quoted(status.message or '', 200)}"
    is_invalid = status.condition("InvalidSpec").status == "True" or (status.message or "").startswith("InvalidSpec")
    obstacle = "its spec is invalid" if is_invalid else _refusal(status)
    return replace(counted, is_complete=False, failure=failure, obstacle=obstacle)


def knative_service(spec: Spec, status: Status, start: Progress) -> Progress:
    ready, revision = status.condition("Ready"), status.condition("ConfigurationsReady").status
    if ready.status == "True":
        return replace(start, is_complete=True, ready_since=ready.last_transition_time)
    down = replace(start, is_down=start.is_seen)
    if ready.status != "False" or revision == "Unknown":  # a route may fail while the revision is on its way
        return down
    failure = f"Knative says that it is not ready: {quoted(ready.message or ready.reason or '', 200)}"
    return replace(down, failure=failure, obstacle=None if revision == "False" else "its revision has not failed")


def _replicated(spec: Spec, status: Status, start: Progress) -> Progress:
    outdated = max(status.replicas - status.updated_replicas, 0)
    return _counted(start, spec.replicas or 1, status.updated_replicas, outdated, status.available_replicas)


def _counted(start: Progress, desired: int, updated: int, outdated: int, available: int) -> Progress:
    return replace(
        start,
        is_complete=start.is_seen and outdated == 0 and min(updated, available) >= desired,
        deadline=DEFAULT_DEADLINE,
        desired=desired,
        updated=updated,
        outdated=outdated,
        available=available,
        is_down=start.is_seen and is_over_a_tenth(desired - available, desired),
    )


def _refusal(status: Status) -> str | None:
    refusal = status.condition("ReplicaFailure")
    return f"its pods cannot be created ({quoted(refusal.reason)})" if refusal.status == "True" else None


def _by_hand(spec: Spec, start: Progress) -> Progress | None:
    strategy = spec.update_strategy
    if strategy and strategy.type == "OnDelete":
        return replace(start, unproven="its update strategy is OnDelete, so pods keep their images")
    if strategy and strategy.rolling_update and strategy.rolling_update.partition:
        return replace(start, unproven="it has a partition, so some pods keep their images")
    return None


_RULES: dict[str, Callable[[Spec, Status, Progress], Progress]] = {
    "deployments.apps": deployment,
    "statefulsets.apps": stateful_set,
    "daemonsets.apps": daemon_set,
    "rollouts.argoproj.io": argo_rollout,
    "services.serving.knative.dev": knative_service,
}
