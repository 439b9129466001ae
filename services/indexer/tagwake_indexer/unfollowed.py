"""Tags that nothing follows. Some are kept, because a push often comes just before its workload."""

from collections.abc import Iterator

from tagwake.model.release import ImageEvent
from tagwake.model.source import SourceKey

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
