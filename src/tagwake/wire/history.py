"""The question and the answer of `GET /v1/history`. `--brokers` uses them too."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any, Self

from pydantic import AfterValidator, AwareDatetime, BaseModel, Field, model_validator

from tagwake.errors import BadInput, quoted
from tagwake.model.group import GROUP
from tagwake.model.kinds import WorkloadKey
from tagwake.model.labels import fingerprint_of
from tagwake.model.outcome import OutcomeType
from tagwake.model.reference import Reference, parse_reference, try_reference
from tagwake.wire.outcomes import TYPE_PREFIX, Data, OutcomeEvent

DEFAULT_LIMIT = 1000
MAX_LIMIT = 20_000


def _types(text: str) -> str:
    types = [each.strip().lower().removeprefix(TYPE_PREFIX).replace("-", "") for each in text.split(",") if text]
    if unknown := [each for each in types if each not in tuple(OutcomeType)]:
        raise BadInput(f"{quoted(unknown[0])} is not one of {', '.join(OutcomeType)}")
    return ",".join(types)


def _image(text: str) -> str:
    if text:
        parse_reference(text)
    return text


def _is_about(data: Data, wanted: Reference) -> bool:
    """Whether an outcome is about a repository or a tag that its workload had, or about this very digest."""
    if wanted.digest and data.fingerprint:
        return data.fingerprint == fingerprint_of(f"@{wanted.digest}")
    images = filter(None, map(try_reference, (data.image, *data.before.values(), *data.after.values())))
    if wanted.digest and data.image and data.before == data.after:
        images = filter(None, [try_reference(data.image)])
    return any(
        each.repository == wanted.repository and wanted.tag in (None, each.tag) and wanted.digest in (None, each.digest)
        for each in images
    )


class HistoryQuery(BaseModel, frozen=True, extra="forbid"):
    """Whom and when. An empty `namespace`, `resource` or `name` stands for all."""

    namespace: str = ""
    resource: str = ""
    name: str = ""
    since: AwareDatetime | None = None
    until: AwareDatetime | None = None
    type: Annotated[str, AfterValidator(_types)] = ""  # several, with commas between them
    image: Annotated[str, AfterValidator(_image)] = ""
    at: AwareDatetime | None = None
    limit: int = Field(default=DEFAULT_LIMIT, ge=1, le=MAX_LIMIT)

    @model_validator(mode="after")
    def _asks_one_thing(self) -> Self:
        if self.at and (
            other := next((each for each in ("since", "until", "type", "image") if getattr(self, each)), None)
        ):
            raise BadInput(f"give {other} or at, and not both")
        if self.at and self.group:
            raise BadInput("at is about a workload or a namespace, and not a group")
        if self.since and self.until and self.until < self.since:
            raise BadInput("until is earlier than the start")
        return self

    def wants(self, event: OutcomeEvent) -> bool:
        """Whether an outcome is of the group, if one is named, and passes `until`, `type` and `image`."""
        if (self.until and event.time > self.until) or (self.group and event.data.group != self.group):
            return False
        if self.type and event.type.removeprefix(TYPE_PREFIX) not in self.type.split(","):
            return False
        return not self.image or _is_about(event.data, parse_reference(self.image))

    @property
    def group(self) -> str:
        return self.name if self.resource == GROUP.resource else ""

    @property
    def key(self) -> str | None:
        """The workload's key, if only one can match."""
        parts = self.resource, self.namespace, self.name
        return "/".join(parts) if all(parts) and not self.group else None

    def covers(self, key: str) -> bool:
        _, namespace, resource, name = WorkloadKey.parse(key)
        is_named = bool(self.group) or (self.resource in ("", resource) and self.name in ("", name))
        return self.namespace in ("", namespace) and is_named


class Ran(BaseModel):
    """What one workload ran at the time that was asked for. Without `images` that is not known, for a `reason`."""

    key: str
    namespace: str
    workload: str
    images: dict[str, str] | None
    reason: str | None = None
    last_known: dict[str, str] | None = Field(default=None, alias="lastKnown")


class History(BaseModel):
    """`outcomes` are whole CloudEvents, oldest first. With `at` there are `workloads` instead."""

    outcomes: list[dict[str, Any]] = []
    workloads: list[Ran] = []
    more: bool  # than the limit let in
    unreadable: int = 0
    complete_since: datetime = Field(alias="completeSince")
    in_memory: bool = Field(default=False, alias="inMemory")

    def encoded_with(self, events: Sequence[bytes]) -> bytes:
        """Return the answer as JSON. Stored events go in as they are, so none loses a later version's fields."""
        rest = self.model_dump_json(by_alias=True, exclude={"outcomes"}).encode()
        return b"".join((b'{"outcomes":[', b",".join(events), b"],", rest.removeprefix(b"{")))
