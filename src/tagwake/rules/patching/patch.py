"""The guarded JSON patch. Its `test` operations make it fail if anything that the decision read has changed."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import jsonpatch
import jsonpointer

from tagwake.model.entry import Entry
from tagwake.model.names import DECISIVE, IDENTITY, PAUSE_LABEL, STAMP
from tagwake.model.reference import is_pinned, parse_reference
from tagwake.model.stamp import Applied, format_stamp
from tagwake.model.workload import Json
from tagwake.rules.deciding.decide import Change
from tagwake.rules.patching.overrides import Override, render


@dataclass(frozen=True, slots=True)
class Patch:
    operations: list[Json]
    after: Entry  # the entry once the patch has landed
    skipped: list[str]  # overrides that would have been invalid


def metadata_pointer(target: str, key: str) -> str:
    return f"/metadata/{target}/{key.replace('~', '~0').replace('/', '~1')}"


def guards(entry: Entry) -> list[Json]:
    """A test for null passes where the last key is absent. resourceVersion would also fail on every status change."""
    expected: dict[str, object] = {"/metadata/uid": entry.uid or None}
    expected[metadata_pointer("labels", PAUSE_LABEL) if entry.has_labels else "/metadata/labels"] = entry.pause_label
    for name in DECISIVE:
        expected[metadata_pointer("annotations", name)] = entry.annotations.get(name)
    for trigger in entry.triggers:
        if (container := trigger.container) and not trigger.paused:
            expected[f"{container.pointer(entry.kind.pod_spec)}/name"] = container.name
            expected[container.image_pointer(entry.kind.pod_spec)] = container.image
    for override in entry.overrides:
        if override.target == "annotations" or entry.has_labels:
            expected |= {metadata_pointer(override.target, key): override.present.get(key) for key in override.named()}
    return [{"op": "test", "path": path, "value": value} for path, value in expected.items()]


def build_patch(entry: Entry, changes: Sequence[Change]) -> Patch:
    written = {STAMP: _next_stamp(entry, changes), IDENTITY: entry.identity}
    operations = [
        *guards(entry),
        *(add(change.container.image_pointer(entry.kind.pod_spec), change.image) for change in changes),
        *(add(metadata_pointer("annotations", name), text) for name, text in written.items()),
    ]
    overrides, skipped, has_labels = [], [], entry.has_labels
    for before in entry.overrides:
        after, problems = render(before, _placeholders(changes[0]))
        if after.target == "labels" and after.present and not has_labels:
            operations.append(add("/metadata/labels", {}))
            has_labels = True
        operations += _edits(before, after)
        overrides.append(after)
        skipped += problems

    moved = {change.container: replace(change.container, image=change.image) for change in changes}
    triggers = tuple(
        replace(t, container=moved[t.container], since=None) if t.container in moved else t for t in entry.triggers
    )
    landed = replace(
        entry,
        triggers=triggers,
        annotations=entry.annotations | written,
        copied=False,
        has_labels=has_labels,
        overrides=tuple(overrides),
    )
    return Patch(operations, landed, skipped)


def add(path: str, value: object) -> Json:
    return {"op": "add", "path": path, "value": value}


def apply_patch(document: Json, operations: Sequence[Json]) -> Json | None:
    """What the API server would make of a patch: a new document, or None if a guard fails."""
    tests = (each for each in operations if each["op"] == "test")
    if any(jsonpointer.resolve_pointer(document, test["path"], None) != test["value"] for test in tests):
        return None
    patched: Json = jsonpatch.apply_patch(document, [each for each in operations if each["op"] != "test"])
    return patched


def _next_stamp(entry: Entry, changes: Sequence[Change]) -> str:
    followed = {trigger.container.label for trigger in entry.triggers if trigger.container}
    stamp = {label: applied for label, applied in entry.stamp.items() if label in followed}
    revision = max((applied.revision for applied in stamp.values()), default=0) + 1
    for change in changes:
        known, old, previous = change.known, stamp.get(change.container.label), change.container.image
        new = Applied(known.event.key, change.image, known.time, known.offset, previous, revision)
        if old and change.set_back:
            # Undoing someone's edit is no new release: a rollback must still find the image before this one.
            newer = old if old.source == new.source and old.order > new.order else new
            new = replace(newer, image=change.image, previous=old.previous, revision=old.revision)
        elif old and not is_pinned(previous):
            new = replace(new, previous=old.image)
        stamp[change.container.label] = new
    return format_stamp(stamp)


def _placeholders(change: Change) -> Mapping[str, str]:
    return {"tag": change.known.tag, "digest": parse_reference(change.image).digest or "", "image": change.image}


def _edits(before: Override, after: Override) -> Iterator[Json]:
    for key in before.named():
        path = metadata_pointer(before.target, key)
        if key in after.present and after.present[key] != before.present.get(key):
            yield add(path, after.present[key])
        elif key in before.present and key not in after.present:
            yield {"op": "remove", "path": path}
