"""What the leader knows of the cluster, and so what the topics should say."""

from dataclasses import dataclass, field

from tagwake.rules.indexing.streams import StreamTags
from tagwake.rules.tables.triggers import TriggerCache


@dataclass
class Knowledge:
    """The publisher keeps it, and the sweep compares the topics with it."""

    cache: TriggerCache = field(default_factory=TriggerCache)
    streams: StreamTags = field(default_factory=StreamTags)
    listed: tuple[str, ...] = ()  # prefixes of the keys that a complete list has covered

    def covers(self, key: str) -> bool:
        """Of a workload or stream outside what has been listed, the leader knows only what the last one said."""
        return key.startswith(self.listed)
