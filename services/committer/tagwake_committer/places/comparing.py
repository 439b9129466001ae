"""Compares two renders. An edit counts only if the wanted containers have changed, and no other workload has."""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from tagwake.errors import BadInput, quoted
from tagwake.model.base import Value
from tagwake.model.names import is_own_key
from tagwake.model.reference import digest_of, split_tag, without_digest
from tagwake.model.workload import Container
from tagwake_committer.places import ObjectId, Objects, Want
from tagwake_committer.places.rendering import TWICE

Path = tuple[str | int, ...]
_LABEL = re.compile(r"(\w([\w.-]{0,61}\w)?)?", re.ASCII)
_LABEL_KEYS = ("labels", "matchLabels", "selector")
_HOOKS = ("helm.sh/hook", "argocd.argoproj.io/hook")
_INSTALLERS = ("HelmRelease", "Application", "ApplicationSet", "Kustomization")


class Noise(Value):
    """What differs between two renders of the same files, such as a generated password."""

    paths: frozenset[tuple[ObjectId, Path]] = frozenset()
    kinds: frozenset[str] = frozenset()  # of the objects whose names differ


class Judgement(Value):
    """What an edit has done."""

    met: frozenset[Want] = frozenset()
    fault: str | None = None  # completes "it ..."
    side_effects: int = 0  # harmless ones, such as a label. An edit with fewer is better


def noise_between(one: Objects, other: Objects) -> Noise:
    paths = ((id, path) for id in one.keys() & other.keys() for path, _, _ in _differences(one[id], other[id]))
    return Noise(frozenset(paths), frozenset(each.kind for each in one.keys() ^ other.keys()))


def image_in(objects: Objects, id: ObjectId, pod_spec: str, container: Container) -> tuple[Path, str]:
    """Return where a render has a container's image, and that image. Raises BadInput if it has none."""
    if (fields := objects.get(id)) is None:
        raise BadInput(f"it has no {id}")
    if TWICE in fields:
        raise BadInput(f"it has {id} twice")
    path: Path = (*pod_spec.split("."), container.group)
    listed = _at(fields, path)
    for position, each in enumerate(listed if isinstance(listed, list) else ()):
        if _at(each, ("name",)) == container.name and (container.name or position == container.position):
            path += (position, "image", "reference") if container.group == "volumes" else (position, "image")
            if isinstance(image := _at(fields, path), str):
                return path, image
    raise BadInput(f"its {id} has no image for the container {quoted(container.label)}")


def judge(
    before: Objects, after: Objects, wants: Sequence[Want], noise: Noise, installers: Collection[ObjectId] = ()
) -> Judgement:
    """Judge the change from one render to another. `installers` are the HelmReleases whose values may change."""
    if odd := [each for each in before.keys() ^ after.keys() if each.kind not in noise.kinds]:
        return Judgement(fault=f"would add or remove {min(odd)}")
    slots = {(each.object, image_in(before, each.object, each.pod_spec, each.container)[0]): each for each in wants}
    wanted, digests = {each.object for each in wants}, {digest_of(each.image) for each in wants}
    met, side_effects = set(), 0
    for id, fields in before.items():
        if id not in after or fields == after[id] or id in installers:
            continue
        for path, old, new in _differences(fields, after[id]):
            if want := slots.get((id, path)):
                if not want.is_met_by(new):
                    return Judgement(fault=_wrong_image(want, new))
                met.add(want)
                side_effects += 100 * (_tag(str(new)) != _tag(want.image))
            elif (id, path) not in noise.paths:
                if fault := _fault(id, fields, path, old, new, id in wanted, digests):
                    return Judgement(fault=fault)
                side_effects += 10 if path[-1] == "image" else 1
    return Judgement(frozenset(met), None, side_effects)


def _wrong_image(want: Want, image: object) -> str:
    if digest_of(str(image)) == digest_of(want.image) and not _tag(str(image)):
        rule = f"{want.container.label}={without_digest(want.image)}"
        return f"would drop the tag from the image of {want.object}; name the tag in its rule, as in {rule}"
    return f"would give {want.object} the image {quoted(image, 300)}"


def _fault(
    id: ObjectId, fields: dict[str, Any], path: Path, old: object, new: object, is_wanted: bool, digests: set[str]
) -> str | None:
    """Return why a change beside the wanted images must not be, if so. No value is shown, as it may be a secret."""
    place = quoted(".".join(map(str, path)))
    if not (isinstance(old, str | None) and isinstance(new, str)) or (old is None and path[0] != "metadata"):
        return f"would also change {place} of {id}"
    if len(path) > 1 and path[-2] in _LABEL_KEYS and (not _LABEL.fullmatch(new) or "selector" in path):
        return f"would break the label {place} of {id}"
    if is_own_key(str(path[-1])):
        return f"would also change {place} of {id}"
    is_meant = is_wanted or _is_hook(fields)  # a hook, such as a migration, is meant to run the release's image
    if path[-1] in ("image", "reference"):
        return None if is_meant and digest_of(new) in digests else f"would also change an image of {id}"
    is_workload = id.kind in _INSTALLERS or TWICE in fields or _has_pods(fields)
    return f"would also change {id}" if is_workload and path[0] != "metadata" and not is_meant else None


def _is_hook(fields: dict[str, Any]) -> bool:
    is_short_lived = fields.get("kind") in ("Job", "Pod")
    return is_short_lived and any(_at(fields, ("metadata", "annotations", each)) for each in _HOOKS)


def _has_pods(value: object) -> bool:
    return isinstance(value, dict) and (
        "containers" in value or "image" in value or any(map(_has_pods, value.values()))
    )


def _differences(old: object, new: object, path: Path = ()) -> Iterator[tuple[Path, object, object]]:
    if old == new:
        return
    if isinstance(old, dict) and isinstance(new, dict):
        for key in {**old, **new}:
            yield from _differences(old.get(key), new.get(key), (*path, key))
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for position, pair in enumerate(zip(old, new, strict=True)):
            yield from _differences(*pair, (*path, position))
    else:
        yield path, old, new


def _at(value: Any, path: Path) -> object:
    try:
        for key in path:
            value = value[key]
    except (KeyError, IndexError, TypeError):
        return None
    return value


def _tag(image: str) -> str:
    return split_tag(without_digest(image))[1]
