"""Carries out a command's orders, a few workloads at once. One that fails does not stop the others."""

import asyncio
import shlex
from collections.abc import Awaitable, Callable, Sequence
from typing import Annotated

from msgspec.structs import asdict

from tagwake.delivery.sender import Conflict, Sender
from tagwake.errors import BadInput, TagwakeError
from tagwake.kube.client import DRY_RUN, Cluster
from tagwake.model.base import replace
from tagwake.model.entry import Entry
from tagwake.model.names import COMMAND_MANAGER, PAUSE_LABEL
from tagwake.model.workload import Json
from tagwake.rules.releases.edit import Edit
from tagwake.runtime.clock import SYSTEM_CLOCK
from tagwake.status.reading.workloads import Found, WorkloadReader
from tagwake.status.wording import name_of
from tagwake_cli.command import option
from tagwake_cli.flags import ConfigFlags, OutputFlags, ScopeFlags, WorkloadFlags
from tagwake_cli.render.terminal import say, say_json, say_warning, warn
from tagwake_cli.writing.order import Order, before_and_after, differences
from tagwake_cli.writing.stuck_pods import delete_stuck_pods
from tagwake_cli.writing.trail import Trail

AT_ONCE = 16
_ATTEMPTS = 4

Plan = Callable[[Found], Awaitable[Order]]


async def merge(cluster: Cluster, path: str, body: Json, *, dry_run: bool, form: str = "merge-patch+json") -> bytes:
    """Sends a patch that looks like the object, and gives the object that results."""
    query = {"fieldManager": COMMAND_MANAGER} | (DRY_RUN if dry_run else {})
    return await cluster.call("PATCH", path, query, body, {"Content-Type": f"application/{form}"})


class WriteFlags(OutputFlags, ConfigFlags, ScopeFlags, WorkloadFlags):
    """What every command that writes to workloads has."""

    image: Annotated[
        str | None,
        option(metavar="REF", help="Every follower of this repository or tag, in all namespaces unless -n."),
    ] = None
    dry_run: Annotated[bool, option(is_flag=True, help="Let the API server check it, and change nothing.")] = False

    def check_target(self, verb: str) -> None:
        if self.namespace == "":  # from a script's unset variable, it would mean every namespace
            raise BadInput("-n is empty; name a namespace, or leave the flag out")
        if bool(self.workload) == bool(self.image):
            raise BadInput(
                f"name either a workload or an image: tagwake {verb} deploy/web, or tagwake {verb} --image REF"
            )


