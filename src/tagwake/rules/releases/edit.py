"""An `Edit` is what is to change on one workload. `delivery/` turns it into a patch."""

from collections.abc import Iterable, Mapping
from datetime import datetime

from tagwake.model.base import Value, field, replace
from tagwake.model.entry import Entry
from tagwake.model.labels import (
    AFTERWARDS,
    MAX_VERDICTS,
    NO_LABELS,
    Labels,
    Verdict,
    fingerprint_of,
    rulings,
    verdict_text,
)
from tagwake.model.names import VERDICT_LABELS
from tagwake.model.stamp import Stamp
from tagwake.model.workload import Container
from tagwake.rules.releases.undo import is_undone, past_the_undo, tracks_undo, undo_labels


class Edit(Value):
    """Changes to one workload. All of them land together, or none."""

    images: Mapping[Container, str] = field(default_factory=dict)
    stamp: Stamp | None = None  # None leaves it as it is
    verdicts: Mapping[str, str] = field(default_factory=dict)  # each label's text, by a digest's fingerprint
    pauses: bool = False
    tag: str | None = None  # for overrides, where the image itself does not have it
    dropped: tuple[str, ...] = ()  # the fingerprints of old rejections to remove
    last_order: str | None = None  # a command's note of who ran it, and why


def verdicts(verdict: Verdict, fingerprints: Iterable[str], now: datetime) -> dict[str, str]:
    """Return an edit's verdicts on these digests.

    One that stands already is written anew, which makes its label ours: Flux removes one that only kubectl owns.
    """
    return {fingerprint: verdict_text(verdict, now) for fingerprint in sorted(fingerprints) if fingerprint}


def new_rejections(entry: Entry, fingerprints: Iterable[str], now: datetime) -> dict[str, str]:
    """Return rejections of those digests that have none yet, so that a standing one keeps its time."""
    return verdicts(Verdict.REJECTED, (each for each in fingerprints if not entry.rejects(each)), now)


def records_after(entry: Entry, edit: Edit) -> tuple[Stamp | None, Labels]:
    """Return the stamp to write, if any, and all of tagwake's labels as they are after the edit."""
    labels = _with_verdicts(entry.observed.labels, _marked(entry, edit))
    if edit.stamp is None:
        return None, labels or NO_LABELS
    stamp = past_the_undo(entry, edit.stamp, moves_images=bool(edit.images))
    if any(each.arrived for each in stamp.values()):
        stamp = {label: replace(each, arrived=None) for label, each in stamp.items()}
    # After an undo that dropped the rules, the labels are all that remembers it.
    if tracks_undo(entry) or not is_undone(entry):
        kept = {key: text for key, text in labels.items() if key.startswith(VERDICT_LABELS)}
        labels = kept | undo_labels(entry, {**entry.observed.images, **edit.images}, stamp)
    return stamp, labels or NO_LABELS


def _marked(entry: Entry, edit: Edit) -> Edit:
    """Mark the rejections of digests that were left before this edit, so that history dates no way back by them."""
    if not edit.verdicts or entry.observed.remembered:
        return edit
    left = {each.rolled_back_from for each in (edit.stamp or entry.observed.stamp).values()}
    left -= set(map(fingerprint_of, entry.observed.images.values()))
    marked = {
        fingerprint: text.removesuffix(AFTERWARDS) + AFTERWARDS
        for fingerprint, text in edit.verdicts.items()
        if fingerprint in left and text.startswith(Verdict.REJECTED)
    }
    return replace(edit, verdicts={**edit.verdicts, **marked})


def _with_verdicts(before: Labels, edit: Edit) -> dict[str, str]:
    """Add an edit's verdicts. The oldest approvals make room, and a rejection goes only if the edit drops it."""
    labels = {**before, **{VERDICT_LABELS + fingerprint: text for fingerprint, text in edit.verdicts.items()}}
    approvals = (
        [each.fingerprint for each in rulings(labels) if each.verdict is not Verdict.REJECTED] if edit.verdicts else []
    )
    old = [each for each in approvals if each not in edit.verdicts]
    for fingerprint in (*old[: max(len(approvals) - MAX_VERDICTS, 0)], *edit.dropped):
        labels.pop(VERDICT_LABELS + fingerprint, None)
    return labels
