"""`index`: from a workload and its old entry to its new entry and the type of delta, as OpenShift's indexer does."""

from collections.abc import Sequence
from datetime import datetime

from tagwake.indexing.access import with_access
from tagwake.indexing.entries import broken, entry_for
from tagwake.indexing.namespaces import in_namespace
from tagwake.indexing.orders import with_orders
from tagwake.indexing.undos import with_undos
from tagwake.model.base import Value, replace
from tagwake.model.config import IndexerConfig
from tagwake.model.entry import Deletion, Delta, Entry, Observed, Trigger
from tagwake.model.health import Health, on_new_images
from tagwake.model.kinds import Kind
from tagwake.model.names import STAMP
from tagwake.model.outcome import Outcome
from tagwake.model.reference import is_pinned
from tagwake.model.rollout import NamespaceRules
from tagwake.model.workload import PullAccess, Workload, Write
from tagwake.rules.decisions import Decision
from tagwake.rules.health.trials import Trials
from tagwake.rules.history.changes import outcomes_of_change
from tagwake.rules.history.holds import outcomes_of_holds
from tagwake.rules.policies import by_arrival
from tagwake.rules.releases.container import releases_of
from tagwake.rules.releases.memory import as_remembered, memory_after, memory_of
from tagwake.wire.entries import encode_entry

MAX_RECORD_BYTES = 500_000


class Indexed(Value):
    """A workload's new entry, the record to publish for it, and the outcomes to write before that."""

    key: str
    entry: Entry | None
    delta: Delta | None = None  # None: nothing to publish
    value: bytes | None = None
    outcomes: Sequence[Outcome] = ()
    deleted: Entry | None = None  # what is kept of a workload that is gone


def index(
    kind: Kind,
    workload: Workload,
    old: Entry | None,
    config: IndexerConfig,
    now: datetime,
    *,
    relist: bool = False,
    trials: Trials | None = None,
    namespace: NamespaceRules | None = None,
) -> Indexed:
    """Return a workload's new entry, and what to publish of it. With `trials`, also judge its rollout's health."""
    key = kind.key(workload.metadata.namespace, workload.metadata.name)
    entry = next_entry(kind, workload, old, config, now, namespace)
    if old and old.observed.deletion:  # it only lends its memory
        old = None
    if entry is None:
        return index_deletion(key, old, trials)
    if trials is not None:
        entry = trials.see(entry, workload, now)
    indexed = _with_record(key, entry, old, now, relist, workload.writes or ())
    if indexed.value and len(indexed.value) > MAX_RECORD_BYTES and _size_without_stamps(entry) > MAX_RECORD_BYTES:
        entry = broken(kind, workload.metadata, f"its entry would be larger than {MAX_RECORD_BYTES} bytes")
        return _with_record(key, entry if trials is None else trials.see(entry, workload, now), old, now, relist)
    return indexed


def _size_without_stamps(entry: Entry) -> int:
    """Return the size of its record without what tagwake wrote itself, which must never break a workload."""
    annotations = {name: text for name, text in entry.guard_values.annotations.items() if name != STAMP}
    observed, guard_values = (
        replace(entry.observed, remembered=None),
        replace(entry.guard_values, annotations=annotations),
    )
    return len(encode_entry(Delta.SYNC, replace(entry, observed=observed, guard_values=guard_values)))


def index_health(old: Entry, health: Health, now: datetime) -> Indexed:
    """Index a change of health that time or a pod has brought, where the workload is as it was."""
    return _with_record(old.key, old.with_health(health), old, now, relist=False)


def index_change(old: Entry, new: Entry, now: datetime) -> Indexed:
    """Index a change that the workload does not show: of its Approvals, or of what its own logins can read."""
    return _with_record(old.key, new, old, now, relist=False)


def index_namespace(old: Entry, namespace: NamespaceRules, now: datetime, trials: Trials | None = None) -> Indexed:
    """Index a change of the annotations on the workload's Namespace."""
    entry = in_namespace(old, namespace)
    if trials is not None:
        trials.rules_changed(entry)
    return _with_record(old.key, entry, old, now, relist=False)


