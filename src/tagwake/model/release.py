"""What is heard about tags. An event, once the log has it, is a release that workloads can be given."""

from datetime import datetime, timedelta

from tagwake.model.base import Value, replace
from tagwake.model.source import SourceKey
from tagwake.model.workload import Container

POLL_ORIGIN = "poll"
ANNOUNCEMENT_ORIGIN = "api"
HINT_ORIGIN = "hint"  # a reported push, which the leader has confirmed
LOOKUP_ORIGIN = "lookup"  # a command's own question
# A clock that was further ahead, and is then put right, would leave old answers looking fresh for that long.
_MAX_SKEW = timedelta(minutes=5)


class ImageEvent(Value):
    """Someone says that a tag points at an image."""

    source: SourceKey
    image: str  # of a registry's, only the digest is used
    time: datetime | None = None
    origin: str | None = None  # what saw the move, such as poll or harbor

    @property
    def digest(self) -> str:
        return self.image.rpartition("@")[2]

    @property
    def reports_a_push(self) -> bool:
        """Whether it came by a hook or an announcement. A poll's answer says only that the tag exists."""
        return self.origin not in (POLL_ORIGIN, LOOKUP_ORIGIN)


class RegistryProblem(Value):
    """Why a registry gave no answer for a tag or a repository."""

    source: SourceKey
    message: str
    missing: bool = False  # the registry says that the tag does not exist
    hinted: datetime | None = None  # when a push was reported that the leader has yet to check
    announced: str | None = None  # the digest that an announcement gave for that push


class Release(Value):
    """An event with its place among all the events of its tag."""

    event: ImageEvent
    time: datetime  # the event's own, or else the log's
    appended: datetime
    offset: int
    moved: datetime | None = None  # when the log took the event that brought this image in place of another
    reported: datetime | None = None  # the time of its tag's first hook or announcement
    appeared: datetime | None = None  # its tag's place, where `newest:` offers it

    @property
    def order(self) -> tuple[datetime, int]:
        return self.time, self.offset

    @property
    def heard(self) -> datetime:
        """The time that its freshness goes by: a poll's own, by the indexer's clock, and otherwise the event's."""
        own = self.event.time
        return own if own and self.event.origin == POLL_ORIGIN and own - self.time < _MAX_SKEW else self.time

    @property
    def source(self) -> SourceKey:
        return self.event.source

    @property
    def tag(self) -> str:
        return self.event.source.tag

    @property
    def digest(self) -> str:
        return self.event.digest

    def dated(self) -> ImageEvent:
        """Return the event with the time that counted, so that it can be written again."""
        return replace(self.event, time=self.time)


class Change(Value):
    """One container is to get a release or, with none, an image that it had before."""

    container: Container
    image: str
    release: Release | None
    set_back: bool  # the stamp says that tagwake wrote this image before
