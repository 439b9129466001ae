"""The stamp: what tagwake last gave each container. It lives on the workload, so it outlasts any process.

Only `rules/releases/` reads its fields. That package says what they mean, and how they change.
"""

from collections.abc import Mapping
from datetime import UTC, datetime
from enum import Enum, StrEnum, auto

from tagwake.model.base import Value
from tagwake.model.group import GroupState
from tagwake.model.source import SourceKey

NO_EVENT = datetime.fromtimestamp(0, UTC)  # the time of an image that tagwake noted, and did not choose


class Phase(Enum):
    """Where a container's applied image is in its life."""

    APPLIED = auto()  # no failure takes it back: a first pin, a release without rules, or an ended trial
    ON_TRIAL = auto()  # a release under rollout rules, which a failure may take back
    PROVEN = auto()  # the workload has been healthy since, so it is not judged again after a restart
    RESTORED = auto()  # it came by a way back, and has not been proven since


class Intent(StrEnum):
    """Why an image is proposed."""

    RELEASE = "release"
    PIN = "pin"  # it replaces a bare tag, and nothing that runs changes
    WAY_BACK = "way-back"


class Proposal(Value):
    """An image for the committer to write to Git, and the record that its container gets once the image is applied."""

    intent: Intent
    record: "Applied"
    replaces: str | None  # the container's image until then
    time: datetime

    @property
    def image(self) -> str:
        return self.record.image


class Applied(Value):
    """One container's record in the stamp."""

    source: SourceKey  # the tag that the last release came from
    image: str
    time: datetime  # of that release's event. Older events are refused
    offset: int = 0  # orders events that share a time
    previous: str | None = None  # the image that the last release replaced
    revision: int = 0  # counts the workload's patches. Containers that one patch changed share it
    healthy: str | None = None  # its image when the workload was last healthy
    healthy_before: str | None = None  # and the time before: the way back from a release that was healthy, yet wrong
    phase: Phase = Phase.APPLIED
    rolled_back_from: str | None = None  # a fingerprint, or "" for a bare tag. It is kept until the next release
    appeared: datetime | None = None  # under `newest:`, when the last release's tag appeared
    group: GroupState | None = None  # only in the record of a member's first container in the group
    in_git: bool = False  # its workload writes to Git, which must be known even while its rules cannot be read
    proposals: tuple[Proposal, ...] = ()  # the oldest first. An earlier one may still be on its way through Git
    arrived: Intent | None = None  # never stored: it came of a proposal, and the annotation has yet to say so

    @property
    def order(self) -> tuple[datetime, int]:
        return self.time, self.offset


Stamp = Mapping[str, Applied]  # by the container's label


def revision_of(stamp: Stamp) -> int:
    return max((applied.revision for applied in stamp.values()), default=0)