class Writer:
    """One run of one command."""

    def __init__(self, cluster: Cluster, flags: WriteFlags, verb: str) -> None:
        self.cluster, self._flags, self._verb = cluster, flags, verb
        self._code = 0
        self._trail = Trail(cluster)
        self._sender = Sender(cluster, SYSTEM_CLOCK, COMMAND_MANAGER, dry_run=flags.dry_run)

    def command(self, entry: Entry, verb: str) -> str:
        """To copy and run, also after a change of context."""
        context = self.cluster.context
        return entry.workload.command(verb) + (f" --context {shlex.quote(context)}" if context else "")

    async def targets(self, follows: Callable[[Entry], object], verb: str = "follows") -> list[Found]:
        """The workload that is named or, with `--image`, those for which `follows` holds."""
        cluster, flags = self.cluster, self._flags
        reader = WorkloadReader(cluster, flags.resources, flags.config, say_warning)
        if not flags.image:
            namespace = flags.namespace or cluster.namespace
            return [await reader.named(flags.workload, namespace)]
        listed, complete = await reader.listed(flags.namespace or "")
        self._code = 0 if complete else 2
        followers = [each for each in listed if not each.entry.observed.ignored and follows(each.entry)]
        if not followers:
            where = f" in the namespace {flags.namespace}" if flags.namespace else ""
            raise BadInput(f"no workload{where} {verb} {flags.image}; see the sources in: tagwake status -A")
        return followers

    async def carry_out(self, targets: Sequence[Found], plan: Plan, *, names_digest: bool = False) -> int:
        """Gives the exit code. With `names_digest`, the plan means the same whatever images a workload has by now."""
        slots = asyncio.Semaphore(AT_ONCE)

        async def act(found: Found) -> Json:
            result: Json = {"key": found.entry.key, "context": self.cluster.context}
            try:
                async with slots:
                    found, order = await self._write(found, plan, names_digest)
                    if order.leaves:
                        done = await delete_stuck_pods(
                            self.cluster, found, order.leaves, self._flags.config, dry_run=self._flags.dry_run
                        )
                        order = replace(order, advice=(*done, *order.advice))
                    return result | await self._report(found, order)
            except TagwakeError as error:
                warn(f"error: {name_of(found.id)}: {error}")
                self._code = 2
                return result | {"error": str(error)}

        results = await asyncio.gather(*map(act, targets))
        if self._flags.output == "json":
            say_json(results)
        return self._code

    async def _write(self, found: Found, plan: Plan, names_digest: bool) -> tuple[Found, Order]:
        for _ in range(_ATTEMPTS):
            order = await plan(found)
            if (conflict := await self._send(found, order)) is None:
                return found, order
            # If a new image has just arrived, "previous" is now the very one to get away from.
            if conflict.entry is None or not (names_digest or conflict.entry.has_images_of(found.entry)):
                break
            found = Found(conflict.entry, conflict.live)
        raise TagwakeError("nothing was written, as it has just changed; look, and run this again")

    async def _send(self, found: Found, order: Order) -> Conflict | None:
        if order.edit is None:
            labels = {PAUSE_LABEL: "true" if order.paused else None}
            await self._patch_metadata(found, {"metadata": {"labels": labels}}, "merge-patch+json")
        elif order.edit != Edit():
            sent = await self._sender.send(found.entry, order.edit)
            if isinstance(sent, Conflict):
                return sent
            if sent.refusal:
                say_warning(f"{name_of(found.id)}: its overrides are left as they were: {sent.refusal}")
        if order.paused and (found.live.metadata.labels or {}).get(PAUSE_LABEL) == "true":
            await self._share_the_pause(found)
        return None

    async def _share_the_pause(self, found: Found) -> None:
        """Flux removes a label that only kubectl owns, and a patch that changes nothing takes no ownership."""
        workload = found.entry.workload
        metadata = {"name": workload.name, "uid": found.live.metadata.uid, "labels": {PAUSE_LABEL: "true"}}
        body = {"apiVersion": workload.kind.api_version, "kind": workload.kind.name, "metadata": metadata}
        await self._patch_metadata(found, body, "apply-patch+yaml")

    async def _patch_metadata(self, found: Found, body: Json, form: str) -> None:
        await merge(self.cluster, found.entry.workload.path, body, dry_run=self._flags.dry_run, form=form)

    async def _report(self, found: Found, order: Order) -> Json:
        name, dry_run = name_of(found.id), self._flags.dry_run
        before, after = before_and_after(found, order)
        changes = list(differences(before, after))
        if self._flags.output == "text":
            say(f"{'dry run: ' if dry_run else ''}{name} {order.done} ({self._trail.where})")
            for line in (*(changes or ["it was so already"]), *order.advice):
                say(f"  {line}")
        if order.warning:
            say_warning(f"{name}: {order.warning}")
        if order.is_partial:
            self._code = max(self._code, 1)
        if changes and not dry_run:
            await self._leave_event(found, order, changes)
        shown = {"paused": after.paused, "before": asdict(before), "after": asdict(after), "dryRun": dry_run}
        remarks = {"advice": order.advice, "warning": order.warning}
        return shown | order.json | {name: remark for name, remark in remarks.items() if remark}

    async def _leave_event(self, found: Found, order: Order, changes: Sequence[str]) -> None:
        workload = replace(found.entry.workload, uid=found.live.metadata.uid)
        note = f"tagwake {self._verb}: {order.done}. {'; '.join(changes)}"
        await self._trail.leave_event(workload, order.event, note)
