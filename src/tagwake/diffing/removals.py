"""Finds what the applier had set, the live object still has, and the manifest no longer has."""

from collections import Counter
from collections.abc import Iterator, Sequence

from tagwake.diffing.compare import Difference, Path, compared_roots, dig, is_plain
from tagwake.model.workload import Json

# What tells a list's items apart, where that is not their name.
_KEYS: dict[object, tuple[str, ...]] = {
    "ports": ("containerPort", "protocol"),
    "volumeMounts": ("mountPath",),
    "volumeDevices": ("devicePath",),
    "hostAliases": ("ip",),
    "topologySpreadConstraints": ("topologyKey", "whenUnsatisfiable"),
}
# A field with such a value is the same without its line in the manifest.
_DEFAULTS: dict[object, tuple[object, ...]] = {
    **dict.fromkeys(("replicas", "completions", "parallelism", "failedJobsHistoryLimit"), (1,)),
    **dict.fromkeys(("timeoutSeconds", "successThreshold"), (1,)),
    **dict.fromkeys(("failureThreshold", "successfulJobsHistoryLimit"), (3,)),
    **dict.fromkeys(("periodSeconds", "revisionHistoryLimit"), (10,)),
    **dict.fromkeys(("suspend", "manualSelector"), (False,)),
    **dict.fromkeys(("whenDeleted", "whenScaled"), ("Retain",)),
    "apiVersion": ("v1",),
    "backoffLimit": (6,),
    "completionMode": ("NonIndexed",),
    "concurrencyPolicy": ("Allow",),
    "defaultMode": (0o644,),
    "divisor": ("0",),
    "dnsPolicy": ("ClusterFirst",),
    "enableServiceLinks": (True,),
    "expirationSeconds": (3600,),
    "kind": ("PersistentVolumeClaim",),
    "maxSurge": ("25%", 0),
    "maxUnavailable": ("25%", 1),
    "partition": (0,),
    "path": ("/",),
    "phase": ("Pending",),
    "podManagementPolicy": ("OrderedReady",),
    "progressDeadlineSeconds": (600,),
    "protocol": ("TCP",),
    "restartPolicy": ("Always",),
    "schedulerName": ("default-scheduler",),
    "scheme": ("HTTP",),
    "terminationGracePeriodSeconds": (30,),
    "terminationMessagePath": ("/dev/termination-log",),
    "terminationMessagePolicy": ("File",),
    "type": ("RollingUpdate",),
    "volumeMode": ("Filesystem",),
}
# Where those do not hold: a Deployment's strategy has percentages, and a sidecar's restartPolicy has no default.
_NOT_DEFAULT = (
    ("strategy", "maxSurge", 0),
    ("strategy", "maxUnavailable", 1),
    ("initContainers", "restartPolicy", "Always"),
)
# Appliers add these labels and annotations themselves, so no rendered manifest has them.
_BOOKKEEPING = (
    *("app.kubernetes.io/managed-by", "meta.helm.sh/", "helm.toolkit.fluxcd.io/", "kustomize.toolkit.fluxcd.io/"),
    *("argocd.argoproj.io/tracking-id", "app.kubernetes.io/instance", "applyset.kubernetes.io/", "kapp.k14s.io/"),
    *("kubectl.kubernetes.io/last-applied-configuration", "deprecated.daemonset.template.generation"),
)


def removals(applied: object, desired: Json, current: Json) -> list[Difference]:
    """Return each field or list item of `applied` that is in `current` and not in `desired`."""
    roots = (("metadata", "labels"), ("metadata", "annotations"), *compared_roots(desired))
    return [
        each for root in roots for each in _removed(dig(applied, root), dig(desired, root), dig(current, root), root)
    ]


def pairs(items: Sequence[object], others: Sequence[object], name: object) -> dict[int, int]:
    """Return the position among `others` of each item that is there too: by its key, or else by its position."""
    keys, other_keys = _keys(items, name), _keys(others, name)
    if keys is None or other_keys is None:
        return {position: position for position in range(min(len(items), len(others)))}
    places = {key: position for position, key in enumerate(other_keys)}
    return {position: places[key] for position, key in enumerate(keys) if key in places}


def _keys(items: Sequence[object], name: object) -> list[tuple[str, int]] | None:
    """Return each item's key with a count, since an env name may come twice. None if an item has no key."""
    fields, counts, keys = _KEYS.get(name, ("name",)), Counter[str](), []
    for item in items:
        if not isinstance(item, dict) or not item.get(fields[0]):
            return None
        key = str([item.get(field) or _DEFAULTS.get(field, (None,))[0] for field in fields])
        counts[key] += 1
        keys.append((key, counts[key]))
    return keys


def _removed(applied: object, desired: object, current: object, path: Path) -> Iterator[Difference]:
    if isinstance(applied, dict) and isinstance(current, dict):
        for key in applied:
            yield from _removed(applied[key], dig(desired, (key,)), current.get(key), (*path, key))
    elif isinstance(applied, list) and isinstance(current, list):
        wanted = desired if isinstance(desired, list) else []
        kept = pairs(applied, wanted, path[-1])
        for position, live in pairs(applied, current, path[-1]).items():
            if (place := kept.get(position)) is None:
                yield Difference((*path, live), None, current[live])
            else:
                yield from _removed(applied[position], wanted[place], current[live], (*path, place))
    elif applied is not None and current is not None and desired in (None, "") and desired != current:
        if not _needs_no_line(path, current):
            yield Difference(path, desired, current)


def _needs_no_line(path: Path, value: object) -> bool:
    """Whether a field would have this value even if no manifest set it."""
    parent, name = (None, *path)[-2:]
    if parent in ("labels", "annotations", "nodeSelector", "matchLabels"):
        return path[0] == "metadata" and str(name).startswith(_BOOKKEEPING)
    if value == "" or (not value and is_plain(name, parent)):
        return True
    return value in _DEFAULTS.get(name, ()) and not any((step, name, value) in _NOT_DEFAULT for step in path)
