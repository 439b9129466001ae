"""`tagwake diff`."""

import json
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from typing import Annotated

from tagwake.diffing import drift
from tagwake.errors import BadInput, TagwakeError
from tagwake.model.kinds import Kind
from tagwake.model.workload import Json
from tagwake_cli.command import command, option
from tagwake_cli.flags import NamespaceFlags, OutputFlags, ResourceFlags
from tagwake_cli.manifests.files import Manifest, Manifests, read_manifests
from tagwake_cli.manifests.objects import is_compared
from tagwake_cli.render.terminal import say, say_data, warn

Fetch = Callable[[Kind, str, str], Awaitable[Json | None]]


class DiffFlags(ResourceFlags, OutputFlags, NamespaceFlags):
    """The flags of `tagwake diff`."""

    filename: Annotated[
        tuple[str, ...], option("-f", multiple=True, metavar="FILE|DIR|-", help="The desired manifests.")
    ]
    against: Annotated[
        str | None, option(metavar="FILE|DIR", help="Compare with these manifests instead of the cluster.")
    ] = None


@command(DiffFlags)
async def diff(flags: DiffFlags) -> int:
    """Compare manifests with the cluster, ignoring defaults, status and followed images.

    What only the cluster has is drift only if an earlier manifest had set it. It exits with 1 if there is drift.

    \b
    Examples:
      tagwake diff -f manifests/
      helm template shop ./chart | tagwake diff -f -
    """
    watched = flags.resources
    if flags.against == "":  # as from a script's unset variable
        raise BadInput("--against is empty; name a file or a folder, or leave the flag out")
    desired = read_manifests(flags.filename, watched, whole=True)
    against, found = Manifests(), list[Json]()
    async with AsyncExitStack() as stack:
        if flags.against:
            against, default = read_manifests([flags.against], watched, whole=True), flags.namespace or ""
            fetch = _from_files(against, default)
        else:
            fetch, default = await _from_cluster(stack, flags)
        for manifest in desired.items:
            kind, metadata = manifest.kind, manifest.document["metadata"]
            if not is_compared(kind, watched) or not metadata.get("name"):
                warn(f"skipped {manifest.place}: only named workloads and ServiceAccounts are compared")
                continue
            namespace, name = str(metadata.get("namespace") or default), metadata["name"]
            try:
                current = await fetch(kind, namespace, name)
                found += _differences(kind, kind.key(namespace, name), manifest.document, current)
            except TagwakeError as error:
                desired.fault(manifest.place, error)
    if flags.output != "text":
        say_data(found, flags.output)
    else:
        _say(found)
    if desired.faults or against.faults:
        return 2
    return 1 if found else 0


def _differences(kind: Kind, key: str, desired: Json, current: Json | None) -> list[Json]:
    if current is None:
        return [{"key": key, "path": "", "desired": "present", "current": None}]
    return [
        {"key": key, "path": d.place, "desired": d.desired, "current": d.current} for d in drift(kind, desired, current)
    ]


def _from_files(against: Manifests, default: str) -> Fetch:
    by_name: dict[tuple[str, object], list[Manifest]] = {}
    for each in against.items:
        by_name.setdefault((each.kind.resource, each.document["metadata"].get("name")), []).append(each)

    def namespace_of(manifest: Manifest) -> str:
        return str(manifest.document["metadata"].get("namespace") or default)

    async def fetch(kind: Kind, namespace: str, name: str) -> Json | None:
        # A manifest without a namespace goes wherever it is applied, so it matches any.
        named = by_name.get((kind.resource, name), [])
        matches = [each for each in named if not namespace or namespace_of(each) in ("", namespace)]
        if other := next((each for each in matches if each.document != matches[0].document), None):
            apart = not namespace and namespace_of(other) != namespace_of(matches[0])
            advice = "choose a namespace with -n" if apart else "keep one, or build them first if one is a patch"
            raise BadInput(f"--against defines {kind.short(name)} in {matches[0].place} and in {other.place}; {advice}")
        return matches[0].document if matches else None

    return fetch


async def _from_cluster(stack: AsyncExitStack, flags: DiffFlags) -> tuple[Fetch, str]:
    cluster = await stack.enter_async_context(flags.connect())

    async def fetch(kind: Kind, namespace: str, name: str) -> Json | None:
        body = await cluster.find(kind.path(namespace, name))
        return json.loads(body) if body else None

    return fetch, flags.scope(cluster.namespace)


def _say(found: list[Json]) -> None:
    last = None
    for each in found:
        if each["key"] != last:
            last = each["key"]
            say(last)
        if not each["path"]:
            say("  does not exist")
            continue
        say(f"  {each['path']}")
        for side in ("desired", "current"):
            say(f"    {side}: {'(absent)' if each[side] is None else json.dumps(each[side], ensure_ascii=False)}")
