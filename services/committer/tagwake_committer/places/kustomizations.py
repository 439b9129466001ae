"""Which files a kustomization reads. kustomize fetches whatever it is told to, so each path is checked here first."""

import json
import posixpath
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

import yaml

from tagwake.errors import BadInput, quoted
from tagwake_committer.places import is_within
from tagwake_committer.places.tree import Missing, Tree, joined
from tagwake_committer.places.yaml_text import as_data, documents

NAMES = ("kustomization.yaml", "kustomization.yml", "Kustomization")
_FOLDERS = ("resources", "bases", "components")
_PLUGINS = ("generators", "transformers", "validators")
_FILES = ("crds", "configurations", "patchesstrategicmerge", "path", "paths", "files", "envs", "env", "targetfilepath")
_NO_FILES = ("fields", "fieldspecs", "replicaspecs", "labels", "commonlabels", "commonannotations", "annotations")


def kustomization_in(tree: Tree, folder: str) -> str | None:
    return next((path for name in NAMES if tree.has_file(path := joined(folder, name))), None)


def is_kustomization(path: str) -> bool:
    return posixpath.basename(path) in NAMES


@lru_cache(maxsize=4096)
def fields_of(text: str) -> str:
    """Return a kustomization as JSON. kustomize is given this, so that it cannot read the text in another way."""
    documents(text)  # for the limits
    try:
        fields: object = next(filter(None, yaml.load_all(text, yaml.CSafeLoader)), {})
        if isinstance(fields, dict):
            return json.dumps(fields, default=str)
    except (yaml.YAMLError, ValueError, TypeError):
        pass
    raise BadInput("it is not a kustomization")


def files_read(tree: Tree, folder: str, fields: dict[str, Any]) -> tuple[set[str], bool]:
    """Return the files that a kustomization leads to, and whether it needs any outside the folder that names it."""
    found, level, reaches_out, read_as_plugins = set[str](), [(folder, fields)], False, set[tuple[str, str]]()
    while level:
        nested, plugins = set[str](), set[tuple[str, str]]()
        for base, own in level:
            for key, text in _references(own):
                path = joined(base, text)
                if tree.has_file(path):
                    found.add(path)
                    reaches_out |= not is_within(path, base)
                    plugins.update([(base, path)] if key in _PLUGINS else [])
                elif key in _FOLDERS and (inner := kustomization_in(tree, path)):
                    nested.add(inner)
                elif key in (*_FOLDERS, *_PLUGINS):
                    raise BadInput(f"{quoted(text)} in {quoted(base)} is no file or kustomization of the repository")
        nested, plugins = nested - found, plugins - read_as_plugins
        texts = tree.read([*nested, *(path for _, path in plugins)])
        level = [(posixpath.dirname(each) or ".", parsed(each, texts[each])) for each in sorted(nested)]
        level += [(base, as_data(root)) for base, path in plugins for root in documents(texts[path])]
        found |= nested
        read_as_plugins |= plugins
    return found, reaches_out and not read_as_plugins


def users_of(tree: Tree, paths: set[str]) -> list[str]:
    """Return every kustomization of the repository that reads one of these files, itself or through others."""
    everyone = [each for each in tree.paths if is_kustomization(each) and each not in tree.links]
    if missing := [each for each in everyone if each not in tree.texts]:
        raise Missing(missing)
    named = {each: _named(posixpath.dirname(each) or ".", tree.texts[each]) for each in everyone}
    users, reached = list[str](), set(paths)
    while True:
        reached |= {posixpath.dirname(each) or "." for each in reached if is_kustomization(each)}
        if not (more := [each for each in everyone if each not in reached and not named[each].isdisjoint(reached)]):
            return users
        users += more
        reached.update(more)


@lru_cache(maxsize=8192)
def _named(folder: str, text: str) -> frozenset[str]:
    with suppress(BadInput):
        texts = (each for _, each in _references(json.loads(fields_of(text))))
        return frozenset(posixpath.normpath(posixpath.join(folder, each)) for each in texts)
    return frozenset()


def parsed(path: str, text: str) -> Any:
    try:
        return json.loads(fields_of(text))
    except BadInput as error:
        raise BadInput(f"{quoted(path)}: {error}") from None


def _references(value: object, key: str = "") -> Iterator[tuple[str, str]]:
    """Yield each text that may name a file, with its key. kustomize reads keys in any case."""
    if isinstance(value, dict):
        for name, inner in value.items():
            if name.casefold() not in _NO_FILES:
                yield from _references(inner, name.casefold())
    elif isinstance(value, list):
        for each in value:
            yield from _references(each, key)
    elif isinstance(value, str) and key in _PLUGINS and "\n" in value:
        for root in documents(value):
            yield from _references(as_data(root))
    elif isinstance(value, str) and "\n" not in value and key in (*_FOLDERS, *_PLUGINS, *_FILES):
        yield key, value.partition("=")[2] if key == "files" and "=" in value else value
