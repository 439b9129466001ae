"""The fields of a workload's spec and status that tell how its rollout goes. One model serves every kind."""

from collections.abc import Mapping

from pydantic import AwareDatetime

from tagwake.model.base import ApiModel


class _Requirement(ApiModel):
    key: str
    operator: str
    values: list[str] | None = None

    def holds(self, labels: Mapping[str, str]) -> bool:
        has_value, has_key = labels.get(self.key) in (self.values or ()), self.key in labels
        by_operator = {"In": has_value, "NotIn": not has_value, "Exists": has_key}
        return by_operator.get(self.operator, not has_key)  # DoesNotExist is the only other


class LabelSelector(ApiModel):
    """Which pods are a workload's."""

    match_labels: dict[str, str] | None = None
    match_expressions: list[_Requirement] | None = None

    def selects(self, labels: Mapping[str, str]) -> bool:
        has_labels = (self.match_labels or {}).items() <= labels.items()
        return has_labels and all(each.holds(labels) for each in self.match_expressions or ())


class _RollingUpdate(ApiModel):
    partition: int | None = None


class _UpdateStrategy(ApiModel):
    type: str | None = None
    rolling_update: _RollingUpdate | None = None


class _WorkloadRef(ApiModel):
    kind: str = ""
    name: str = ""


class Spec(ApiModel):
    """How many pods are wanted, and how they are replaced."""

    replicas: int | None = None
    paused: bool | None = None
    min_ready_seconds: int = 0
    progress_deadline_seconds: int | None = None
    pod_management_policy: str | None = None
    update_strategy: _UpdateStrategy | None = None
    selector: LabelSelector | None = None
    workload_ref: _WorkloadRef | None = None  # where an Argo Rollout takes its template from


class Condition(ApiModel):
    """One of an object's conditions."""

    type: str = ""
    status: str = ""
    reason: str | None = None
    message: str | None = None
    last_transition_time: AwareDatetime | None = None


NO_CONDITION = Condition()


class Status(ApiModel):
    """What the workload's controller reports. A count of zero is left out."""

    observed_generation: int | str = 0  # Argo Rollouts write a string
    workload_observed_generation: str | None = None  # of an Argo Rollout's `workloadRef`
    conditions: list[Condition] | None = None
    replicas: int = 0
    updated_replicas: int = 0
    available_replicas: int = 0
    desired_number_scheduled: int = 0
    current_number_scheduled: int = 0
    updated_number_scheduled: int = 0
    number_available: int = 0
    phase: str | None = None
    message: str | None = None

    def condition(self, name: str) -> Condition:
        return next((each for each in self.conditions or () if each.type == name), NO_CONDITION)
