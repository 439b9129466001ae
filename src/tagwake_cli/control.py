"""`tagwake pause`, `resume` and `rollback`. They need only the Kubernetes API, so they work while tagwake is down."""

import asyncio

from tagwake.errors import BadInput, TagwakeError
from tagwake.kube.client import ApiError, Cluster
from tagwake.model.entry import Entry
from tagwake.model.names import PAUSE_LABEL
from tagwake.model.reference import parse_reference
from tagwake.model.workload import Json
from tagwake.rules.patching.rollback import chosen_images, following, previous_images, rollback_patch
from tagwake_cli.flags import Flags, site
from tagwake_cli.inputs.workloads import connect, listed_entries, named_entry
from tagwake_cli.output.terminal import say, say_json, warn

_MANAGER = "tagwake-cli"
_AT_ONCE = 16


async def control(verb: str, flags: Flags) -> int:
    if bool(flags["workload"]) == bool(flags["image"]):
        raise BadInput(f"name either a workload or an image: tagwake {verb} deploy/web, or tagwake {verb} --image REF")
    async with connect(flags) as cluster:
        entries, complete = await _targets(cluster, flags)
        slots = asyncio.Semaphore(_AT_ONCE)

        async def act(entry: Entry) -> Json:
            try:
                async with slots:
                    done = await (
                        _roll_back(cluster, entry, flags) if verb == "rollback" else _label(cluster, entry, verb)
                    )
            except TagwakeError as error:
                warn(f"error: {entry.kind.short(entry.name)} in {entry.namespace}: {error}")
                return {"key": entry.key, "error": str(error)}
            if flags["output"] == "text":
                say(f"{entry.kind.short(entry.name)} in {entry.namespace} {_as_text(entry, done)}")
            return {"key": entry.key, **done}

        results = await asyncio.gather(*map(act, entries))
    if flags["output"] == "json":
        say_json(results)
    return 0 if complete and not any("error" in result for result in results) else 2


async def _targets(cluster: Cluster, flags: Flags) -> tuple[list[Entry], bool]:
    if flags["workload"]:
        return [await named_entry(cluster, flags["workload"], flags, site(flags))], True
    parse_reference(flags["image"])
    entries, complete = await listed_entries(cluster, flags["namespace"] or "", flags, site(flags))
    if not (followers := [entry for entry in entries if not entry.ignored and following(entry, flags["image"])]):
        raise BadInput(f"no workload follows {flags['image']}; see the sources in: tagwake status -A")
    return followers, complete


async def _label(cluster: Cluster, entry: Entry, verb: str) -> Json:
    body = {"metadata": {"labels": {PAUSE_LABEL: "true" if verb == "pause" else None}}}
    await cluster.call(
        "PATCH", entry.path, {"fieldManager": _MANAGER}, body, {"Content-Type": "application/merge-patch+json"}
    )
    return {"paused": verb == "pause"}


async def _roll_back(cluster: Cluster, entry: Entry, flags: Flags) -> Json:
    if entry.ignored or not entry.triggers:
        raise BadInput(entry.ignored or "; ".join(entry.problems) or "it has no followed container")
    triggers = following(entry, flags["image"]) if flags["image"] else entry.triggers
    images = chosen_images(triggers, flags["to"]) if flags["to"] else previous_images(entry, triggers)
    try:
        await cluster.patch(entry.path, rollback_patch(entry, images), _MANAGER)
    except ApiError as error:
        # Not retried: if a new image has just arrived, "previous" is now the very one to get away from.
        if error.status == 422:
            raise TagwakeError(
                f"nothing was written; if it has just changed, look and run this again ({error})"
            ) from None
        raise
    return {"paused": True, "images": {container.label: image for container, image in images.items()}}


def _as_text(entry: Entry, done: Json) -> str:
    if "images" not in done:
        return "paused" if done["paused"] else "resumed"
    images = ", ".join(f"{name}={image}" for name, image in done["images"].items())
    return f"rolled back to {images} and paused; to follow again: {entry.command('resume')}"
