"""`tagwake unfollow`."""

import shlex
from collections.abc import Sequence
from typing import Annotated, Literal

import click

from tagwake.actions import unfollow as actions
from tagwake.errors import BadInput
from tagwake.model.names import TRIGGERS
from tagwake.model.workload import Json
from tagwake_cli.acting import ActionFlags, conclude, printing_runner
from tagwake_cli.command import command, option
from tagwake_cli.flags import KubeFlags, ResourceFlags, SelectorFlags, WorkloadFlags
from tagwake_cli.render.terminal import warn


class UnfollowFlags(ActionFlags, SelectorFlags, ResourceFlags, KubeFlags, WorkloadFlags):
    """The flags of `tagwake unfollow`."""

    namespace: Annotated[
        str | None, option("-n", help="The workload's namespace. By itself, every workload in this one.")
    ] = None
    all_namespaces: Annotated[bool, option("-A", is_flag=True, help="Every workload in every namespace.")] = False
    openshift_triggers: Annotated[
        Literal["remove", "keep"] | None,
        option(type=click.Choice(["remove", "keep"]), help=f"What to do with {TRIGGERS}, where there is one."),
    ] = None

    def check_target(self) -> None:
        if self.namespace == "":
            raise BadInput("-n is empty; name a namespace, or leave the flag out")
        if self.selector is not None and (self.workload or not self.selector.strip()):
            raise BadInput("-l takes labels, and no names beside them: tagwake unfollow -n shop -l team=web")
        if bool(self.workload or self.namespace) == self.all_namespaces:
            raise BadInput(
                "name workloads, one namespace or all: tagwake unfollow deploy/web, tagwake unfollow -n shop, or "
                "tagwake unfollow -A; add --dry-run to see what would be removed"
            )


@command(UnfollowFlags)
async def unfollow(flags: UnfollowFlags) -> int:
    """Remove tagwake's annotations, labels and field ownership. No pod restarts.

    Each image stays pinned to its digest, and Helm or kubectl can then change it without a conflict. Pauses and
    rejections are forgotten. A Namespace keeps its own rules and freeze.

    \b
    Examples:
      tagwake unfollow deploy/web -n shop
      tagwake unfollow -n shop --dry-run
      tagwake unfollow -A --resource rollouts.argoproj.io
    """
    flags.check_target()
    order = actions.UnfollowOrder(
        workload=flags.workload,
        labels=flags.selector or "",
        namespace=flags.namespace or "",
        resources=flags.resources,
        openshift_triggers=flags.openshift_triggers,
    )
    async with flags.connect() as cluster:
        results = await actions.unfollow(printing_runner(cluster, flags), order)
    code = conclude(results, cluster, flags, _as_json, if_none="no workload has anything of tagwake's")
    for namespace, keys in results.kept_by_namespace.items():
        _say_what_stays(namespace, keys, cluster.context)
    return code


def _as_json(result: actions.Unfollowed, dry_run: bool) -> Json:
    removed = {
        "annotations": result.removed.annotations,
        "labels": result.removed.labels,
        "managers": result.removed.managers,
        "replicaSets": result.replica_sets,
    }
    return {"removed": removed, "dryRun": dry_run, "advice": result.advice, "warnings": result.warnings}


def _say_what_stays(namespace: str, keys: Sequence[str], context: str | None) -> None:
    words = ["kubectl", "annotate", "namespace", namespace, *(f"{key}-" for key in keys)]
    way = shlex.join([*words, "--context", context] if context else words)
    warn(f"note: namespace/{namespace} keeps {', '.join(keys)}; once nothing there follows a tag, run: {way}")
