"""A process has one event loop. Long passes go piece by piece, and the time that others wait is measured."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from typing import TypeVar

from tagwake.runtime.clock import Clock
from tagwake.runtime.metrics import LOOP_LAG

_PIECE = 500
_TICK_SECONDS = 0.25

T = TypeVar("T")


async def in_pieces(items: Sequence[T], size: int = _PIECE) -> AsyncIterator[Sequence[T]]:
    """Pieces of the items, with a turn for all other work between them."""
    for start in range(0, len(items), size):
        if start:
            await asyncio.sleep(0)
        yield items[start : start + size]


async def measure_lag(clock: Clock) -> None:
    while True:
        due = clock.monotonic() + _TICK_SECONDS
        await clock.sleep(_TICK_SECONDS)
        LOOP_LAG.observe(max(0, clock.monotonic() - due))
