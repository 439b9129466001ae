"""Works out which part of a live object came from its manifest, by kubectl's annotation or by managedFields."""

import json
from collections.abc import Collection

from tagwake.diffing.compare import dig
from tagwake.diffing.removals import pairs
from tagwake.model.kinds import BUILT_IN, Kind
from tagwake.model.names import MANAGERS
from tagwake.model.workload import Json

_LAST_APPLIED = ("metadata", "annotations", "kubectl.kubernetes.io/last-applied-configuration")
# These send a manifest without server-side apply, and so also own what the server fills in.
_UPDATERS = ("helm", "helm-controller", "kubectl-create", "kubectl-replace")
# The server derives these from other fields, so their values do not show whether a manifest had them.
_DERIVED = ("imagePullPolicy", "pullPolicy", "serviceAccount", "hostPort")
_DERIVED_BY_KIND = {
    "Pod": ("requests", "tolerations"),
    "Job": ("labels", "selector", "podReplacementPolicy"),
    "ReplicationController": ("labels", "selector"),
    "Service": ("name", "readinessProbe", "resources"),  # Knative's webhook
}
# Maps that are owned as a whole. For any other, an empty set of fields means that only the map itself is owned.
_ATOMIC = ("Selector", "selector", "Ref", "requiredDuringSchedulingIgnoredDuringExecution")


def applied_part(kind: Kind, desired: Json, current: Json) -> object:
    """Return what the applier of `current` had set, as a document. None if no applier is known.

    The applier is whoever has most of the manifest's fields, so a controller that applies a few of its own is not.
    """
    if not dig(current, ("metadata", "uid")):  # no server has had it, so it is a manifest itself
        return current
    listed = dig(current, ("metadata", "managedFields"))
    entries = [each for each in listed if isinstance(each, dict)] if isinstance(listed, list) else []
    derived = (*_DERIVED, *_DERIVED_BY_KIND.get(kind.name, ()))
    last_applied, is_claimed = _last_applied(current), False
    candidates: list[tuple[int, str, object]] = []
    for entry in entries:
        manager, time, is_apply = entry.get("manager"), str(entry.get("time")), entry.get("operation") == "Apply"
        if manager in MANAGERS or entry.get("subresource"):
            continue
        owned = _owned(current, entry.get("fieldsV1"), derived)
        if is_apply:
            part = owned
        elif last_applied and dig(owned, _LAST_APPLIED):
            part, is_claimed = last_applied, True
        else:
            part = _without_unknown_defaults(kind, _without(owned, derived)) if manager in _UPDATERS else None
        candidates.append((_shared(owned, desired), time, part))
    if last_applied and not is_claimed:  # as in kubectl's output, which leaves managedFields out
        candidates.append((_shared(last_applied, desired), "", last_applied))
    return max(candidates, key=lambda each: each[:2])[2] if candidates else None


def _last_applied(current: Json) -> object:
    """Return the manifest in kubectl's annotation, without the fields that only say which object it is."""
    try:
        manifest = json.loads(str(dig(current, _LAST_APPLIED)))
        metadata = {name: manifest["metadata"].get(name) for name in ("labels", "annotations")}
        return manifest | {"apiVersion": None, "kind": None, "metadata": metadata}
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):  # anyone may write an annotation
        return None


def _owned(value: object, fields: object, derived: Collection[str], name: str = "") -> object:
    """Return the part of a value that a manager's `fieldsV1` cover."""
    if not isinstance(fields, dict):
        return None
    if not fields:
        return {} if isinstance(value, dict) and not name.endswith(_ATOMIC) else _without(value, derived, name)
    if isinstance(value, dict):
        return {key: _owned(v, fields[f"f:{key}"], derived, key) for key, v in value.items() if f"f:{key}" in fields}
    if not isinstance(value, list):
        return None
    keyed = [(json.loads(key[2:]), below) for key, below in fields.items() if key.startswith("k:")]
    return [
        key | part
        for item in value
        for key, below in keyed
        if isinstance(item, dict) and key.items() <= item.items()
        if isinstance(part := _owned(item, below, derived), dict)
    ]


def _without(value: object, derived: Collection[str], name: str = "") -> object:
    """Return a value without the fields that the server may have derived."""
    if isinstance(value, list):
        return [_without(each, derived, name) for each in value]
    if not isinstance(value, dict):
        return value
    kept = (key for key in value if key not in derived or (key == "name" and name != "containers"))
    return {key: _without(value[key], derived, key) for key in kept}


def _without_unknown_defaults(kind: Kind, owned: object) -> object:
    """Keep only the metadata and the pod spec of a custom resource, whose other defaults only its schema knows."""
    if kind.resource in BUILT_IN or kind.name == "ServiceAccount":
        return owned
    path = tuple(kind.pod_spec.split("."))
    pod = dig(owned, path)
    for step in reversed(path[1:]):
        pod = {step: pod}
    return {"metadata": dig(owned, ("metadata",)), path[0]: pod}


def _shared(part: object, desired: object, name: object = None) -> int:
    """Count the manifest's fields that a part has too, whatever their values."""
    if isinstance(part, dict) and isinstance(desired, dict):
        return sum(_shared(part[key], desired[key], key) for key in part.keys() & desired.keys())
    if isinstance(part, list) and isinstance(desired, list):
        return sum(_shared(part[ours], desired[theirs]) for ours, theirs in pairs(part, desired, name).items())
    return int(part is not None and desired is not None)
