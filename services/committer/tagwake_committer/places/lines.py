"""Which lines of a commit are about which workload, for `plan`, `explain` and pull requests."""

import difflib
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from tagwake.model.git import LineChange
from tagwake.model.reference import digest_of, split_tag, without_digest
from tagwake_committer.places import Files, Source, Want
from tagwake_committer.places.commit import Request
from tagwake_committer.places.inputs import Inputs
from tagwake_committer.places.rendering import object_nodes
from tagwake_committer.places.yaml_text import text_of

_MOST = 8  # for one workload
_LONGEST = 400


def changes_by_request(
    requests: Sequence[Request], inputs: Mapping[Source, Inputs], changes: Files
) -> dict[str, tuple[LineChange, ...]]:
    """Give each request the changes in its own objects, and those in shared files that have its image."""
    by_owner: dict[Source, dict[tuple[str, str], list[LineChange]]] = {}
    for source in {source for each in requests for source, _ in each.wants}:
        files, by_owner[source] = inputs[source].files, defaultdict(list)
        for path in changes.keys() & files.keys():
            for owner, change in _with_owners(path, files[path], changes[path]):
                by_owner[source][owner].append(change)

    def of(source: Source, want: Want) -> Iterator[LineChange]:
        id = source.helm.helm_release or want.object
        marks = digest_of(want.image).partition(":")[2], split_tag(without_digest(want.image))[1]
        own = by_owner[source].get((id.kind, id.name)) or by_owner[source].get(("", ""), [])
        return (each for each in own if any(mark and mark in line for mark in marks for line in each.added))

    found = {each.name: {change for pair in each.wants for change in of(*pair)} for each in requests}
    return {name: tuple(sorted(some, key=lambda e: (e.file, e.line)))[:_MOST] for name, some in found.items()}


def _with_owners(path: str, old: str, new: str) -> Iterator[tuple[tuple[str, str], LineChange]]:
    """Yield each change with the kind and name of the object that it is in. Values and kustomizations have neither."""
    nodes = list(object_nodes(old))
    starts = [each.start_mark.line + 1 - old.startswith("\ufeff") for each in nodes]
    for change in line_changes(path, old, new):
        node = nodes[max(bisect_right(starts, change.line - (not change.removed)) - 1, 0)] if nodes else None
        kind, name = text_of(node, "kind"), text_of(node, "metadata", "name")
        yield (kind, name) if name and kind not in ("", "Kustomization") else ("", ""), change


def line_changes(path: str, old: str, new: str) -> Iterator[LineChange]:
    """Yield the runs of lines that differ. A changed image keeps the number of lines, and then costs no search."""
    before, after = ([line.rstrip("\r") for line in text.removesuffix("\n").split("\n")] for text in (old, new))
    if len(before) == len(after):
        runs = [(n, n + 1, n, n + 1) for n, (one, other) in enumerate(zip(before, after, strict=True)) if one != other]
    else:
        runs = [each[1:] for each in difflib.SequenceMatcher(None, before, after).get_opcodes() if each[0] != "equal"]
    for start, end, new_start, new_end in runs:
        removed, added = (
            tuple(each[:_LONGEST] for each in some) for some in (before[start:end], after[new_start:new_end])
        )
        yield LineChange(path, start + 1, removed, added)
