"""What the leader keeps for each source that it polls: its followers, and the state of its poll."""

import asyncio
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime

from tagwake.errors import BadInput
from tagwake.model.base import Value
from tagwake.model.entry import Entry, Trigger
from tagwake.model.release import ImageEvent, Release
from tagwake.model.source import SourceKey
from tagwake.model.workload import PullAccess
from tagwake.registry.picks import LastList
from tagwake.registry.scheduler import Priority, Urgency
from tagwake.rules.deciding.candidate import policy_of, running_tags
from tagwake.rules.deciding.gated_candidates import named_version
from tagwake.rules.policies import Policy
from tagwake.rules.releases.container import releases_of
from tagwake.rules.tables.tags import TagTable
from tagwake_indexer.leader.cache import add_count


class Follower(Value):
    """One trigger of a polled source."""

    entry: Entry
    trigger: Trigger
    source: SourceKey
    policy: Policy | None

    @property
    def since(self) -> datetime | None:
        return self.entry.observed.since.get(self.trigger)

    def is_unanswered(self, table: TagTable) -> bool:
        """Whether the trigger is new or has a new digest, and the topic has no answer from after that time."""
        since, release = self.since, table.followed(self.source, self.policy)
        if since is None:
            return False
        if release is None:
            return True
        has_it = (self.entry.image(self.trigger.container) or "").endswith(release.digest)
        return release.heard < since and not has_it


def polled_triggers(entries: Iterable[Entry], source: SourceKey | None = None) -> Iterator[Follower]:
    """Yield the entries' polled triggers, of one source or of all.

    Paused ones count, so that resuming never meets a stale answer.
    """
    for entry in entries:
        for trigger in entry.triggers:
            if trigger.source and source in (None, trigger.source.key) and entry.polls(trigger.source):
                with suppress(BadInput):
                    yield Follower(entry, trigger, trigger.source.key, policy_of(entry, trigger))


class Followers:
    """Running totals over a source's followers, so that no poll has to walk through them. False if there are none."""

    def __init__(self, followers: Iterable[Follower] = ()) -> None:
        self.access = Counter[PullAccess]()
        self.policies = Counter[Policy]()
        self.running = Counter[tuple[Policy, str]]()  # under `newest:`, the tags that they have
        self._since = Counter[datetime]()
        self._stamped: dict[str, Counter[datetime]] = {}  # by tag
        self._latest_since: datetime | None = None  # worked out when it is asked for
        for follower in followers:
            self.count(follower, 1)

    def __bool__(self) -> bool:
        return bool(self.access)

    def count(self, follower: Follower, change: int) -> None:
        """Add a follower with a `change` of 1, or remove it with -1."""
        add_count(self.access, follower.entry.observed.access, change)
        if follower.policy:
            add_count(self.policies, follower.policy, change)
            if named := named_version(follower.entry, follower.trigger):
                add_count(self.policies, named, change)
            if follower.policy.goes_by_arrival and (tags := running_tags(follower.entry, follower.trigger)):
                add_count(self.running, (follower.policy, tags[0]), change)
        if since := follower.since:
            add_count(self._since, since, change)
            self._latest_since = None
        releases = releases_of(follower.entry, follower.trigger.container)
        if releases.order and (source := releases.source) and source.without_tag() == follower.source.without_tag():
            add_count(times := self._stamped.setdefault(source.tag, Counter()), releases.order[0], change)
            if not times:
                del self._stamped[source.tag]

    @property
    def latest_since(self) -> datetime | None:
        """The latest time from which some follower needs a fresh answer."""
        self._latest_since = self._latest_since or max(self._since, default=None)
        return self._latest_since

    def needs_publishing(self, event: ImageEvent, table: TagTable) -> bool:
        """Whether an event has a new digest, or some follower needs a later time for it than the topic has."""
        release = table.latest(event.source)
        return release is None or release.digest != event.digest or self._needs_later_than(release)

    def _needs_later_than(self, release: Release) -> bool:
        """Whether a reactor would refuse this release for some follower, as stale or as older than its stamp."""
        since, stamped = self.latest_since, max(self._stamped.get(release.tag, ()), default=None)
        # As in the reactor, freshness goes by the indexer's clock, and order by the log's.
        return bool(since and since > release.heard) or bool(stamped and stamped > release.time)


@dataclass(eq=False, slots=True)
class PolledSource:
    """A tag, or a repository that policies follow. A tag that only a policy wants is here while it has a hint."""

    source: SourceKey
    followers: Followers = field(default_factory=Followers)
    has_task: bool = False
    priority: Priority = field(default_factory=Priority)  # of the poll under way
    next_urgency: Urgency = Urgency.ROUTINE
    wake: asyncio.Event = field(default_factory=asyncio.Event)
    hint: datetime | None = None  # of a hook that no answer has followed yet
    # Only of a repository:
    answered: asyncio.Event = field(default_factory=asyncio.Event)  # clear while a new trigger waits for its poll
    waiting: set[Policy] = field(default_factory=set)  # the policies of those triggers
    last_list: LastList = field(default_factory=LastList)
    near_misses: LastList = field(default_factory=LastList)  # the picks of its policies' looser ones
    noted: dict[Policy, set[str]] = field(default_factory=dict)  # the list that each `newest:` has dealt with
    picked: dict[str, float] = field(default_factory=dict)  # the picked tags, and when each was last resolved

    def poll_again(self, urgency: Urgency) -> None:
        """Ask for another poll, and move a queued one ahead.

        That one may have been sent already, so it is not enough.
        """
        self.priority.promote(urgency)
        self.next_urgency = min(self.next_urgency, urgency)
        self.wake.set()
