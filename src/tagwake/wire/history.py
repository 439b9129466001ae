"""The question and the answer of `GET /v1/history`. `--brokers` uses them too."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, Self

from pydantic import AwareDatetime, BaseModel, Field, model_validator

from tagwake.errors import BadInput
from tagwake.model.kinds import WorkloadKey

DEFAULT_LIMIT = 1000
MAX_LIMIT = 20_000


class HistoryQuery(BaseModel, frozen=True, extra="forbid"):
    """Whom and when. An empty `namespace`, `resource` or `name` stands for all."""

    namespace: str = ""
    resource: str = ""
    name: str = ""
    since: AwareDatetime | None = None
    at: AwareDatetime | None = None
    limit: int = Field(default=DEFAULT_LIMIT, ge=1, le=MAX_LIMIT)

    @model_validator(mode="after")
    def _asks_one_thing(self) -> Self:
        if self.since and self.at:
            raise BadInput("give since or at, and not both")
        return self

    @property
    def key(self) -> str | None:
        """The workload's key, if only one can match."""
        parts = self.resource, self.namespace, self.name
        return "/".join(parts) if all(parts) else None

    def covers(self, key: str) -> bool:
        _, namespace, resource, name = WorkloadKey.parse(key)
        return self.namespace in ("", namespace) and self.resource in ("", resource) and self.name in ("", name)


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
