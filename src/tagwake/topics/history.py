"""Answers a question about the past with one scan of the journal, for the indexer's route and for `--brokers`."""

import asyncio
import contextlib
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta

from tagwake.errors import BadInput
from tagwake.model.entry import Entry
from tagwake.model.outcome import KEPT_FOR, Outcome
from tagwake.rules.history.repeats import Repeats
from tagwake.rules.history.then import Then
from tagwake.rules.history.timeline import Timeline
from tagwake.runtime.loop import in_pieces
from tagwake.topics import Journal
from tagwake.topics.memory_journal import MemoryJournal
from tagwake.wire.history import History, HistoryQuery
from tagwake.wire.outcomes import decode_outcome

_PIECE = 100  # a few milliseconds of decoding
# A scan goes by the log's clock and not the indexer's, and must see the original of a duplicate just after `since`.
_MARGIN = timedelta(hours=1)


async def read_history(journal: Journal, query: HistoryQuery, entries: Sequence[Entry], now: datetime) -> bytes:
    """A `History` as JSON. `entries` only count for `at`, and must be from before this call."""
    answer = History(more=False, completeSince=now - KEPT_FOR)
    events: list[bytes] = []
    if query.at is None:
        timeline = Timeline(query.since, query.limit)
        answer.unreadable = await _fold(journal, query, lambda outcome, event: timeline.add(outcome.time, event))
        events, answer.left_out, answer.more = timeline.events(), timeline.left_out, timeline.left_out > 0
    elif query.at >= answer.complete_since:
        then = Then(query.at, query.limit)
        answer.unreadable = await _fold(journal, query, lambda outcome, _: then.add(outcome))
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


async def _fold(journal: Journal, query: HistoryQuery, add: Callable[[Outcome, bytes], None]) -> int:
    """Hands over each outcome that the query covers, once. Returns how many records could not be read."""
    repeats, unreadable = Repeats(), 0
    since = query.since - _MARGIN if query.since and query.since.year > 1970 else None
    async with contextlib.aclosing(journal.scan(key=query.key, since=since)) as scan:
        async for records in scan:
            async for some in in_pieces([each for each in records if query.covers(each.key)], _PIECE):
                for record in some:
                    try:
                        outcome = decode_outcome(event := record.value or b"")
                    except BadInput:
                        unreadable += 1
                        continue
                    if not repeats.is_repeat(outcome.id):
                        add(outcome, event)
            await asyncio.sleep(0)  # a scan may have its next records at hand, and give nobody a turn
    return unreadable
