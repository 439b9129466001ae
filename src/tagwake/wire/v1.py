"""Format version 1, field for field. `schemas/` is generated from these.

Released services read them, so a field is never renamed or removed, and a new one has a default. Readers skip fields
that they do not know: one that they must not skip is also named in the entry's `requires`.

Only tagwake writes trigger records, and many of them, so those are msgspec's. People and their programs also write the
rest, which are pydantic's, for its lenience and its messages.
"""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Literal, Self

from msgspec import Meta
from pydantic import AwareDatetime, BaseModel, Field, model_validator

from tagwake.errors import BadInput, quoted
from tagwake.model.base import Value, field
from tagwake.model.kinds import USUAL_POD_SPEC
from tagwake.model.reference import DIGEST, parse_reference
from tagwake.model.source import STREAM_TAG

SourceKind = Literal["DockerImage", "ImageStreamTag"]
DeltaType = Literal["Added", "Updated", "Deleted", "Sync"]
_Time = Annotated[datetime, Meta(tz=True)]


class _Part(Value, frozen=True, omit_defaults=True):
    """A field is left out where it holds its default: that very object, or an empty dict."""


class Kind(_Part):
    """A kind as the API server serves it."""

    resource: str
    api_version: str
    name: str
    pod_spec: str = USUAL_POD_SPEC


class Source(_Part):
    """What a trigger follows. With a policy, the name is a repository alone."""

    kind: SourceKind
    name: str
    spelling: str | None = None
    policy: str | None = None


class Container(_Part):
    """A place in a pod spec that holds an image: a container, an init container or an image volume."""

    group: Literal["initContainers", "containers", "volumes"]
    index: int
    name: str | None
    image: str | None


class Trigger(_Part):
    """One container follows one source. Only an event after `since` may change its image."""

    source: Source | None = None
    container: Container | None = None
    paused: bool = False
    problem: str | None = None
    since: _Time | None = None


class Overrider(_Part):
    """One operation on some labels or annotations."""

    operator: str
    value: dict[str, str]


class Override(_Part):
    """The overriders of one map, and the present values of the keys that they name."""

    target: Literal["labels", "annotations"]
    overriders: tuple[Overrider, ...]
    present: dict[str, str] = field(default_factory=dict)


class Site(_Part):
    """The indexer's stream map, patterns of the registries that it polls, and whether followers need own logins."""

    stream_map: tuple[str, ...] = ()
    polled: tuple[str, ...] = ()
    own_logins: bool = False


NO_SITE = Site()


class PodId(_Part):
    """One pod of the workload's namespace."""

    name: str
    uid: str


class Health(_Part):
    """How the rollout of the followed images has gone.

    `since` is when a soak began, and the next release waits for its verdict until `holds_until`. `old_pods_failed` says
    that the images before these were failing too. `stuck_pods` are a StatefulSet's, for the reactor to delete.
    `blamed` names the containers that failed, where several are followed. `failed_check` is one that `verify` names.
    """

    state: Literal["rolling", "soaking", "healthy", "failed", "unproven"]
    reason: str = ""
    blames_image: bool = False
    since: _Time | None = None
    holds_until: _Time | None = None
    old_pods_failed: bool = False
    stuck_pods: tuple[PodId, ...] = ()
    blamed: tuple[str, ...] = ()
    failed_check: str | None = None


class NamespaceRules(_Part):
    """The Namespace's annotations tagwake.dev/rollout and tagwake.dev/freeze, or why they are unknown."""

    rollout: str | None = None
    freeze: str | None = None
    problem: str | None = None
    misspelt: str | None = None
    last_order: str | None = None


class Approval(_Part):
    """An Approval that names the workload. `verified` says that the API server has checked `by` and `now`."""

    name: str
    created: _Time
    fingerprints: tuple[str, ...]
    by: str
    reason: str = ""
    now: bool = False
    lifts: tuple[str, ...] | None = None
    verified: bool = False
    applied: bool = False


class Remembered(_Part):
    """The stamp's text, the verdict labels, the pause and the images that a workload had before it lost its stamp."""

    stamp: str
    verdicts: dict[str, str] = field(default_factory=dict)
    paused: bool = False
    images: dict[str, str] = field(default_factory=dict)


class Deletion(_Part):
    """When a workload was seen to be gone, and the uid of its Namespace then."""

    time: _Time
    namespace_uid: str = ""


class Told(_Part):
    """The leading indexer's cursor in the workload's outcomes. `since` is when an indexer first saw it."""

    since: _Time | None = None
    rollouts: int = 0
    healthy: int = 0
    failures: int = 0
    pauses: int = 0
    freezes: int = 0
    holds: tuple[str, ...] = ()


class Named(_Part):
    """The fields that say which workload an entry is about."""

    kind: Kind
    namespace: str
    name: str
    uid: str


