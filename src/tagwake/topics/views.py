"""The two topics, folded into tables. A record that cannot be read is skipped, counted and logged."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta

import structlog

from tagwake.errors import BadInput
from tagwake.model.entry import Delta, Entry, decode_entry, encode_entry
from tagwake.model.release import ImageEvent, ImageRecord, decode_image_record, encode_image_record
from tagwake.rules.tables.tags import Outcome, TagTable
from tagwake.rules.tables.triggers import TriggerCache
from tagwake.runtime.metrics import UNREADABLE
from tagwake.topics import Record, Stored, Topic

_EPOCH = datetime.fromtimestamp(0, UTC)

log = structlog.get_logger()


def entry_record(key: str, delta: Delta, entry: Entry | None) -> Record:
    return Record(key, encode_entry(delta, entry) if entry else None, delta.value)


def image_record(record: ImageRecord) -> Record:
    return Record(record.key, encode_image_record(record))


class EntryView:
    def __init__(self, changed: Callable[[str], None] = lambda _: None) -> None:
        self.cache = TriggerCache()
        self.damaged: set[str] = set()  # keys whose last record is unreadable
        self._changed = changed

    def apply(self, records: Sequence[Stored]) -> None:
        for record in records:
            try:
                entry = None if record.value is None else decode_entry(record.key, record.value)
            except BadInput as error:
                _skip(Topic.TRIGGERS, record, error)
                self.damaged.add(record.key)
                continue
            self.damaged.discard(record.key)
            self.cache.put(record.key, entry)
            self._changed(record.key)

    def reset(self) -> None:
        keys, self.cache = self.cache.entries, TriggerCache()
        self.damaged.clear()
        for key in keys:
            self._changed(key)


class TagView:
    def __init__(self, changed: Callable[[str, ImageEvent | None, Outcome | None], None] = lambda *_: None) -> None:
        self.table = TagTable()
        self.buried: set[str] = set()  # keys whose last record is not the winner, which compaction would lose
        self._changed = changed

    def apply(self, records: Sequence[Stored]) -> None:
        for record in records:
            if record.value is None:
                self.table.remove(record.key)
                self.buried.discard(record.key)
                self._changed(record.key, None, None)
                continue
            try:
                value = decode_image_record(record.value)
            except BadInput as error:
                _skip(Topic.IMAGES, record, error)
                self._note(record.key, on_top=False)
                continue
            if isinstance(value, ImageEvent):
                appended = _EPOCH + timedelta(milliseconds=min(record.milliseconds, 2**47))
                outcome = self.table.observe(value, appended, record.offset)
                self._note(record.key, on_top=False)
                self._note(value.key, on_top=outcome is not Outcome.LATE and record.key == value.key)
                self._changed(value.key, value, outcome)
            else:
                self.table.report(value)
                self._changed(value.key, None, None)

    def reset(self) -> None:
        self.table = TagTable()
        self.buried.clear()

    def _note(self, key: str, *, on_top: bool) -> None:
        if on_top:
            self.buried.discard(key)
        elif self.table.latest(key):
            self.buried.add(key)


def _skip(topic: Topic, record: Stored, error: BadInput) -> None:
    UNREADABLE.labels(topic).inc()
    place = {"topic": topic, "partition": record.partition, "offset": record.offset, "key": record.key[:200]}
    log.warning("skipped an unreadable record", **place, cause=str(error))
