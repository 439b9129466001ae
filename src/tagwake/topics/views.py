"""The triggers and images topics as tables. A record that cannot be read is counted, logged and never acted on."""

import asyncio
from collections.abc import Callable, Collection, Sequence
from datetime import UTC, datetime, timedelta

import structlog

from tagwake.errors import BadInput
from tagwake.model.arrivals import ARRIVALS, Arrivals
from tagwake.model.base import Value, replace
from tagwake.model.cluster import ClusterId
from tagwake.model.entry import Delta, Entry, WorkloadId
from tagwake.model.release import ImageEvent, RegistryProblem
from tagwake.model.source import REGISTRY, SourceKey
from tagwake.rules.tables.tags import Arrival, TagTable
from tagwake.rules.tables.triggers import TriggerCache
from tagwake.runtime.metrics import UNREADABLE
from tagwake.topics import Record, Stored, Topic
from tagwake.wire.arrivals import decode_arrivals, encode_arrivals
from tagwake.wire.entries import decode_entry, encode_entry, workload_of
from tagwake.wire.images import (
    ImageRecord,
    decode_image_record,
    encode_image_record,
    event_key,
    parse_image_key,
    problem_key,
)
from tagwake.wire.owner import OWNER_KEY, decode_owner

_EPOCH = datetime.fromtimestamp(0, UTC)

log = structlog.get_logger()


def entry_record(key: str, delta: Delta, entry: Entry | None) -> Record:
    return Record(key, encode_entry(delta, entry) if entry else None, delta.value)


def image_record(record: ImageRecord) -> Record:
    key = problem_key(record.source) if isinstance(record, RegistryProblem) else event_key(record.source)
    return Record(key, encode_image_record(record))


def arrivals_record(key: SourceKey, arrivals: Arrivals | None) -> Record:
    return Record(str(key), encode_arrivals(arrivals) if arrivals else None)


def tag_tombstone(source: SourceKey) -> Record:
    return Record(event_key(source), None)


def problem_tombstone(source: SourceKey) -> Record:
    return Record(problem_key(source), None)


class Unreadable(Value):
    """Why a workload's last record cannot be read, and which workload it is, where that is known."""

    cause: str
    workload: WorkloadId | None


class EntryView:
    """The triggers topic as a cache. An unreadable record withdraws the entry before it, which it may contradict."""

    def __init__(self, changed: Callable[[str], None] = lambda _: None) -> None:
        self.cache = TriggerCache()
        self.unreadable: dict[str, Unreadable] = {}
        self.deleted: dict[str, Entry] = {}  # what is remembered of workloads that are gone
        self._changed = changed

    def apply(self, records: Sequence[Stored]) -> None:
        for record in records:
            key, entry = record.key, None
            earlier = self.cache.entries.get(key) or self.unreadable.pop(key, None)
            if record.value is not None:
                try:
                    entry = decode_entry(key, record.value)
                except BadInput as error:
                    skip_record(Topic.TRIGGERS, record, error)
                    workload = workload_of(key, record.value) or (earlier.workload if earlier else None)
                    self.unreadable[key] = Unreadable(str(error), workload)
            self.deleted.pop(key, None)
            if entry and entry.observed.deletion:
                self.deleted[key], entry = entry, None
            self.cache.put(key, entry)
            self._changed(key)

    def reset(self) -> None:
        keys = [*self.cache.entries, *self.unreadable, *self.deleted]
        self.cache, self.unreadable, self.deleted = TriggerCache(), {}, {}
        for key in keys:
            self._changed(key)


class TagChange(Value):
    """What one record of the images topic did. A problem or a tombstone has no event."""

    source: SourceKey
    event: ImageEvent | None = None
    arrival: Arrival | None = None
    rules: Collection[str] | None = None  # the policies on its repository that it can matter to; None for any


class TagView:
    """The images topic as a table. It calls `changed` for each source that a record touches."""

    def __init__(self, changed: Callable[[TagChange], None] = lambda _: None) -> None:
        self.table = TagTable()
        # The tags whose last record is not their newest event, which compaction would therefore lose.
        self.buried: set[SourceKey] = set()
        self.owner: ClusterId | None = None
        self.owner_changed = asyncio.Event()
        self.owner_changed.set()  # nobody has checked it yet
        self._changed = changed

    def apply(self, records: Sequence[Stored]) -> None:
        for record in records:
            if record.key == OWNER_KEY:
                self._note_owner(record)
                continue
            keyed, is_problem = parse_image_key(record.key)
            if keyed.kind == ARRIVALS:
                self._note_arrivals(keyed, record)
                continue
            if record.value is None:
                self._remove(keyed, is_problem)
                continue
            if not is_problem and self.table.latest(keyed):
                self.buried.add(keyed)  # until this record turns out to be the newest event
            try:
                value = decode_image_record(record.value)
            except BadInput as error:
                skip_record(Topic.IMAGES, record, error)
                self._changed(TagChange(keyed, rules=()))
                continue
            if isinstance(value, RegistryProblem):
                self.table.report(value)
                self._changed(TagChange(value.source))
            else:
                self._observe(value, record)

    def reset(self) -> None:
        self.table = TagTable()
        self.buried.clear()
        self._set_owner(None)

    def _set_owner(self, owner: ClusterId | None) -> None:
        self.owner = owner
        self.owner_changed.set()

    def _note_owner(self, record: Stored) -> None:
        try:
            self._set_owner(None if record.value is None else decode_owner(record.value))
        except BadInput as error:
            skip_record(Topic.IMAGES, record, error)

    def _observe(self, event: ImageEvent, record: Stored) -> None:
        appended = _EPOCH + timedelta(milliseconds=min(record.milliseconds, 2**47))
        arrival = self.table.observe(event, appended, record.offset)
        if arrival is Arrival.LATE or record.key != event_key(event.source):
            self.buried.add(event.source)
        else:
            self.buried.discard(event.source)
        self._changed(TagChange(event.source, event, arrival, self.table.rules_picking(event.source)))

    def _note_arrivals(self, key: SourceKey, record: Stored) -> None:
        try:
            self.table.note_arrivals(key, None if record.value is None else decode_arrivals(key, record.value))
        except BadInput as error:
            skip_record(Topic.IMAGES, record, error)
            self.buried.add(key)
        else:
            self.buried.discard(key)
            self._changed(TagChange(SourceKey(REGISTRY, key.repository)))

    def _remove(self, source: SourceKey, is_problem: bool) -> None:
        if is_problem:
            self.table.clear_problem(source)
        else:
            self.table.forget(source)
            self.buried.discard(source)
        self._changed(TagChange(source, rules=None if is_problem else self.table.rules_picking(source)))


def skip_record(topic: Topic, record: Stored, error: BadInput) -> None:
    """Count and log a record that cannot be read."""
    UNREADABLE.labels(topic).inc()
    place = {"topic": topic, "partition": record.partition, "offset": record.offset, "key": record.key[:200]}
    log.warning("skipped an unreadable record", **place, cause=str(error))


def hint_record(table: TagTable, source: SourceKey, message: str, now: datetime, announced: str | None) -> Record:
    """Return the record that leaves a push for the leader to check. A hint is stored on the tag's problem."""
    problem = table.problem(source) or RegistryProblem(source, message[:1000])
    return image_record(replace(problem, hinted=now, announced=announced or problem.announced))
