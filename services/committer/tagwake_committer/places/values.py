"""Edits of Helm values. A chart may build its image from any keys, so these are guesses that a render then proves."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from tagwake.errors import BadInput
from tagwake.model.reference import digest_of, split_tag, try_reference, without_digest
from tagwake_committer.places import Files, Goal, Objects, is_within
from tagwake_committer.places.inputs import Inputs
from tagwake_committer.places.manifests import by_text
from tagwake_committer.places.rendering import chart_files, id_of, ids_in, value_layers
from tagwake_committer.places.yaml_text import as_data, child, documents, items, text_of, with_value

Keys = tuple[str, ...]
_MOST_GUESSES = 6
_TAG = re.compile(r"(?i)(.*tag|(image|app)?_?version)")
_DIGEST = re.compile(r"(?i)(image)?_?(digest|sha(256)?)")


class _Place(NamedTuple):
    """Where values are written: a file's document, and the keys within it."""

    path: str
    document: int = 0
    keys: Keys = ()


class _Guess(NamedTuple):
    likelihood: int
    keys: Keys  # of the tag, or of the whole image
    siblings: Mapping[str, Any]


def values_edits(inputs: Inputs, files: Files, goal: Goal, objects: Objects) -> Iterator[Iterator[dict[str, str]]]:
    """Yield the edits to try, in order. Those of one inner list write the same key in different forms."""
    places = [each for each in _places(inputs, files) if goal.may_write(each.path)]
    values, key = _values(inputs, files, objects), goal.wants[0].key
    guesses = [_named(values, key)] if key else sorted(_guesses(values, goal), key=lambda each: -each.likelihood)
    for place in places:
        for guess in guesses[:_MOST_GUESSES]:
            yield (_written(files, place, each) for each in _forms(guess, goal))
        if not key:
            yield by_text(files, [place.path], goal)


def _places(inputs: Inputs, files: Files) -> list[_Place]:
    """Return the places for values, the strongest first. The chart's own count only where nothing else is given."""
    helm = inputs.source.helm
    if release := helm.helm_release:
        own = [each for each in files if is_within(each, inputs.source.path) and ids_in(files[each])]
        return [
            _Place(path, number, ("spec", "values"))
            for path in sorted(own, key=lambda each: each.count("/"))
            if release.name in files[path]
            for number, root in enumerate(documents(files[path]))
            if (id := id_of(root, "")).kind == release.kind and id.name == release.name
        ]
    paths = helm.value_files or (posixpath.normpath(f"{inputs.chart}/values.yaml"),)
    return [_Place(each) for each in reversed(paths) if each in files]


def _values(inputs: Inputs, files: Files, objects: Objects) -> dict[str, Any]:
    """Return the chart's values, with what the files say over them."""
    helm = inputs.source.helm
    layers = [_defaults(chart_files(inputs, files), inputs.chart)]
    layers += map(_loaded, value_layers(inputs, files))
    if helm.helm_release and isinstance(spec := objects[helm.helm_release].get("spec"), dict):
        layers.append(spec.get("values") or {})
    return _merged(layers)


def _defaults(files: Files, chart: str) -> dict[str, Any]:
    def at(name: str) -> str:
        return posixpath.normpath(f"{chart}/{name}")

    needed = [each for root in _roots(files.get(at("Chart.yaml"), "")) for each in items(child(root, "dependencies"))]
    inner: dict[Any, Any] = {}
    for path in files:
        if posixpath.basename(path) == "Chart.yaml" and posixpath.dirname(posixpath.dirname(path)) == at("charts"):
            name = _loaded(files[path]).get("name")
            aliases = [text_of(each, "alias") or name for each in needed if text_of(each, "name") == name]
            inner |= dict.fromkeys(aliases or [name], _defaults(files, posixpath.dirname(path)))
    return _merged([inner, _loaded(files.get(at("values.yaml"), ""))])


def _roots(text: str) -> Sequence[Any]:
    with suppress(BadInput):
        return documents(text)
    return []


