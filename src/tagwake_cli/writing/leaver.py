"""Takes tagwake off workloads, a few at once. One that fails does not stop the others.

The workloads go first and their ReplicaSets after, since a Deployment's controller copies whatever it still has.
"""

import asyncio
import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, Literal

import click
from tenacity import AsyncRetrying, RetryError, retry_if_exception, stop_after_attempt

from tagwake.actions.removal import WRITTEN_BY_PEOPLE, Removal, consequences, keys_that_return, merge_patch, removal_for
from tagwake.actions.unfollow import Target, read_managed
from tagwake.errors import BadInput, TagwakeError
from tagwake.kube.client import ApiError, Cluster
from tagwake.model.names import TRIGGERS
from tagwake.model.workload import Json, Metadata, Object
from tagwake.rules.events import EventReason
from tagwake.runtime.backoff import wait_backoff
from tagwake.runtime.clock import SYSTEM_CLOCK
from tagwake_cli.command import option
from tagwake_cli.flags import KubeFlags, OutputFlags, ResourceFlags, WorkloadFlags
from tagwake_cli.render.terminal import say, say_json, say_warning, warn
from tagwake_cli.writing.copies import DEPLOYMENTS, find_copies, remove_copy
from tagwake_cli.writing.trail import Trail
from tagwake_cli.writing.writer import AT_ONCE, merge

_ATTEMPTS = 8  # during a rollout, each change of its status costs one


class UnfollowFlags(OutputFlags, ResourceFlags, KubeFlags, WorkloadFlags):
    """The flags of `tagwake unfollow`."""

    namespace: Annotated[
        str | None, option("-n", help="The workload's namespace. By itself, every workload in this one.")
    ] = None
    all_namespaces: Annotated[bool, option("-A", is_flag=True, help="Every workload in every namespace.")] = False
    openshift_triggers: Annotated[
        Literal["remove", "keep"] | None,
        option(type=click.Choice(["remove", "keep"]), help=f"What to do with {TRIGGERS}, where there is one."),
    ] = None
    dry_run: Annotated[bool, option(is_flag=True, help="Let the API server check it, and change nothing.")] = False

    @property
    def with_triggers(self) -> bool:
        return self.openshift_triggers != "keep"

    def check_target(self) -> None:
        if self.namespace == "":
            raise BadInput("-n is empty; name a namespace, or leave the flag out")
        if bool(self.workload or self.namespace) == self.all_namespaces:
            raise BadInput(
                "name one workload, one namespace or all: tagwake unfollow deploy/web, tagwake unfollow -n shop, or "
                "tagwake unfollow -A; add --dry-run to see what would be removed"
            )


@dataclass
class _Left:
    """What has become of one workload."""

    target: Target
    gone: Removal
    error: str | None = None
    replica_sets: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


