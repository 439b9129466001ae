"""Answers a question about the past with one scan of the journal, for the indexer's route and for `--brokers`."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import TypeVar

from tagwake.indexing.index import Indexed
from tagwake.model.base import Value
from tagwake.model.entry import Entry, WorkloadId
from tagwake.model.kinds import WorkloadKey
from tagwake.model.outcome import KEPT_FOR, Images, Outcome, Span
from tagwake.rules.history.builder import followed_images
from tagwake.rules.history.timeline import Repeats, Timeline
from tagwake.rules.history.timing import last_known_change
from tagwake.rules.reasons import time_in_words
from tagwake.runtime.loop import in_pieces
from tagwake.status.wording import span_in_words
from tagwake.topics import Journal, Stored, Wanted
from tagwake.topics.memory_journal import MemoryJournal
from tagwake.wire.history import History, HistoryQuery, Ran
from tagwake.wire.outcomes import OUTCOME_RECORD, OutcomeEvent, decode_outcome

_PIECE = 100  # a few milliseconds of decoding
# A scan goes by the log's clock and not the indexer's, and must see the original of a duplicate just after `since`.
SCAN_MARGIN = timedelta(hours=1)
_YEARS = range(1971, 9999)  # beyond them, times overflow

T = TypeVar("T", Outcome, OutcomeEvent)


async def read_history(
    journal: Journal, query: HistoryQuery, entries: Sequence[Entry], found: Mapping[str, Indexed], now: datetime
) -> bytes:
    """Answer a query, as the JSON of a `History`.

    For `at`, `entries` are the stored ones that the query covers, and `found` is what the cluster shows of those now.
    Both must be from before this call.
    """
    answer, events = History(more=False, completeSince=now - KEPT_FOR), list[bytes]()
    if query.at is None:
        events = await _read_newest(journal, query, answer)
    elif query.at >= answer.complete_since:
        images_at, repeats = ImagesAtTime(query.at, query.limit), Repeats()
        async for outcome, _ in _decoded(journal.scan(_wanted(query)), query, decode_outcome, answer):
            if not repeats.is_repeat(outcome.id):
                images_at.add(outcome)
        for outcome in (outcome for each in found.values() for outcome in each.outcomes):
            if not repeats.is_repeat(outcome.id):  # else an indexer has recorded it meanwhile
                images_at.add(outcome)
        async for some in in_pieces(entries):
            for stored in some:
                if entry := found[stored.key].entry if stored.key in found else stored:
                    images_at.add_present(entry, now, is_confirmed=stored.key in found)
        answer.workloads, answer.more = images_at.answers()
    answer.in_memory = isinstance(journal, MemoryJournal)
    answer.complete_since = max(answer.complete_since, journal.complete_since or answer.complete_since)
    if query.at and query.at < answer.complete_since:
        answer.workloads, answer.more = [], False
    return answer.encoded_with(events)


async def _read_newest(journal: Journal, query: HistoryQuery, answer: History) -> list[bytes]:
    """Return the last events that the query covers, and note in the answer whether there are more."""
    timeline = Timeline(query.since, query.limit)
    check = OUTCOME_RECORD.validate_json  # twice as quick as making outcomes
    async with contextlib.aclosing(_decoded(journal.scan_backwards(_wanted(query)), query, check, answer)) as newest:
        async for event, stored in newest:
            if query.wants(event):
                timeline.add(event.id, event.time, stored)
            if timeline.has_more:
                break
    answer.more = timeline.has_more
    return timeline.events()


def _wanted(query: HistoryQuery) -> Wanted:
    since = query.since - SCAN_MARGIN if query.since and query.since.year in _YEARS else None
    return Wanted(query.key, f"/{query.namespace}/" if query.namespace else "", since)


async def _decoded(
    scan: AsyncGenerator[Sequence[Stored], None], query: HistoryQuery, decode: Callable[[bytes], T], answer: History
) -> AsyncGenerator[tuple[T, bytes], None]:
    """Yield each outcome that the query covers, with its stored form. Count in the answer those that cannot be read."""
    async with contextlib.aclosing(scan):
        async for records in scan:
            async for some in in_pieces([each for each in records if query.covers(each.key)], _PIECE):
                for record in some:
                    try:
                        outcome = decode(event := record.value or b"")
                    except ValueError:
                        outcome = None
                    if outcome is None or outcome.time.year not in _YEARS:
                        answer.unreadable += 1
                    else:
                        yield outcome, event
            await asyncio.sleep(0)  # a scan may have its next records at hand, and give nobody a turn


class _Snapshot(Value):
    """A workload's images at one time."""

    workload: WorkloadId
    known_since: datetime | None
    images: Images
    time: datetime
    last_change: datetime | None = None  # by its stamp and labels, where it is an entry
    ended: Span | None = None  # when these images went, where that was seen late
    is_confirmed: bool = True

    @property
    def life(self) -> tuple[str, datetime | None]:
        """A value that changes when the workload is created again, or starts to follow tags again."""
        return self.workload.uid, self.known_since


