"""The topics behind one small interface: on Kafka, on disk or in memory."""

import asyncio
from collections.abc import AsyncGenerator, Iterable, Sequence
from contextlib import AbstractAsyncContextManager
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple, Protocol

from tagwake.errors import TagwakeError


class Refused(TagwakeError):
    """The log will not take the records with these keys, until someone changes them or the broker."""

    def __init__(self, message: str, keys: Iterable[str]) -> None:
        super().__init__(message)
        self.keys: tuple[str, ...] = tuple(keys)


class Topic(StrEnum):
    """The topics: what each workload follows, where each tag points, what gates need to know, and what has happened."""

    TRIGGERS = "triggers"
    IMAGES = "images"
    FACTS = "facts"
    OUTCOMES = "outcomes"


COMPACTED_TOPICS = (Topic.TRIGGERS, Topic.IMAGES, Topic.FACTS)  # the outcomes are a `Journal`
ESSENTIAL_TOPICS = (Topic.TRIGGERS, Topic.IMAGES)  # the others are only created by their first user


class Record(NamedTuple):
    """What a writer appends. In a compacted topic it replaces the last record with the same key."""

    key: str
    value: bytes | None  # None is a tombstone
    type: str | None = None  # sent as a header


class Stored(NamedTuple):
    """A record as a reader gets it, with its time and place in the log."""

    key: str
    value: bytes | None
    milliseconds: int  # when the log took it
    partition: int
    offset: int


class Wanted(NamedTuple):
    """Which records a scan is for."""

    key: str | None = None
    key_part: str = ""  # text that their keys contain
    since: datetime | None = None

    def has_key(self, key: str) -> bool:
        return self.key in (None, key) and self.key_part in key


def milliseconds(time: datetime) -> int:
    """Return a time as the log dates its records, in Unix milliseconds."""
    return int(time.timestamp() * 1000)


class Sink(Protocol):
    """Folds a reader's records into some state. Each key's records come in order."""

    def apply(self, records: Sequence[Stored]) -> None: ...

    def reset(self) -> None:
        """Forget what was read so far, since reading starts again from the beginning."""


class Reader(Protocol):
    """Feeds one topic to a sink while `run` runs, and says when the sink is complete enough to act on."""

    caught_up: asyncio.Event
    # Why a topic that tagwake can do without cannot be read. The sink is reset when this is set.
    refusal: str | None

    @property
    def ready(self) -> bool:
        """Whether it has caught up, and can reach the log."""

    async def run(self) -> None: ...

    async def catch_up(self) -> None:
        """Wait until the sink has everything that was appended before this call."""


class Consumer(Protocol):
    """Reads the journal from where the last consumer of its name committed. Each key's records come in order."""

    async def fetch(self, limit: int) -> Sequence[Stored]:
        """Wait for the next records, through any outage, and return them. Cancelling it skips none."""

    async def commit(self, records: Sequence[Stored]) -> None:
        """Mark these records and all before them as done.

        If that cannot be stored now, a later consumer gets them again.
        """

    async def behind(self) -> int:
        """Return how many records are not committed yet, as far as is known.

        It never waits for a broker that is away.
        """


class Journal(Protocol):
    """The outcomes topic. It keeps every record for a time, and remembers how far each consumer has come.

    Where the broker will not let it be used, a call raises a TagwakeError that names the missing right.
    """

    @property
    def complete_since(self) -> datetime | None:
        """Since when it has every record, if it has dropped some for room and not for their age."""

    async def prepare(self) -> None:
        """Create or check the topic, so that a missing right shows before there is anything to write."""

    async def append(self, records: Sequence[Record]) -> None:
        """Append records, as `Log.append` does."""

    def scan(self, wanted: Wanted) -> AsyncGenerator[Sequence[Stored], None]:
        """Yield the records that are kept now, in small pieces and with each key's in order. It creates no topic."""

    def scan_backwards(self, wanted: Wanted) -> AsyncGenerator[Sequence[Stored], None]:
        """Yield the same records, the newest first. It reads little more than the caller takes."""

    def consumer(self, name: str) -> AbstractAsyncContextManager[Consumer]:
        """Open the consumer of this name. A new name starts at the end, and has committed that once it is entered."""


class Log(Protocol):
    """All that the services know of the broker, so that they run the same without one."""

    @property
    def outcomes(self) -> Journal: ...

    async def append(self, topic: Topic, records: Sequence[Record], *, rebuildable: bool = False) -> None:
        """Append records in order, and return once the log has them. Raises Unavailable within seconds if it cannot.

        Raises Refused if trying again cannot help, after writing every record that the log does take.

        A restart finds `rebuildable` records again, in the cluster or a registry. So a log that one process owns hands
        them to its readers even while it cannot store them.
        """

    def reader(self, topic: Topic, sink: Sink, *, shared: bool = False) -> Reader:
        """Return a reader that starts at the topic's beginning. Shared readers split the keys between them."""

    def peer_reader(self, peer: str, sink: Sink) -> Reader:
        """Return a reader of another cluster's triggers topic, which it never creates."""
