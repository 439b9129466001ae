"""Writes outcomes to the journal, ahead of the entries that they came from.

An outcome writer lasts for one term. The publisher hands it outcomes, and waits until they are written before it
publishes their entries. So a leader that dies in between leaves the old entries, and the next finds the same outcomes
again.

History must never hold a rollout up. Once the journal has failed, or has taken too long, the outcome writer is
*behind*: nobody waits for it, and it keeps the newest outcomes and tries again by itself. Those that the journal
refuses, or that are still waiting when the term ends, are lost.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Iterable

import structlog

from tagwake.errors import TagwakeError, Unavailable
from tagwake.model.outcome import Outcome
from tagwake.runtime.clock import Clock
from tagwake.runtime.metrics import MISSING_RIGHTS, OUTCOMES
from tagwake.topics import Journal, Record, Refused
from tagwake.wire.outcomes import encode_outcome
from tagwake_indexer.leader.writing import require_leading, write_until_done

PATIENCE_SECONDS = 3
AFTER_REFUSAL_SECONDS = 15
MAX_WAITING = 20_000
_BATCH = 500
_RIGHT = "outcomes topic"

log = structlog.get_logger()


class OutcomeWriter:
    """Queues outcomes, and writes them from one task."""

    def __init__(self, journal: Journal, cluster: str, clock: Clock, leading: Callable[[], bool]) -> None:
        self._journal, self._cluster, self._clock, self._leading = journal, cluster, clock, leading
        self._waiting: deque[Record] = deque()
        self._sending: list[Record] = []
        self._has_work, self._try_again = asyncio.Event(), asyncio.Event()
        self._has_tried = asyncio.Event()  # all is written, or the journal has failed
        self._is_prepared = self._is_behind = self._is_refused = self._has_warned = False
        self._written, self._lost = OUTCOMES.labels("written"), OUTCOMES.labels("lost")

    async def record(self, outcomes: Iterable[Outcome]) -> None:
        """Queue the outcomes, and wait a few seconds for them to be written unless the writer is behind."""
        for outcome in outcomes:
            self._waiting.append(Record(outcome.workload.key, encode_outcome(outcome, self._cluster)))
        while len(self._waiting) > MAX_WAITING:
            self._waiting.popleft()
            self._lost.inc()
        if self._waiting:
            self._has_work.set()
            if not self._is_behind:
                await self._wait()

    async def try_now(self) -> None:
        """Retry the queued outcomes at once, and wait for that.

        A publisher that has also lost the broker calls this, so that outcomes still go first when it is back.
        """
        if (self._waiting or self._sending) and not self._is_refused:
            self._try_again.set()
            await self._wait()

    async def run(self) -> None:
        MISSING_RIGHTS.labels(_RIGHT).set(0)
        try:
            while True:
                await write_until_done(self._attempt, self._sleep, "cannot write outcomes", errors=TagwakeError)
                self._is_behind = self._is_refused
                self._has_work.clear()
                self._has_tried.set()
                await self._has_work.wait()
        finally:
            if self._is_behind:  # their entries have gone ahead, so the next leader cannot find them again
                self._lost.inc(len(self._waiting) + len(self._sending))
            MISSING_RIGHTS.labels(_RIGHT).set(0)

    async def _wait(self) -> None:
        self._has_tried.clear()
        await self._clock.wait(self._has_tried, PATIENCE_SECONDS)
        self._is_behind |= not self._has_tried.is_set()

    async def _attempt(self) -> None:
        self._try_again.clear()
        try:
            await self._write()
        except TagwakeError as error:
            self._failed(error)
            raise

    async def _sleep(self, seconds: float) -> None:
        await self._clock.wait(self._try_again, AFTER_REFUSAL_SECONDS if self._is_refused else seconds)

    async def _write(self) -> None:
        if not self._is_prepared:
            await self._journal.prepare()
            self._is_prepared = True
            self._note_refusal(False)
        while self._waiting or self._sending:
            require_leading(self._leading)
            self._sending = self._sending or [self._waiting.popleft() for _ in range(min(len(self._waiting), _BATCH))]
            await self._journal.append(self._sending)
            self._written.inc(len(self._sending))
            self._sending = []
            self._note_refusal(False)

    def _failed(self, error: TagwakeError) -> None:
        """Note that the writer is behind and, after a refusal, drop the outcomes that cannot be written."""
        self._is_behind = True
        self._has_tried.set()
        if isinstance(error, Unavailable):
            return
        self._note_refusal(True)
        taken = len(self._sending) - len(error.keys) if isinstance(error, Refused) else 0
        self._written.inc(taken)
        self._lost.inc(len(self._sending) - taken)
        self._sending = []
        if not taken:  # it is the topic that refuses, and not some record
            self._lost.inc(len(self._waiting))
            self._waiting.clear()
        if not self._has_warned:
            self._has_warned = True
            log.warning("may not write the outcomes topic", effect="no history and no notifications", cause=str(error))

    def _note_refusal(self, is_refused: bool) -> None:
        if is_refused != self._is_refused:
            self._is_refused = is_refused
            MISSING_RIGHTS.labels(_RIGHT).set(is_refused)
