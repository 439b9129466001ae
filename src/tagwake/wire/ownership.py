"""Reads and rewrites `metadata.managedFields`, in which the API server notes who wrote each field."""

import json
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime

from pydantic import AliasPath

from tagwake.model.kinds import Kind
from tagwake.model.names import PREFIX
from tagwake.model.workload import Container, Json

Path = tuple[str, ...]  # as in fieldsV1: ("f:metadata", "f:labels", "f:app")

MANAGED_FIELDS = AliasPath("metadata", "managedFields")
# The API server gives this name all the fields of an object that has no managers when it is first applied.
BEFORE_FIRST_APPLY = "before-first-apply"
WHOLE_LIST = "*"  # a list that is owned as a whole, as in a custom resource without a schema for it
_PLACEHOLDER = "unfollowed"
_MAPS = (("f:metadata", "f:annotations"), ("f:metadata", "f:labels"))


def key_path(target: str, key: str) -> Path:
    return "f:metadata", f"f:{target}", f"f:{key}"


def image_path(kind: Kind, container: Container) -> Path:
    pod = (f"f:{each}" for each in kind.pod_spec.split("."))
    item = "k:" + json.dumps({"name": container.name}, separators=(",", ":"))
    image = ("f:image", "f:reference") if container.group == "volumes" else ("f:image",)
    return *pod, f"f:{container.group}", item, *image


def owned(entry: Json) -> set[Path]:
    """Return the fields that one manager owns, but for the label and annotation maps, which go with their last key."""
    return {path for path in _leaves(entry.get("fieldsV1") or {}) if path and path not in _MAPS}


def image_owners(pod_spec: str, entries: Sequence[Json], containers: Collection[Container]) -> set[str]:
    """Returns the names of the managers that own the image of any of these containers."""
    wanted = {(each.group, name) for each in containers for name in (each.name, WHOLE_LIST)}
    return {entry.get("manager", "") for entry in entries if not wanted.isdisjoint(_owned_images(pod_spec, entry))}


def image_times(pod_spec: str, entries: Sequence[Json] | None) -> dict[tuple[str, str], datetime]:
    """Returns when an owner of each image last wrote, by the container's group and name."""
    dated = sorted((each for each in entries or () if each.get("time")), key=lambda each: each["time"])
    return {image: datetime.fromisoformat(each["time"]) for each in dated for image in _owned_images(pod_spec, each)}


def without(entry: Json, paths: Collection[Path]) -> Json:
    return entry | {"fieldsV1": _pruned(entry.get("fieldsV1") or {}, (), paths)}


def never_empty(kind: Kind, entries: Sequence[Json], removed: Collection[Path]) -> list[Json]:
    """Return the managers, with a stand-in if none would be left.

    With no manager left, the next apply would conflict with `before-first-apply` on every field that it changes.

    The server drops an entry that owns nothing, so the one that stands in owns an annotation that does not exist.
    """
    if any(owned(entry).difference(removed) for entry in entries):
        return list(entries)
    fields: Json = {"f:metadata": {"f:annotations": {f"f:{PREFIX}{_PLACEHOLDER}": {}}}}
    entry = {"manager": _PLACEHOLDER, "operation": "Update", "apiVersion": kind.api_version}
    return [entry | {"fieldsType": "FieldsV1", "fieldsV1": fields}]


def _owned_images(pod_spec: str, entry: Json) -> Iterator[tuple[str, str]]:
    """Yields the group and name of each container whose image this manager owns. It walks only the pod spec."""
    fields = entry.get("fieldsV1") or {}
    for part in pod_spec.split("."):
        fields = fields.get(f"f:{part}", {})
    for group in ("initContainers", "containers", "volumes"):
        if (items := fields.get(f"f:{group}")) == {}:
            yield group, WHOLE_LIST
        for key, own in (items or {}).items():
            is_owner = "f:reference" in own.get("f:image", ()) if group == "volumes" else "f:image" in own
            if is_owner and key.startswith("k:"):
                yield group, str(json.loads(key[2:]).get("name"))


def _leaves(fields: Json, above: Path = ()) -> Iterator[Path]:
    if not fields or "." in fields:
        yield above
    for name, below in fields.items():
        if name != ".":
            yield from _leaves(below, (*above, name))


def _pruned(fields: Json, above: Path, paths: Collection[Path]) -> Json:
    kept = {name: below for name, below in fields.items() if (*above, name) not in paths}
    pruned = {name: _pruned(below, (*above, name), paths) for name, below in kept.items()}
    return {name: below for name, below in pruned.items() if below or not kept[name]}  # {} would own the parent
