"""What the followers of one source need, kept up to date as they come and go, so that no poll walks through them."""

from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from typing import TypeVar

from tagwake.model.release import ImageEvent, Release
from tagwake.model.workload import PullAccess
from tagwake.rules.deciding.gated_candidates import named_version
from tagwake.rules.policies import Policy
from tagwake.rules.releases.container import releases_of
from tagwake.rules.tables.tags import TagTable
from tagwake_indexer.polling.answers import Follower

T = TypeVar("T")


class Following:
    """The sum of a source's followers. It is false when there are none."""

    def __init__(self, followers: Iterable[Follower] = ()) -> None:
        self.access = Counter[PullAccess]()
        self.policies = Counter[Policy]()
        self._since = Counter[datetime]()
        self._stamped: dict[str, Counter[datetime]] = {}  # by tag
        self._latest_since: datetime | None = None  # worked out when it is asked for
        for follower in followers:
            self.count(follower, 1)

    def __bool__(self) -> bool:
        return bool(self.access)

    def count(self, follower: Follower, change: int) -> None:
        """1 when it comes, and -1 when it goes."""
        _add(self.access, follower.entry.observed.access, change)
        if follower.policy:
            _add(self.policies, follower.policy, change)
            if named := named_version(follower.entry, follower.trigger):
                _add(self.policies, named, change)
        if since := follower.since:
            _add(self._since, since, change)
            self._latest_since = None
        releases = releases_of(follower.entry, follower.trigger.container)
        if releases.order and (source := releases.source) and source.without_tag() == follower.source.without_tag():
            _add(times := self._stamped.setdefault(source.tag, Counter()), releases.order[0], change)
            if not times:
                del self._stamped[source.tag]

    @property
    def latest_since(self) -> datetime | None:
        self._latest_since = self._latest_since or max(self._since, default=None)
        return self._latest_since

    def is_news(self, event: ImageEvent, table: TagTable) -> bool:
        """A repeat is only worth a record if a follower is waiting for a later time than the topic has."""
        release = table.latest(event.source)
        return release is None or release.digest != event.digest or self._needs_later_than(release)

    def _needs_later_than(self, release: Release) -> bool:
        """A reactor would not believe an event of that time. Older ones judge even freshness by the log's time."""
        since, stamped = self.latest_since, max(self._stamped.get(release.tag, ()), default=None)
        return any(time and time > release.time for time in (since, stamped))


def _add(counts: Counter[T], key: T, change: int) -> None:
    if total := counts.get(key, 0) + change:
        counts[key] = total
    else:
        del counts[key]
