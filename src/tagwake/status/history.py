"""Answers a question about the past with one scan of the journal, for the indexer's route and for `--brokers`."""

import asyncio
import contextlib
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from typing import TypeVar

from tagwake.model.entry import Entry
from tagwake.model.outcome import KEPT_FOR, Outcome
from tagwake.rules.history.timeline import Repeats, Timeline
from tagwake.runtime.loop import in_pieces
from tagwake.status.then import Then
from tagwake.topics import Journal
from tagwake.topics.memory_journal import MemoryJournal
from tagwake.wire.history import History, HistoryQuery
from tagwake.wire.outcomes import OUTCOME_RECORD, OutcomeEvent, decode_outcome

_PIECE = 100  # a few milliseconds of decoding
# A scan goes by the log's clock and not the indexer's, and must see the original of a duplicate just after `since`.
_MARGIN = timedelta(hours=1)
_YEARS = range(1971, 9999)  # beyond them, times overflow

T = TypeVar("T", Outcome, OutcomeEvent)


async def read_history(journal: Journal, query: HistoryQuery, entries: Sequence[Entry], now: datetime) -> bytes:
    """A `History` as JSON. `entries` only count for `at`, and must be from before this call."""
    answer = History(more=False, completeSince=now - KEPT_FOR)
    events: list[bytes] = []
    if query.at is None:
        timeline = Timeline(query.since, query.limit)
        check = OUTCOME_RECORD.validate_json  # twice as quick as making outcomes, of which most would be dropped
        answer.unreadable = await _fold(journal, query, check, lambda event, stored: timeline.add(event.time, stored))
        events, answer.left_out, answer.more = timeline.events(), timeline.left_out, timeline.left_out > 0
    elif query.at >= answer.complete_since:
        then = Then(query.at, query.limit)
        answer.unreadable = await _fold(journal, query, decode_outcome, lambda outcome, _: then.add(outcome))
        async for some in in_pieces(entries):
            for entry in some:
                if query.covers(entry.key):
                    then.add_present(entry, now)
        answer.workloads, answer.more = then.answers()
    if isinstance(journal, MemoryJournal):
        answer.in_memory, answer.complete_since = True, max(answer.complete_since, journal.complete_since)
    if query.at and query.at < answer.complete_since:
        answer.workloads, answer.more = [], False
    return answer.encoded_with(events)


async def _fold(
    journal: Journal, query: HistoryQuery, decode: Callable[[bytes], T], add: Callable[[T, bytes], None]
) -> int:
    """Hands over each outcome that the query covers, once. Returns how many records could not be read."""
    repeats, unreadable = Repeats(), 0
    since = query.since - _MARGIN if query.since and query.since.year in _YEARS else None
    async with contextlib.aclosing(journal.scan(key=query.key, since=since)) as scan:
        async for records in scan:
            async for some in in_pieces([each for each in records if query.covers(each.key)], _PIECE):
                for record in some:
                    try:
                        outcome = decode(event := record.value or b"")
                    except ValueError:
                        outcome = None
                    if outcome is None or outcome.time.year not in _YEARS:
                        unreadable += 1
                    elif not repeats.is_repeat(outcome.id):
                        add(outcome, event)
            await asyncio.sleep(0)  # a scan may have its next records at hand, and give nobody a turn
    return unreadable
