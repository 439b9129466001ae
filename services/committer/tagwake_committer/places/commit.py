"""Makes one commit's changes of many sources' wants, and proves that it changes no workload that was not meant."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from tagwake.errors import BadInput, quoted
from tagwake.model.base import Value, replace
from tagwake_committer.places import Files, ObjectId, Source, Want, is_within
from tagwake_committer.places.comparing import judge
from tagwake_committer.places.inputs import Inputs, Tool, inputs_of
from tagwake_committer.places.kustomizations import users_of
from tagwake_committer.places.search import Found, Render, find_edit, noise_of
from tagwake_committer.places.tree import Missing, Tree, joined

Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]  # `map`, or a pool's
_MOST_ROUNDS = 8
_OTHER_VALUES = re.compile(r"(values[-._/].+|[^/]+[-._]values)\.ya?ml")


class Request(Value):
    """Wants that are written together or not at all: a workload's, or a group's."""

    name: str
    wants: tuple[tuple[Source, Want], ...]


class Plan(Value):
    """One commit's files, and why each request that it leaves out is left out."""

    changes: Files
    refused: Mapping[str, str]


def plan_commit(
    tree: Tree, requests: Sequence[Request], others: Collection[Source], render: Render, each: Map = map
) -> Plan:
    """Return the commit for these requests. `others` are the branch's known sources. It may raise Missing."""
    refused: dict[str, str] = {}
    banned: dict[Source, dict[str, str]] = defaultdict(dict)
    for _ in range(_MOST_ROUNDS + len(requests)):
        wants = defaultdict(list)
        for request in requests:
            for source, want in request.wants if request.name not in refused else ():
                wants[source].append(want)
        inputs = {source: inputs_of(tree, source) for source in wants}
        found = _searched(inputs, wants, render, banned, each)
        causes = {want: cause for one in found.values() for want, cause in one.refused.items()}
        if causes:
            failed = ((request.name, causes.get(want)) for request in requests for _, want in request.wants)
            refused |= {name: cause for name, cause in failed if cause}
            continue
        changes = {path: text for one in found.values() for path, text in one.changes.items()}
        if not (faults := list(_side_effects(tree, inputs, wants, found, others, render))):
            return Plan(changes, refused)
        for source, paths, fault in faults:
            banned[source] |= dict.fromkeys(paths, fault)
    return Plan(
        {}, dict.fromkeys((each.name for each in requests), "each edit would change another workload") | refused
    )


def _searched(
    inputs: Mapping[Source, Inputs],
    wants: Mapping[Source, Sequence[Want]],
    render: Render,
    banned: Mapping[Source, Mapping[str, str]],
    each: Map,
) -> dict[Source, Found]:
    """Search all sources side by side. One that edits a file which an earlier one has edited searches again."""

    def search(source: Source, earlier: Files) -> Found:
        try:
            return find_edit(inputs[source], wants[source], render, earlier, banned.get(source, {}))
        except BadInput as error:
            return Found({}, dict.fromkeys(wants[source], str(error)))

    found: dict[Source, Found] = dict(zip(wants, each(lambda source: search(source, {}), wants), strict=True))
    changes: dict[str, str] = {}
    for source, one in found.items():
        if not changes.keys().isdisjoint(one.changes):
            found[source] = search(source, changes)
        changes |= found[source].changes
    return found


def _side_effects(
    tree: Tree,
    inputs: Mapping[Source, Inputs],
    wants: Mapping[Source, Sequence[Want]],
    found: Mapping[Source, Found],
    others: Collection[Source],
    render: Render,
) -> Iterator[tuple[Source, list[str], str]]:
    """Yield each source whose edit harms another that reads the same files, with those files and the harm."""
    changes = {path: text for one in found.values() for path, text in one.changes.items()}
    installers = [release for source in wants if (release := source.helm.helm_release)]
    for other in _readers(tree, inputs, set(changes), others):
        try:
            theirs = inputs.get(other) or inputs_of(tree, other)
            shared = [path for path in changes if theirs.reads(path)]
        except BadInput:
            theirs, shared = None, [path for path in changes if _may_read(tree, other, path)]
        editors = [each for each, one in found.items() if each != other and not one.changes.keys().isdisjoint(shared)]
        if not editors:
            continue
        fault = f"may change {quoted(other.path)}, which reads it too and cannot be rendered"
        if theirs:
            fault = _harm(theirs, changes, _wants_in(other, wants), installers, render) or ""
        for source in editors if fault else ():
            yield source, [path for path in found[source].changes if path in shared], fault


