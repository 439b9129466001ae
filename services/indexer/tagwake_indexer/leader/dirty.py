"""The workloads to look at again: those whose entry, tags or facts have changed, or whose timer has run out."""

import asyncio
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import partial

from tagwake.model.entry import Entry
from tagwake.model.facts import FactKey
from tagwake.rules.deciding.step import Action, Wait
from tagwake.rules.facts.needs import NeedTable
from tagwake.runtime.clock import Clock, Timer
from tagwake.topics.views import TagChange
from tagwake_indexer.topic_state import TopicState


class DirtyKeys:
    """A set of keys that wakes its owner. It marks the gated workloads of `needs` when their tags or facts change."""

    def __init__(self, state: TopicState, clock: Clock) -> None:
        self._state, self._clock = state, clock
        self.needs = NeedTable()
        self.keys: set[str] = set()
        self._timers: dict[str, Timer] = {}
        self._wake = asyncio.Event()

    def entry_changed(self, key: str) -> None:
        """Do nothing, since entries are taken from the leader's cache."""

    def tag_changed(self, change: TagChange) -> None:
        if self.needs.workloads:
            self.fact_changed(FactKey.moves(change.source))

    def fact_changed(self, key: FactKey) -> None:
        self.mark(self.needs.affected_by(key))

    def facts_reloaded(self) -> None:
        self.mark(self.needs.workloads)

    @contextmanager
    def listening(self) -> Iterator[None]:
        try:
            with self._state.listening(self), self._state.listening_to_facts(self):
                yield
        finally:
            for timer in self._timers.values():
                timer.cancel()

    def mark(self, keys: Iterable[str]) -> None:
        self.keys.update(keys)
        if self.keys:
            self._wake.set()

    def mark_in(self, key: str, seconds: float | None) -> None:
        """Set a key's one timer, or with None cancel it."""
        if timer := self._timers.pop(key, None):
            timer.cancel()
        if seconds is not None:
            self._timers[key] = self._clock.call_later(seconds, partial(self.mark, [key]))

    def mark_when_due(self, entry: Entry, action: Action, now: datetime) -> None:
        """Set a workload's timer for when its hold or its freeze ends."""
        freeze = entry.asked.freeze
        times = [action.until if isinstance(action, Wait) else None, freeze.until if freeze else None]
        soonest = min((time for time in times if time and time > now), default=None)
        self.mark_in(entry.key, (soonest - now).total_seconds() if soonest else None)

    async def wait(self) -> None:
        await self._wake.wait()

    def take(self) -> set[str]:
        self._wake.clear()
        keys, self.keys = self.keys, set()
        return keys
