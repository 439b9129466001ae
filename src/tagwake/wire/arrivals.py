"""`Arrivals` as a record of the images topic. It is only written for a repository that `newest:` follows."""

import base64
from typing import Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, ValidationError

from tagwake.errors import BadInput, causes
from tagwake.model.arrivals import MARK_BYTES, Arrivals, Seen
from tagwake.model.source import REGISTRY, SourceKey


class StoredArrivals(BaseModel):
    """Which of a repository's tags have appeared, of those that match a pattern."""

    model_config = ConfigDict(defer_build=True)

    version: Literal[1] = 1
    kind: Literal["Arrivals"] = "Arrivals"
    name: str = Field(description="The repository.")
    pattern: str
    looked: AwareDatetime | None = Field(default=None, description="When the registry first listed its tags.")
    seen: str = Field(default="", description="Base64 of the first five bytes of each seen tag's SHA-256, sorted.")
    recent: dict[str, AwareDatetime] = Field(default={}, description="When each of the last few tags appeared.")
    undecided: tuple[str, ...] = Field(default=(), description="Later tags, whose order is not known.")
    doubt: str | None = None


def stored_arrivals(each: Arrivals) -> StoredArrivals:
    return StoredArrivals(
        name=each.repository.name,
        pattern=each.pattern,
        looked=each.looked,
        seen=base64.b64encode(each.seen.marks).decode(),
        recent=dict(each.recent),
        undecided=each.undecided,
        doubt=each.doubt,
    )


def load_arrivals(stored: StoredArrivals) -> Arrivals:
    try:
        marks = base64.b64decode(stored.seen, validate=True)
    except ValueError:
        raise BadInput("seen: it is not Base64") from None
    if len(marks) % MARK_BYTES:
        raise BadInput("seen: its end is missing")
    repository = SourceKey(REGISTRY, stored.name)
    return Arrivals(
        repository, stored.pattern, stored.looked, Seen(marks), stored.recent, stored.undecided, stored.doubt
    )


def encode_arrivals(arrivals: Arrivals) -> bytes:
    return stored_arrivals(arrivals).model_dump_json(exclude_none=True).encode()


def decode_arrivals(key: SourceKey, value: bytes) -> Arrivals:
    try:
        arrivals = load_arrivals(StoredArrivals.model_validate_json(value))
    except ValidationError as error:
        raise BadInput(causes(error)) from None
    if arrivals.key != key:
        raise BadInput("its key names another repository or pattern than its value")
    return arrivals
