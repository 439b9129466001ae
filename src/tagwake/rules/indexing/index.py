"""`index`: from a workload and its old entry to its new entry and the type of delta, as OpenShift's indexer does."""

from dataclasses import dataclass
from datetime import datetime

from tagwake.model.entry import Delta, Entry
from tagwake.model.kinds import Kind
from tagwake.model.site import Site
from tagwake.model.workload import Workload
from tagwake.rules.indexing.entries import broken, entry_for
from tagwake.rules.indexing.freshness import with_freshness
from tagwake.wire.entries import encode_entry

MAX_RECORD_BYTES = 500_000


@dataclass(frozen=True, slots=True)
class Indexed:
    """A workload's new entry, and the record to publish for it."""

    key: str
    entry: Entry | None
    delta: Delta | None = None  # None: nothing to publish
    value: bytes | None = None


def index(
    kind: Kind, workload: Workload, old: Entry | None, site: Site, now: datetime, *, relist: bool = False
) -> Indexed:
    key = kind.key(workload.metadata.namespace, workload.metadata.name)
    entry = next_entry(kind, workload, old, site, now)
    if entry is None:
        return index_deletion(key, old)
    indexed = _with_record(key, entry, old, relist)
    if indexed.value and len(indexed.value) > MAX_RECORD_BYTES:
        entry = broken(kind, workload.metadata, f"its entry would be larger than {MAX_RECORD_BYTES} bytes")
        return _with_record(key, entry, old, relist)
    return indexed


def index_deletion(key: str, old: Entry | None) -> Indexed:
    return Indexed(key, None, Delta.DELETED if old else None)


def next_entry(kind: Kind, workload: Workload, old: Entry | None, site: Site, now: datetime) -> Entry | None:
    """The entry alone, for those that publish nothing."""
    entry = entry_for(kind, workload, site)
    return with_freshness(entry, old, now) if entry and site.polled else entry


def _with_record(key: str, entry: Entry, old: Entry | None, relist: bool) -> Indexed:
    if old is None:
        delta = Delta.ADDED
    elif not entry.decides_like(old):
        delta = Delta.UPDATED
    elif relist and entry != old:
        # While nobody watched, a patch may have been made and undone. Only the generation would show it.
        delta = Delta.SYNC
    else:
        return Indexed(key, entry)
    return Indexed(key, entry, delta, encode_entry(delta, entry))