class Leaver:
    """One run of `unfollow`."""

    def __init__(self, cluster: Cluster, flags: UnfollowFlags) -> None:
        self._cluster, self._flags, self._code = cluster, flags, 0
        self._trail, self._slots = Trail(cluster), asyncio.Semaphore(AT_ONCE)

    def removal_for(self, target: Target) -> Removal:
        return removal_for(target.kind, target.live, target.live.managed, with_triggers=self._flags.with_triggers)

    async def carry_out(self, targets: Sequence[Target], namespace: str) -> int:
        """Gives the exit code. The targets are all in `namespace`, unless that is empty."""
        done = await asyncio.gather(*map(self._leave, targets))
        if deployments := [each for each in done if each.target.kind.resource == DEPLOYMENTS and not each.error]:
            await self._remove_copies(deployments, namespace)
        results = await asyncio.gather(*map(self._report, done))
        if self._flags.output == "json":
            say_json(results)
        elif not results:
            say(f"no workload has anything of tagwake's ({self._trail.where})")
        return 2 if any(each.error for each in done) else self._code

    async def _leave(self, target: Target) -> _Left:
        try:
            async with self._slots:
                return await self._write(target)
        except TagwakeError as error:
            return _Left(target, self.removal_for(target), str(error))

    async def _write(self, target: Target) -> _Left:
        attempts = AsyncRetrying(
            SYSTEM_CLOCK.sleep,
            retry=retry_if_exception(lambda error: isinstance(error, ApiError) and error.status == 409),
            stop=stop_after_attempt(_ATTEMPTS),
            wait=wait_backoff(0.02, 1),
        )
        with contextlib.suppress(RetryError):
            async for attempt in attempts:
                if attempt.retry_state.attempt_number > 1:
                    fresh = await read_managed(self._cluster, target.id)
                    if fresh is None or fresh.id != target.id:
                        break
                    target = fresh
                with attempt:
                    if gone := self.removal_for(target):
                        await self._send(target, gone)
                    return _Left(target, gone)
        raise TagwakeError("nothing was written, as it has just changed; look, and run this again")

    async def _send(self, target: Target, gone: Removal) -> None:
        has_triggers = TRIGGERS in (target.live.metadata.annotations or {})
        if has_triggers and not self._flags.openshift_triggers:
            raise BadInput(
                f"nothing was written, as OpenShift may also read its {TRIGGERS}; add --openshift-triggers remove, "
                "or stop tagwake and add --openshift-triggers keep"
            )
        path, patch = target.id.path, merge_patch(target.live, gone)
        if has_triggers and not self._flags.with_triggers:
            # The webhook puts back the stamp of a workload that still has a trigger, and so shows that tagwake runs.
            tried = Object.model_validate_json(await merge(self._cluster, path, patch, dry_run=True))
            if gone.annotations.keys() & (tried.metadata.annotations or {}).keys():
                raise BadInput(f"nothing was written, as tagwake's webhook still serves its {TRIGGERS}; stop tagwake")
        await merge(self._cluster, path, patch, dry_run=self._flags.dry_run)

    async def _remove_copies(self, deployments: Sequence[_Left], namespace: str) -> None:
        try:
            copies = await find_copies(self._cluster, namespace, with_triggers=self._flags.with_triggers)
        except TagwakeError as error:
            for each in deployments:
                self._copy_stays(each, "its ReplicaSets", error)
        else:
            pairs = ((each, copy) for each in deployments for copy in copies.get(each.target.id.key, ()))
            await asyncio.gather(*(self._remove_copy(each, copy) for each, copy in pairs))

    async def _remove_copy(self, left: _Left, copy: Metadata) -> None:
        flags = self._flags
        try:
            if TRIGGERS in (copy.annotations or {}) and not flags.openshift_triggers:
                raise BadInput(f"it has {TRIGGERS}; add --openshift-triggers remove or keep")
            async with self._slots:
                await remove_copy(self._cluster, copy, with_triggers=flags.with_triggers, dry_run=flags.dry_run)
            left.replica_sets.append(copy.name)
        except TagwakeError as error:
            self._copy_stays(left, f"rs/{copy.name}", error)

    def _copy_stays(self, left: _Left, where: str, error: TagwakeError) -> None:
        self._code = 1
        left.warnings.append(f"kubectl rollout undo may bring tagwake's annotations back from {where}: {error}")

    async def _report(self, left: _Left) -> Json:
        kind, live = left.target
        workload, gone, dry_run = left.target.id, left.gone, self._flags.dry_run
        name = f"{workload.short} in {workload.namespace}"
        result: Json = {"key": workload.key, "context": self._cluster.context}
        if left.error:
            warn(f"error: {name}: {left.error}")
            return result | {"error": left.error}
        changes, advice = _changes(left), list(consequences(kind, live, live.managed, gone))
        warnings = [
            f"the next apply by {manager} brings back {', '.join(keys)}; remove that from the chart or manifest"
            for manager, keys in keys_that_return(live.managed, gone).items()
        ] + left.warnings
        if self._flags.output == "text":
            say(f"{'dry run: ' if dry_run else ''}{name} unfollowed ({self._trail.where})")
            for line in (*(changes or ["it was so already"]), *advice):
                say(f"  {line}")
        for warning in warnings:
            say_warning(f"{name}: {warning}")
        if changes and not dry_run:
            async with self._slots:
                note = f"tagwake unfollow: {'; '.join(changes)}"
                await self._trail.leave_event(workload, EventReason.UNFOLLOWED, note)
        removed = {"annotations": gone.annotations, "labels": gone.labels, "managers": gone.managers}
        shown = {"removed": removed | {"replicaSets": sorted(left.replica_sets)}, "dryRun": dry_run}
        return result | shown | {"advice": advice, "warnings": warnings}


def _changes(left: _Left) -> list[str]:
    """What people wrote is shown in full, since nothing else keeps it."""

    def keys(present: Json) -> list[str]:
        return [f"{key}={text!r}" if key in WRITTEN_BY_PEOPLE else key for key, text in present.items()]

    parts = {
        "annotations": keys(dict(left.gone.annotations)),
        "labels": keys(dict(left.gone.labels)),
        "field ownership": left.gone.managers,
        "copies on ReplicaSets": sorted(left.replica_sets),
    }
    return [f"removed {title}: {', '.join(items)}" for title, items in parts.items() if items]
