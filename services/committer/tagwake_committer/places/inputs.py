"""Which files a source reads, and which program renders them."""

import json
import posixpath
import re
from collections.abc import Sequence
from enum import Enum, auto
from fnmatch import fnmatchcase
from typing import Any

from tagwake.errors import BadInput, quoted
from tagwake.model.base import Value, field
from tagwake_committer.places import ChartRef, Files, Source
from tagwake_committer.places.kustomizations import NAMES, files_read, is_kustomization, kustomization_in, parsed
from tagwake_committer.places.tree import Tree, joined
from tagwake_committer.places.yaml_text import child, documents, items, text_of

FETCHED = ".tagwake/chart"  # where a chart from elsewhere lies among the files
_MOST_NESTED = 5
_FOREIGN_SCHEMA = re.compile(
    r'"\$(?:ref|dynamicRef)"\s*:\s*"(?!#)|"\$schema"\s*:\s*"(?!https?://json-schema\.org/)|\\u00'
)


class Tool(Enum):
    """What renders a source's own folder."""

    NONE = auto()
    KUSTOMIZE = auto()
    HELM = auto()


class Inputs(Value, kw_only=True):
    """All that a render reads."""

    source: Source
    tool: Tool
    files: Files  # the repository's own
    links: Files = field(default_factory=dict)  # the target of each link among them
    manifests: tuple[str, ...] = ()  # with no tool, the files to read. For kustomize, those that Flux would list
    kustomization: str | None = None
    reaches_out: bool = False
    chart: str = ""  # its folder among `files` and `fetched`
    fetched: Files = field(default_factory=dict)

    def edited(self, changes: Files) -> Files:
        """Return the files with those changes that concern them."""
        changed = {path: changes[own] for path in self.files if (own := self.links.get(path, path)) in changes}
        return {**self.files, **changed} if changed else self.files

    def reads(self, path: str) -> bool:
        return path in self.files or path in self.links.values()


def inputs_of(tree: Tree, source: Source) -> Inputs:
    """Return a source's inputs. Raises Missing until the tree has them, and BadInput if they cannot be had."""
    path, helm, overlay = source.path, source.helm, json.loads(source.overlay)
    kustomization, manifests, paths, reaches_out = kustomization_in(tree, path), list[str](), set[str](), False
    is_chart = not source.is_flux and (helm.chart or tree.has_file(joined(path, "Chart.yaml")))
    if not (helm.chart or tree.under(path)):
        raise BadInput(f"the branch has no folder {quoted(path)}")
    if overrides := [each for each in tree.under(path) if each.startswith(joined(path, ".argocd-source"))]:
        raise BadInput(f"{quoted(overrides[0])} overrides what the files say; move its content to them")
    if is_chart and (not kustomization or helm.chart):
        tool, kustomization = Tool.HELM, None
    else:
        manifests = [] if kustomization else _manifests(tree, source)
        needs_kustomize = overlay.keys() - {"namespace"} or any(map(is_kustomization, manifests))
        tool = Tool.KUSTOMIZE if kustomization or (source.is_flux and needs_kustomize) else Tool.NONE
        paths = {*manifests, *filter(None, [kustomization])}
    if tool is Tool.KUSTOMIZE:
        fields = root_fields(source, kustomization, manifests, tree.read([kustomization] if kustomization else []))
        found, reaches_out = files_read(tree, path, fields)
        paths |= found
    chart, fetched = "", dict[str, str]()
    if tool is Tool.HELM or helm.helm_release:
        chart, chart_paths, fetched = _chart(tree, helm.chart or path)
        paths |= chart_paths | _value_files(tree, source)
    return Inputs(
        source=source,
        tool=tool,
        files=tree.read(sorted(paths)),
        links=tree.targets(paths),
        manifests=tuple(manifests),
        kustomization=kustomization,
        reaches_out=reaches_out and source.is_flux,  # Argo CD would refuse
        chart=chart,
        fetched=fetched,
    )


