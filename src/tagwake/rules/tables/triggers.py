"""The trigger cache."""

from collections.abc import Collection

from tagwake.model.entry import Entry
from tagwake.model.source import SourceKey


class TriggerCache:
    """Entries by key, with an index by source so that finding a tag's followers is never a scan."""

    def __init__(self) -> None:
        self.entries: dict[str, Entry] = {}
        self._followers: dict[SourceKey, dict[str, None]] = {}  # ordered sets of keys

    def put(self, key: str, entry: Entry | None) -> None:
        before, after = _sources(self.entries.get(key)), _sources(entry)
        for source in before - after:
            del self._followers[source][key]
            if not self._followers[source]:
                del self._followers[source]
        for source in after - before:
            self._followers.setdefault(source, {})[key] = None
        if entry is None:
            self.entries.pop(key, None)
        else:
            self.entries[key] = entry

    def followers(self, source: SourceKey) -> Collection[str]:
        return self._followers.get(source, {}).keys()

    def affected_by(self, source: SourceKey) -> list[str]:
        """Those that follow this tag, and those that have a policy on its repository."""
        return [key for each in dict.fromkeys((source, source.without_tag())) for key in self.followers(each)]


def _sources(entry: Entry | None) -> set[SourceKey]:
    return {trigger.source.key for trigger in entry.triggers if trigger.source} if entry else set()
