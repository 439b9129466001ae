"""Finds the releases that gates hold, for the `gated` outcome, and the freezes that have run out.

It lasts for one term, and tracks only the gated workloads. A change of their entries, tags or facts, or a timer, marks
them dirty. A round takes the reactor's step for each dirty workload a moment later, so that a hold which only waits for
its facts is never reported. No round runs while nothing changes.
"""

from collections.abc import Callable
from datetime import datetime

from tagwake.model.entry import Entry
from tagwake.rules.deciding.blockers import NO_MEMORY
from tagwake.rules.deciding.step import step
from tagwake.rules.decisions import Decision
from tagwake.runtime.clock import Clock
from tagwake.runtime.loop import in_pieces
from tagwake_indexer.leader.dirty import DirtyKeys
from tagwake_indexer.leader.publisher import Publisher
from tagwake_indexer.topic_state import TopicState

DEBOUNCE_SECONDS = 0.5
_AT_ONCE = 100


class HoldFinder:
    """Listens to the leader's cache and to the topic state, and has the publisher record the holds that it finds."""

    def __init__(self, state: TopicState, publisher: Publisher, clock: Clock, all_listed: Callable[[], bool]) -> None:
        """Create it before the publisher starts, so that it sees every entry."""
        self._state, self._publisher, self._clock, self._all_listed = state, publisher, clock, all_listed
        self._dirty = DirtyKeys(state, clock)
        publisher.cache.listeners.append(self._entry_cached)

    async def run(self) -> None:
        with self._dirty.listening():
            while True:
                await self._dirty.wait()
                await self._round()

    async def _round(self) -> None:
        dirty = self._dirty.take()
        await self._clock.sleep(DEBOUNCE_SECONDS)
        if not (self._all_listed() and self._state.caught_up):
            self._dirty.mark(dirty)
            return
        async for keys in in_pieces(sorted(filter(self._publisher.cache.covers, dirty)), _AT_ONCE):
            await self._publisher.holds_checked(keys, self._decide)

    def _decide(self, entry: Entry, now: datetime) -> list[Decision]:
        """Return the reactor's decisions for an entry, and set a timer for when a hold or a freeze ends."""
        action = step(entry, self._state.tags.table, NO_MEMORY, now, self._state.facts.facts)
        self._dirty.mark_when_due(entry, action, now)
        return action.decisions

    def _entry_cached(self, key: str, old: Entry | None, new: Entry | None) -> None:
        if (old and old.is_gated) or (new and new.is_gated):
            self._dirty.needs.put(key, new)
            if key not in self._dirty.needs.workloads:
                self._dirty.mark_in(key, None)
            elif not (old and new and new.decides_like(old)):
                self._dirty.mark([key])
