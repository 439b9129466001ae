"""Edits for kustomize, the smallest first. All are within the source's own folder, and never in a base."""

import json
from collections.abc import Iterator
from typing import Any

from yaml import Node

from tagwake.model.reference import digest_of, split_tag, try_reference, without_digest
from tagwake_committer.places import Files, Goal, ObjectId, Objects, is_within
from tagwake_committer.places.inputs import Inputs
from tagwake_committer.places.kustomizations import is_kustomization
from tagwake_committer.places.manifests import by_text, in_containers
from tagwake_committer.places.yaml_text import as_block, child, documents, items, text_of, with_item, with_value


def overlay_edits(inputs: Inputs, files: Files, goal: Goal, objects: Objects) -> Iterator[dict[str, str]]:
    """Yield the edits to try, in order."""
    root = inputs.kustomization
    own = [each for each in files if is_within(each, inputs.source.path) and goal.may_write(each)]
    kustomizations = sorted(filter(is_kustomization, own), key=lambda each: each.count("/"))
    for path in kustomizations:
        for position, entry in enumerate(_entries(files[path])):
            if _repository(text_of(entry, "newName") or text_of(entry, "name")) == _repository(goal.old):
                yield {path: _with_entry_changed(files[path], position, goal)}

    wanted = {(each.object.kind, each.object.name): each.object for each in goal.wants}
    yield in_containers(files, own, goal.wants, lambda id: wanted.get((id.kind, id.name), id))
    yield from by_text(files, own, goal)
    if root is None or root not in own or not documents(files[root]):
        return
    text = files[root]
    entries = [{root: with_item(text, documents(text)[0], "images", each)} for each in _new_entries(goal)]
    # One entry for several workloads would keep any of them from going back alone.
    is_shared = len(wanted) > 1
    yield from () if is_shared else entries
    yield {root: _with_patches(inputs, text, goal, objects)}
    yield from entries if is_shared else ()


def _entries(text: str) -> list[Node]:
    return [each for root in documents(text)[:1] for each in items(child(root, "images"))]


def _with_entry_changed(text: str, position: int, goal: Goal) -> str:
    """Keep the entry's form. With `digest` alone, kustomize would drop the tag."""
    entry, (repository, tag), digest = (
        _entries(text)[position],
        split_tag(without_digest(goal.new)),
        digest_of(goal.new),
    )
    if child(entry, "digest") is None and tag:
        values = {"newTag": f"{tag}@{digest}" if digest else tag}
    else:
        values = {"newTag": tag, "digest": digest} if tag else {"digest": digest}
    if _repository(goal.old) != _repository(goal.new):
        values["newName"] = repository
    for key, value in values.items():
        text = with_value(text, _entries(text)[position], [key], value)
    return text


def _new_entries(goal: Goal) -> Iterator[dict[str, str]]:
    """Yield an entry for every image of the old repository, and then one for those with the old tag."""
    (repository, tag), digest = split_tag(without_digest(goal.new)), digest_of(goal.new)
    fields = {"newName": repository} if _repository(goal.old) != _repository(goal.new) else {}
    fields |= {"newTag": f"{tag}@{digest}" if digest else tag} if tag else {"digest": digest}
    for name in dict.fromkeys((split_tag(without_digest(goal.old))[0], without_digest(goal.old))):
        yield {"name": name, **fields}


def _with_patches(inputs: Inputs, text: str, goal: Goal, objects: Objects) -> str:
    """Add one patch for each workload. It is applied before the kustomization's own prefix and suffix."""
    root, overlay = documents(text)[0], json.loads(inputs.source.overlay)
    prefix, suffix = (overlay.get(key) or text_of(root, key) for key in ("namePrefix", "nameSuffix"))
    patches: dict[ObjectId, dict[str, Any]] = {}
    for want in goal.wants:
        name = want.object.name.removeprefix(prefix).removesuffix(suffix)
        head = {"apiVersion": objects[want.object]["apiVersion"], "kind": want.object.kind, "metadata": {"name": name}}
        fields = patches.setdefault(want.object, head)
        for key in want.pod_spec.split("."):
            fields = fields.setdefault(key, {})
        image = {"reference": want.image} if want.container.group == "volumes" else want.image
        fields.setdefault(want.container.group, []).append({"name": want.container.name or "", "image": image})
    for id, patch in patches.items():
        target = {"kind": id.kind, "name": patch["metadata"]["name"]}
        text = with_item(text, documents(text)[0], "patches", {"target": target, "patch": as_block(patch)})
    return text


def _repository(image: str) -> str:
    return reference.repository if (reference := try_reference(image)) else image
