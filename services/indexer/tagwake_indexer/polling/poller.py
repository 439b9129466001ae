"""Decides when each distinct source is polled, however many workloads follow it, and how urgently.

Each source has one task, which starts when an entry or a hook's hint first names it and ends when none does. The task
polls, and sleeps for the rest of the interval. A trigger that waits for a fresh answer wakes it early, and so does a
hint, which is tried again until the registry answers. Both go before routine polls. What the term began with, or the
first list found, is routine. All tasks end with the term.
"""

import asyncio
import contextlib
import itertools
import random
from collections.abc import Callable, Iterator
from datetime import datetime

from tagwake.model.entry import Entry
from tagwake.model.release import POLL_ORIGIN
from tagwake.model.source import SourceKey
from tagwake.registry.client import Registries
from tagwake.registry.scheduler import Priority, Urgency
from tagwake.rules.tables.tags import Arrival
from tagwake.runtime.backoff import backoff
from tagwake.runtime.clock import Clock
from tagwake.runtime.loop import in_pieces
from tagwake.topics.views import TagChange
from tagwake_indexer.leader.publisher import Publisher
from tagwake_indexer.polling.gauges import Backlog
from tagwake_indexer.polling.poll import PollRunner
from tagwake_indexer.polling.problems import hinted
from tagwake_indexer.polling.sources import Follower, PolledSource, polled_triggers
from tagwake_indexer.topic_state import TopicState

MIN_GAP_SECONDS = 0.5  # a burst of new triggers shares one poll
ENTRIES_AT_ONCE = 200
_TASKS_AT_ONCE = 50
_URGENT_TRIES = 5  # of a hint; one that always fails must not stay ahead of the polls for ever
_LISTED_CHECK_SECONDS = 0.02


