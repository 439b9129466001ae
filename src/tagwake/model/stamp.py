"""The stamp: what tagwake last applied to each container. It lives on the workload, so it outlasts any process."""

from collections.abc import Mapping
from datetime import UTC, datetime
from enum import StrEnum

from tagwake.model.base import Value
from tagwake.model.source import SourceKey

NO_EVENT = datetime.fromtimestamp(0, UTC)  # the time of an image that tagwake noted, and did not choose


class Standing(StrEnum):
    """What may become of a container's applied image."""

    ON_TRIAL = "trial"  # a release under rollout rules, which a failure may take back
    PROVEN = "proven"  # its healthy image is known to be so, whoever has restarted since


class Applied(Value):
    """The release that one container was last given, and its part of the last two healthy sets."""

    source: SourceKey
    image: str
    time: datetime
    offset: int = 0  # orders events that share a time
    previous: str | None = None
    revision: int = 0  # shared by the containers that one patch changed
    healthy: str | None = None
    healthy_before: str | None = None  # the way back from a release that was healthy, and yet wrong
    standing: str | None = None
    left: str | None = None  # the image came by a way back, from the digest with this fingerprint
    appeared: datetime | None = None  # under `newest:`, when the last tag that it was given did

    @property
    def order(self) -> tuple[datetime, int]:
        return self.time, self.offset


Stamp = Mapping[str, Applied]  # by the container's label
