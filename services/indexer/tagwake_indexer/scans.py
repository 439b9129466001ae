"""The scans behind `GET /v1/history`.

A request waits a little for one of a few slots. Its scan then runs as a task of its own, which is cancelled if the
client hangs up, since aiohttp lets a handler run on. Nothing runs between requests.
"""

import asyncio
from collections.abc import Callable

from tagwake.errors import Unavailable
from tagwake.runtime.clock import Clock
from tagwake.status.history import read_history
from tagwake.topics import Log
from tagwake.wire.history import HistoryQuery
from tagwake_indexer.topic_state import TopicState

MAX_SCANS = 2
_WAIT_SECONDS = 10


class Scans:
    """Keeps questions about the past from crowding out the indexer's own work."""

    def __init__(self, topics: Log, state: TopicState, clock: Clock) -> None:
        self._topics, self._state, self._clock = topics, state, clock
        self._slots = asyncio.Semaphore(MAX_SCANS)

    async def answer(self, query: HistoryQuery, is_awaited: Callable[[], bool]) -> bytes:
        try:
            await asyncio.wait_for(self._slots.acquire(), _WAIT_SECONDS)
        except TimeoutError:
            raise Unavailable(f"{MAX_SCANS} other questions about history are being answered; ask again") from None
        entries = list(self._state.entries.cache.entries.values()) if query.at else []
        scan = asyncio.create_task(read_history(self._topics.outcomes, query, entries, self._clock.now()))
        scan.add_done_callback(lambda _: self._slots.release())
        try:
            while not scan.done():
                if not is_awaited():
                    raise Unavailable("the client hung up before the answer")
                await asyncio.wait([scan], timeout=0.5)
            return scan.result()
        finally:
            scan.cancel()
