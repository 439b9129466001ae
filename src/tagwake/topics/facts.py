"""The facts topic, as a table that is only read once somebody wants it.

A feed's `run` does nothing until `want` is called, so an installation without gates never creates the topic. From then
on it reads until it is cancelled. Its facts are offered only while it has caught up: a topic that is half read may show
a proof that a later record withdraws.
"""

import asyncio
from collections.abc import Callable, Sequence

from tagwake.errors import BadInput
from tagwake.model.facts import FactKey, Facts
from tagwake.runtime.service import together
from tagwake.topics import Log, Reader, Record, Sink, Stored, Topic
from tagwake.topics.views import skip_record
from tagwake.wire.facts import decode_fact, encode_fact, fact_key, parse_fact_key


def fact_record(key: FactKey, facts: Facts) -> Record:
    """Return the record for a key's fact, or a tombstone if it is not among `facts`."""
    fact = facts.known.get(key)
    return Record(fact_key(key), None if fact is None else encode_fact(key, fact))


class FactView:
    """The topic as a table. An unreadable record withdraws the fact before it, which it may contradict."""

    def __init__(self, changed: Callable[[FactKey], None] = lambda _: None) -> None:
        self.facts = Facts()
        self.unreadable: set[FactKey] = set()
        self._changed = changed

    def apply(self, records: Sequence[Stored]) -> None:
        for record in records:
            key, fact = None, None
            try:
                key = parse_fact_key(record.key)
                self.unreadable.discard(key)
                if record.value is not None:
                    fact = decode_fact(key, record.value)
            except BadInput as error:
                skip_record(Topic.FACTS, record, error)
                if key:
                    self.unreadable.add(key)
            if key:
                self.facts.put(key, fact)
                self._changed(key)

    def reset(self) -> None:
        self.facts, self.unreadable = Facts(), set()


class FactFeed:
    """Reads the facts topic on demand.

    It calls `changed` for each record that comes while it has caught up, and `reloaded` when any fact may be new.
    """

    def __init__(self, log: Log, changed: Callable[[FactKey], None], reloaded: Callable[[], None]) -> None:
        self._log, self._changed = log, changed
        self.view = FactView(self._fact_changed)
        self.wanted = asyncio.Event()
        self._notifier = ReloadNotifier(self.view, reloaded)
        self._reader: Reader | None = None

    @property
    def caught_up(self) -> bool:
        return self._reader is not None and self._reader.caught_up.is_set()

    @property
    def facts(self) -> Facts:
        """The facts or, until the topic has been read to its end, an empty set that says why."""
        if self._reader is None or self.caught_up:
            return self.view.facts
        return Facts(absence=self._reader.refusal or "the facts topic is still being read")

    def want(self) -> Reader:
        """Start reading the topic, if that has not begun, and return its reader."""
        self._reader = self._reader or self._log.reader(Topic.FACTS, self._notifier)
        self.wanted.set()
        return self._reader

    async def run(self) -> None:
        await self.wanted.wait()
        reader = self.want()
        await together(reader.run(), self._notifier.follow(reader))

    async def catch_up(self) -> None:
        """Wait until the view has everything that was appended before this call."""
        await self.want().catch_up()
        while not self.caught_up:  # it began again before this task had its turn
            await self.want().catch_up()

    def _fact_changed(self, key: FactKey) -> None:
        if self.caught_up:
            self._changed(key)


class ReloadNotifier:
    """Wraps a sink, and calls `reloaded` each time that its reader has caught up anew, or is newly refused.

    `follow` must run beside that reader.
    """

    def __init__(self, sink: Sink, reloaded: Callable[[], None]) -> None:
        self._sink, self._reloaded = sink, reloaded
        self._was_reset = asyncio.Event()
        self._reader: Reader | None = None
        self._refusal: str | None = None

    def apply(self, records: Sequence[Stored]) -> None:
        self._sink.apply(records)

    def reset(self) -> None:
        self._sink.reset()
        self._was_reset.set()
        if self._reader and self._reader.refusal not in (None, self._refusal):
            self._refusal = self._reader.refusal
            self._reloaded()

    async def follow(self, reader: Reader) -> None:
        self._reader = reader
        while True:
            await reader.caught_up.wait()
            self._was_reset.clear()
            if reader.caught_up.is_set():
                self._refusal = None
                self._reloaded()
                await self._was_reset.wait()
