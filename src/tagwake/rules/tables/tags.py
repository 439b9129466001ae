"""The known tags: the images topic, folded so that the newest event of each tag wins."""

import heapq
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime, timedelta
from enum import StrEnum
from typing import TypeVar

from tagwake.model.arrivals import Arrivals, arrivals_key
from tagwake.model.base import replace
from tagwake.model.reference import is_image_tag
from tagwake.model.release import ImageEvent, RegistryProblem, Release
from tagwake.model.source import REGISTRY, SourceKey
from tagwake.rules.policies import Policy
from tagwake.rules.policies.base import Rank

MAX_VERSIONS = 50
_BROKER_RESOLUTION = timedelta(milliseconds=1)
_MAX_POLICIES = 10_000  # on one repository; those that nobody uses any more would otherwise stay for ever

T = TypeVar("T")
_ByRepository = dict[SourceKey, dict[str, T]]  # and then by tag


class Arrival(StrEnum):
    """What an event turned out to be, beside those before it."""

    MOVED = "moved"
    REPEATED = "repeated"
    LATE = "late"


class TagTable:
    """Each tag's newest release, and what registries have failed to answer."""

    def __init__(self) -> None:
        self._releases: _ByRepository[Release] = {}
        self._problems: _ByRepository[RegistryProblem] = {}  # a repository's own has the tag ""
        # Kept up to date as tags come. One whose tag has gone is only replaced when it is next asked for.
        self._picks: dict[SourceKey, dict[Policy, str | None]] = {}
        self._highest: dict[SourceKey, dict[Policy, list[str]]] = {}  # likewise, until one of them goes
        self.arrivals: dict[SourceKey, Arrivals] = {}  # by their keys; changed only through `note_arrivals`

    def __iter__(self) -> Iterator[Release]:
        return (release for tags in self._releases.values() for release in tags.values())

    def observe(self, event: ImageEvent, appended: datetime, offset: int = 0) -> Arrival:
        """Take an event. `appended` is the log's time, not the reader's, so every rebuild gives the same table."""
        # An event from the future would outrank every true one until then.
        time = event.time if event.time and event.time < appended + _BROKER_RESOLUTION else appended
        source, old = event.source, self.latest(event.source)
        if old and time < old.time:
            return Arrival.LATE
        releases = self._releases.setdefault(source.without_tag(), {})
        reported = (old and old.reported) or (time if event.reports_a_push else None)
        if old is None:
            releases[source.tag] = Release(event, time, appended, offset, reported=reported)
            self._offer(source)
            return Arrival.MOVED
        same = old.event.image == event.image if source.is_stream else old.digest == event.digest
        releases[source.tag] = Release(event, time, appended, offset, old.moved if same else appended, reported)
        if reported != old.reported:
            self._offer(source)
        return Arrival.REPEATED if same else Arrival.MOVED

    def note_arrivals(self, key: SourceKey, arrivals: Arrivals | None) -> None:
        if arrivals:
            self.arrivals[key] = arrivals
        else:
            self.arrivals.pop(key, None)
        repository = SourceKey(REGISTRY, key.repository)
        self._forget_highest(repository, lambda policy, _: policy.goes_by_arrival)
        picks = self._picks.get(repository, {})
        for policy in [each for each in picks if each.goes_by_arrival]:
            picks[policy] = self._pick(repository, policy, self.tags_of(repository))

    def arrivals_of(self, repository: SourceKey, policy: Policy) -> Arrivals:
        return self.arrivals.get(arrivals_key(repository, policy.arrivals_pattern)) or Arrivals(
            repository, policy.arrivals_pattern
        )

    def forget(self, source: SourceKey) -> None:
        _remove(self._releases, source)
        self._forget_highest(source.without_tag(), lambda _, tags: source.tag in tags)
        if source.without_tag() not in self._releases:
            self._highest.pop(source.without_tag(), None)
            self._picks.pop(source.without_tag(), None)

    def report(self, problem: RegistryProblem) -> None:
        self._problems.setdefault(problem.source.without_tag(), {})[problem.source.tag] = problem
        self._offer(problem.source)

    def clear_problem(self, source: SourceKey) -> None:
        _remove(self._problems, source)
        self._offer(source)

    def latest(self, source: SourceKey) -> Release | None:
        return self._releases.get(source.without_tag(), {}).get(source.tag)

    def best(self, repository: SourceKey, policy: Policy) -> Release | None:
        """Return the policy's pick among the known tags that the registry still has."""
        releases, picks = self._releases.get(repository, {}), self._picks.setdefault(repository, {})
        tag = picks.get(policy)
        if policy not in picks or (tag and not self._can_be_picked(repository.with_tag(tag))):
            picks[policy] = self._pick(repository, policy, self.tags_of(repository))
        release = releases.get(picks[policy] or "")
        return release and self._as_offered(release, policy)

    def highest(self, repository: SourceKey, policy: Policy) -> list[Release]:
        """Return the policy's pick and those below it, for gates that may hold the pick and pass another."""
        releases = self._releases.get(repository)
        if not releases:
            return []
        by_policy = self._highest.setdefault(repository, {})
        if policy not in by_policy:
            by_policy[policy] = self._top(repository, policy, self.tags_of(repository))
        return [self._as_offered(releases[tag], policy) for tag in by_policy[policy]]

    def in_order(self, repository: SourceKey, policy: Policy, tags: Iterable[str]) -> list[Release]:
        """Return the releases of these known tags that the policy takes, the highest first."""
        ranked = sorted(self._ranked(repository, policy, tags), reverse=True)
        return [self._as_offered(self._releases[repository][tag], policy) for _, tag in ranked]

    def rules_picking(self, source: SourceKey) -> set[str] | None:
        """Return the policies whose pick this tag is, or was until it went. None if it may be any.

        A `newest:` that has no pick counts too, since this may be the tag that its followers run.
        """
        if (picks := self._picks.get(source.without_tag())) is None:
            return None
        return {each.rule for each, tag in picks.items() if tag == source.tag or (not tag and each.goes_by_arrival)}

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

    def releases_of(self, repository: SourceKey) -> Iterable[Release]:
        return self._releases.get(repository, {}).values()

    def _pick(self, repository: SourceKey, policy: Policy, tags: Iterable[str]) -> str | None:
        return max(self._ranked(repository, policy, tags), default=((), None))[1]

    def _top(self, repository: SourceKey, policy: Policy, tags: Iterable[str]) -> list[str]:
        return [tag for _, tag in heapq.nlargest(MAX_VERSIONS, self._ranked(repository, policy, tags))]

    def _ranked(self, repository: SourceKey, policy: Policy, tags: Iterable[str]) -> Iterator[tuple[Rank, str]]:
        ranked = ((rank, tag) for tag in tags if is_image_tag(tag) and (rank := policy.rank(tag)) is not None)
        if not policy.goes_by_arrival:
            return ranked
        arrivals, releases = self.arrivals_of(repository, policy), self._releases.get(repository, {})
        return (((time,), tag) for _, tag in ranked if tag in releases and (time := arrivals.appeared(releases[tag])))

    def _as_offered(self, release: Release, policy: Policy) -> Release:
        if not policy.goes_by_arrival:
            return release
        return replace(release, appeared=self.arrivals_of(release.source.without_tag(), policy).appeared(release))

    def _can_be_picked(self, source: SourceKey) -> bool:
        problem = self.problem(source)
        return self.latest(source) is not None and not (problem and problem.missing)

    def _offer(self, source: SourceKey) -> None:
        """Compare one tag with each policy's pick, instead of ranking them all again."""
        self._offer_to_highest(source)
        picks = self._picks.get(source.without_tag(), {})
        if len(picks) > _MAX_POLICIES:
            del self._picks[source.without_tag()]
        elif picks and self._can_be_picked(source) and is_image_tag(source.tag):
            for policy, tag in picks.items():
                if policy.rank(source.tag) is not None:
                    picks[policy] = self._pick(source.without_tag(), policy, self._rivals(source, policy, tag))

    def _offer_to_highest(self, source: SourceKey) -> None:
        repository = source.without_tag()
        by_policy = self._highest.get(repository, {})
        if len(by_policy) > _MAX_POLICIES:
            by_policy.clear()
        elif not self._can_be_picked(source):
            self._forget_highest(repository, lambda _, tags: source.tag in tags)
        else:
            for policy, tags in by_policy.items():
                if policy.rank(source.tag) is not None:
                    by_policy[policy] = self._top(repository, policy, {*tags, source.tag})

    def _forget_highest(self, repository: SourceKey, is_stale: Callable[[Policy, list[str]], bool]) -> None:
        by_policy = self._highest.get(repository, {})
        for policy in [policy for policy, tags in by_policy.items() if is_stale(policy, tags)]:
            del by_policy[policy]

    def _rivals(self, offered: SourceKey, policy: Policy, picked: str | None) -> Iterable[str]:
        if picked is None:
            return (offered.tag,)
        # A tag's place under `newest:` is forgotten with it, so any tag would beat it, and not only a later one.
        if policy.goes_by_arrival and self.latest(offered.with_tag(picked)) is None:
            return self.tags_of(offered.without_tag())
        return offered.tag, picked


def _remove(table: _ByRepository[T], source: SourceKey) -> None:
    repository = source.without_tag()
    if table.get(repository, {}).pop(source.tag, None) and not table[repository]:
        del table[repository]
