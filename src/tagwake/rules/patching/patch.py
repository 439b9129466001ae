"""The guarded JSON patch. Its `test` operations make it fail if anything that the decision read has changed."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import jsonpatch
import jsonpointer

from tagwake.model.entry import Entry
from tagwake.model.names import DECISIVE, IDENTITY, PAUSE_LABEL, STAMP
from tagwake.model.overrides import Override
from tagwake.model.reference import is_pinned, parse_reference
from tagwake.model.release import Change
from tagwake.model.stamp import Applied, Stamp
from tagwake.model.workload import Json
from tagwake.rules.patching.overrides import render
from tagwake.wire.stamp import format_stamp


@dataclass(frozen=True, slots=True)
class Write:
    """One JSON patch, and what it leads to."""

    operations: list[Json]
    after: Entry  # the entry once the patch has landed
    skipped: list[str]  # overrides that would have been invalid

    @property
    def edits(self) -> list[Json]:
        return [each for each in self.operations if each["op"] != "test"]


def metadata_pointer(target: str, key: str) -> str:
    return f"/metadata/{target}/{key.replace('~', '~0').replace('/', '~1')}"


def guards(entry: Entry, *, with_overrides: bool = True) -> list[Json]:
    """A test for null passes where the last key is absent. resourceVersion would also fail on every status change."""
    verbatim, pod_spec = entry.verbatim, entry.workload.kind.pod_spec
    pause = metadata_pointer("labels", PAUSE_LABEL) if verbatim.has_labels else "/metadata/labels"
    expected = {"/metadata/uid": entry.workload.uid or None, pause: verbatim.pause_label}
    for name in DECISIVE:
        expected[metadata_pointer("annotations", name)] = verbatim.annotations.get(name)
    for container, image in entry.observed.images.items():
        expected[f"{container.pointer(pod_spec)}/name"] = container.name
        expected[container.image_pointer(pod_spec)] = image
    for override in entry.asked.overrides if with_overrides else ():
        if override.target == "annotations" or verbatim.has_labels:
            present = entry.observed.overridden[override.target]
            expected |= {metadata_pointer(override.target, key): present.get(key) for key in override.named()}
    return [{"op": "test", "path": path, "value": value} for path, value in expected.items()]


def build_write(entry: Entry, changes: Sequence[Change], *, with_overrides: bool = True) -> Write:
    stamp = _next_stamp(entry, changes)
    written = {STAMP: format_stamp(stamp), IDENTITY: entry.workload.identity}
    images = {change.container: change.image for change in changes}
    operations = [
        *guards(entry, with_overrides=with_overrides),
        *(add(container.image_pointer(entry.workload.kind.pod_spec), image) for container, image in images.items()),
        *(add(metadata_pointer("annotations", name), text) for name, text in written.items()),
    ]

    overridden, has_labels, skipped = dict(entry.observed.overridden), entry.verbatim.has_labels, list[str]()
    for override in entry.asked.overrides if with_overrides else ():
        before = overridden[override.target]
        after, problems = render(override, before, _placeholders(changes[0]))
        if override.target == "labels" and after and not has_labels:
            operations.append(add("/metadata/labels", {}))
            has_labels = True
        operations += _edits(override, before, after)
        overridden[override.target] = after
        skipped += problems

    observed = replace(
        entry.observed,
        images={**entry.observed.images, **images},
        since={trigger: time for trigger, time in entry.observed.since.items() if trigger.container not in images},
        stamp=stamp,
        overridden=overridden,
        copied=False,
    )
    verbatim = replace(entry.verbatim, annotations={**entry.verbatim.annotations, **written}, has_labels=has_labels)
    return Write(operations, Entry(entry.workload, entry.asked, observed, verbatim), skipped)


def add(path: str, value: object) -> Json:
    return {"op": "add", "path": path, "value": value}


def apply_patch(document: Json, operations: Sequence[Json]) -> Json | None:
    """What the API server would make of a patch: a new document, or None if a guard fails."""
    tests = (each for each in operations if each["op"] == "test")
    if any(jsonpointer.resolve_pointer(document, test["path"], None) != test["value"] for test in tests):
        return None
    patched: Json = jsonpatch.apply_patch(document, [each for each in operations if each["op"] != "test"])
    return patched


def _next_stamp(entry: Entry, changes: Sequence[Change]) -> Stamp:
    followed = {trigger.label for trigger in entry.triggers}
    stamp = {label: applied for label, applied in entry.observed.stamp.items() if label in followed}
    revision = max((applied.revision for applied in stamp.values()), default=0) + 1
    for change in changes:
        release, old, previous = change.release, entry.applied(change.container), entry.image(change.container)
        new = Applied(release.source, change.image, release.time, release.offset, previous, revision)
        if old and change.set_back:
            # Undoing someone's edit is no new release: a rollback must still find the image before this one.
            newer = old if old.source == new.source and old.order > new.order else new
            new = replace(newer, image=change.image, previous=old.previous, revision=old.revision)
        elif old and not is_pinned(previous):
            new = replace(new, previous=old.image)
        stamp[change.container.label] = new
    return stamp


def _placeholders(change: Change) -> Mapping[str, str]:
    return {"tag": change.release.tag, "digest": parse_reference(change.image).digest or "", "image": change.image}


def _edits(override: Override, before: Mapping[str, str], after: Mapping[str, str]) -> Iterator[Json]:
    for key in override.named():
        path = metadata_pointer(override.target, key)
        if key in after and after[key] != before.get(key):
            yield add(path, after[key])
        elif key in before and key not in after:
            yield {"op": "remove", "path": path}
