"""Two compacted topics behind one small interface, on Kafka or in memory."""

import asyncio
from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple, Protocol


class Topic(StrEnum):
    TRIGGERS = "triggers"
    IMAGES = "images"


class Record(NamedTuple):
    key: str
    value: bytes | None  # None is a tombstone
    type: str | None = None  # sent as a header


class Stored(NamedTuple):
    key: str
    value: bytes | None
    milliseconds: int  # when the log took it
    partition: int
    offset: int


class Sink(Protocol):
    def apply(self, records: Sequence[Stored]) -> None: ...

    def reset(self) -> None:
        """What was read so far no longer counts: reading starts again from the beginning."""


class Reader(Protocol):
    caught_up: asyncio.Event

    @property
    def ready(self) -> bool:
        """Caught up, and in touch with the log."""

    async def run(self) -> None: ...

    async def catch_up(self) -> None:
        """Returns once the sink has everything that was appended before this call."""


class Log(Protocol):
    async def append(self, topic: Topic, records: Sequence[Record]) -> None:
        """Returns once the log has the records, in order. Raises Unavailable within seconds if it cannot."""

    def reader(self, topic: Topic, sink: Sink, *, shared: bool = False) -> Reader:
        """Reads from the beginning. Shared readers split the keys between them."""
