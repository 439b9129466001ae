"""What tagwake remembers of a workload that loses its stamp, and how that is put back.

`kubectl replace`, and deleting a workload, take away the stamp, the verdicts and the pause. Without them a bare tag
would look new, and pass every gate as a first pin. So the indexer keeps them in the entry, by the workload's key.
"""

from collections.abc import Sequence
from datetime import datetime

from tagwake.model.base import replace
from tagwake.model.entry import Entry, Remembered
from tagwake.model.names import VERDICT_LABELS
from tagwake.model.reference import is_pinned
from tagwake.model.workload import Container
from tagwake.rules.releases.container import releases_of
from tagwake.rules.releases.edit import Edit
from tagwake.rules.releases.proposals import writes_git
from tagwake.rules.releases.transitions import keep_undo
from tagwake.rules.releases.undo import is_undone, left_by_undo, undo_dropped_rules
from tagwake.rules.releases.workload import by_container


def memory_of(entry: Entry, now: datetime) -> Remembered | None:
    """Return what to remember, should this workload lose its stamp. That includes an undo which is yet to be kept."""
    if (memory := entry.observed.remembered) or not entry.observed.stamp:
        is_paused = bool(entry.observed.stamp) and entry.asked.paused
        return replace(memory, paused=True) if memory and is_paused else memory
    verdicts = {key: text for key, text in entry.observed.labels.items() if key.startswith(VERDICT_LABELS)}
    images = {label: image for label, image in entry.images_by_label.items() if image}
    undo = keep_undo(entry, now) or Edit()
    verdicts |= {VERDICT_LABELS + fingerprint: text for fingerprint, text in undo.verdicts.items()}
    return Remembered(undo.stamp or entry.observed.stamp, verdicts, entry.asked.paused, images)


def memory_after(old: Entry, new: Entry, now: datetime) -> Remembered | None:
    """Return what the new entry must remember of the old one.

    That is all of it if the stamp is gone. It is the stamp alone if an undo has rewound that and is not to be kept, or
    if a bare tag has been applied over an undo that was yet to be kept.
    """
    if not new.observed.stamp:
        return memory_of(old, now)
    if new.workload == old.workload and writes_git(old) and left_by_undo(old) and not new.has_images_of(old):
        return memory_of(old, now)  # self-heal has been quicker than the reactor
    is_rewound = is_undone(new) and not is_undone(old)
    if new.workload != old.workload or (new.revision > old.revision and not is_undone(new)):
        return None
    if old.observed.remembered and old.observed.stamp:
        return old.observed.remembered
    is_covered = not all(map(is_pinned, new.observed.images.values())) and left_by_undo(old)
    memory = memory_of(old, now) if is_covered or (is_rewound and left_by_undo(new) is None) else None
    return replace(memory, paused=False) if memory else None


def as_remembered(entry: Entry) -> Entry:
    """Return the entry as it will be once its memory is put back, or the very same if there is none to put back.

    There is none for a workload that now follows other repositories. An undo is dealt with by its own rules.
    """
    memory = entry.observed.remembered
    if memory is None or entry.observed.ignored or undo_dropped_rules(entry) or left_by_undo(entry) is not None:
        return entry
    if entry.asked.paused and (entry.observed.stamp or is_undone(entry)):  # an undo during a pause is kept on resume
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
