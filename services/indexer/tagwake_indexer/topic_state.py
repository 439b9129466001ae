"""Each indexer's own copy of both topics: what the reactors see.

It is filled for as long as the process runs, leader or not, so a standby can take hooks and take over at once. When a
topic is replaced its reader starts again. The entries then start from nothing, but the tags are remembered, since this
may be the only copy of those that were announced.
"""

import asyncio
import contextlib
from collections.abc import Iterator
from typing import Protocol

from tagwake.model.entry import Entry
from tagwake.model.source import SourceKey
from tagwake.runtime.service import together
from tagwake.topics import Log, Topic
from tagwake.topics.views import EntryView, TagChange, TagView


class Listener(Protocol):
    """Hears of each record once the views have it. It must be quick, and must not write."""

    def entry_changed(self, key: str) -> None: ...

    def tag_changed(self, change: TagChange) -> None: ...


class TopicState:
    """Both views, and the readers that fill them."""

    def __init__(self, log: Log) -> None:
        self._listeners: list[Listener] = []
        self.entries = EntryView(self._entry_changed)
        self.tags = _RememberingTagView(self._tag_changed)
        self._readers = (log.reader(Topic.TRIGGERS, self.entries), log.reader(Topic.IMAGES, self.tags))

    @property
    def ready(self) -> bool:
        return all(reader.ready for reader in self._readers)

    @property
    def caught_up(self) -> bool:
        return all(reader.caught_up.is_set() for reader in self._readers)

    async def run(self) -> None:
        await together(*(reader.run() for reader in self._readers))

    async def catch_up(self) -> None:
        await asyncio.gather(*(reader.catch_up() for reader in self._readers))

    @contextlib.contextmanager
    def listening(self, listener: Listener) -> Iterator[None]:
        self._listeners.append(listener)
        try:
            yield
        finally:
            self._listeners.remove(listener)

    def followers(self, source: SourceKey) -> list[Entry]:
        """Of a tag, or of its repository by policy."""
        cache = self.entries.cache
        return [cache.entries[key] for key in cache.affected_by(source)]

    def _entry_changed(self, key: str) -> None:
        for listener in self._listeners:
            listener.entry_changed(key)

    def _tag_changed(self, change: TagChange) -> None:
        for listener in self._listeners:
            listener.tag_changed(change)


class _RememberingTagView(TagView):
    def reset(self) -> None:
        """The sweep writes back what is buried."""
        self.buried.update(release.source for release in self.table)
        for problem in self.table.problems():
            self.table.clear_problem(problem.source)
