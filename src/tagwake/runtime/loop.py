"""Keeps the one event loop responsive: long passes go in pieces, blocking calls in threads, and its lag is measured."""

import asyncio
import concurrent.futures
import threading
from collections.abc import AsyncIterator, Callable, Sequence
from typing import TypeVar

from tagwake.runtime.clock import Clock
from tagwake.runtime.metrics import LOOP_LAG

_PIECE = 500
_TICK_SECONDS = 0.25

T = TypeVar("T")


async def in_pieces(items: Sequence[T], size: int = _PIECE) -> AsyncIterator[Sequence[T]]:
    """Yield the items in slices, and let all other work run between them."""
    for start in range(0, len(items), size):
        if start:
            await asyncio.sleep(0)
        yield items[start : start + size]


async def measure_lag(clock: Clock) -> None:
    while True:
        due = clock.monotonic() + _TICK_SECONDS
        await clock.sleep(_TICK_SECONDS)
        LOOP_LAG.observe(max(0, clock.monotonic() - due))


def in_thread(call: Callable[[], T]) -> asyncio.Future[T]:
    """Start a blocking call in a daemon thread of its own, and return its future.

    In the loop's own pool, a call that hangs would hold up name lookups and the end of the process.
    """
    result = concurrent.futures.Future[T]()

    def run() -> None:
        if result.set_running_or_notify_cancel():
            try:
                result.set_result(call())
            except Exception as error:
                result.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return asyncio.wrap_future(result)
