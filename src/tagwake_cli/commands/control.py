"""`tagwake pause`, `resume` and `rollback`. They need only the Kubernetes API, so they work while tagwake is down."""

import asyncio
import shlex
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Annotated

from tagwake.errors import BadInput, TagwakeError
from tagwake.kube.client import ApiError, Cluster
from tagwake.model.entry import Entry
from tagwake.model.names import PAUSE_LABEL
from tagwake.model.reference import parse_reference
from tagwake.model.workload import Json
from tagwake.rules.patching.rollback import chosen_images, following, previous_images, rollback_patch
from tagwake_cli.command import command, option
from tagwake_cli.flags import OutputFlags, ScopeFlags, SiteFlags, WorkloadFlags
from tagwake_cli.inputs.workloads import connect, listed_entries, named_entry
from tagwake_cli.output.terminal import say, say_json, warn

_MANAGER = "tagwake-cli"
_AT_ONCE = 16


class ControlFlags(SiteFlags, OutputFlags, ScopeFlags, WorkloadFlags):
    """The flags of `tagwake pause` and `resume`."""

    image: Annotated[
        str | None,
        option(metavar="REF", help="Every follower of this repository or tag, in all namespaces unless -n."),
    ] = None


class RollbackFlags(ControlFlags):
    """The flags of `tagwake rollback`."""

    to: Annotated[str | None, option(metavar="IMAGE", help="This image or digest, instead of the previous one.")] = None


@dataclass(frozen=True)
class _Done:
    text: str
    json: Json


@command(ControlFlags)
async def pause(flags: ControlFlags) -> int:
    """Stop changing a workload's images.

    \b
    Examples:
      tagwake pause deploy/web -n shop
      tagwake pause --image ghcr.io/acme/base:stable
    """
    return await _for_each("pause", flags, partial(_label, paused=True))


@command(ControlFlags)
async def resume(flags: ControlFlags) -> int:
    """Follow tags again. The workload gets each tag's newest image.

    \b
    Examples:
      tagwake resume deploy/web -n shop
    """
    return await _for_each("resume", flags, partial(_label, paused=False))


@command(RollbackFlags)
async def rollback(flags: RollbackFlags) -> int:
    """Restore the previous digest and pause, in one patch.

    \b
    Examples:
      tagwake rollback deploy/web -n shop
      tagwake rollback --image ghcr.io/acme/web:prod --to ghcr.io/acme/web@sha256:...
    """
    return await _for_each("rollback", flags, partial(_roll_back, flags=flags))


async def _for_each(verb: str, flags: ControlFlags, change: Callable[[Cluster, Entry], Awaitable[_Done]]) -> int:
    if bool(flags.workload) == bool(flags.image):
        raise BadInput(f"name either a workload or an image: tagwake {verb} deploy/web, or tagwake {verb} --image REF")
    async with connect(flags) as cluster:
        entries, complete = await _targets(cluster, flags)
        slots = asyncio.Semaphore(_AT_ONCE)

        async def act(entry: Entry) -> Json:
            name = f"{entry.workload.short} in {entry.workload.namespace}"
            try:
                async with slots:
                    done = await change(cluster, entry)
            except TagwakeError as error:
                warn(f"error: {name}: {error}")
                return {"key": entry.key, "context": cluster.context, "error": str(error)}
            if flags.output == "text":
                say(f"{name} {done.text}")
            return {"key": entry.key, "context": cluster.context, **done.json}

        results = await asyncio.gather(*map(act, entries))
    if flags.output == "json":
        say_json(results)
    return 0 if complete and not any("error" in result for result in results) else 2


async def _targets(cluster: Cluster, flags: ControlFlags) -> tuple[list[Entry], bool]:
    if not flags.image:
        namespace = flags.namespace or cluster.namespace
        return [await named_entry(cluster, flags.workload, namespace, flags.resources, flags.site)], True
    parse_reference(flags.image)
    entries, complete = await listed_entries(cluster, flags.namespace or "", flags.resources, flags.site)
    followers = [entry for entry in entries if not entry.observed.ignored and following(entry, flags.image)]
    if not followers:
        raise BadInput(f"no workload follows {flags.image}; see the sources in: tagwake status -A")
    return followers, complete


async def _label(cluster: Cluster, entry: Entry, *, paused: bool) -> _Done:
    body = {"metadata": {"labels": {PAUSE_LABEL: "true" if paused else None}}}
    headers = {"Content-Type": "application/merge-patch+json"}
    await cluster.call("PATCH", entry.workload.path, {"fieldManager": _MANAGER}, body, headers)
    where = f"context {cluster.context}" if cluster.context else "this pod's cluster"
    return _Done(f"{'paused' if paused else 'resumed'} ({where})", {"paused": paused})


async def _roll_back(cluster: Cluster, entry: Entry, *, flags: RollbackFlags) -> _Done:
    if entry.observed.ignored or not entry.triggers:
        raise BadInput(entry.observed.ignored or "; ".join(entry.asked.problems) or "it has no followed container")
    triggers = following(entry, flags.image) if flags.image else entry.triggers
    images = chosen_images(entry, triggers, flags.to) if flags.to else previous_images(entry, triggers)
    try:
        await cluster.patch(entry.workload.path, rollback_patch(entry, images), _MANAGER)
    except ApiError as error:
        # Not retried: if a new image has just arrived, "previous" is now the very one to get away from.
        if error.status == 422:
            raise TagwakeError(
                f"nothing was written; if it has just changed, look and run this again ({error})"
            ) from None
        raise
    by_label = {container.label: image for container, image in images.items()}
    listed = ", ".join(f"{label}={image}" for label, image in by_label.items())
    # The line ends in a command to copy, so the context goes in that. It then works after a change of context too.
    context = f" --context {shlex.quote(cluster.context)}" if cluster.context else ""
    text = f"rolled back to {listed} and paused; to follow again: {entry.workload.command('resume')}{context}"
    return _Done(text, {"paused": True, "images": by_label})
