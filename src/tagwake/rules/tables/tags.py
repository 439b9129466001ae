"""The known tags: the images topic, folded so that the newest event of each tag wins."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum

from tagwake.model.release import ImageEvent, RegistryProblem
from tagwake.rules.deciding.policy import Policy, pick

_BROKER_RESOLUTION = timedelta(milliseconds=1)


class Outcome(StrEnum):
    MOVED = "moved"
    REPEATED = "repeated"
    LATE = "late"


@dataclass(frozen=True, slots=True)
class Known:
    event: ImageEvent
    time: datetime
    appended: datetime
    offset: int

    @property
    def order(self) -> tuple[datetime, int]:
        return self.time, self.offset

    @property
    def tag(self) -> str:
        return self.event.name.rpartition(":")[2]

    @property
    def digest(self) -> str:
        return self.event.image.rpartition("@")[2]

    def dated(self) -> ImageEvent:
        """The event with the time that counted, so that it can be written again."""
        return self.event.model_copy(update={"time": self.time})


class TagTable:
    def __init__(self) -> None:
        self._known: dict[str, dict[str, Known]] = {}  # by kind and repository, then by tag
        self._problems: dict[str, dict[str, RegistryProblem]] = {}  # by repository, then by tag or ""
        self._picks: dict[str, dict[Policy, str | None]] = {}

    def __iter__(self) -> Iterator[Known]:
        return (known for tags in self._known.values() for known in tags.values())

    def observe(self, event: ImageEvent, appended: datetime, offset: int = 0) -> Outcome:
        """`appended` is the log's time, not the reader's, so that every rebuild gives the same table."""
        time = event.time if event.time and event.time < appended + _BROKER_RESOLUTION else appended
        new, old = Known(event, time, appended, offset), self.latest(event.key)
        if old and time < old.time:
            return Outcome.LATE
        repository, tag = split_tag(event.key)
        self._known.setdefault(repository, {})[tag] = new
        if old is None:
            self._picks.pop(repository.partition("/")[2], None)
            return Outcome.MOVED
        same = old.digest == new.digest if event.kind == "DockerImage" else old.event.image == event.image
        return Outcome.REPEATED if same else Outcome.MOVED

    def report(self, problem: RegistryProblem) -> None:
        repository, tag = split_tag(problem.name)
        self._problems.setdefault(repository, {})[tag] = problem
        self._picks.pop(repository, None)

    def remove(self, key: str) -> None:
        kind, _, name = key.partition("/")
        table = self._problems if kind == "RegistryProblem" else self._known
        group, tag = split_tag(name if kind == "RegistryProblem" else key)
        if table.get(group, {}).pop(tag, None) and not table[group]:
            del table[group]
        self._picks.pop(split_tag(name)[0], None)

    def latest(self, key: str) -> Known | None:
        repository, tag = split_tag(key)
        return self._known.get(repository, {}).get(tag)

    def best(self, repository: str, policy: Policy) -> Known | None:
        """The policy's pick among the known tags that the registry has not disowned."""
        known, picks = self._known.get(f"DockerImage/{repository}", {}), self._picks.setdefault(repository, {})
        if policy not in picks:
            missing = self.missing(repository)
            picks[policy] = pick(policy, (tag for tag in known if tag not in missing))
        return known.get(picks[policy] or "")

    def problem(self, name: str) -> RegistryProblem | None:
        repository, tag = split_tag(name)
        return self._problems.get(repository, {}).get(tag)

    def problems(self) -> list[RegistryProblem]:
        return [problem for tags in self._problems.values() for problem in tags.values()]

    def missing(self, repository: str) -> set[str]:
        return {tag for tag, problem in self._problems.get(repository, {}).items() if tag and problem.missing}


def split_tag(name: str) -> tuple[str, str]:
    """A name without its tag, and the tag or "". A colon before the last slash belongs to a port."""
    repository, colon, tag = name.rpartition(":")
    return (repository, tag) if colon and "/" not in tag else (name, "")