class Poller:
    """Keeps the images topic in step with the registries, for the sources that entries name."""

    def __init__(
        self,
        registries: Registries,
        state: TopicState,
        publisher: Publisher,
        interval: float,
        clock: Clock,
        has_listed: Callable[[], bool],
    ) -> None:
        self._state, self._interval, self._clock, self._has_listed = state, interval, clock, has_listed
        self._polled: dict[SourceKey, PolledSource] = {}
        self._counted: dict[str, Entry] = {}  # the entries as each source's `following` has them
        self._runner, self._backlog = (
            PollRunner(registries, state, publisher, self._polled, clock),
            Backlog(interval, clock),
        )
        self._to_start: asyncio.PriorityQueue[tuple[Urgency, int, PolledSource]] = asyncio.PriorityQueue()
        self._arrivals = itertools.count()
        self._listed_at: datetime | None = None
        self._unpolled: set[SourceKey] | None = None  # of the sources that the term began with

    def unpolled(self, entry: Entry) -> SourceKey | None:
        """Return one of an entry's sources that may have moved before this term, and has not been polled since."""
        sources = (each.source for each in _readers(entry))
        return next((each for each in sources if self._unpolled is None or each in self._unpolled), None)

    async def run(self) -> None:
        with self._state.listening(self), contextlib.closing(self._runner.skew):
            async with asyncio.TaskGroup() as group:
                group.create_task(self._backlog.run())
                group.create_task(self._note_listed_at())
                # Before any poll, which needs all of its source's policies and logins.
                await self._load_existing()
                self._unpolled = set(self._polled)
                for count in itertools.count(1):
                    *_, polled = await self._to_start.get()
                    if not polled.has_task:
                        polled.has_task = True
                        group.create_task(self._keep_polling(polled))
                    if count % _TASKS_AT_ONCE == 0:
                        await asyncio.sleep(0)

    def entry_changed(self, key: str) -> None:
        old, entry = self._counted.pop(key, None), self._state.entries.cache.entries.get(key)
        for follower in _readers(old):
            self._polled[follower.source].followers.count(follower, -1)
        if entry is None:
            return
        self._counted[key] = entry
        for follower in _readers(entry):
            polled = self._polled_for(follower.source)
            # A policy's first pick ranks every known tag, which is for its poll to do, a piece at a time.
            is_new_policy = follower.policy is not None and follower.policy not in polled.last_list.picks
            polled.followers.count(follower, 1)
            if follower.since and (is_new_policy or follower.is_unanswered(self._state.tags.table)):
                polled.answered.clear()
                if follower.policy:
                    polled.waiting.add(follower.policy)
                self._poll_again(polled, self._urgency(follower))

    def tag_changed(self, change: TagChange) -> None:
        source, table = change.source, self._state.tags.table
        if change.event is None:
            self._take_hint(source)
        elif change.arrival is not Arrival.LATE and (release := table.latest(source)):
            if change.event.origin == POLL_ORIGIN:
                self._runner.skew.came_back(release)
                return
            # Where this clock is ahead of the log's, a hook's event looks older than a recent trigger.
            for polled in filter(None, map(self._polled.get, (source, source.without_tag()))):
                if (since := polled.followers.latest_since) and release.time < since <= self._clock.now():
                    self._poll_again(polled, Urgency.NEW_TRIGGER)

    async def _load_existing(self) -> None:
        """Take in the entries and hints that the topics held when the term began."""
        async for keys in in_pieces(list(self._state.entries.cache.entries), ENTRIES_AT_ONCE):
            for key in keys:
                self.entry_changed(key)
        for problem in self._state.tags.table.problems():
            self._take_hint(problem.source)

    async def _note_listed_at(self) -> None:
        # Entries come back through the log, perhaps after the list is over, so only their own time tells them apart.
        while not self._has_listed():
            await self._clock.sleep(_LISTED_CHECK_SECONDS)
        self._listed_at = self._clock.now()

    def _urgency(self, follower: Follower) -> Urgency:
        is_new = self._listed_at and follower.since and follower.since >= self._listed_at
        return Urgency.NEW_TRIGGER if is_new else Urgency.ROUTINE

    def _take_hint(self, source: SourceKey) -> None:
        """Poll a tag urgently, if it has a hook that is still unchecked."""
        hint = hinted(self._state.tags.table, source)
        if hint and source.tag and (source in self._polled or source.without_tag() in self._polled):
            polled = self._polled_for(source)
            if polled.hint != hint:  # else it is this leader's own report of a failed check
                polled.hint = hint
                self._poll_again(polled, Urgency.HOOK)

    def _polled_for(self, source: SourceKey) -> PolledSource:
        if (polled := self._polled.get(source)) is None:
            self._polled[source] = polled = PolledSource(source, hint=hinted(self._state.tags.table, source))
            self._to_start.put_nowait((Urgency.ROUTINE, next(self._arrivals), polled))
            if polled.hint:
                self._poll_again(polled, Urgency.HOOK)
        return polled

    def _poll_again(self, polled: PolledSource, urgency: Urgency) -> None:
        if not polled.has_task and urgency < polled.next_urgency:
            self._to_start.put_nowait((urgency, next(self._arrivals), polled))
        polled.poll_again(urgency)

    async def _keep_polling(self, polled: PolledSource) -> None:
        """Poll one source until it has no followers."""
        gap, failed_checks = min(MIN_GAP_SECONDS, self._interval), 0
        while self._runner.followers(polled):
            began, asked, hint = self._clock.monotonic(), self._clock.now(), polled.hint
            polled.priority, polled.next_urgency = Priority(polled.next_urgency), Urgency.ROUTINE
            polled.wake.clear()
            with self._backlog.polling(polled.source):
                await self._runner.poll(polled)
            if self._unpolled:
                self._unpolled.discard(polled.source)
            if not polled.wake.is_set():
                polled.answered.set()

            pause = began + self._interval * random.uniform(0.9, 1.1) - self._clock.monotonic()
            failed_checks = failed_checks + 1 if hint and polled.hint == hint else 0
            if failed_checks:
                pause = min(pause, backoff(failed_checks - 1, 1, self._interval))
                if failed_checks < _URGENT_TRIES:
                    polled.next_urgency = Urgency.HOOK
            # A leader whose clock was ahead may have dated a trigger, and no answer counts until that time.
            if (since := polled.followers.latest_since) and since > asked:
                pause = min(pause, (since - self._clock.now()).total_seconds())
            await self._clock.sleep(gap)
            if pause > gap and self._runner.followers(polled):
                await self._clock.wait(polled.wake, pause - gap)
        polled.answered.set()
        del self._polled[polled.source]


def _readers(entry: Entry | None) -> Iterator[Follower]:
    """Yield an entry's polled triggers, but for those that are withheld, whose logins would only crowd out others."""
    followers = polled_triggers([entry] if entry else [])
    return (each for each in followers if each.source not in each.entry.observed.withheld)
