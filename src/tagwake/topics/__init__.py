"""Compacted topics behind one small interface, on Kafka or in memory."""

import asyncio
from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import NamedTuple, Protocol

from tagwake.errors import TagwakeError


class Refused(TagwakeError):
    """Permanent: the log will not take the records with these keys until someone changes them, or the broker."""

    def __init__(self, message: str, keys: Iterable[str]) -> None:
        super().__init__(message)
        self.keys: tuple[str, ...] = tuple(keys)


class Topic(StrEnum):
    """What each workload follows, where each tag points, or what gates need to know."""

    TRIGGERS = "triggers"
    IMAGES = "images"
    FACTS = "facts"


ESSENTIAL_TOPICS = (Topic.TRIGGERS, Topic.IMAGES)  # the other is only created by its first reader


class Record(NamedTuple):
    """What a writer appends. It replaces the last record with the same key."""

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


class Sink(Protocol):
    """Folds a reader's records into some state. Each key's records come in order."""

    def apply(self, records: Sequence[Stored]) -> None: ...

    def reset(self) -> None:
        """What was read so far no longer counts: reading starts again from the beginning."""


class Reader(Protocol):
    """Feeds one topic to a sink while `run` runs, and says when the sink is complete enough to act on."""

    caught_up: asyncio.Event
    # Why a topic that tagwake can do without cannot be read. The sink is reset when this is set.
    refusal: str | None

    @property
    def ready(self) -> bool:
        """Caught up, and in touch with the log."""

    async def run(self) -> None: ...

    async def catch_up(self) -> None:
        """Returns once the sink has everything that was appended before this call."""


class Log(Protocol):
    """All that the services know of the broker, so that they run the same without one."""

    async def append(self, topic: Topic, records: Sequence[Record]) -> None:
        """Returns once the log has the records, in order. Raises Unavailable within seconds if it cannot.

        Raises Refused if trying again cannot help, after writing every record that the log does take.
        """

    def reader(self, topic: Topic, sink: Sink, *, shared: bool = False) -> Reader:
        """Reads from the beginning. Shared readers split the keys between them."""

    def peer_reader(self, peer: str, sink: Sink) -> Reader:
        """Reads the triggers topic of another cluster, and never creates it."""
