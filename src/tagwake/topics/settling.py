"""Tells when a reader's sink is worth another look as a whole: it has caught up, or the broker refuses it."""

import asyncio
from collections.abc import Callable, Sequence

from tagwake.topics import Reader, Sink, Stored


class Settling:
    """Stands between a reader and its sink. `follow` must run beside that reader."""

    def __init__(self, sink: Sink, settled: Callable[[], None]) -> None:
        self._sink, self._settled = sink, settled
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
            self._settled()

    async def follow(self, reader: Reader) -> None:
        self._reader = reader
        while True:
            await reader.caught_up.wait()
            self._was_reset.clear()
            if reader.caught_up.is_set():
                self._refusal = None
                self._settled()
                await self._was_reset.wait()
