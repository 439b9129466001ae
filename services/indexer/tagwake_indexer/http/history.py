"""Runs the scans behind `GET /v1/history`, a few at a time, so that they cannot crowd out the indexer's work."""

import asyncio
from collections.abc import Callable, Collection

import structlog

from tagwake.errors import Unavailable
from tagwake.kube.client import Cluster
from tagwake.runtime.clock import Clock
from tagwake.status.history import read_history
from tagwake.status.reading.unrecorded import index_again
from tagwake.topics import Journal
from tagwake.wire.history import HistoryQuery
from tagwake_indexer.topic_state import TopicState

MAX_SCANS = 2
_WAIT_SECONDS = 10

log = structlog.get_logger()


class HistoryScans:
    """Answers questions about history."""

    def __init__(
        self, journal: Journal, state: TopicState, cluster: Cluster, namespaces: Collection[str], clock: Clock
    ) -> None:
        self._journal, self._state, self._clock = journal, state, clock
        self._cluster, self._namespaces = cluster, namespaces
        # A question about a moment reads everything, and must keep no list of the newest outcomes waiting.
        self._slots = {has_moment: asyncio.Semaphore(MAX_SCANS) for has_moment in (False, True)}

    async def answer(self, query: HistoryQuery, is_awaited: Callable[[], bool]) -> bytes:
        """Wait a little for a free slot, and return the encoded history.

        The scan is a task of its own, which is cancelled once `is_awaited` says that the client has hung up, since
        aiohttp lets a handler run on.
        """
        slots = self._slots[query.at is not None]
        try:
            await asyncio.wait_for(slots.acquire(), _WAIT_SECONDS)
        except TimeoutError:
            raise Unavailable(f"{MAX_SCANS} other questions about history are being answered; ask again") from None
        scan = asyncio.create_task(self._read(query))
        scan.add_done_callback(lambda _: slots.release())
        try:
            while not scan.done():
                if not is_awaited():
                    raise Unavailable("the client hung up before the answer")
                await asyncio.wait([scan], timeout=0.5)
            return scan.result()
        finally:
            scan.cancel()

    async def _read(self, query: HistoryQuery) -> bytes:
        """Read the answer. The cluster must confirm the entries, since the leader's watch may be failing."""
        now, cached = self._clock.now(), self._state.entries.cache.entries
        entries = [each for key, each in cached.items() if query.covers(key)] if query.at else []
        found = await index_again(self._cluster, query, entries, now, log.warning, self._namespaces)
        return await read_history(self._journal, query, entries, found, now)
