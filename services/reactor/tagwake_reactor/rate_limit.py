"""When the next patch may go: `--max-patches-per-minute`, and the API server's own Retry-After."""

import asyncio
import time


class Pace:
    def __init__(self, per_minute: float = 0) -> None:
        self._gap = 60 / per_minute if per_minute else 0
        self._next = 0.0
        self._turn = asyncio.Lock()

    def hold(self, seconds: float) -> None:
        self._next = max(self._next, time.monotonic() + seconds)

    def take(self) -> bool:
        """Takes the next turn if it needs no waiting."""
        if self._turn.locked() or time.monotonic() < self._next:
            return False
        self.hold(self._gap)
        return True

    async def wait(self) -> None:
        async with self._turn:
            while (left := self._next - time.monotonic()) > 0:
                await asyncio.sleep(left)
            self.hold(self._gap)
