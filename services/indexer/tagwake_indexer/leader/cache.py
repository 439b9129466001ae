"""The leader's cache of the cluster, which is what the topics should say."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from tagwake.indexing.streams import StreamTags
from tagwake.model.arrivals import Arrivals
from tagwake.model.entry import Entry
from tagwake.model.source import SourceKey
from tagwake.rules.groups.membership import GroupTable
from tagwake.rules.tables.triggers import TriggerCache

T = TypeVar("T")


@dataclass
class LeaderCache:
    """The entries, streams and arrivals. The publisher updates them, and the sweep compares the topics with them."""

    triggers: TriggerCache = field(default_factory=TriggerCache)
    deleted: dict[str, Entry] = field(default_factory=dict)  # what is remembered of workloads that are gone
    streams: StreamTags = field(default_factory=StreamTags)
    arrivals: dict[SourceKey, Arrivals] = field(default_factory=dict)  # by their keys
    watched: tuple[str, ...] = ("",)  # prefixes of the keys that this leader is to watch
    listed: tuple[str, ...] = ()  # prefixes of the keys that a complete list has covered
    by_namespace: dict[str, set[str]] = field(default_factory=dict)  # the cache's keys
    groups: GroupTable = field(default_factory=GroupTable)
    # Each is called for every change, with the key, the old entry and the new one.
    listeners: list[Callable[[str, Entry | None, Entry | None], None]] = field(default_factory=list)

    def put(self, key: str, entry: Entry | None) -> None:
        """Store a workload's entry, or with None remove it, and call the listeners."""
        old = self.triggers.entries.get(key)
        if entry:
            self.by_namespace.setdefault(entry.workload.namespace, set()).add(key)
        elif old:
            keys = self.by_namespace[old.workload.namespace]
            keys.discard(key)
            if not keys:
                del self.by_namespace[old.workload.namespace]
        self.triggers.put(key, entry)
        self.groups.put(key, entry)
        for listener in self.listeners:
            listener(key, old, entry)

    def covers(self, key: str) -> bool:
        """Whether the cache can be trusted for this key: a list has covered it, or it is not watched.

        For a watched workload or stream that is not yet listed, the cache has only what the last leader published. One
        that is not watched needs no list, since it has no place in the topics.
        """
        return key.startswith(self.listed) or not key.startswith(self.watched)


def add_count(counts: Counter[T], key: T, change: int) -> None:
    """Change one count and remove it at zero, for listeners that keep totals over the entries."""
    if total := counts.get(key, 0) + change:
        counts[key] = total
    else:
        del counts[key]
