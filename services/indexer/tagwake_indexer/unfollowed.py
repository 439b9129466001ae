"""Tags that nothing follows. Some are kept, because a push often comes just before its workload."""

from collections.abc import Iterator
from contextlib import suppress

from tagwake.errors import BadInput
from tagwake.model.release import ImageEvent
from tagwake.model.source import SourceKey
from tagwake.rules.deciding.candidate import policy_of
from tagwake.rules.deciding.policy import Policy
from tagwake.rules.tables.tags import TagTable
from tagwake.rules.tables.triggers import TriggerCache
from tagwake.runtime.turns import in_turns

MAX_UNFOLLOWED = 5_000


class Unfollowed:
    """Such tags, oldest first. Announcements are counted apart, so that a registry's flood of hooks drops none."""

    def __init__(self) -> None:
        self._announced: dict[SourceKey, None] = {}
        self._others: dict[SourceKey, None] = {}

    def add(self, event: ImageEvent) -> None:
        """One that is there already keeps its place."""
        (self._announced if event.origin in ("api", None) else self._others).setdefault(event.source)

    def discard(self, source: SourceKey) -> None:
        self._announced.pop(source, None)
        self._others.pop(source, None)

    def surplus(self) -> Iterator[SourceKey]:
        for tags in (self._announced, self._others):
            if len(tags) > MAX_UNFOLLOWED:
                yield from list(tags)[:-MAX_UNFOLLOWED]


async def picked_tags(repository: SourceKey, cache: TriggerCache, table: TagTable) -> set[str]:
    """Of a repository that policies follow, the only tags that count as followed."""
    policies: set[Policy] = set()
    async for keys in in_turns(cache.followers(repository)):
        for entry in filter(None, map(cache.entries.get, keys)):
            for trigger in entry.triggers:
                with suppress(BadInput):
                    if trigger.source and trigger.source.key == repository and (policy := policy_of(entry, trigger)):
                        policies.add(policy)
    picked = set()
    async for (policy,) in in_turns(list(policies), 1):  # a policy's first pick ranks every tag
        if release := table.best(repository, policy):
            picked.add(release.tag)
    return picked
