"""The few fields of a pod that say whose it is, and why it is not ready."""

from pydantic import AliasPath, AwareDatetime, Field

from tagwake.model.base import ApiModel
from tagwake.model.kinds import Kind
from tagwake.model.status import NO_CONDITION, Condition
from tagwake.model.workload import Container, Metadata, Object, PodSpec

PODS = Kind("pods", "v1", "Pod", "spec")
REVISION_HASH = "controller-revision-hash"  # the label on a StatefulSet's or a DaemonSet's pod


class Waiting(ApiModel):
    """Why a container is not running, in the kubelet's words."""

    reason: str | None = None
    message: str | None = None


class Run(ApiModel):
    """One run of a container. Its message is left out, since that may be what the program printed."""

    started_at: AwareDatetime | None = None
    finished_at: AwareDatetime | None = None
    reason: str | None = None
    exit_code: int = 0


class _State(ApiModel):
    waiting: Waiting | None = None
    running: Run | None = None
    terminated: Run | None = None


class ContainerStatus(ApiModel):
    """What the kubelet reports of one container."""

    name: str = ""
    ready: bool = False
    restart_count: int = 0
    state: _State = Field(default_factory=_State)
    last_state: _State | None = None

    @property
    def waiting(self) -> str | None:
        return self.state.waiting.reason if self.state.waiting else None

    @property
    def message(self) -> str:
        return (self.state.waiting and self.state.waiting.message) or ""

    @property
    def last_exit(self) -> Run | None:
        return self.state.terminated or (self.last_state.terminated if self.last_state else None)


class _PodStatus(ApiModel):
    phase: str | None = None
    reason: str | None = None
    message: str | None = None
    conditions: list[Condition] | None = None
    init_container_statuses: list[ContainerStatus] | None = None
    container_statuses: list[ContainerStatus] | None = None


class _PlacedSpec(PodSpec):
    node_name: str | None = None


class _PodMetadata(Metadata):
    creation_timestamp: AwareDatetime | None = None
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

    @property
    def revision_id(self) -> str:
        """The `id` of the revision that it was made from."""
        if (owner := self.metadata.controller) is None:
            return ""
        if owner.kind == "ReplicaSet":
            return owner.uid
        # A StatefulSet puts its own name before the hash.
        return f"{owner.uid}/{(self.metadata.labels or {}).get(REVISION_HASH, '').rpartition('-')[2]}"

    @property
    def workload_name(self) -> str:
        """The name of the workload that it probably belongs to. Only its revision can confirm that."""
        if (owner := self.metadata.controller) is None:
            return ""
        return owner.name.rpartition("-")[0] if owner.kind == "ReplicaSet" else owner.name

    def condition(self, name: str) -> Condition:
        return next((each for each in self.status.conditions or () if each.type == name), NO_CONDITION)

    def image(self, container: Container) -> str | None:
        """Return a container's image, found by name, since an injected sidecar shifts the positions."""
        return next((image for each, image in self.spec.images().items() if each.label == container.label), None)


class Node(Object):
    """A node, for whether it is ready."""

    conditions: list[Condition] = Field(default=[], validation_alias=AliasPath("status", "conditions"))

    @property
    def is_ready(self) -> bool:
        return any((each.type, each.status) == ("Ready", "True") for each in self.conditions)
