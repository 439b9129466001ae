"""Time, as something that is handed in. The rules take `now` as an argument, and whatever waits asks a `Clock`."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from datetime import UTC, datetime
from typing import Protocol


class Timer(Protocol):
    """A call that is still to come."""

    def cancel(self) -> None: ...


class Clock:
    """The machine's own time. Tests subclass it, to set the time instead of waiting for it."""

    def now(self) -> datetime:
        return datetime.now(UTC)

    def monotonic(self) -> float:
        """Return seconds for measuring spans within this process, since the wall clock can jump."""
        return time.monotonic()

    def call_later(self, seconds: float, callback: Callable[[], object]) -> Timer:
        return asyncio.get_running_loop().call_later(seconds, callback)

    def timeout(self, seconds: float) -> AbstractAsyncContextManager[object]:
        """Return a context that raises TimeoutError if its block takes longer."""
        return asyncio.timeout(seconds)

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def wait(self, event: asyncio.Event, seconds: float) -> None:
        """Wait until the event is set, or for that many seconds."""
        with contextlib.suppress(TimeoutError):
            async with self.timeout(seconds):
                await event.wait()


SYSTEM_CLOCK = Clock()
