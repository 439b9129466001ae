"""Renders a source into its objects, as its applier would."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import yaml
from yaml import Node

from tagwake.errors import BadInput
from tagwake_committer.places import Files, ObjectId, Objects, Run
from tagwake_committer.places.archives import with_subcharts_unpacked
from tagwake_committer.places.inputs import Inputs, Tool, generated_path, root_fields, without_foreign_schemas
from tagwake_committer.places.kustomizations import fields_of, is_kustomization
from tagwake_committer.places.yaml_text import as_data, child, documents, entries, items, text_of

TWICE = "defined twice"  # the only key of an object that two documents define
_VALUES = ".tagwake/values-{}.yaml"


def render(inputs: Inputs, files: Files, run: Run) -> Objects:
    """Return the objects that these files give, or raise BadInput."""
    source = inputs.source
    if inputs.tool is Tool.HELM:
        layers = [*value_layers(inputs, files), source.helm.values]
        return _objects([_helm(inputs, files, layers, run)], source.namespace)
    if inputs.tool is Tool.KUSTOMIZE:
        texts = [_kustomize(inputs, files, run)]
        objects = _objects(texts, source.namespace)
    else:
        texts = [text for each in inputs.manifests if _is_yaml(text := files[each])]
        objects = _objects(texts, source.namespace, forced_namespace(inputs))
    if (release := source.helm.helm_release) and release in objects:
        layers = [*value_layers(inputs, files), *_layers_of_release(inputs, texts, release)]
        return {**objects, **_objects([_helm(inputs, files, layers, run)], source.helm.namespace)}
    return objects


def forced_namespace(inputs: Inputs) -> str:
    return str(json.loads(inputs.source.overlay).get("namespace", ""))


def object_nodes(text: str) -> Iterator[Node]:
    """Yield each object of a text, with those of a List in its place."""
    for root in documents(text):
        yield from items(child(root, "items")) if text_of(root, "kind").endswith("List") else [root]


def id_of(node: Node, namespace: str, forced: str = "") -> ObjectId:
    group, own = text_of(node, "apiVersion").rpartition("/")[0], text_of(node, "metadata", "namespace")
    name = text_of(node, "metadata", "name") or text_of(node, "metadata", "generateName")
    return ObjectId(group, text_of(node, "kind"), forced or own or namespace, name)


def value_layers(inputs: Inputs, files: Files) -> list[str]:
    return [files.get(each) or inputs.fetched.get(each, "") for each in inputs.source.helm.value_files]


def chart_files(inputs: Inputs, files: Files) -> Files:
    return with_subcharts_unpacked({**files, **inputs.fetched})


def _is_yaml(text: str) -> bool:
    """An applier passes over a file that is no manifest, or fails and applies nothing."""
    with suppress(BadInput):
        _read(text)
        return True
    return False


def _objects(texts: Iterable[str], namespace: str, forced: str = "") -> Objects:
    found: dict[ObjectId, dict[str, Any]] = {}
    for text in texts:
        for id, fields in _read(text):
            id = id._replace(namespace=forced or id.namespace or namespace)
            found[id] = {TWICE: [found[id], fields]} if id in found else fields
    return found


def ids_in(text: str) -> list[ObjectId]:
    """Return the objects that a text defines, with their own namespaces. One that is not YAML defines none."""
    return [id for id, _ in _read(text)] if _is_yaml(text) else []


@lru_cache(maxsize=2048)  # a commit changes few of a folder's files
def _read(text: str) -> Sequence[tuple[ObjectId, dict[str, Any]]]:
    return [(id_of(each, ""), as_data(each)) for each in object_nodes(text) if text_of(each, "kind")]


def _kustomize(inputs: Inputs, files: Files, run: Run) -> str:
    source = inputs.source
    given = {path: fields_of(text) if is_kustomization(path) else text for path, text in files.items()}
    fields = root_fields(source, inputs.kustomization, inputs.manifests, files)
    given[inputs.kustomization or generated_path(source)] = json.dumps(fields)
    options = ["--load-restrictor=LoadRestrictionsNone"] if inputs.reaches_out else []
    return run(["kustomize", "build", *options, f"./{source.path}"], given)


def _helm(inputs: Inputs, files: Files, layers: Sequence[str], run: Run) -> str:
    helm = inputs.source.helm
    values = {_VALUES.format(number): text for number, text in enumerate(layers) if text}
    options = [f"--namespace={helm.namespace or inputs.source.namespace}", "--skip-tests"]
    options += [*(f"--values={path}" for path in values), *(f"{flag}={text}" for flag, text in helm.parameters)]
    given = {**without_foreign_schemas(chart_files(inputs, files)), **values}
    return run(["helm", "template", *options, "--", helm.release, f"./{inputs.chart}"], given)


def _layers_of_release(inputs: Inputs, texts: Iterable[str], release: ObjectId) -> list[str]:
    """Return a HelmRelease's values, the weakest first. Those in a Secret, or in no file, are left out."""
    namespace, forced = inputs.source.namespace, forced_namespace(inputs)
    nodes = {id_of(each, namespace, forced): each for text in texts for each in object_nodes(text)}
    spec, layers = child(nodes[release], "spec"), []
    for each in items(child(spec, "valuesFrom")):
        if text_of(each, "kind") == "ConfigMap" and not text_of(each, "targetPath"):
            config_map = nodes.get(ObjectId("", "ConfigMap", release.namespace, text_of(each, "name")))
            layers.append(text_of(config_map, "data", text_of(each, "valuesKey") or "values.yaml"))
    values = child(spec, "values")  # each scalar is written in the style that it had, so Helm reads the same types
    return [*layers, str(yaml.serialize(values, Dumper=yaml.BaseDumper)) if values and entries(values) else ""]
