"""The guarded JSON patch. Its `test` operations make it fail if anything that the decision read has changed."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

import jsonpatch
import jsonpointer

from tagwake.annotations.overrides import render
from tagwake.model.base import Value, replace
from tagwake.model.entry import Entry
from tagwake.model.health import on_new_images
from tagwake.model.labels import fingerprint_of
from tagwake.model.names import DECISIVE, IDENTITY, LAST_ORDER, PAUSE_LABEL, REVISION_LABEL, STAMP, VERDICT_LABELS
from tagwake.model.overrides import Target
from tagwake.model.reference import try_reference
from tagwake.model.workload import Json
from tagwake.rules.releases.edit import Edit, records_after
from tagwake.rules.releases.proposals import writes_git
from tagwake.wire.stamp import format_stamp


class Patch(Value):
    """One JSON patch, and what it leads to."""

    operations: list[Json]
    after: Entry  # the entry once the patch has landed
    skipped: list[str]  # overrides that would have been invalid

    @property
    def edits(self) -> list[Json]:
        return [each for each in self.operations if each["op"] != "test"]


def metadata_pointer(target: str, key: str) -> str:
    return f"/metadata/{target}/{key.replace('~', '~0').replace('/', '~1')}"


def guards(entry: Entry, edit: Edit, *, with_overrides: bool = True) -> list[Json]:
    """Return the `test` operations, one for each thing that the decision read.

    A test for null passes where the last key is absent. resourceVersion is no use: it changes with every status.
    """
    guard_values, pod_spec = entry.guard_values, entry.workload.kind.pod_spec
    pause = metadata_pointer("labels", PAUSE_LABEL) if guard_values.has_labels else "/metadata/labels"
    expected = {"/metadata/uid": entry.workload.uid or None, pause: guard_values.pause_label}
    for name in _labels_that_matter(entry, edit) if guard_values.has_labels else ():
        expected[metadata_pointer("labels", name)] = entry.observed.labels.get(name)
    for name in DECISIVE:
        expected[metadata_pointer("annotations", name)] = guard_values.annotations.get(name)
    for container in (*entry.observed.images, *edit.images):  # a command may also change a paused trigger's
        expected[f"{container.pointer(pod_spec)}/name"] = container.name
        expected[container.image_pointer(pod_spec)] = entry.stored_image(container)
    for override in entry.asked.overrides if with_overrides else ():
        if override.target == "annotations" or guard_values.has_labels:
            present = entry.observed.overridden[override.target]
            expected |= {metadata_pointer(override.target, key): present.get(key) for key in override.named()}
    return [{"op": "test", "path": path, "value": value} for path, value in expected.items()]


def build_patch(entry: Entry, edit: Edit, *, with_overrides: bool = True) -> Patch:
    """Spell an edit out as operations. Overrides go with it if it changes an image."""
    (stamp, labels), images = records_after(entry, edit), edit.images
    written = {} if stamp is None else {STAMP: format_stamp(stamp), IDENTITY: entry.workload.identity}
    edits = [
        *(add(container.image_pointer(entry.workload.kind.pod_spec), image) for container, image in images.items()),
        *(add(metadata_pointer("annotations", name), text) for name, text in written.items()),
    ]
    if edit.last_order:
        edits.append(add(metadata_pointer("annotations", LAST_ORDER), edit.last_order))
    label_edits = list(_edits("labels", {**entry.observed.labels, **labels}, entry.observed.labels, labels))
    if edit.pauses:
        label_edits.append(add(metadata_pointer("labels", PAUSE_LABEL), "true"))

    overridden, skipped = dict(entry.observed.overridden), list[str]()
    for override in entry.asked.overrides if with_overrides and images and not writes_git(entry) else ():
        before = overridden[override.target]
        overridden[override.target], problems = render(override, before, _placeholders(edit))
        changed = _edits(override.target, override.named(), before, overridden[override.target])
        (label_edits if override.target == "labels" else edits).extend(changed)
        skipped += problems
    if label_edits and not entry.guard_values.has_labels:
        edits.append(add("/metadata/labels", {}))

    observed = replace(
        entry.observed,
        images={**entry.observed.images, **images},
        since={trigger: time for trigger, time in entry.observed.since.items() if trigger.container not in images},
        stamp=entry.observed.stamp if stamp is None else stamp,
        overridden=overridden,
        copied=entry.observed.copied and stamp is None,
        labels=labels,
        undone=entry.observed.undone if stamp is None else {},
        remembered=entry.observed.remembered if stamp is None else None,
        health=on_new_images(entry.observed.health) if images else entry.observed.health,
    )
    has_labels = entry.guard_values.has_labels or bool(label_edits)
    guard_values = replace(
        entry.guard_values,
        annotations={**entry.guard_values.annotations, **written},
        has_labels=has_labels,
        pause_label="true" if edit.pauses else entry.guard_values.pause_label,
        rewritten_images={
            each: image for each, image in entry.guard_values.rewritten_images.items() if each not in images
        },
    )
    asked = replace(entry.asked, paused=True) if edit.pauses else entry.asked
    operations = [*guards(entry, edit, with_overrides=with_overrides), *edits, *label_edits]
    return Patch(operations, Entry(entry.workload, asked, observed, guard_values), skipped)


def add(path: str, value: object) -> Json:
    return {"op": "add", "path": path, "value": value}


def apply_patch(document: Json, operations: Sequence[Json]) -> Json | None:
    """Return what the API server would make of a patch: a new document, or None if a guard fails."""
    tests = (each for each in operations if each["op"] == "test")
    if any(jsonpointer.resolve_pointer(document, test["path"], None) != test["value"] for test in tests):
        return None
    patched: Json = jsonpatch.apply_patch(document, [each for each in operations if each["op"] != "test"])
    return patched


def _labels_that_matter(entry: Entry, edit: Edit) -> Iterable[str]:
    """Return the labels to guard: those that are there, and those whose absence lets this edit through."""
    images: Collection[str | None] = (edit.images or entry.observed.images).values()
    digests = filter(None, (*map(fingerprint_of, images), *edit.verdicts))
    return *entry.observed.labels, REVISION_LABEL, *(VERDICT_LABELS + fingerprint for fingerprint in digests)


def _placeholders(edit: Edit) -> Mapping[str, str]:
    image = next(iter(edit.images.values()))
    reference = try_reference(image)
    tag, digest = (reference.tag, reference.digest) if reference else (None, None)
    return {"tag": edit.tag or tag or "", "digest": digest or "", "image": image}


def _edits(target: Target, keys: Iterable[str], before: Mapping[str, str], after: Mapping[str, str]) -> Iterator[Json]:
    for key in keys:
        path = metadata_pointer(target, key)
        if key in after and after[key] != before.get(key):
            yield add(path, after[key])
        elif key in before and key not in after:
            yield {"op": "remove", "path": path}
