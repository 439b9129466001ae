"""What a workload's status says of its rollout, at one moment: one function for each kind.

They go by counts, as `kubectl rollout status` does. A Deployment's `Progressing` condition is never read, since it can
still tell of the rollout before this one.
"""

from collections.abc import Callable
from datetime import timedelta

from tagwake.errors import quoted
from tagwake.model.kinds import Kind
from tagwake.model.status import LabelSelector, Spec, Status
from tagwake.model.value import Value, replace
from tagwake.model.workload import Workload

DEFAULT_DEADLINE = timedelta(minutes=10)
_NEVER = 2**31 - 1  # as a Deployment's progressDeadlineSeconds
_NO_SPEC, _NO_STATUS = Spec(), Status()


class Progress(Value):
    """With no `deadline`, only the kind's own controller can call it failed."""

    unproven: str | None = None  # why there can be no evidence
    is_complete: bool = False
    failure: str | None = None  # the controller's own word
    obstacle: str | None = None  # what stops it, where that is plainly not the image
    deadline: timedelta | None = None
    generation: int = 0
    is_seen: bool = False  # the controller has seen this generation; until then the counts are zero
    desired: int = 0
    updated: int = 0
    outdated: int = 0
    available: int = 0  # updated or outdated
    selector: LabelSelector | None = None
    replaces_in_order: bool = False  # a pod that is not ready is never replaced
    runs_on_each_node: bool = False

    @property
    def marks(self) -> tuple[int, ...]:
        """Each of these rises when the rollout gets on."""
        return self.updated, -self.outdated, self.available - self.outdated


def read_progress(kind: Kind, workload: Workload) -> Progress:
    rule = _RULES.get(kind.resource)
    if rule is None:
        return Progress(unproven=f"there is no health rule for a {kind.name}")
    spec = workload.spec if isinstance(workload.spec, Spec) else _NO_SPEC
    status = workload.status if isinstance(workload.status, Status) else _NO_STATUS
    if spec.paused:
        return Progress(unproven="its spec is paused, so no pod gets the images")
    if spec.replicas == 0:
        return Progress(unproven="it has no replicas")
    generation = workload.metadata.generation
    is_seen = generation > 0 and str(status.observed_generation) == str(generation)
    return rule(spec, status if is_seen else _NO_STATUS, Progress(generation=generation, is_seen=is_seen))


def deployment(spec: Spec, status: Status, start: Progress) -> Progress:
    seconds = spec.progress_deadline_seconds
    deadline = timedelta(seconds=min(seconds, _NEVER)) if seconds and seconds > 0 else DEFAULT_DEADLINE
    refusal = status.condition("ReplicaFailure")
    obstacle = f"its pods cannot be created ({quoted(refusal.reason)})" if refusal.status == "True" else None
    return replace(_replicated(spec, status, start), deadline=deadline, obstacle=obstacle)


def stateful_set(spec: Spec, status: Status, start: Progress) -> Progress:
    in_order = spec.pod_management_policy != "Parallel"
    return _by_hand(spec) or replace(_replicated(spec, status, start), replaces_in_order=in_order)


def daemon_set(spec: Spec, status: Status, start: Progress) -> Progress:
    desired, updated = status.desired_number_scheduled, status.updated_number_scheduled
    if start.is_seen and desired == 0:
        return Progress(unproven="no node is to run it")
    outdated = max(status.current_number_scheduled - updated, 0)
    counted = _counted(spec, start, desired, updated, outdated, status.number_available)
    return _by_hand(spec) or replace(counted, runs_on_each_node=True)


def argo_rollout(spec: Spec, status: Status, start: Progress) -> Progress:
    if status.phase != "Degraded":
        return replace(start, is_complete=status.phase == "Healthy")
    failure = f"Argo Rollouts calls it Degraded: {quoted(status.message or '', 200)}"
    is_invalid = status.condition("InvalidSpec").status == "True" or (status.message or "").startswith("InvalidSpec")
    return replace(start, failure=failure, obstacle="its spec is invalid" if is_invalid else None)


def knative_service(spec: Spec, status: Status, start: Progress) -> Progress:
    ready = status.condition("Ready")
    if ready.status != "False":
        return replace(start, is_complete=ready.status == "True")
    failure = f"Knative says that it is not ready: {quoted(ready.message or ready.reason or '', 200)}"
    is_route = status.condition("ConfigurationsReady").status == "True"
    return replace(start, failure=failure, obstacle="its revision is ready" if is_route else None)


def _replicated(spec: Spec, status: Status, start: Progress) -> Progress:
    outdated = max(status.replicas - status.updated_replicas, 0)
    return _counted(spec, start, spec.replicas or 1, status.updated_replicas, outdated, status.available_replicas)


def _counted(spec: Spec, start: Progress, desired: int, updated: int, outdated: int, available: int) -> Progress:
    return Progress(
        is_complete=start.is_seen and outdated == 0 and min(updated, available) >= desired,
        deadline=DEFAULT_DEADLINE,
        generation=start.generation,
        is_seen=start.is_seen,
        desired=desired,
        updated=updated,
        outdated=outdated,
        available=available,
        selector=spec.selector if start.is_seen else None,
    )


def _by_hand(spec: Spec) -> Progress | None:
    strategy = spec.update_strategy
    if strategy and strategy.type == "OnDelete":
        return Progress(unproven="its update strategy is OnDelete, so pods keep their images")
    if strategy and strategy.rolling_update and strategy.rolling_update.partition:
        return Progress(unproven="it has a partition, so some pods keep their images")
    return None


_RULES: dict[str, Callable[[Spec, Status, Progress], Progress]] = {
    "deployments.apps": deployment,
    "statefulsets.apps": stateful_set,
    "daemonsets.apps": daemon_set,
    "rollouts.argoproj.io": argo_rollout,
    "services.serving.knative.dev": knative_service,
}
