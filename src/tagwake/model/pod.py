"""The few fields of a pod that say why it is not ready."""

from pydantic import AliasPath, AwareDatetime, Field

from tagwake.model.kinds import Kind
from tagwake.model.slim import Slim
from tagwake.model.status import Condition
from tagwake.model.workload import Container, Metadata, Object, PodSpec

PODS = Kind("pods", "v1", "Pod", "spec")


class _Waiting(Slim):
    reason: str | None = None


class _Run(Slim):
    started_at: AwareDatetime | None = None


class _State(Slim):
    waiting: _Waiting | None = None
    running: _Run | None = None
    terminated: _Run | None = None


class ContainerStatus(Slim):
    """What the kubelet reports of one container."""

    name: str = ""
    ready: bool = False
    restart_count: int = 0
    state: _State = Field(default_factory=_State)

    @property
    def waiting(self) -> str | None:
        return self.state.waiting.reason if self.state.waiting else None


class PodCondition(Condition):
    """A condition, and when it last changed."""

    last_transition_time: AwareDatetime | None = None


class _PodStatus(Slim):
    phase: str | None = None
    conditions: list[PodCondition] | None = None
    init_container_statuses: list[ContainerStatus] | None = None
    container_statuses: list[ContainerStatus] | None = None


class _PlacedSpec(PodSpec):
    node_name: str | None = None


class _PodMetadata(Metadata):
    deletion_timestamp: str | None = None


class Pod(Object):
    """One pod of a workload."""

    metadata: _PodMetadata
    spec: _PlacedSpec = Field(default_factory=_PlacedSpec)
    status: _PodStatus = Field(default_factory=_PodStatus)

    @property
    def statuses(self) -> list[ContainerStatus]:
        return [*(self.status.init_container_statuses or ()), *(self.status.container_statuses or ())]

    @property
    def is_ready(self) -> bool:
        return self.condition("Ready").status == "True"

    @property
    def has_ended(self) -> bool:
        return self.metadata.deletion_timestamp is not None or self.status.phase in ("Failed", "Succeeded")

    def condition(self, name: str) -> PodCondition:
        return next((each for each in self.status.conditions or () if each.type == name), PodCondition())

    def image(self, container: Container) -> str | None:
        """By name, since an injected sidecar shifts the positions."""
        return next((image for each, image in self.spec.images().items() if each.label == container.label), None)


class Node(Object):
    """A node, for whether it is ready."""

    conditions: list[Condition] = Field(default=[], validation_alias=AliasPath("status", "conditions"))

    @property
    def is_ready(self) -> bool:
        return any((each.type, each.status) == ("Ready", "True") for each in self.conditions)
