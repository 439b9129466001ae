"""The labels that go with an edit."""

import hashlib

from tagwake.model.base import replace
from tagwake.model.entry import Entry
from tagwake.model.labels import (
    MAX_VERDICTS,
    NO_LABELS,
    Labels,
    applied_label,
    fingerprint_of,
    labelled_revision,
    rulings,
)
from tagwake.model.names import OWN_RULES_LABEL, REVISION_LABEL, ROLLOUT, VERDICT_LABELS
from tagwake.model.reference import is_pinned
from tagwake.model.stamp import Stamp
from tagwake.rules.releases.edit import Edit


def tracks_undo(entry: Entry) -> bool:
    """An undo rewinds the annotations of no other kind."""
    is_deployment = entry.workload.kind.resource == "deployments.apps"
    return entry.asked.rules is not None and is_deployment and not undo_dropped_rules(entry)


def undo_dropped_rules(entry: Entry) -> bool:
    """All of them, or its own gates, for an older text or for its Namespace's rules alone."""
    noted = entry.observed.labels.get(OWN_RULES_LABEL)
    return entry.is_undone and (entry.asked.rules is None or noted not in (None, rules_mark(entry)))


def own_rules_are_noted(entry: Entry) -> bool:
    return not tracks_undo(entry) or entry.observed.labels.get(OWN_RULES_LABEL) == rules_mark(entry)


def rules_mark(entry: Entry) -> str | None:
    """None where losing its own rules could open no gate."""
    rules, text = entry.asked.rules, entry.guard_values.annotations.get(ROLLOUT)
    if rules is None or text is None or not (rules.has_gates or rules.problem or entry.asked.namespace.rollout):
        return None
    return mark_of(text)


def mark_of(text: str) -> str:
    return hashlib.sha256(" ".join(text.split()).encode(errors="replace")).hexdigest()[:16]


def past_the_undo(entry: Entry, stamp: Stamp, *, moves: bool = False) -> Stamp:
    """Revisions go on from the label, so that an undo which has been dealt with is not seen again.

    They also rise whenever an image moves, even in a set-back: the ReplicaSet that it leaves has the present stamp.
    """
    if not tracks_undo(entry):
        return stamp
    least = max(labelled_revision(entry.observed.labels), entry.revision) + (1 if moves or entry.is_undone else 0)
    behind = max(least - _revision(stamp), 0)
    return {label: replace(applied, revision=applied.revision + behind) for label, applied in stamp.items()}


def next_labels(entry: Entry, edit: Edit) -> Labels:
    labels = dict(entry.observed.labels)
    if edit.verdicts:
        others = [each.fingerprint for each in rulings(labels) if each.fingerprint not in edit.verdicts]
        for fingerprint in others[: max(len(others) + len(edit.verdicts) - MAX_VERDICTS, 0)]:
            del labels[VERDICT_LABELS + fingerprint]
        labels |= {VERDICT_LABELS + fingerprint: text for fingerprint, text in edit.verdicts.items()}
    # After an undo that dropped the rules, the labels are all that remembers it.
    if edit.stamp is not None and (tracks_undo(entry) or not entry.is_undone):
        labels = {key: text for key, text in labels.items() if key.startswith(VERDICT_LABELS)}
        if tracks_undo(entry):
            labels |= _tracking(entry, edit, edit.stamp)
    return labels or NO_LABELS


def _tracking(entry: Entry, edit: Edit, stamp: Stamp) -> dict[str, str]:
    images = {**entry.observed.images, **edit.images}
    labels = {
        applied_label(container): fingerprint_of(image) for container, image in images.items() if is_pinned(image)
    }
    labels[REVISION_LABEL] = str(_revision(stamp))
    return labels | {OWN_RULES_LABEL: mark} if (mark := rules_mark(entry)) else labels


def _revision(stamp: Stamp) -> int:
    return max((applied.revision for applied in stamp.values()), default=0)
