"""The known tags: the images topic, folded so that the newest event of each tag wins."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from enum import StrEnum
from typing import TypeVar

from tagwake.model.release import ImageEvent, RegistryProblem, Release
from tagwake.model.source import SourceKey
from tagwake.rules.deciding.policy import Policy, pick

_BROKER_RESOLUTION = timedelta(milliseconds=1)

T = TypeVar("T")
_ByRepository = dict[SourceKey, dict[str, T]]  # and then by tag


class Arrival(StrEnum):
    """What an event turned out to be, beside those before it."""

    MOVED = "moved"
    REPEATED = "repeated"
    LATE = "late"


class TagTable:
    """Each tag's newest release, and what registries have failed to answer. These are the facts of a decision."""

    def __init__(self) -> None:
        self._releases: _ByRepository[Release] = {}
        self._problems: _ByRepository[RegistryProblem] = {}  # a repository's own has the tag ""
        self._picks: dict[SourceKey, dict[Policy, str | None]] = {}

    def __iter__(self) -> Iterator[Release]:
        return (release for tags in self._releases.values() for release in tags.values())

    def observe(self, event: ImageEvent, appended: datetime, offset: int = 0) -> Arrival:
        """`appended` is the log's time, not the reader's, so that every rebuild gives the same table."""
        time = event.time if event.time and event.time < appended + _BROKER_RESOLUTION else appended
        source, old = event.source, self.latest(event.source)
        if old and time < old.time:
            return Arrival.LATE
        self._releases.setdefault(source.without_tag(), {})[source.tag] = Release(event, time, appended, offset)
        if old is None:
            self._picks.pop(source.without_tag(), None)
            return Arrival.MOVED
        same = old.event.image == event.image if source.is_stream else old.digest == event.digest
        return Arrival.REPEATED if same else Arrival.MOVED

    def forget(self, source: SourceKey) -> None:
        self._remove(self._releases, source)

    def report(self, problem: RegistryProblem) -> None:
        repository = problem.source.without_tag()
        self._problems.setdefault(repository, {})[problem.source.tag] = problem
        self._picks.pop(repository, None)

    def clear_problem(self, source: SourceKey) -> None:
        self._remove(self._problems, source)

    def latest(self, source: SourceKey) -> Release | None:
        return self._releases.get(source.without_tag(), {}).get(source.tag)

    def best(self, repository: SourceKey, policy: Policy) -> Release | None:
        """The policy's pick among the known tags that the registry has not disowned."""
        releases, picks = self._releases.get(repository, {}), self._picks.setdefault(repository, {})
        if policy not in picks:
            missing = self.missing(repository)
            picks[policy] = pick(policy, (tag for tag in releases if tag not in missing))
        return releases.get(picks[policy] or "")

    def tags_of(self, repository: SourceKey) -> set[str]:
        return self._releases.get(repository, {}).keys() - self.missing(repository)

    def followed(self, source: SourceKey, policy: Policy | None) -> Release | None:
        return self.best(source, policy) if policy else self.latest(source)

    def problem(self, source: SourceKey) -> RegistryProblem | None:
        return self._problems.get(source.without_tag(), {}).get(source.tag)

    def problems(self) -> list[RegistryProblem]:
        return [problem for tags in self._problems.values() for problem in tags.values()]

    def missing(self, repository: SourceKey) -> set[str]:
        return {tag for tag, problem in self._problems.get(repository, {}).items() if tag and problem.missing}

    def _remove(self, table: _ByRepository[T], source: SourceKey) -> None:
        repository = source.without_tag()
        if table.get(repository, {}).pop(source.tag, None) and not table[repository]:
            del table[repository]
        self._picks.pop(repository, None)
