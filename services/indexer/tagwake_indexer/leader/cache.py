"""What the leader knows of the cluster, and so what the topics should say."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from tagwake.indexing.streams import StreamTags
from tagwake.model.arrivals import Arrivals
from tagwake.model.entry import Entry
from tagwake.model.source import SourceKey
from tagwake.rules.tables.triggers import TriggerCache

T = TypeVar("T")


@dataclass
class LeaderCache:
    """The publisher keeps it, and the sweep compares the topics with it."""

    triggers: TriggerCache = field(default_factory=TriggerCache)
    streams: StreamTags = field(default_factory=StreamTags)
    arrivals: dict[SourceKey, Arrivals] = field(default_factory=dict)  # by their keys
    watched: tuple[str, ...] = ("",)  # prefixes of the keys that this leader is told to watch
    listed: tuple[str, ...] = ()  # prefixes of the keys that a complete list has covered
    by_namespace: dict[str, set[str]] = field(default_factory=dict)  # the cache's keys
    # They hear of every entry: its key, the one before it, and itself.
    listeners: list[Callable[[str, Entry | None, Entry | None], None]] = field(default_factory=list)

    def put(self, key: str, entry: Entry | None) -> None:
        old = self.triggers.entries.get(key)
        if entry:
            self.by_namespace.setdefault(entry.workload.namespace, set()).add(key)
        elif old:
            keys = self.by_namespace[old.workload.namespace]
            keys.discard(key)
            if not keys:
                del self.by_namespace[old.workload.namespace]
        self.triggers.put(key, entry)
        for listener in self.listeners:
            listener(key, old, entry)

    def covers(self, key: str) -> bool:
        """Of a workload or stream that is watched and not yet listed, the leader knows only what the last one said.

        One that is not watched needs no list: it has no place in the topics.
        """
        return key.startswith(self.listed) or not key.startswith(self.watched)


def add_count(counts: Counter[T], key: T, change: int) -> None:
    """Change one count and remove it at zero, for listeners that keep totals over the entries."""
    if total := counts.get(key, 0) + change:
        counts[key] = total
    else:
        del counts[key]
