"""Finds the releases that gates hold, for the `gated` outcome, and the freezes that have run out.

It lasts for one term, and tracks only the gated workloads. A change of their entries, tags or facts, or a timer, marks
them dirty. A round takes the reactor's step for each dirty workload a second later, so that a hold which only waits for
its facts is never reported. No round runs while nothing changes.
"""

import asyncio
from collections.abc import Callable, Iterable
from datetime import datetime
from functools import partial

from tagwake.model.entry import Entry
from tagwake.model.facts import FactKey
from tagwake.rules.deciding.blockers import NO_MEMORY
from tagwake.rules.deciding.step import Wait, step
from tagwake.rules.decisions import Decision
from tagwake.rules.facts.needs import NeedTable
from tagwake.runtime.clock import Clock, Timer
from tagwake.runtime.loop import in_pieces
from tagwake.topics.views import TagChange
from tagwake_indexer.leader.publisher import Publisher
from tagwake_indexer.topic_state import TopicState

DEBOUNCE_SECONDS = 1
_AT_ONCE = 100


class HoldFinder:
    """Listens to the leader's cache and to the topic state, and has the publisher record the holds that it finds."""

    def __init__(self, state: TopicState, publisher: Publisher, clock: Clock, all_listed: Callable[[], bool]) -> None:
        """Create it before the publisher starts, so that it sees every entry."""
        self._state, self._publisher, self._clock, self._all_listed = state, publisher, clock, all_listed
        self._needs = NeedTable()
        self._dirty: set[str] = set()
        self._timers: dict[str, Timer] = {}
        self._wake = asyncio.Event()
        publisher.cache.listeners.append(self._entry_cached)

    def entry_changed(self, key: str) -> None:
        """Do nothing, since entries are taken from the leader's cache."""

    def tag_changed(self, change: TagChange) -> None:
        if self._needs.workloads:
            self.fact_changed(FactKey.moves(change.source))

    def fact_changed(self, key: FactKey) -> None:
        self._mark_dirty(self._needs.affected_by(key))

    def facts_reloaded(self) -> None:
        self._mark_dirty(self._needs.workloads)

    async def run(self) -> None:
        try:
            with self._state.listening(self), self._state.listening_to_facts(self):
                while True:
                    await self._wake.wait()
                    await self._round()
        finally:
            for timer in self._timers.values():
                timer.cancel()

    async def _round(self) -> None:
        self._wake.clear()
        dirty, self._dirty = self._dirty, set()
        await self._clock.sleep(DEBOUNCE_SECONDS)
        if not (self._all_listed() and self._state.caught_up):
            self._mark_dirty(dirty)
            return
        async for keys in in_pieces(sorted(filter(self._publisher.cache.covers, dirty)), _AT_ONCE):
            await self._publisher.holds_checked(keys, self._decide)

    def _decide(self, entry: Entry, now: datetime) -> list[Decision]:
        """Return the reactor's decisions for an entry, and set a timer for when a hold or a freeze ends."""
        action = step(entry, self._state.tags.table, NO_MEMORY, now, self._state.facts.facts)
        freeze = entry.asked.freeze
        times = [action.until if isinstance(action, Wait) else None, freeze.until if freeze else None]
        soonest = min((time for time in times if time and time > now), default=None)
        self._set_timer(entry.key, (soonest - now).total_seconds() if soonest else None)
        return action.decisions

    def _entry_cached(self, key: str, old: Entry | None, new: Entry | None) -> None:
        if (old and old.is_gated) or (new and new.is_gated):
            self._needs.put(key, new)
            if key not in self._needs.workloads:
                self._set_timer(key, None)
            elif not (old and new and new.decides_like(old)):
                self._mark_dirty([key])

    def _set_timer(self, key: str, seconds: float | None) -> None:
        if timer := self._timers.pop(key, None):
            timer.cancel()
        if seconds is not None:
            self._timers[key] = self._clock.call_later(seconds, partial(self._mark_dirty, [key]))

    def _mark_dirty(self, keys: Iterable[str]) -> None:
        self._dirty.update(keys)
        if self._dirty:
            self._wake.set()