def _loaded(text: str) -> dict[str, Any]:
    return _merged([as_data(each) for each in _roots(text)])


def _merged(layers: Sequence[object]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items() if isinstance(layer, dict) else ():
            is_map = isinstance(value, dict) and isinstance(found.get(key), dict)
            found[key] = _merged([found[key], value]) if is_map else value
    return found


def _named(values: Mapping[str, Any], key: str) -> _Guess:
    keys = tuple(key.strip(".").split("."))
    for each in keys[:-1]:
        values = inner if isinstance(inner := values.get(each), dict) else {}
    return _Guess(0, keys, {name: value for name, value in values.items() if isinstance(value, str | None)})


def _guesses(values: Mapping[str, Any], goal: Goal, path: Keys = ()) -> Iterator[_Guess]:
    """Yield each key that may hold the image or its tag. One beside the image's name, or with its tag, is likelier."""
    repository, tag = split_tag(without_digest(goal.old))
    texts = [each for each in values.values() if isinstance(each, str) and each]
    names_it = any(f"/{repository}".endswith(f"/{each}") for each in texts)
    words = {part for want in goal.wants for part in (want.container.name, *want.object.name.split("-"))}
    base = 8 * names_it + 2 * bool(words & set(path)) + any("image" in each.lower() for each in path[-1:])
    has_tag_key = False
    for key, value in values.items():
        if isinstance(value, dict):
            yield from _guesses(value, goal, (*path, key))
        elif isinstance(value, str) and _is_whole(value, goal.old):
            yield _Guess(base + 12, (*path, key), values)
        elif isinstance(value, str | None) and _TAG.fullmatch(key):
            has_tag_key, is_same = (
                True,
                bool(value) and tag.removeprefix("v") == without_digest(value).removeprefix("v"),
            )
            if base or is_same or "image" in key.lower():
                yield _Guess(base + 4 * is_same, (*path, key), values)
    if "tag" not in values and not has_tag_key and (names_it or path == ("image",)):
        yield _Guess(base - 1, (*path, "tag"), values)


def _is_whole(value: str, image: str) -> bool:
    """Whether a value is the image with its tag or digest. A chart may put a registry before it."""
    reference = try_reference(value)
    return bool(reference and (reference.tag or reference.digest)) and f"/{image}".endswith(f"/{value}")


def _forms(guess: _Guess, goal: Goal) -> Iterator[dict[Keys, str]]:
    """Yield the values to write. A key for the digest comes first, since a tag with one breaks labels and versions."""
    *parents, key = guess.keys
    value, digest = guess.siblings.get(key) or "", digest_of(goal.new)
    (old_repository, old_tag), (repository, tag) = (split_tag(without_digest(each)) for each in (goal.old, goal.new))
    if _is_whole(value, goal.old) or (not value and key.lower() == "image"):
        added = goal.old.removesuffix(value) if value and repository == old_repository else ""
        yield {guess.keys: goal.new.removeprefix(added)}
        return
    tag = tag or old_tag
    if (own := without_digest(value)) and old_tag.endswith(own):  # the chart may put a v before it
        tag = tag.removeprefix(old_tag.removesuffix(own))
    tags = {guess.keys: tag} if digest_of(value) or split_tag(without_digest(goal.new))[1] not in ("", old_tag) else {}
    if not digest_of(value):
        for name in (
            e for e, given in guess.siblings.items() if _DIGEST.fullmatch(e) and isinstance(given, str | None)
        ):
            forms = (digest, digest.partition(":")[2])
            is_bare = ":" not in given if (given := guess.siblings[name]) else "sha" in name.lower()
            yield from (tags | {(*parents, name): each} for each in (reversed(forms) if is_bare else forms))
    yield {guess.keys: f"{tag}@{digest}" if digest else tag}


def _written(files: Files, place: _Place, values: Mapping[Keys, str]) -> dict[str, str]:
    text = files[place.path]
    for keys, value in values.items():
        roots = documents(text)
        text = with_value(text, roots[place.document] if roots else None, (*place.keys, *keys), value)
    return {place.path: text}
