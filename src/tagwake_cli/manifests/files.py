"""Reads Kubernetes objects from files, folders or standard input, and says which must be built or rendered first."""

import io
import math
import re
import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from tagwake.errors import BadInput
from tagwake.model.base import Value
from tagwake.model.kinds import Kind, Resource
from tagwake.model.text import was_utf_16
from tagwake.model.workload import Json
from tagwake.model.yaml_limits import MAX_DEPTH, MAX_DOCUMENT_CHARACTERS
from tagwake_cli.manifests.folders import Kustomization, Tree, is_kustomization, normal, walk
from tagwake_cli.manifests.json_documents import IS_UTF_16, Document, as_text, json_documents
from tagwake_cli.manifests.objects import is_compared, kind_in
from tagwake_cli.manifests.templates import is_template, process
from tagwake_cli.manifests.yaml_documents import SEPARATOR, Remark, Unrendered, yaml_documents
from tagwake_cli.render.terminal import SHOWN_FAULTS, say_warning, warn

# YAML may start with a bracket too, but not JSON with a bare key, a comment or a template's `{{`.
_STARTS_AS_JSON = re.compile(r'\s*+(\[|\{\s*+(["}]|\Z))')


class Manifest(Value):
    """One object, and the file and line that it came from."""

    place: str
    kind: Kind
    document: Json


@dataclass
class Manifests:
    """What could be read. Faults are printed as they are found, and everything else goes on."""

    items: list[Manifest] = field(default_factory=list)
    faults: int = 0
    shown: float = math.inf  # past that many, faults are only counted

    def fault(self, place: str, cause: object) -> None:
        self.faults += 1
        if self.faults <= self.shown:
            warn(f"error: {place}: {cause}")


def read_manifests(names: Sequence[str], resources: Sequence[Resource], *, whole: bool = False) -> Manifests:
    """Read the objects in files, folders or `-`.

    `whole` says that every field of a workload will be used, so that a Template must settle them all.
    """
    found = Manifests()
    for name in names:
        if not name:  # from a script's unset variable, it would mean this folder
            raise BadInput("-f is empty; name a file or a folder, or - for standard input")
        if name == "-" and sys.stdin.closed:
            raise BadInput("- is given twice, but standard input can be read only once; save it to a file")
        before = len(found.items), found.faults
        found.shown = found.faults + SHOWN_FAULTS
        _Input(name, found, resources, whole).read()
        if found.faults > found.shown:
            warn(f"error: {name}: it has {found.faults - found.shown:,} more errors")
        found.shown = math.inf
        if before == (len(found.items), found.faults):
            found.fault(name, "it holds no Kubernetes objects")
    return found


def manifest_documents(stream: IO[bytes]) -> Iterator[Document]:
    text = as_text(stream).read(MAX_DOCUMENT_CHARACTERS + 1)
    if was_utf_16(text):
        yield 1, BadInput(IS_UTF_16)
    elif len(text) > MAX_DOCUMENT_CHARACTERS:
        yield 1, BadInput(f"the file is longer than {MAX_DOCUMENT_CHARACTERS} characters; split it")
    elif _STARTS_AS_JSON.match(text) and not SEPARATOR.search(text):
        yield from json_documents(io.StringIO(text), MAX_DEPTH)
    else:
        yield from yaml_documents(text)


