"""Notes where the registry's last answer may be stale, so that only a fresh one can change the image."""

from datetime import datetime

from tagwake.model.entry import Entry, Trigger
from tagwake.model.reference import is_pinned
from tagwake.rules.policies import as_newest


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

    image, applied = entry.image(trigger.container), entry.applied(trigger.container)
    if image != old.image(earlier.container):
        if applied and image == applied.image:
            return None  # tagwake wrote it, so it had its answer
        if is_pinned(image) or (trigger.source and as_newest(trigger.source.policy)):
            return now  # CI may only be ahead of the poll
    return old.observed.since.get(earlier)


def _same_trigger(old: Entry, trigger: Trigger) -> Trigger | None:
    """By its container's label, since the container may have moved within its list."""
    return next((t for t in old.triggers if t.source == trigger.source and t.label == trigger.label), None)
