"""The trigger cache entry: all that a decision and its patch need, so that the usual change costs no read."""

from dataclasses import dataclass, field
from enum import StrEnum
from functools import lru_cache
from typing import Literal

from pydantic import AwareDatetime, TypeAdapter, ValidationError

from tagwake.errors import BadInput, causes
from tagwake.model.identity import identity
from tagwake.model.kinds import Kind
from tagwake.model.names import STAMP
from tagwake.model.release import SourceKind
from tagwake.model.site import Site
from tagwake.model.stamp import Stamp, parse_stamp
from tagwake.model.workload import Container
from tagwake.rules.patching.overrides import Override

_NOT_PAUSED = (None, "", "false", "no", "0", "off")


class Delta(StrEnum):
    ADDED = "Added"
    UPDATED = "Updated"
    DELETED = "Deleted"
    SYNC = "Sync"


@dataclass(frozen=True, slots=True)
class Source:
    kind: SourceKind
    name: str  # normalised; with a policy, a repository alone
    spelling: str | None = None  # the repository as the trigger wrote it
    policy: str | None = None

    @property
    def key(self) -> str:
        return f"{self.kind}/{self.name}"

    @property
    def repository(self) -> str:
        return self.name if self.policy else self.name.rpartition(":")[0]

    def __str__(self) -> str:
        return f"{self.name} {self.policy}" if self.policy else self.name


@dataclass(frozen=True, slots=True)
class Trigger:
    source: Source | None = None
    container: Container | None = None
    paused: bool = False
    problem: str | None = None
    # When the trigger, or a digest that someone else wrote, was first seen. Only a later event may change the image.
    since: AwareDatetime | None = None

    @property
    def image(self) -> str | None:
        return self.container.image if self.container else None

    @property
    def label(self) -> str | None:
        return self.container.label if self.container else None


@dataclass(frozen=True, slots=True)
class Entry:
    kind: Kind
    namespace: str
    name: str
    uid: str
    generation: int = 0
    triggers: tuple[Trigger, ...] = ()
    problems: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    annotations: dict[str, str] = field(default_factory=dict)  # those that the decision reads, verbatim
    has_labels: bool = False
    pause_label: str | None = None
    ignored: str | None = None  # why this object is never patched
    copied: bool = False  # its annotations, and so its stamp, came from another object
    overrides: tuple[Override, ...] = ()
    service_account: str | None = None
    pull_secrets: tuple[str, ...] = ()
    site: Site = field(default_factory=Site)

    @property
    def key(self) -> str:
        return self.kind.key(self.namespace, self.name)

    @property
    def path(self) -> str:
        return self.kind.path(self.namespace, self.name)

    @property
    def identity(self) -> str:
        return identity(self.kind.api_version, self.kind.name, self.namespace, self.name)

    @property
    def paused(self) -> bool:
        """Anything but a clear no: whoever typed `True` or `yes` wanted the rollouts to stop."""
        return (self.pause_label and self.pause_label.lower()) not in _NOT_PAUSED

    @property
    def stamp(self) -> Stamp:
        text = self.annotations.get(STAMP)
        return (parse_stamp(text) or {}) if text and not self.copied else {}

    def polls(self, source: Source) -> bool:
        return source.kind == "DockerImage" and not self.ignored and self.site.polls(source.repository)

    def command(self, verb: str) -> str:
        return f"tagwake {verb} {self.kind.short(self.name)}" + (f" -n {self.namespace}" if self.namespace else "")


@dataclass(frozen=True, slots=True)
class TriggerRecord:
    """A value of the triggers topic. `Deleted` is a tombstone, and has none."""

    version: Literal[1]
    type: Delta
    entry: Entry


TRIGGER_RECORD = TypeAdapter(TriggerRecord)


def encode_entry(delta: Delta, entry: Entry) -> bytes:
    return TRIGGER_RECORD.dump_json(TriggerRecord(1, delta, entry), exclude_defaults=True)


@lru_cache(maxsize=512)  # in one process, the indexer and the reactor then share each entry
def decode_entry(key: str, value: bytes) -> Entry:
    try:
        entry = TRIGGER_RECORD.validate_json(value).entry
    except ValidationError as error:
        raise BadInput(causes(error)) from None
    if entry.key != key:
        raise BadInput("its key names another workload than its value")
    return entry
