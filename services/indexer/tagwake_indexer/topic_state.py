"""Each indexer's own copy of the topics, which is also what the reactors see.

It is filled for as long as the process runs, leader or not, so a standby can take hooks and take over at once. When a
topic is replaced its reader starts again. The entries then start from nothing, but the tags are remembered, since this
may be the only copy of those that were announced. The facts topic is read from when some entry first needs a fact, and
nothing else waits for it.
"""

import asyncio
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Protocol, TypeVar

from tagwake.model.cluster import ClusterId
from tagwake.model.facts import FactKey
from tagwake.rules.facts.needs import needs_of
from tagwake.runtime.service import together
from tagwake.topics import Log, Topic
from tagwake.topics.facts import FactFeed
from tagwake.topics.owner import next_owner
from tagwake.topics.views import EntryView, TagChange, TagView

T = TypeVar("T")


class Listener(Protocol):
    """Is called for each record of the triggers and images topics, once the views have it.

    It must be quick, and must not write.
    """

    def entry_changed(self, key: str) -> None: ...

    def tag_changed(self, change: TagChange) -> None: ...


class FactListener(Protocol):
    """Is called for each record of the facts topic. After `facts_reloaded`, any fact may have changed."""

    def fact_changed(self, key: FactKey) -> None: ...

    def facts_reloaded(self) -> None: ...


class TopicState:
    """The views of the topics, and the readers that fill them."""

    def __init__(self, log: Log) -> None:
        self._listeners: list[Listener] = []
        self.entries = EntryView(self._entry_changed)
        self.tags = _RememberingTagView(self._tag_changed)
        self._fact_listeners: list[FactListener] = []
        self.facts = FactFeed(log, self._fact_changed, self._facts_reloaded)
        self._tag_reader = log.reader(Topic.IMAGES, self.tags)
        self._readers = (log.reader(Topic.TRIGGERS, self.entries), self._tag_reader)

    @property
    def ready(self) -> bool:
        return all(reader.ready for reader in self._readers)

    @property
    def caught_up(self) -> bool:
        return all(reader.caught_up.is_set() for reader in self._readers)

    @property
    def has_all_tags(self) -> bool:
        """Whether the images topic has been read to its end. Until then, a tag's change is an old one."""
        return self._tag_reader.caught_up.is_set()

    @property
    def is_empty(self) -> bool:
        """Whether the topics say nothing of any workload or tag."""
        entries = self.entries
        return not (entries.cache.entries or entries.unreadable or entries.deleted or any(self.tags.table))

    async def run(self) -> None:
        await together(self.facts.run(), *(reader.run() for reader in self._readers))

    async def catch_up(self) -> None:
        await asyncio.gather(*(reader.catch_up() for reader in self._readers))

    async def next_owner(self) -> ClusterId | None:
        return await next_owner(self.tags, self._tag_reader.caught_up)

    def listening(self, listener: Listener) -> AbstractContextManager[None]:
        return _registered(listener, self._listeners)

    def listening_to_facts(self, listener: FactListener) -> AbstractContextManager[None]:
        return _registered(listener, self._fact_listeners)

    def _fact_changed(self, key: FactKey) -> None:
        for listener in self._fact_listeners:
            listener.fact_changed(key)

    def _facts_reloaded(self) -> None:
        for listener in self._fact_listeners:
            listener.facts_reloaded()

    def _entry_changed(self, key: str) -> None:
        if not self.facts.wanted.is_set() and needs_of(self.entries.cache.entries.get(key)):
            self.facts.want()
        for listener in self._listeners:
            listener.entry_changed(key)

    def _tag_changed(self, change: TagChange) -> None:
        for listener in self._listeners:
            listener.tag_changed(change)


class _RememberingTagView(TagView):
    def reset(self) -> None:
        """Keep the tags and mark them as buried, so that the sweep writes them to the new topic."""
        self.buried.update(release.source for release in self.table)
        self.buried.update(self.table.arrivals)
        self._set_owner(None)
        for problem in self.table.problems():
            self.table.clear_problem(problem.source)


@contextmanager
def _registered(listener: T, listeners: list[T]) -> Iterator[None]:
    listeners.append(listener)
    try:
        yield
    finally:
        listeners.remove(listener)
