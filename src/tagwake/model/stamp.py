"""The stamp: what tagwake last applied to each container. It lives on the workload, so it outlasts any process."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache

from pydantic import AwareDatetime, TypeAdapter, ValidationError


@dataclass(frozen=True, slots=True)
class Applied:
    source: str  # the image event's key
    image: str
    time: AwareDatetime
    offset: int = 0  # orders events that share a time
    previous: str | None = None
    revision: int = 0  # shared by the containers that one patch changed

    @property
    def order(self) -> tuple[datetime, int]:
        return self.time, self.offset


Stamp = Mapping[str, Applied]
STAMP_ADAPTER = TypeAdapter(dict[str, Applied])


@lru_cache(maxsize=1024)
def parse_stamp(text: str) -> Stamp | None:
    try:
        return STAMP_ADAPTER.validate_json(text)
    except ValidationError:
        return None


def format_stamp(stamp: dict[str, Applied]) -> str:
    return STAMP_ADAPTER.dump_json(stamp, exclude_none=True).decode()