class Entry(Named):
    """A workload that follows tags. A reader that does not know all that it `requires` must leave it alone."""

    generation: int = 0
    triggers: tuple[Trigger, ...] = ()
    problems: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    annotations: dict[str, str] = field(default_factory=dict)
    has_labels: bool = False
    pause_label: str | None = None
    ignored: str | None = None
    copied: bool = False
    overrides: tuple[Override, ...] = ()
    service_account: str | None = None
    pull_secrets: tuple[str, ...] = ()
    site: Site = NO_SITE
    requires: tuple[str, ...] = ()
    labels: dict[str, str] = field(default_factory=dict)
    health: Health | None = None
    namespace_rules: NamespaceRules | None = None
    told: Told | None = None
    misspelt: str | None = None
    undone: dict[str, str] = field(default_factory=dict)
    remembered: Remembered | None = None
    deletion: Deletion | None = None
    withheld: dict[str, str] = field(default_factory=dict)
    approvals: tuple[Approval, ...] = ()
    last_order: str | None = None
    applier: str | None = None


class TriggerRecord(_Part):
    """A value of the triggers topic. `Deleted` has one only for 30 days, and only if the workload had a stamp."""

    version: Literal[1]
    type: DeltaType
    entry: Entry


@dataclass(slots=True)
class GroupImage:
    """What one source has for a version. The source is the image event's key, and a registry's image only a digest."""

    source: str
    image: str
    time: AwareDatetime
    appeared: AwareDatetime | None = None


@dataclass(slots=True)
class GroupRelease:
    """One version of a group. `job` is the one that ran before it."""

    images: Annotated[list[GroupImage], Field(min_length=1)]
    version: str | None = None
    job: str | None = None


@dataclass(slots=True)
class GroupState:
    """Where a group stands: its release, the last two proven ones, what a way back left, and whose Jobs have run."""

    name: str
    number: int
    release: GroupRelease
    proven: list[GroupRelease] | None = None
    left: list[str] | None = None
    migrated: list[str] | None = None


@dataclass(slots=True)
class Applied:
    """What tagwake last wrote to one container. The source is the image event's key."""

    source: str
    image: str
    time: AwareDatetime
    offset: int = 0
    previous: str | None = None
    revision: int = 0
    healthy: str | None = None
    healthy_before: str | None = None
    standing: str | None = None
    left: str | None = None
    appeared: AwareDatetime | None = None
    group: GroupState | None = None
    git: bool | None = None
    proposed: "list[Proposal] | None" = None


@dataclass(slots=True)
class Proposal:
    """An image that is on its way through Git. `record` takes its container's place once the image is applied."""

    intent: Literal["release", "pin", "way-back"]
    record: Applied
    time: AwareDatetime
    replaces: str | None = None


class ImageEvent(BaseModel):
    """A tag points at this image."""

    version: Literal[1] = 1
    kind: SourceKind = "DockerImage"
    name: str = Field(description="REPOSITORY:TAG, or NAMESPACE/STREAM:TAG for an ImageStreamTag.")
    image: str = Field(description="An image reference. Of a DockerImage's, only the digest is used.")
    time: AwareDatetime | None = Field(
        default=None, description="If missing or in the future, the broker's append time."
    )
    origin: str | None = Field(default=None, max_length=64, description="What saw the move, such as poll or harbor.")

    @model_validator(mode="after")
    def _normalise(self) -> Self:
        digest = parse_reference(self.image).digest
        if self.kind == "ImageStreamTag":
            if not STREAM_TAG.fullmatch(self.name):
                raise BadInput(f"name {quoted(self.name)} is not NAMESPACE/STREAM:TAG")
            return self
        name = parse_reference(self.name)
        if name.tag is None or name.digest:
            raise BadInput(f"name {quoted(self.name)} is not REPOSITORY:TAG")
        if digest is None:
            raise BadInput(f"image {quoted(self.image)} is not REPOSITORY@DIGEST")
        self.name = f"{name.repository}:{name.tag}"
        return self


class RegistryProblem(BaseModel):
    """Why a registry gave no answer for a tag or a repository. A tombstone clears it."""

    version: Literal[1] = 1
    kind: Literal["RegistryProblem"] = "RegistryProblem"
    name: str = Field(max_length=1000)
    message: str = Field(max_length=1000, description="Empty where the record only asks for a check.")
    missing: bool = Field(default=False, description="The registry says that the tag does not exist.")
    hinted: AwareDatetime | None = Field(
        default=None, description="When a hook came for this tag that the registry has yet to be asked about."
    )
    announced: str | None = Field(
        default=None,
        pattern=f"^(?:{DIGEST.pattern})$",
        description="An announcement's digest, which is used if the registry refuses tagwake's login.",
    )