def index_holds(old: Entry, decisions: Sequence[Decision], now: datetime) -> Indexed:
    """Index the `gated` outcomes of these decisions. The entry's cursor moves, so no later leader repeats them."""
    entry, outcomes = outcomes_of_holds(old, decisions, now)
    if not outcomes:
        return Indexed(old.key, old)
    return Indexed(old.key, entry, Delta.SYNC, encode_entry(Delta.SYNC, entry), outcomes)


def index_deletion(
    key: str, old: Entry | None, trials: Trials | None = None, deletion: Deletion | None = None
) -> Indexed:
    """Index a workload that follows no tag any more. With `deletion` it is gone, and its memory is kept."""
    if trials is not None:
        trials.forget(key)
    if old and deletion and (memory := memory_of(old, deletion.time)):
        access = PullAccess(old.workload.namespace)  # as it is read back, or the sweep would write it again and again
        deleted = Entry(old.workload, observed=Observed(access=access, remembered=memory, deletion=deletion))
        return Indexed(key, None, Delta.DELETED, encode_entry(Delta.DELETED, deleted), deleted=deleted)
    return Indexed(key, None, Delta.DELETED if old else None)


def next_entry(
    kind: Kind,
    workload: Workload,
    old: Entry | None,
    config: IndexerConfig,
    now: datetime,
    namespace: NamespaceRules | None = None,
) -> Entry | None:
    """Return a workload's new entry, and nothing to publish.

    It keeps the old health for as long as it has the old images, and the old Namespace's rules unless it is given some.
    """
    entry = entry_for(kind, workload, config)
    if entry and (namespace := namespace or (old.asked.namespace if old else None)):
        entry = in_namespace(entry, namespace)
    if entry and old:
        health = old.observed.health
        entry = entry.with_health(health if entry.continues_rollout_of(old) else on_new_images(health))
        entry = with_undos(entry, old, workload).with_approvals(old.observed.approvals)
        if memory := memory_after(old, entry, now):
            entry = replace(entry, observed=replace(entry.observed, remembered=memory))
    return with_freshness(with_access(entry, old), old, now) if entry and config.polled else entry


def _with_record(
    key: str, entry: Entry, old: Entry | None, now: datetime, relist: bool, writes: Sequence[Write] = ()
) -> Indexed:
    if old is None:
        delta = Delta.ADDED
    elif not entry.decides_like(old):
        delta = Delta.UPDATED
    elif relist and not entry.says_the_same(old):
        # While nobody watched, a patch may have been made and undone. Only the generation would show it.
        delta = Delta.SYNC
    else:
        return Indexed(key, entry)
    # A pause or a verdict that is about to be put back has not been lifted.
    with_cursor, outcomes = outcomes_of_change(
        old and as_remembered(old), as_remembered(entry), now, relist=relist, writes=writes
    )
    entry = replace(entry, cursor=with_cursor.cursor)
    outcomes = with_orders(outcomes, old, entry) if old and outcomes else outcomes
    return Indexed(key, entry, delta, encode_entry(delta, entry), outcomes)


def with_freshness(entry: Entry, old: Entry | None, now: datetime) -> Entry:
    if old and old.workload.uid != entry.workload.uid:
        old = None
    polled = (t for t in entry.triggers if t.source and t.container and entry.polls(t.source))
    since = {trigger: time for trigger in polled if (time := _since(entry, trigger, old, now))}
    return entry.with_since(since) if since else entry


def _since(entry: Entry, trigger: Trigger, old: Entry | None, now: datetime) -> datetime | None:
    earlier = _same_trigger(old, trigger) if old else None
    if old is None or earlier is None:
        return now  # nobody may have been polling for it

    image = entry.image(trigger.container)
    if image != old.image(earlier.container):
        if image and image == releases_of(entry, trigger.container).applied:
            return None  # tagwake wrote it, so it had its answer
        if is_pinned(image) or (trigger.source and by_arrival(trigger.source.policy)):
            return now  # CI may only be ahead of the poll
    return old.observed.since.get(earlier)


def _same_trigger(old: Entry, trigger: Trigger) -> Trigger | None:
    """Find a trigger in the old entry, by its container's label, since the container may have moved."""
    return next((t for t in old.triggers if t.source == trigger.source and t.label == trigger.label), None)
