"""Tells when someone has undone a release, and what the undo left.

`kubectl rollout undo` gives a Deployment the template and the annotations of an earlier ReplicaSet, and leaves its
labels. So each patch copies three things to labels: the stamp's revision, each container's digest, and a hash of the
workload's own rules. A stamp that is behind its label shows an undo, even one that nobody watched.

Other kinds keep their annotations. There `indexing/undos.py` finds the undo, and notes it in the entry.
"""

import hashlib
from collections.abc import Mapping

from tagwake.model.base import replace
from tagwake.model.entry import Entry
from tagwake.model.labels import applied_label, fingerprint_of, labelled_revision
from tagwake.model.names import OWN_RULES_LABEL, REVISION_LABEL, ROLLOUT
from tagwake.model.reference import is_pinned
from tagwake.model.stamp import Stamp, revision_of
from tagwake.model.workload import Container

_NO_RULES = "none"


def is_undone(entry: Entry) -> bool:
    """Whether an undo has rewound the stamp since tagwake's last patch. A copy's label is another object's."""
    labels = entry.observed.labels
    return bool(labels) and not entry.observed.copied and entry.revision < labelled_revision(labels)


def tracks_undo(entry: Entry) -> bool:
    """Whether its patches write the labels. An undo rewinds the annotations of no other kind."""
    return entry.workload.kind.resource == "deployments.apps" and not undo_dropped_rules(entry)


def left_by_undo(entry: Entry) -> dict[Container, str] | None:
    """Return the fingerprint that an undo took each container off, or None if there is no undo to keep.

    An undo onto a bare tag or a rejected digest is not kept.
    """
    images, labels = entry.observed.images, entry.observed.labels
    if is_undone(entry) and tracks_undo(entry):
        had = {container: labels.get(applied_label(container), "") for container in images}
    elif entry.observed.undone and not is_undone(entry):
        had = {container: entry.observed.undone.get(container.label, "") for container in images}
    else:
        return None
    left = {each: digest for each, digest in had.items() if digest and digest != fingerprint_of(images[each])}
    is_kept = all(is_pinned(images[each]) for each in left) and not any(map(entry.is_rejected, images.values()))
    return left if is_kept else None


def undo_dropped_rules(entry: Entry) -> bool:
    """Whether an undo has taken the workload's rules away, or brought back other ones."""
    if not is_undone(entry) or (noted := entry.observed.labels.get(OWN_RULES_LABEL)) == _NO_RULES:
        return False
    return entry.asked.rules is None or noted not in (None, rules_hash(entry))


def rules_label_is_stale(entry: Entry) -> bool:
    """Whether its gates have changed since the last patch, so that an undo could take them away unnoticed."""
    return tracks_undo(entry) and entry.observed.labels.get(OWN_RULES_LABEL) != rules_hash(entry)


def rules_hash(entry: Entry) -> str | None:
    """Return the text of its rules' label. There is none where it has rules, but losing them could open no gate."""
    rules, text = entry.asked.rules, entry.guard_values.annotations.get(ROLLOUT)
    if rules is None:
        return _NO_RULES
    if text is None or not (rules.has_gates or rules.problem or entry.asked.namespace.rollout):
        return None
    return hash_of(text)


def hash_of(text: str) -> str:
    return hashlib.sha256(" ".join(text.split()).encode(errors="replace")).hexdigest()[:16]


def past_the_undo(entry: Entry, stamp: Stamp, *, moves_images: bool) -> Stamp:
    """Raise a new stamp's revisions to follow the label's, so that an undo which was dealt with is not seen again.

    They also rise whenever an image moves, even in a set-back: the ReplicaSet that it leaves has the present stamp.
    """
    if not tracks_undo(entry):
        return stamp
    last = max(labelled_revision(entry.observed.labels), entry.revision)
    is_put_right = entry.observed.remembered is not None and bool(entry.observed.stamp)
    least = last + 1 if moves_images or is_undone(entry) or is_put_right else last
    behind = max(least - revision_of(stamp), 0)
    return {label: replace(applied, revision=applied.revision + behind) for label, applied in stamp.items()}


def undo_labels(entry: Entry, images: Mapping[Container, str | None], stamp: Stamp) -> dict[str, str]:
    """Return the labels that go with a new stamp and these images."""
    if not tracks_undo(entry):
        return {}
    labels = {applied_label(each): fingerprint_of(image) for each, image in images.items() if is_pinned(image)}
    labels[REVISION_LABEL] = str(revision_of(stamp))
    return labels | {OWN_RULES_LABEL: hashed} if (hashed := rules_hash(entry)) else labels
