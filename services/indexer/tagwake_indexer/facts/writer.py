"""Holds the leader's facts, and writes them to their topic.

A fact writer lasts for one term, and starts from what the topic says. `put` and `drop` never wait: they mark the key as
unwritten, and one task writes those keys' latest values. So a broker that is away, or refuses this topic, holds up
nothing else.

A second task verifies the keys that were written, and those for which another value has come, against the topic. That
repairs a deleted topic and a deposed leader's writes. Both tasks sleep while nothing changes.
"""

import asyncio
from collections.abc import Callable, Collection, Iterable

import structlog

from tagwake.errors import Unavailable
from tagwake.model.facts import Fact, FactKey, FactKind, Facts
from tagwake.rules.facts.needs import needs_met_by
from tagwake.runtime.clock import Clock
from tagwake.runtime.loop import in_pieces
from tagwake.runtime.metrics import MISSING_RIGHTS
from tagwake.runtime.service import together
from tagwake.topics import Log, Refused, Topic
from tagwake.topics.facts import FactFeed, fact_record
from tagwake_indexer.leader.writing import require_leading, write_until_done

_BATCH = 500
_BETWEEN_CHECKS_SECONDS = 1
_AFTER_REFUSAL_SECONDS = 15
_RIGHT = "facts topic (write)"

log = structlog.get_logger()


class FactWriter:
    """Keeps the facts topic equal to `facts`."""

    def __init__(self, topics: Log, feed: FactFeed, clock: Clock, leading: Callable[[], bool]) -> None:
        self._topics, self._feed, self._clock, self._leading = topics, feed, clock, leading
        self.facts = Facts()
        self.is_loaded = False
        self._by_need: dict[FactKey, set[FactKey]] = {}
        self._unwritten: dict[FactKey, None] = {}
        self._unverified: set[FactKey] = set()
        self._sending: list[FactKey] = []
        self._refused: set[FactKey] = set()
        self._has_warned = False
        self._write_now, self._verify_now = asyncio.Event(), asyncio.Event()

    @property
    def needs_met(self) -> Collection[FactKey]:
        """The needs that have at least one fact."""
        return self._by_need.keys()

    @property
    def is_written(self) -> bool:
        return not (self._unwritten or self._sending)

    def keys_for(self, need: FactKey) -> list[FactKey]:
        """Return the keys of the facts that serve this need."""
        return list(self._by_need.get(need, ()))

    def put(self, key: FactKey, fact: Fact) -> None:
        if self.facts.known.get(key) != fact:
            self._keep(key, fact)
            self._mark_unwritten([key])

    def drop(self, key: FactKey) -> None:
        if key in self.facts.known:
            self.facts.put(key, None)
            for need in needs_met_by(key):
                self._by_need[need].remove(key)
                if not self._by_need[need]:
                    del self._by_need[need]
            self._mark_unwritten([key])

    def fact_changed(self, key: FactKey) -> None:
        if key.kind is FactKind.GIT:  # the committer's, which group plans read
            self.facts.put(key, self._feed.view.facts.known.get(key))
        elif self.is_loaded and self._differs(key):
            self._mark_unverified([key])

    def facts_reloaded(self) -> None:
        if self.is_loaded:
            for key in {*self.facts.known, *self._feed.view.facts.known, *self._feed.view.unreadable}:
                if key.kind is FactKind.GIT:
                    self.fact_changed(key)
                else:
                    self._mark_unverified([key])

    async def load(self) -> None:
        """Wait for the topic, and take its facts as the starting point."""
        await self._feed.catch_up()
        async for facts in in_pieces(list(self._feed.view.facts.known.items())):
            for key, fact in facts:
                if key.kind is not FactKind.GIT:
                    self._keep(key, fact)
        self.is_loaded = True
        self.facts_reloaded()

    async def run(self) -> None:
        try:
            await together(self._write(), self._verify())
        finally:
            MISSING_RIGHTS.labels(_RIGHT).set(0)

    async def _write(self) -> None:
        while True:
            await self._write_now.wait()
            await write_until_done(self._write_marked, self._clock.sleep, "cannot publish facts")

    async def _write_marked(self) -> None:
        """Write the latest values of the unwritten keys, and mark them again if the broker is away."""
        if not self._feed.caught_up:  # the topic may be gone, and a write could create it uncompacted
            await self._feed.catch_up()
        self._write_now.clear()
        self._sending, self._unwritten = list(self._unwritten), {}
        try:
            async for keys in in_pieces(self._sending, _BATCH):
                await self._append(keys)
        except Unavailable:
            self._mark_unwritten(self._sending)
            raise
        finally:
            self._mark_unverified(self._sending)
            self._sending = []

    async def _append(self, keys: Collection[FactKey]) -> None:
        require_leading(self._leading)
        records = {key: fact_record(key, self.facts) for key in keys}
        refused: set[str] = set()
        try:
            await self._topics.append(Topic.FACTS, list(records.values()), rebuildable=True)
        except Refused as refusal:
            refused = set(refusal.keys)
            if not self._has_warned:
                self._has_warned = True
                log.warning("may not write the facts topic", effect="gates that need a fact wait", cause=str(refusal))
        self._refused.difference_update(keys)
        self._refused.update(key for key, record in records.items() if record.key in refused)
        MISSING_RIGHTS.labels(_RIGHT).set(bool(self._refused))

    async def _verify(self) -> None:
        """Compare the unverified keys with the topic, and mark those that differ as unwritten."""
        while True:
            await self._verify_now.wait()
            self._verify_now.clear()
            unverified, self._unverified = self._unverified, set()
            await self._feed.catch_up()
            # Those that have been sent since may not have come back yet, and are verified in the next round.
            comparable = unverified.difference(self._unverified, self._sending, self._unwritten)
            wrong = set(filter(self._differs, comparable))
            if rewritten := wrong - self._refused:
                log.info("rewriting facts", count=len(rewritten))
            if self._refused:
                self._refused -= comparable - wrong
                MISSING_RIGHTS.labels(_RIGHT).set(bool(self._refused))
            self._mark_unwritten(wrong)
            await self._clock.sleep(_AFTER_REFUSAL_SECONDS if self._refused else _BETWEEN_CHECKS_SECONDS)

    def _differs(self, key: FactKey) -> bool:
        topic = self._feed.view
        return key in topic.unreadable or topic.facts.known.get(key) != self.facts.known.get(key)

    def _keep(self, key: FactKey, fact: Fact) -> None:
        self.facts.put(key, fact)
        for need in needs_met_by(key):
            self._by_need.setdefault(need, set()).add(key)

    def _mark_unwritten(self, keys: Iterable[FactKey]) -> None:
        self._unwritten.update(dict.fromkeys(keys))
        if self._unwritten:
            self._write_now.set()

    def _mark_unverified(self, keys: Iterable[FactKey]) -> None:
        self._unverified.update(keys)
        if self._unverified:
            self._verify_now.set()
