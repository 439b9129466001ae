"""The few fields of a workload that tagwake reads. Parsing raw bytes into these is far cheaper than full models."""

from functools import cache
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import AliasPath, AwareDatetime, Field, OnErrorOmit, ValidationError, create_model

from tagwake.errors import BadInput, causes
from tagwake.model.base import ApiModel, Value
from tagwake.model.status import Spec, Status

Json = dict[str, Any]
Group = Literal["initContainers", "containers", "volumes"]


class Owner(ApiModel):
    """One of an object's ownerReferences."""

    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool | None = None


class Write(ApiModel):
    """A field manager's last write, to the second. The fields that it owns are skipped, as they are costly to read."""

    manager: str = ""
    operation: str = ""
    subresource: str = ""
    time: AwareDatetime


class _KubectlWrite(ApiModel):
    manager: Literal["kubectl"]
    operation: str = ""
    fields_v1: Json | None = None


class _OcWrite(_KubectlWrite):
    manager: Literal["oc"]  # type: ignore[assignment]


# The managedFields entries of `rollout undo`. Any other fails at its tag, and so costs nearly nothing.
_UndoWrites = list[OnErrorOmit[Annotated[_KubectlWrite | _OcWrite, Field(discriminator="manager")]]]


class Metadata(ApiModel):
    """An object's metadata."""

    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None
    owner_references: list[Owner] | None = None

    @property
    def version(self) -> int:
        """The resourceVersion, which orders the states of one object. Zero in a recording."""
        return int(self.resource_version) if self.resource_version.isdecimal() else 0

    @property
    def controller(self) -> Owner | None:
        return next((each for each in self.owner_references or () if each.controller), None)


class Object(ApiModel):
    """Any API object."""

    metadata: Metadata


class _Named(ApiModel):
    name: str | None = None


class _Container(_Named):
    image: str | None = None


class _Volume(_Named):
    reference: str | None = Field(default=None, validation_alias=AliasPath("image", "reference"))


class PodSpec(ApiModel):
    """Where a pod's images are named, and how they are pulled."""

    init_containers: list[_Container] | None = None
    containers: list[_Container] | None = None
    volumes: list[_Volume] | None = None
    image_pull_secrets: list[_Named] | None = None
    service_account_name: str | None = None

    def images(self) -> dict["Container", str | None]:
        images = {Container("initContainers", i, c.name): c.image for i, c in enumerate(self.init_containers or ())}
        images |= {Container("containers", i, c.name): c.image for i, c in enumerate(self.containers or ())}
        for position, volume in enumerate(self.volumes or ()):
            if volume.reference:
                images[Container("volumes", position, volume.name)] = volume.reference
        return images


class Container(NamedTuple):
    """A place in a pod spec that holds an image: a container, an init container or an image volume."""

    group: Group
    position: int
    name: str | None

    @property
    def label(self) -> str:
        """Its name in the stamp and in messages. Knative's containers need not have one of their own."""
        if self.group == "volumes":
            return f"volume/{self.name}"
        return self.name or f"{self.group}[{self.position}]"

    def pointer(self, pod_spec: str) -> str:
        return f"/{pod_spec.replace('.', '/')}/{self.group}/{self.position}"

    def image_pointer(self, pod_spec: str) -> str:
        return self.pointer(pod_spec) + ("/image/reference" if self.group == "volumes" else "/image")


class Workload(Object):
    """An object with a pod spec. `workload_model` makes the subclass that knows where a kind keeps it."""

    pod: PodSpec | object = None
    template_annotations: object = None
    undo_writes: _UndoWrites | None = Field(default=None, validation_alias=AliasPath("metadata", "managedFields"))
    writes: list[OnErrorOmit[Write]] | None = Field(
        default=None, validation_alias=AliasPath("metadata", "managedFields")
    )
    spec: Spec | object = Field(default=None, union_mode="left_to_right")
    status: Status | object = Field(default=None, union_mode="left_to_right")

    def images(self) -> dict[Container, str | None]:
        return self.pod.images() if isinstance(self.pod, PodSpec) else {}


@cache
def workload_model(pod_spec: str) -> type[Workload]:
    *template, last = pod_spec.split(".")
    # A custom resource may hold anything at that path, and one such object must not fail a whole list.
    pod = Field(default=None, validation_alias=AliasPath(*template, last), union_mode="left_to_right")
    annotations = Field(default=None, validation_alias=AliasPath(*template, "metadata", "annotations"))
    return create_model(
        "Workload", __base__=Workload, pod=(PodSpec | object, pod), template_annotations=(object, annotations)
    )


def read_workload(document: object, pod_spec: str) -> Workload:
    try:
        return workload_model(pod_spec).model_validate(document)
    except ValidationError as error:
        raise BadInput(causes(error)) from None


class PullAccess(Value):
    """The ServiceAccount and pull secrets that a pod spec names."""

    namespace: str = ""
    service_account: str | None = None
    pull_secrets: tuple[str, ...] = ()
