"""Clocks that a test can move, so that none waits out a real timeout or changes one."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from tagwake.runtime.clock import Clock, Timer


@dataclass(eq=False)
class _Timer:
    pending: dict["_Timer", None]
    due: float
    callback: Callable[[], object]
    real: asyncio.TimerHandle | None = None

    def cancel(self) -> None:
        self.pending.pop(self, None)
        if self.real:
            self.real.cancel()

    def fire(self) -> None:
        self.cancel()
        self.callback()


class MovableClock(Clock):
    """Runs as the real one does, until it is stopped. Given a start, it is stopped from the first."""

    def __init__(self, start: datetime | None = None) -> None:
        self._start = start or datetime.now(UTC)
        self._running_from = None if start else time.monotonic()
        self._elapsed = 0.0
        self._pending: dict[_Timer, None] = {}

    def stop(self) -> None:
        self._elapsed, self._running_from = self.monotonic(), None
        self.skip(0)

    def skip(self, seconds: float) -> None:
        """Moves ahead at once, and makes the calls that fall due."""
        self._elapsed += seconds
        for timer in sorted(self._pending, key=lambda each: each.due):
            if timer.due <= self.monotonic() and timer in self._pending:
                timer.fire()
            elif timer in self._pending:
                self._arm(timer)

    def now(self) -> datetime:
        return self._start + timedelta(seconds=self.monotonic())

    def monotonic(self) -> float:
        return self._elapsed + (0 if self._running_from is None else time.monotonic() - self._running_from)

    def call_later(self, seconds: float, callback: Callable[[], object]) -> Timer:
        timer = _Timer(self._pending, self.monotonic() + seconds, callback)
        self._pending[timer] = None
        self._arm(timer)
        return timer

    @contextlib.asynccontextmanager
    async def timeout(self, seconds: float) -> AsyncIterator[object]:
        async with asyncio.timeout(None) as scope:
            timer = self.call_later(seconds, lambda: scope.reschedule(0))
            try:
                yield scope
            finally:
                timer.cancel()

    async def sleep(self, seconds: float) -> None:
        await (self.wait(asyncio.Event(), seconds) if seconds > 0 else asyncio.sleep(0))

    def _arm(self, timer: _Timer) -> None:
        if timer.real:
            timer.real.cancel()
        if self._running_from is not None:
            timer.real = asyncio.get_running_loop().call_later(timer.due - self.monotonic(), timer.fire)