class _Input:
    """Reads what one `-f` names into `found`."""

    def __init__(self, name: str, found: Manifests, resources: Sequence[Resource], whole: bool) -> None:
        self._name, self._found, self._resources, self._whole = name, found, resources, whole
        self._in_folder = False
        self._unrendered: list[str] = []

    def read(self) -> None:
        path, first = Path(self._name), len(self._found.items)
        with suppress(OSError):  # opening it will say why
            self._in_folder = self._name != "-" and path.is_dir()
        tree = walk(path, self._unreadable) if self._in_folder else Tree([path])
        for chart in tree.charts:
            advice = f"render it first, and give the output of `helm template {shlex.quote(str(chart))}` instead"
            self._found.fault(str(chart), f"it is a Helm chart; {advice}")
        files = {file: self._documents(file) for file in tree.files}
        kustomizations = [
            Kustomization(file, document)
            for file, documents in files.items()
            for _, document in documents
            if isinstance(document, dict) and is_kustomization(file, document)
        ]
        patches = {patch for each in kustomizations for patch in each.patches()}
        for file, documents in files.items():
            if not (patches and normal(file) in patches):
                for line, document in documents:
                    if not (isinstance(document, dict) and is_kustomization(file, document)):
                        self._collect(f"{file}:{line}", document)
        if kustomizations:
            self._report_unbuilt(kustomizations, files, self._found.items[first:])
        if self._unrendered:
            more = f" and {len(self._unrendered) - 1} more" if self._unrendered[1:] else ""
            advice = "render it first, as with `helm template`, or put the text in quotes"
            self._found.fault(self._unrendered[0] + more, f"it holds a template's {{{{ }}}}; {advice}")

    def _unreadable(self, error: OSError) -> None:
        self._found.fault(str(error.filename or self._name), error.strerror)

    def _documents(self, file: Path) -> list[Document]:
        try:
            with sys.stdin.buffer if self._name == "-" else file.open("rb") as stream:
                return list(manifest_documents(stream))
        except OSError as error:
            self._unreadable(error)
            return []

    def _collect(self, place: str, document: object) -> None:
        try:
            if isinstance(document, BadInput):
                raise document
            if isinstance(document, Remark):
                say_warning(f"{place}: {document.text}")
            elif (items := self._items(document)) is not None:
                for number, item in enumerate(items, 1):
                    self._collect(f"{place} (item {number})", item)
            elif isinstance(document, dict) and is_template(document):
                self._template(place, document)
            elif document is not None:
                self._object(place, document)
        except Unrendered:
            self._unrendered.append(place)
        except BadInput as error:
            self._found.fault(place, error)

    def _items(self, document: object) -> list[object] | None:
        """Return the items of a list or a `List`, or None for any other document."""
        if isinstance(document, list):
            return document if not self._in_folder or all(map(_is_object, document)) else None
        if not (isinstance(document, dict) and str(document.get("kind")).endswith("List") and "items" in document):
            return None
        if not isinstance(items := document["items"] or [], list):
            raise BadInput("its items are not a list")
        # The API server leaves the kind off the items of a typed list.
        typed = {"apiVersion": document.get("apiVersion"), "kind": document["kind"].removesuffix("List")}
        return [typed | item if isinstance(item, dict) else item for item in items]

    def _template(self, place: str, document: Json) -> None:
        processed = process(document, self._resources, whole=self._whole)
        if processed.lacking:
            lacking, first = ", ".join(processed.lacking), processed.lacking[0]
            advice = f"process it first, and give the output of `oc process --local -f FILE -p {first}=...` instead"
            self._found.fault(place, f"the Template has no value for {lacking}; {advice}")
        elif document.get("parameters"):
            warn(f"note: {place}: the Template is read with its parameters' defaults; for others, use `oc process`")
        for each in processed.objects:
            if is_template(each):  # processing leaves it as an object
                self._found.fault(place, "the Template holds another; process it first, with `oc process`")
            else:
                self._collect(place, each)

    def _object(self, place: str, document: object) -> None:
        if self._in_folder and not _is_object(document):
            warn(f"skipped {place}: it is not a Kubernetes object")  # such as values.yaml
            return
        kind = kind_in(document, self._resources)
        assert isinstance(document, dict)
        self._found.items.append(Manifest(place, kind, document))

    def _report_unbuilt(
        self, kustomizations: list[Kustomization], files: dict[Path, list[Document]], objects: list[Manifest]
    ) -> None:
        """Report each kustomization that was not built.

        It is an error where a workload is known to differ from its file, or none was read, and otherwise a warning.
        """
        by_path = {normal(file): file for file in files}
        known = {*by_path, *(path.parent for path in by_path)}
        bases = {_identity(each.document): each for each in objects if is_compared(each.kind, self._resources)}
        for each in kustomizations:
            patched = (
                f"{file}:{line} patches {base.kind.short(base.document['metadata']['name'])} of {base.place}"
                for file in filter(None, map(by_path.get, each.patches()))
                for line, patch in files[file]
                if (identity := _identity(patch)) and (base := bases.get(identity))
            )
            if cause := next(patched, None) or (not objects and "it is a kustomization"):
                self._found.fault(str(each.file), f"{cause}; {each.advice}")
            elif changes := each.changes(known):
                say_warning(f"{each.file}: the files are read without its {', '.join(changes)}; {each.advice}")


def _is_object(document: object) -> bool:
    if not isinstance(document, dict):
        return False
    return (
        "metadata" in document
        or "spec" in document
        or ("kind" in document and bool({"items", "objects"} & set(document)))
    )


def _identity(document: object) -> tuple[str, str] | None:
    if isinstance(document, dict) and isinstance(metadata := document.get("metadata"), dict) and metadata.get("name"):
        return str(document.get("kind")), str(metadata["name"])
    return None
