"""Sets or lifts the freeze on Namespaces, a few at once. One that fails does not stop the others."""

import asyncio
from typing import Annotated

from tagwake.annotations.freeze import format_freeze, parse_freeze, written_reason
from tagwake.errors import BadInput, TagwakeError
from tagwake.kube.client import Cluster
from tagwake.kube.namespaces import NAMESPACES, read_namespace
from tagwake.model.entry import WorkloadId
from tagwake.model.names import FREEZE
from tagwake.model.rollout import Freeze
from tagwake.model.workload import Json, Metadata
from tagwake.rules.events import EventReason
from tagwake.rules.reasons import time_in_words
from tagwake.runtime.clock import SYSTEM_CLOCK
from tagwake.status.reading.namespaces import list_namespaces
from tagwake_cli.command import option
from tagwake_cli.flags import KubeFlags, OutputFlags
from tagwake_cli.render.terminal import say, say_json, warn
from tagwake_cli.writing.trail import Trail
from tagwake_cli.writing.writer import AT_ONCE, merge


class FreezerFlags(OutputFlags, KubeFlags):
    """What `freeze` and `unfreeze` both have."""

    namespace: Annotated[str | None, option("-n", help="This namespace.")] = None
    all_namespaces: Annotated[bool, option("-A", is_flag=True, help="Every namespace that exists now.")] = False
    dry_run: Annotated[bool, option(is_flag=True, help="Let the API server check it, and change nothing.")] = False

    def check_target(self, verb: str) -> None:
        if bool(self.namespace) == self.all_namespaces:
            raise BadInput(f"name either one namespace or all: tagwake {verb} -n shop, or tagwake {verb} -A")


class Freezer:
    """One run of `freeze`, or of `unfreeze` if no freeze is wanted."""

    def __init__(self, cluster: Cluster, flags: FreezerFlags, wanted: Freeze | None) -> None:
        self._cluster, self._flags, self._wanted = cluster, flags, wanted
        self._text = format_freeze(wanted) if wanted else None
        self._trail = Trail(cluster)
        self._slots = asyncio.Semaphore(AT_ONCE)

    async def carry_out(self) -> int:
        """Gives the exit code."""
        results = await asyncio.gather(*map(self._act, await self._targets()))
        if self._flags.output == "json":
            say_json(results)
        elif not results:
            say(f"no namespace is frozen ({self._trail.where})")
        return 2 if any("error" in each for each in results) else 0

    async def _targets(self) -> list[Metadata]:
        if not (name := self._flags.namespace):
            listed = await list_namespaces(self._cluster)
            return [each for each in listed if self._wanted or FREEZE in (each.annotations or {})]
        if (found := await read_namespace(self._cluster, name)) is None:
            raise BadInput(f"there is no namespace {name} ({self._trail.where})")
        return [found]

    async def _act(self, namespace: Metadata) -> Json:
        result: Json = {"namespace": namespace.name, "context": self._cluster.context}
        patch = {"metadata": {"annotations": {FREEZE: self._text}}}
        try:
            async with self._slots:
                await merge(self._cluster, NAMESPACES.path(name=namespace.name), patch, dry_run=self._flags.dry_run)
                return result | await self._report(namespace)
        except TagwakeError as error:
            warn(f"error: namespace/{namespace.name}: {error}")
            return result | {"error": str(error)}

    async def _report(self, namespace: Metadata) -> Json:
        before, dry_run = (namespace.annotations or {}).get(FREEZE), self._flags.dry_run
        change = f"{_in_words(before)} -> {_in_words(self._text)}" if before != self._text else None
        if self._flags.output == "text":
            done = "frozen" if self._wanted else "unfrozen"
            say(f"{'dry run: ' if dry_run else ''}namespace/{namespace.name} {done} ({self._trail.where})")
            say(f"  {change or 'it was so already'}")
        if change and not dry_run:
            await self._leave_event(namespace, change)
        return {"before": _as_json(before), "after": _as_json(self._text), "dryRun": dry_run}

    async def _leave_event(self, namespace: Metadata, change: str) -> None:
        """It goes inside the Namespace, where those whom it concerns can read it."""
        verb, reason = ("freeze", EventReason.FROZEN) if self._wanted else ("unfreeze", EventReason.UNFROZEN)
        about = WorkloadId(NAMESPACES, namespace.name, namespace.name, namespace.uid)
        await self._trail.leave_event(about, reason, f"tagwake {verb}: {change}")


def _in_words(text: str | None) -> str:
    if (freeze := parse_freeze(text)) is None:
        return "not frozen"
    if freeze.until and not freeze.holds_at(SYSTEM_CLOCK.now()):
        return f"not frozen since {time_in_words(freeze.until)}"
    end = time_in_words(freeze.until) if freeze.until else "unfreeze"
    return f"frozen until {end}" + (f" ({freeze.reason})" if freeze.reason else "")


def _as_json(text: str | None) -> Json:
    freeze = parse_freeze(text)
    return {
        "frozen": freeze is not None and freeze.holds_at(SYSTEM_CLOCK.now()),
        "until": time_in_words(freeze.until) if freeze and freeze.until else None,
        "reason": written_reason(text) if text else None,
    }
