"""What tagwake remembers of a workload that loses its stamp, and how that is put back.

`kubectl replace`, and deleting a workload, take away the stamp, the verdicts and the pause. Without them a bare tag
would look new, and pass every gate as a first pin. So the indexer keeps them in the entry, by the workload's key.
"""

from collections.abc import Sequence

from tagwake.model.base import replace
from tagwake.model.entry import Entry, Remembered
from tagwake.model.names import VERDICT_LABELS
from tagwake.model.reference import is_pinned
from tagwake.model.workload import Container
from tagwake.rules.releases.container import releases_of
from tagwake.rules.releases.edit import Edit
from tagwake.rules.releases.undo import left_by_undo, undo_dropped_rules
from tagwake.rules.releases.workload import by_container


def memory_of(entry: Entry) -> Remembered | None:
    """Return what to remember, should this workload lose its stamp."""
    if not entry.observed.stamp:
        return entry.observed.remembered
    verdicts = {key: text for key, text in entry.observed.labels.items() if key.startswith(VERDICT_LABELS)}
    images = {label: image for label, image in entry.images_by_label.items() if image}
    return Remembered(entry.observed.stamp, verdicts, entry.asked.paused, images)


def as_remembered(entry: Entry) -> Entry:
    """Return the entry as it will be once its memory is put back, or the very same if there is none to put back.

    There is none for a workload that now follows other repositories. An undo is dealt with by its own rules.
    """
    memory = entry.observed.remembered
    if memory is None or entry.observed.ignored or undo_dropped_rules(entry) or left_by_undo(entry) is not None:
        return entry
    images = {each.container: entry.image(each.container) for each in entry.triggers if each.container}
    stamp = by_container(entry.triggers, images, memory.stamp)
    sources = {(each.label, each.source.key.without_tag()) for each in entry.triggers if each.source}
    if not (stamp := {label: each for label, each in stamp.items() if (label, each.source.without_tag()) in sources}):
        return entry
    labels = {**memory.verdicts, **entry.observed.labels}
    observed = replace(entry.observed, stamp=stamp, labels=labels, remembered=None)
    return replace(entry, asked=replace(entry.asked, paused=entry.asked.paused or memory.paused), observed=observed)


def remembered_image(entry: Entry, container: Container) -> str | None:
    """Return the pinned image that a container had when the stamp was lost, unless that is rejected."""
    whole, memory = as_remembered(entry), entry.observed.remembered
    had: Sequence[str | None] = (
        memory.images.get(container.label) if memory else None,
        releases_of(whole, container).applied,
    )
    return next((each for each in had if is_pinned(each) and not whole.is_rejected(each)), None)


def restore(entry: Entry, edit: Edit) -> Edit:
    """Add the remembered stamp, verdicts and pause to an edit that was decided as if they were there."""
    whole = as_remembered(entry)
    lost = {
        key.removeprefix(VERDICT_LABELS): text
        for key, text in whole.observed.labels.items()
        if key not in entry.observed.labels
    }
    stamp = whole.observed.stamp if edit.stamp is None else edit.stamp
    return replace(
        edit, stamp=stamp, verdicts=lost | dict(edit.verdicts), pauses=whole.asked.paused and not entry.asked.paused
    )