def root_fields(source: Source, kustomization: str | None, manifests: Sequence[str], files: Files) -> dict[str, Any]:
    """Return the kustomization as its applier changes it or, for Flux and a folder that has none, makes it."""
    if kustomization:
        fields: dict[str, Any] = parsed(kustomization, files[kustomization])
    else:
        listed = (posixpath.dirname(each) if is_kustomization(each) else each for each in manifests)
        fields = {"resources": [posixpath.relpath(f"/{each}", f"/{source.path}") for each in listed]}
    for key, value in json.loads(source.overlay).items():
        own = fields.get(key) if isinstance(fields.get(key), list) else []
        if key == "images":
            names = {each.get("name") for each in value}
            own = [each for each in own or () if not (isinstance(each, dict) and each.get("name") in names)]
        fields[key] = [*(own or ()), *value] if isinstance(value, list) else value
    return fields


def without_foreign_schemas(files: Files) -> Files:
    """Leave out each schema that refers to another, which Helm would fetch."""
    return {
        path: text
        for path, text in files.items()
        if not (path.endswith("values.schema.json") and _FOREIGN_SCHEMA.search(text))
    }


def _manifests(tree: Tree, source: Source) -> list[str]:
    """Return a folder's manifests. For Flux, a kustomization stands for all of its own folder."""
    found, under = [], tree.under(source.path)
    folders = tuple(f"{posixpath.dirname(each)}/" for each in under if is_kustomization(each)) if source.is_flux else ()
    for path in under:
        relative = path if source.path == "." else path.removeprefix(f"{source.path}/")
        if path.startswith(folders):
            is_read = is_kustomization(path) and not posixpath.dirname(path).startswith(folders)
        elif source.is_flux:
            is_read = path.endswith((".yaml", ".yml")) and not any(e.startswith(".") for e in relative.split("/"))
        else:
            is_read = path.endswith((".yaml", ".yml", ".json")) and (source.recurses or "/" not in relative)
            is_read &= _matches(relative, source.include or "*") and not _matches(relative, source.exclude)
        found += [path] if is_read else []
    return found


def _matches(path: str, pattern: str) -> bool:
    options = pattern[1:-1].split(",") if pattern.startswith("{") and pattern.endswith("}") else [pattern]
    return any(fnmatchcase(path, each) for each in options)


def _value_files(tree: Tree, source: Source) -> set[str]:
    own = {each for each in source.helm.value_files if not each.startswith(FETCHED)}
    present = set(filter(tree.has_file, own))
    if (lacking := own - present) and not source.helm.may_lack_files:
        raise BadInput(f"the branch has no values file {quoted(min(lacking))}")
    return present


def _chart(tree: Tree, chart: ChartRef | str) -> tuple[str, set[str], dict[str, str]]:
    """Return a chart's folder, its files in the tree, and those from elsewhere, with all that it depends on."""
    own, fetched = set[str](), dict[str, str]()

    def add(chart: ChartRef | str, folder: str, depth: int) -> None:
        if isinstance(chart, str):
            own.update(paths := tree.under(chart))
            files = {posixpath.relpath(f"/{path}", f"/{chart}"): text for path, text in tree.read(paths).items()}
        else:
            files = dict(tree.chart(chart))
        if "Chart.yaml" not in files or depth > _MOST_NESTED:
            raise BadInput(f"{quoted(chart if isinstance(chart, str) else chart.name)} is not a chart")
        if chart != folder:
            fetched.update({f"{folder}/{path}": text for path, text in files.items()})
        for needed in _dependencies(files):
            inner = joined(joined(folder, "charts"), needed.name.replace("/", "-"))
            if not needed.url.startswith("file://"):
                add(needed, inner, depth + 1)
            elif isinstance(chart, str):
                add(joined(chart, needed.url.removeprefix("file://")), inner, depth + 1)

    folder = chart if isinstance(chart, str) else FETCHED
    add(chart, folder, 0)
    return folder, own, fetched


def _dependencies(files: Files) -> list[ChartRef]:
    """Return the charts that a chart names and does not hold, at their locked versions."""

    def listed(name: str) -> dict[str, ChartRef]:
        found = (each for root in documents(files.get(name, "")) for each in items(child(root, "dependencies")))
        refs = (ChartRef(text_of(e, "repository"), text_of(e, "name"), text_of(e, "version")) for e in found)
        return {each.name: each for each in refs}

    named, locked = listed("requirements.yaml") | listed("Chart.yaml"), listed("Chart.lock")
    return [
        locked.get(name, each)
        for name, each in named.items()
        if each.url and not any(re.match(rf"charts/{re.escape(name)}(/|-v?[0-9].*\.tgz$)", path) for path in files)
    ]


def generated_path(source: Source) -> str:
    return joined(source.path, NAMES[0])
