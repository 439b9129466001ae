"""Reads Kubernetes objects from files, folders or standard input: YAML with many documents, JSON, and lists."""

import io
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import yaml

from tagwake.errors import BadInput, quoted
from tagwake.model.kinds import Kind, Resource
from tagwake.model.workload import Json
from tagwake_cli.inputs.documents import MAX_DOCUMENT_CHARACTERS, as_text, json_documents
from tagwake_cli.inputs.objects import kind_in
from tagwake_cli.output.terminal import warn

MAX_DEPTH = 100
MAX_VALUES = 1_000_000
_TOO_BIG = f"it is nested more than {MAX_DEPTH} deep, or holds more than {MAX_VALUES} values"
_SUFFIXES = (".yaml", ".yml", ".json")


@dataclass(frozen=True)
class Manifest:
    """One object, and the file and line that it came from."""

    place: str
    kind: Kind
    document: Json


@dataclass
class Manifests:
    """What could be read. Each fault is printed as it is found, and everything else goes on."""

    items: list[Manifest] = field(default_factory=list)
    faults: int = 0

    def fault(self, place: str, cause: object) -> None:
        self.faults += 1
        warn(f"error: {place}: {cause}")


def read_manifests(names: Sequence[str], resources: Sequence[Resource]) -> Manifests:
    found = Manifests()
    for name in names:
        before, path = (len(found.items), found.faults), Path(name)
        for file in _files_in(path) if path.is_dir() else [path]:
            try:
                with sys.stdin.buffer if name == "-" else file.open("rb") as stream:
                    for line, document in manifest_documents(stream):
                        _collect(found, f"{file}:{line}", document, resources, in_folder=file != path)
            except OSError as error:
                found.fault(str(file), error.strerror)
        if before == (len(found.items), found.faults):
            found.fault(name, "it holds no Kubernetes objects")
    return found


def _files_in(folder: Path) -> list[Path]:
    files = (each for each in folder.rglob("*") if each.suffix.lower() in _SUFFIXES and each.is_file())
    return sorted(each for each in files if not any(part.startswith(".") for part in each.relative_to(folder).parts))


def _collect(found: Manifests, place: str, document: object, resources: Sequence[Resource], *, in_folder: bool) -> None:
    if isinstance(document, dict) and str(document.get("kind")).endswith("List") and "items" in document:
        # The API server leaves the kind off the items of a typed list.
        typed = {"apiVersion": document.get("apiVersion"), "kind": document["kind"].removesuffix("List")}
        items = document["items"] if isinstance(document["items"], list) else []
        document = [typed | item if isinstance(item, dict) else item for item in items]
    if isinstance(document, list) and (not in_folder or all(isinstance(item, dict) for item in document)):
        for item in document:
            _collect(found, place, item, resources, in_folder=in_folder)
        return
    if isinstance(document, BadInput):
        found.fault(place, document)
        return
    is_object = isinstance(document, dict) and ("metadata" in document or "spec" in document)
    if in_folder and document is not None and not is_object:
        warn(f"skipped {place}: it is not a Kubernetes object")  # such as values.yaml or kustomization.yaml
    elif document is not None:
        try:
            kind = kind_in(document, resources)
        except BadInput as error:
            found.fault(place, error)
        else:
            assert isinstance(document, dict)
            found.items.append(Manifest(place, kind, document))


def manifest_documents(stream: IO[bytes]) -> Iterator[tuple[int, object]]:
    text = as_text(stream).read(MAX_DOCUMENT_CHARACTERS + 1)
    if len(text) > MAX_DOCUMENT_CHARACTERS:
        yield 1, BadInput(f"the file is longer than {MAX_DOCUMENT_CHARACTERS} characters")
    elif text.lstrip().startswith(("{", "[")):  # as kubectl decides it
        yield from json_documents(io.StringIO(text), MAX_DEPTH)
    else:
        yield from _yaml_documents(text)


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        # Two objects with no `---` between them would otherwise lose the first without a word.
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value in seen and key.value != "<<":
                raise yaml.MarkedYAMLError(
                    problem=f"the key {quoted(key.value)} is repeated", problem_mark=key.start_mark
                )
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


for _tag in ("timestamp", "value", "binary"):  # Kubernetes reads these as text
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda _, node: node.value)


def _yaml_documents(text: str) -> Iterator[tuple[int, object]]:
    line = 1
    try:
        loader: Any = _Loader(text.replace("\n\ufeff", "\n"))
        while loader.check_node():
            node = loader.get_node()
            line = node.start_mark.line + 1
            yield line, _plain(loader.construct_document(node), iter(range(MAX_VALUES)), 0)
    except yaml.MarkedYAMLError as error:
        yield error.problem_mark.line + 1 if error.problem_mark else line, BadInput(f"invalid YAML: {error.problem}")
    except (yaml.YAMLError, ValueError) as error:
        yield line, error if isinstance(error, BadInput) else BadInput(f"invalid YAML: {str(error).splitlines()[0]}")
    except RecursionError:
        yield line, BadInput(_TOO_BIG)


def _plain(value: object, budget: Iterator[int], depth: int) -> object:
    """As JSON would hold it. Aliases are expanded here, within limits, so that nothing later can blow up."""
    if depth > MAX_DEPTH or next(budget, None) is None:
        raise BadInput(_TOO_BIG)
    if isinstance(value, dict):
        return {str(key): _plain(item, budget, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple | set):
        return [_plain(item, budget, depth + 1) for item in value]
    return value