def _harm(
    inputs: Inputs, changes: Files, wants: Sequence[Want], installers: Collection[ObjectId], render: Render
) -> str | None:
    try:
        before, after = render(inputs, inputs.files, 0), render(inputs, inputs.edited(changes), 0)
        present = [each for each in wants if each.object in before]
        fault = judge(before, after, present, noise_of(inputs, render), installers).fault
    except BadInput:
        fault = "may change what it cannot render"
    values = "".join(f" with {quoted(each)}" for each in inputs.source.helm.value_files[-1:] if inputs.chart)
    return fault and f"{fault}, in {quoted(inputs.source.path)}{values}"


def _wants_in(source: Source, wants: Mapping[Source, Sequence[Want]]) -> list[Want]:
    """Return a source's wants, with those of the HelmReleases and the other workloads that share its Kustomization."""
    alike = (each for each in wants if each == source or (each.is_flux and source.is_flux and each.path == source.path))
    return [want for each in alike for want in wants[each]]


def _readers(tree: Tree, inputs: Mapping[Source, Inputs], paths: set[str], others: Collection[Source]) -> list[Source]:
    """Return the sources that may read these files: the known ones, and each other kustomization of the branch."""
    if not paths:
        return []
    known = {*inputs, *others}
    own = {path for each in inputs.values() for path in each.files}
    users = users_of(tree, paths)
    folders = {posixpath.dirname(each) or "." for each in users}
    strangers = {posixpath.dirname(each) or "." for each in users if each not in own} - {each.path for each in known}
    missing, readers = set[str](), [*inputs, *(Source(folder, "default", is_flux=True) for folder in sorted(strangers))]
    for each in set(others) - inputs.keys():
        nested = each.is_flux and any(is_within(folder, each.path) for folder in folders)
        if nested or each.path in folders or any(_may_read(tree, each, path, by_kustomize=False) for path in paths):
            readers.append(each)
    readers += (each for own in inputs.values() for each in _with_other_values(tree, own, paths, known))
    for each in readers[len(inputs) :]:  # so that they are all fetched at once
        try:
            inputs_of(tree, each)
        except Missing as lacking:
            if lacking.charts:
                raise
            missing.update(lacking.paths)
        except BadInput:
            continue
    if missing:
        raise Missing(missing)
    return readers


def _with_other_values(tree: Tree, inputs: Inputs, paths: set[str], known: Collection[Source]) -> Iterator[Source]:
    """Where a chart's own values change, yield it with each values file beside them. Someone may apply it so."""
    source = inputs.source
    if inputs.tool is Tool.HELM and not inputs.fetched and joined(inputs.chart, "values.yaml") in paths:
        used = {path for each in known for path in each.helm.value_files}
        for path in tree.under(inputs.chart):
            if path not in used and _OTHER_VALUES.fullmatch(posixpath.relpath(path, inputs.chart)):
                yield replace(source, helm=replace(source.helm, value_files=(path,)))


def _may_read(tree: Tree, source: Source, path: str, *, by_kustomize: bool = True) -> bool:
    helm = source.helm
    folders = [helm.chart] if isinstance(helm.chart, str) and helm.chart else []
    if not helm.chart or helm.helm_release:
        folders.append(source.path)
    if path in helm.value_files or any(is_within(path, each) for each in folders):
        return True
    return by_kustomize and source.path in (posixpath.dirname(each) or "." for each in users_of(tree, {path}))
