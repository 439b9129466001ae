"""What `unfollow` takes off a workload. It is all in the metadata, so no controller starts a rollout."""

from collections.abc import Iterator, Mapping, Sequence

from tagwake.model.base import Value
from tagwake.model.entry import means_paused
from tagwake.model.kinds import Kind
from tagwake.model.labels import Verdict, rulings
from tagwake.model.names import FOLLOW, MANAGERS, OVERRIDES, PAUSE_LABEL, ROLLOUT, STAMP, TRIGGERS, is_own_key
from tagwake.model.reference import is_pinned
from tagwake.model.workload import Json, Workload
from tagwake.wire.ownership import BEFORE_FIRST_APPLY, Path, image_path, key_path, never_empty, owned, without
from tagwake.wire.stamp import parse_stamp

WRITTEN_BY_PEOPLE = (FOLLOW, TRIGGERS, OVERRIDES, ROLLOUT, PAUSE_LABEL)
# These write once, and keep no manifest to apply again.
_BY_HAND = (BEFORE_FIRST_APPLY, *(f"kubectl-{verb}" for verb in ("annotate", "label", "edit", "patch", "rollout")))


class Removal(Value):
    """All that goes from one workload. It is false if nothing does."""

    annotations: Mapping[str, str]
    labels: Mapping[str, str]
    managers: Sequence[str]  # those that lose fields
    managed_fields: Sequence[Json]  # what is left, if any do

    def __bool__(self) -> bool:
        return bool(self.annotations or self.labels or self.managers)


def own_keys(present: Mapping[str, str] | None, *, with_triggers: bool = False) -> dict[str, str]:
    """Return tagwake's own annotations or labels among these. `with_triggers` adds OpenShift's annotation."""
    found = (present or {}).items()
    return {key: text for key, text in found if is_own_key(key) or (with_triggers and key == TRIGGERS)}


def removal_for(kind: Kind, live: Workload, managed: Sequence[Json], *, with_triggers: bool) -> Removal:
    annotations = own_keys(live.metadata.annotations, with_triggers=with_triggers)
    labels = own_keys(live.metadata.labels)
    # Where no managers were kept, an image that tagwake wrote has since been put down to `before-first-apply`.
    stamp = parse_stamp(annotations.get(STAMP, "{}")) or {}
    images = {image_path(kind, container) for container in live.images() if container.label in stamp}
    losers, left = set(), []
    for entry in managed:
        manager = entry.get("manager", "")
        if manager in MANAGERS:
            losers.add(manager)
        elif manager == BEFORE_FIRST_APPLY and images & owned(entry):
            losers.add(manager)
            left.append(without(entry, images))
        else:
            left.append(entry)
    removed = [*(key_path("annotations", key) for key in annotations), *(key_path("labels", key) for key in labels)]
    return Removal(annotations, labels, sorted(losers), never_empty(kind, left, removed) if losers else ())


def merge_patch(live: Workload, removal: Removal) -> Json:
    """Return the patch that makes a removal.

    The list of managers is written whole, so the guard is the resourceVersion: any other write makes it a 409.
    """
    parts = {
        "annotations": dict.fromkeys(removal.annotations),
        "labels": dict.fromkeys(removal.labels),
        "managedFields": list(removal.managed_fields),
    }
    changes = {name: part for name, part in parts.items() if part}
    return {"metadata": {"resourceVersion": live.metadata.resource_version, **changes}}


def consequences(kind: Kind, live: Workload, managed: Sequence[Json], removal: Removal) -> Iterator[str]:
    """Yield a line for each thing that stays as it is, or is forgotten."""
    ours = {path for entry in managed if entry.get("manager") in MANAGERS for path in owned(entry)}
    stamp = parse_stamp(removal.annotations.get(STAMP, "{}")) or {}
    for container, image in live.images().items():
        if is_pinned(image) and (container.label in stamp or image_path(kind, container) in ours):
            yield f"{container.label} stays pinned to {image}"
    for target, present in (("annotations", live.metadata.annotations), ("labels", live.metadata.labels)):
        for key in present or ():
            if key_path(target, key) in ours and not is_own_key(key):
                yield f"the {target.removesuffix('s')} {key}, which an override set, keeps its value"
    if means_paused(removal.labels.get(PAUSE_LABEL)):
        yield "its pause is forgotten"
    if rejected := [each.fingerprint[:12] for each in rulings(removal.labels) if each.verdict is Verdict.REJECTED]:
        yield f"the rejection of {', '.join(rejected)} is forgotten"
    if TRIGGERS in removal.annotations:
        yield f"OpenShift's own controller, if there is one, also stops following {TRIGGERS}"
    elif TRIGGERS in (live.metadata.annotations or {}):
        yield f"{TRIGGERS} stays, so a tagwake that runs goes on following it"
    if isinstance(live.template_annotations, dict) and (misplaced := own_keys(live.template_annotations)):
        yield f"{', '.join(misplaced)} stays on the pod template, since removing it would restart the pods"


def keys_that_return(managed: Sequence[Json], removal: Removal) -> dict[str, list[str]]:
    """Return, for each field manager, the keys that its next apply would put back."""
    paths: dict[Path, str] = {key_path("annotations", key): key for key in removal.annotations}
    paths |= {key_path("labels", key): key for key in removal.labels}
    found: dict[str, list[str]] = {}
    for entry in managed:
        manager, own = entry.get("manager", ""), owned(entry)
        keys = [key for path, key in paths.items() if key in WRITTEN_BY_PEOPLE and path in own]
        if keys and manager not in (*MANAGERS, *_BY_HAND):
            found[manager] = sorted({*found.get(manager, ()), *keys})
    return found
