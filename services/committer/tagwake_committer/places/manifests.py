"""Edits of manifests that name an image outright."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress

from yaml import Node, ScalarNode

from tagwake.errors import BadInput
from tagwake_committer.places import Files, Goal, ObjectId, Want
from tagwake_committer.places.rendering import id_of, ids_in, object_nodes
from tagwake_committer.places.yaml_text import (
    Splice,
    child,
    documents,
    items,
    offset_of,
    replacement,
    scalars,
    spliced,
    text_of,
)


def in_containers(
    files: Files, paths: Iterable[str], wants: Sequence[Want], as_rendered: Callable[[ObjectId], ObjectId]
) -> dict[str, str]:
    """Return the files in which the wanted containers have their images, with the new ones."""
    by_object = defaultdict(list)
    for want in wants:
        by_object[want.object].append(want)
    changes: dict[str, str] = {}
    for path in paths:
        text = files[path]
        if any(as_rendered(each) in by_object for each in ids_in(text)):
            splices = [
                replacement(text, image, want.image)
                for node in object_nodes(text)
                for want in by_object.get(as_rendered(id_of(node, "")), ())
                if want.may_write(path) and isinstance(image := _image_node(node, want), ScalarNode)
            ]
            changes |= {path: spliced(text, splices)} if splices else {}
    return changes


def by_text(files: Files, paths: Iterable[str], goal: Goal) -> Iterator[dict[str, str]]:
    """Yield an edit for each value that is the old image, and for each such line of a patch within a kustomization."""
    in_patch = re.compile(rf"""(?:image|value)["']?: *["']?({re.escape(goal.old)})["']?(?=[\s,}}]|$)""")
    for path in paths:
        text = files[path]
        with suppress(BadInput):
            for key, node in (each for root in documents(text) for each in scalars(root)) if goal.old in text else ():
                if node.value == goal.old and key != "name":
                    yield {path: spliced(text, [replacement(text, node, goal.new)])}
                elif key.startswith("patch"):
                    for found in in_patch.finditer(text, offset_of(node), node.end_mark.index):
                        yield {path: spliced(text, [Splice(*found.span(1), goal.new)])}


def _image_node(node: Node, want: Want) -> Node | None:
    container = want.container
    for position, each in enumerate(items(child(node, *want.pod_spec.split("."), container.group))):
        if text_of(each, "name") == (container.name or "") and (container.name or position == container.position):
            return child(each, "image", "reference") if container.group == "volumes" else child(each, "image")
    return None
