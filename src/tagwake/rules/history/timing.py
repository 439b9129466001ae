"""When a change of images happened, where the indexer saw it late: in a list, or from a watch that was held up."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from tagwake.model.entry import Entry
from tagwake.model.labels import Verdict, fingerprint_of, rulings
from tagwake.model.outcome import Span
from tagwake.model.reference import same_image
from tagwake.model.workload import Container, Write
from tagwake.rules.releases.container import releases_of
from tagwake.rules.releases.workload import last_release_time, rolled_back_fingerprints

_LATE = timedelta(seconds=5)  # less may be only the difference between two clocks
_REST_OF_SECOND = timedelta(microseconds=999_999)  # managedFields drop the fraction


def span_of_change(old: Entry, new: Entry, writes: Sequence[Write], now: datetime, *, relist: bool) -> Span | None:
    """Return between which times the images changed. None if they changed just now."""
    # Anyone's write counts, and not only the image's owner's, since a webhook may change an image during any.
    last = max((each for each in writes if not each.subresource), key=lambda each: each.time, default=None)
    end = min(last.time + _REST_OF_SECOND, now) if last else now
    if not relist:  # a watch shows each write by itself
        return Span(last.time, end) if last and now - end > _LATE else None
    starts = (_start_by_stamp(old, new), last.time if last and _is_the_only_change(old, new, last) else None)
    # A start after the end comes of a clock that was ahead.
    return Span(max((each for each in starts if each and each <= end), default=None), end)


def last_known_change(entry: Entry) -> datetime | None:
    """Return the time of the last release or way back that the workload itself shows."""
    left = rolled_back_fingerprints(entry)
    rejected = (each.moment for each in rulings(entry.observed.labels) if each.fingerprint in left)
    return max(filter(None, (last_release_time(entry), *rejected)), default=None)


def _is_the_only_change(old: Entry, new: Entry, last: Write) -> bool:
    """Whether the generation has moved once, and the last write is of a kind that always moves it."""
    if new.guard_values.generation != old.guard_values.generation + 1 or last.operation != "Update":
        return False
    if last.manager == "kubectl-client-side-apply":  # it changes an annotation, which only a Deployment counts
        return new.workload.kind.resource == "deployments.apps"
    return last.manager in ("kubectl-set", "kubectl")  # the second is `rollout undo`


def _start_by_stamp(old: Entry, new: Entry) -> datetime | None:
    """Return a time before which nothing changed, if one patch of tagwake's accounts for every changed image."""
    had = old.images_by_label
    changed = {each: had.get(each.label) for each, image in new.observed.images.items() if image != had.get(each.label)}
    times = [time for container, image in changed.items() if (time := _kept_until(new, container, image))]
    return min(times) if times and len(times) == len(changed) and new.revision == old.revision + 1 else None


def _kept_until(entry: Entry, container: Container, had: str | None) -> datetime | None:
    """Return the time of the event or the rejection that made tagwake take a container off the image that it had."""
    releases = releases_of(entry, container)
    if releases.revision != entry.revision or not same_image(releases.applied, releases.running):
        return None
    if releases.event:
        return releases.event.time if same_image(releases.previous, had) else None
    rejections = (each for each in rulings(entry.observed.labels) if each.verdict is Verdict.REJECTED)
    left = (each for each in rejections if each.fingerprint == releases.rolled_back_from == fingerprint_of(had))
    return next((each.moment for each in left), None)
