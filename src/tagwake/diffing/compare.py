"""The one-way comparison: does the live object satisfy each field that the manifest has?"""

import re
from collections.abc import Iterator
from datetime import datetime
from decimal import Decimal
from itertools import chain

from tagwake.model.base import Value
from tagwake.model.workload import Json

Path = tuple[str | int, ...]

_COMPARED: dict[tuple[str, str], tuple[Path, ...]] = {
    ("serving.knative.dev", "Service"): (("spec", "template"),),
    ("", "ServiceAccount"): (("secrets",), ("imagePullSecrets",), ("automountServiceAccountToken",)),
    ("", "PodTemplate"): (("template",),),
}
# Without the Go types, a field's name has to say which rule applies.
_EMBEDDED = {"metadata", "spec", "template", "jobTemplate", "strategy", "updateStrategy", "resources"}
_STRING_MAPS = {"labels", "annotations", "nodeSelector", "matchLabels", "volumeAttributes", "options"}
_QUANTITY_MAPS = {"limits", "requests", "overhead"}
_QUANTITIES = {"sizeLimit", "divisor"}
_TIMESTAMPS = {"creationTimestamp", "deletionTimestamp"}
_PLAIN = {
    *("minReadySeconds", "paused", "hostNetwork", "hostPID", "hostIPC", "stdin", "stdinOnce", "tty"),
    *("containerPort", "hostPort", "weight", "maxSkew", "partition", "lun", "readOnly"),
}
_NOT_PLAIN = {("csi", "readOnly"), ("azureDisk", "readOnly"), ("rollingUpdate", "partition")}
_PROBES = {"livenessProbe", "readinessProbe", "startupProbe"}
_VISIBILITY = "networking.knative.dev/visibility"

_QUANTITY = re.compile(r"([+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d{1,3})?)([numkMGTPE]|[KMGTPE]i)?", re.ASCII)
_FACTORS = {
    **{suffix: Decimal(1000) ** power for power, suffix in enumerate(("n", "u", "m", "", *"kMGTPE"), -3)},
    **{f"{suffix}i": Decimal(1024) ** power for power, suffix in enumerate("KMGTPE", 1)},
}


class Difference(Value):
    """One field that the current object does not satisfy."""

    path: Path
    desired: object
    current: object

    @property
    def place(self) -> str:
        steps = (f".{step}" if str(step).isidentifier() else f"[{step!r}]" for step in self.path)
        return "".join(steps).removeprefix(".")


def differences(desired: Json, current: Json) -> list[Difference]:
    roots = (("metadata",), *compared_roots(desired))
    return [each for root in roots for each in _compare(dig(desired, root), dig(current, root), root)]


def compared_roots(document: Json) -> tuple[Path, ...]:
    """Return the parts of an object that are compared, beside its metadata."""
    kind = str(document.get("apiVersion")).rpartition("/")[0], str(document.get("kind"))
    return _COMPARED.get(kind, (("spec",),))


def is_plain(name: object, parent: object) -> bool:
    """Whether a field means the same when it is absent as when it is false or 0."""
    return name in _PLAIN and (parent, name) not in _NOT_PLAIN


def equivalent(one: object, other: object) -> bool:
    """Whether two pod specs each satisfy the other."""
    return not any(chain(_compare(one, other, ("spec",)), _compare(other, one, ("spec",))))


def dig(document: object, path: Path) -> object:
    for step in path:
        document = document.get(step) if isinstance(document, dict) else None
    return document


def _compare(desired: object, current: object, path: Path) -> Iterator[Difference]:
    parent, name = (None, *path)[-2:]
    if name in _EMBEDDED or name in _STRING_MAPS:
        desired, current = {} if desired is None else desired, {} if current is None else current
    if isinstance(desired, dict) and name in _QUANTITY_MAPS and current is None:
        current = {}

    if isinstance(desired, dict) and isinstance(current, dict):
        if name in _STRING_MAPS or name in _QUANTITY_MAPS:
            yield from _compare_map(desired, current, path)
        else:
            for key in desired | current:
                yield from _compare(desired.get(key), current.get(key), (*path, key))
    elif isinstance(desired, list) and isinstance(current, list | None):
        for position, wanted in enumerate(desired):
            if current and position < len(current):
                yield from _compare(wanted, current[position], (*path, position))
            else:
                yield Difference((*path, position), wanted, None)
    elif not _scalar_matches(desired, current, name, parent, in_env=path[-3:-2] == ("env",)):
        yield Difference(path, desired, current)


def _compare_map(desired: Json, current: Json, path: Path) -> Iterator[Difference]:
    for key, wanted in desired.items():
        found = current.get(key)
        matches = _same_quantity(wanted, found) if path[-1] in _QUANTITY_MAPS else wanted in (None, "", found)
        if key != _VISIBILITY and not (key in current and matches):
            yield Difference((*path, key), wanted, found)
    if (desired.get(_VISIBILITY) or "") != (current.get(_VISIBILITY) or ""):
        yield Difference((*path, _VISIBILITY), desired.get(_VISIBILITY), current.get(_VISIBILITY))


def _scalar_matches(desired: object, current: object, name: object, parent: object, *, in_env: bool) -> bool:
    if is_plain(name, parent):
        return (desired or 0) == (current or 0)
    if in_env and name in ("name", "value"):
        return ("" if desired is None else desired) == ("" if current is None else current)
    if desired is None or desired == "":
        return True
    if parent in _PROBES and name == "terminationGracePeriodSeconds":
        return True
    if desired == 0 and (parent in _PROBES or name == "generation"):
        return True
    if name in _QUANTITIES:
        return _same_quantity(desired, current)
    if name in _TIMESTAMPS:
        return _instant(desired) == _instant(current)
    return desired == current and isinstance(desired, bool) == isinstance(current, bool)


def _same_quantity(desired: object, current: object) -> bool:
    return current is not None and _amount(desired) in (0, _amount(current))


def _amount(quantity: object) -> object:
    found = _QUANTITY.fullmatch(str(quantity).strip())
    return Decimal(found[1]) * _FACTORS[found[2] or ""] if found else quantity


def _instant(timestamp: object) -> object:
    try:
        return datetime.fromisoformat(str(timestamp))
    except ValueError:
        return timestamp