@dataclass(slots=True)
class _Neighbours:
    """The nearest snapshots on either side of the moment."""

    earlier: _Snapshot | None = None
    later: _Snapshot | None = None


class ImagesAtTime:
    """Works out what the first `limit` workloads ran at one moment.

    Give it the outcomes, each key's in order, and after them the entries. Where those do not settle it, the answer says
    why.
    """

    def __init__(self, moment: datetime, limit: int) -> None:
        self._moment, self._limit = moment, limit
        self._around: dict[str, _Neighbours] = {}
        self._last_place: tuple[str, ...] | None = None  # set once some were left out

    def add(self, outcome: Outcome) -> None:
        if (around := self._room_for(outcome.workload.key)) is None:
            return
        span, later = outcome.happened, around.later
        time = span.end if span else outcome.time
        if time <= self._moment and (span or not later):
            # Whatever was seen before a change that was seen late, and after the moment, was out of date.
            around.earlier, around.later = _Snapshot(outcome.workload, outcome.known_since, outcome.after, time), None
        elif not later or (span and not later.ended and later.time == outcome.time):
            # One list may find an approval too, which is told first and has no span.
            around.later = _Snapshot(outcome.workload, outcome.known_since, outcome.before, time, ended=span)

    def add_present(self, entry: Entry, now: datetime, *, is_confirmed: bool = True) -> None:
        if (around := self._room_for(entry.key)) is None or around.later:
            return
        changed = last_known_change(entry)
        around.later = _Snapshot(
            entry.workload, entry.cursor.since, followed_images(entry), now, changed, is_confirmed=is_confirmed
        )

    def answers(self) -> tuple[list[Ran], bool]:
        """Return what each workload ran, by namespace and key, and whether more workloads were left out."""
        self._trim()
        return [_ran(each, self._moment) for each in self._around.values()], self._last_place is not None

    def _room_for(self, key: str) -> _Neighbours | None:
        """Return the snapshots that are kept for a key, or None if the key is past the limit."""
        if key not in self._around:
            if len(self._around) >= 2 * self._limit:
                self._trim()
            if self._last_place and WorkloadKey.parse(key) > self._last_place:
                return None
            self._around[key] = _Neighbours()
        return self._around[key]

    def _trim(self) -> None:
        first = sorted(self._around, key=WorkloadKey.parse)[: self._limit]
        if len(first) < len(self._around):
            self._last_place = WorkloadKey.parse(first[-1])
        self._around = {key: self._around[key] for key in first}


def _ran(around: _Neighbours, moment: datetime) -> Ran:
    earlier, later = around.earlier, around.later
    either = later or earlier
    assert either
    workload = either.workload
    doubt = _doubt(earlier, later, moment)
    basis = earlier if earlier and earlier.life == either.life else either
    return Ran(
        key=workload.key,
        namespace=workload.namespace,
        workload=workload.short,
        images=None if doubt else dict(basis.images),
        reason=doubt,
        lastKnown=dict(earlier.images) if doubt and earlier else None,
    )


def _doubt(earlier: _Snapshot | None, later: _Snapshot | None, moment: datetime) -> str | None:
    """Return why the snapshots do not settle what ran at the moment, or None if they do."""
    if later is None:
        assert earlier
        return f"it was deleted, or stopped following tags, at some time after {time_in_words(earlier.time)}"
    if not later.is_confirmed:
        return (
            "it may have changed or gone unseen, and the cluster did not confirm its images; "
            "that takes an indexer at --server, or a --context, that can list it"
        )
    is_known = later.known_since is not None and later.known_since <= moment
    if is_known and later.ended and (later.ended.start is None or later.ended.start <= moment):
        return f"its images changed while no indexer was watching, {span_in_words(later.ended)}"
    if earlier and earlier.life == later.life:
        if earlier.images and earlier.images.items() <= later.images.items():
            return None
        return f"a change between {time_in_words(earlier.time)} and {time_in_words(later.time)} is not recorded"
    if later.known_since is None:
        return "it is not recorded when tagwake first saw it"
    if later.known_since > moment:
        first_seen = time_in_words(later.known_since)
        if earlier:
            return f"it was deleted, or unfollowed, after {time_in_words(earlier.time)} and came back at {first_seen}"
        return f"tagwake first saw it at {first_seen}"
    if not later.images:
        return "none of its containers is followed"
    if later.last_change and later.last_change > moment:
        return "it has had a later release or way back, whose outcome is not recorded"
    return None
