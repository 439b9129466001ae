"""The log of `tagwake run` without a broker. It compacts at once, and lasts as long as the process.

A reader that starts gets each key's last record. From then on `append` calls its sink directly, so a reader is never
behind.
"""

import asyncio
import itertools
from collections.abc import Sequence

from tagwake.errors import BadInput
from tagwake.runtime.clock import SYSTEM_CLOCK, Clock
from tagwake.topics import COMPACTED_TOPICS, Reader, Record, Sink, Stored, Topic, milliseconds
from tagwake.topics.memory_journal import MemoryJournal


class _MemoryTopic:
    def __init__(self) -> None:
        self.last: dict[str, Stored] = {}
        self.sinks: list[Sink] = []
        self.offsets = itertools.count()


class MemoryLog:
    """The topics, in this process."""

    def __init__(self, clock: Clock = SYSTEM_CLOCK) -> None:
        self._clock = clock
        self._topics = {topic: _MemoryTopic() for topic in COMPACTED_TOPICS}
        self.outcomes = MemoryJournal(clock)

    async def append(self, topic: Topic, records: Sequence[Record], *, rebuildable: bool = False) -> None:
        state, now = self._topics[topic], milliseconds(self._clock.now())
        stored = [Stored(record.key, record.value, now, 0, next(state.offsets)) for record in records]
        for record in stored:
            state.last.pop(record.key, None)
            if record.value is not None:
                state.last[record.key] = record
        for sink in state.sinks:
            sink.apply(stored)

    def reader(self, topic: Topic, sink: Sink, *, shared: bool = False) -> Reader:
        return _MemoryReader(self._topics[topic], sink)

    def peer_reader(self, peer: str, sink: Sink) -> Reader:
        raise BadInput(f"--peer {peer} needs --brokers")


class _MemoryReader:
    def __init__(self, topic: _MemoryTopic, sink: Sink) -> None:
        self._topic, self._sink = topic, sink
        self.caught_up = asyncio.Event()
        self.refusal: str | None = None

    @property
    def ready(self) -> bool:
        return self.caught_up.is_set()

    async def run(self) -> None:
        self._sink.apply(list(self._topic.last.values()))
        self._topic.sinks.append(self._sink)
        self.caught_up.set()
        try:
            await asyncio.Future()
        finally:
            self._topic.sinks.remove(self._sink)

    async def catch_up(self) -> None:
        await self.caught_up.wait()
