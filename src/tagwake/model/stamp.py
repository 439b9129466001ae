"""The stamp: what tagwake last applied to each container. It lives on the workload, so it outlasts any process."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from tagwake.model.source import SourceKey


@dataclass(frozen=True, slots=True)
class Applied:
    """The release that one container was last given."""

    source: SourceKey
    image: str
    time: datetime
    offset: int = 0  # orders events that share a time
    previous: str | None = None
    revision: int = 0  # shared by the containers that one patch changed

    @property
    def order(self) -> tuple[datetime, int]:
        return self.time, self.offset


Stamp = Mapping[str, Applied]  # by the container's label
