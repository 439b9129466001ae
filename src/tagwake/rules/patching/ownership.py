"""Reads and rewrites `metadata.managedFields`, in which the API server notes who wrote each field."""

import json
from collections.abc import Collection, Iterator, Sequence

from tagwake.model.kinds import Kind
from tagwake.model.names import PREFIX
from tagwake.model.workload import Container, Json

Path = tuple[str, ...]  # as in fieldsV1: ("f:metadata", "f:labels", "f:app")

# The API server gives this name all the fields of an object that has no managers when it is first applied.
BEFORE_FIRST_APPLY = "before-first-apply"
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
    """Without the maps of labels and annotations themselves, which go with their last key."""
    return {path for path in _leaves(entry.get("fieldsV1") or {}) if path and path not in _MAPS}


def without(entry: Json, paths: Collection[Path]) -> Json:
    return entry | {"fieldsV1": _pruned(entry.get("fieldsV1") or {}, (), paths)}


def never_empty(kind: Kind, entries: Sequence[Json], removed: Collection[Path]) -> list[Json]:
    """With no manager left, the next apply would conflict with `before-first-apply` on every field that it changes.

    The server drops an entry that owns nothing, so the one that stands in owns an annotation that does not exist.
    """
    if any(owned(entry).difference(removed) for entry in entries):
        return list(entries)
    fields: Json = {"f:metadata": {"f:annotations": {f"f:{PREFIX}{_PLACEHOLDER}": {}}}}
    entry = {"manager": _PLACEHOLDER, "operation": "Update", "apiVersion": kind.api_version}
    return [entry | {"fieldsType": "FieldsV1", "fieldsV1": fields}]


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
