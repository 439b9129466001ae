"""Each indexer's own copy of both topics: what the reactors see."""

import asyncio
from collections.abc import Callable

from tagwake.model.entry import Entry
from tagwake.runtime.service import together
from tagwake.topics import Log, Topic
from tagwake.topics.views import EntryView, TagView


class Mirror:
    def __init__(self, log: Log) -> None:
        self.on_entry: Callable[[str], None] = lambda _: None
        self.entries = EntryView(lambda key: self.on_entry(key))
        self.tags = _RememberingTagView()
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

    def followers(self, name: str) -> list[Entry]:
        """Of a registry tag, or of a repository by policy."""
        cache = self.entries.cache
        return [cache.entries[key] for key in cache.affected_by(f"DockerImage/{name}")]


class _RememberingTagView(TagView):
    def reset(self) -> None:
        """If the topic was lost, this table is the only copy of announced tags. The sweep writes them back."""
        self.buried.update(known.event.key for known in self.table)
        for problem in self.table.problems():
            self.table.remove(problem.key)
