"""`tagwake unfollow`."""

import contextlib
import shlex
from collections.abc import Collection

from tagwake.actions.removal import own_keys
from tagwake.actions.unfollow import Target, list_managed, read_managed
from tagwake.errors import BadInput
from tagwake.kube.client import ApiError, Cluster
from tagwake.kube.discovery import discover
from tagwake.kube.namespaces import read_namespace
from tagwake.model.entry import WorkloadId
from tagwake.model.workload import Metadata
from tagwake.status.reading.namespaces import list_namespaces
from tagwake.status.reading.workloads import check_kinds, kind_and_name, named_kind
from tagwake_cli.command import command
from tagwake_cli.render.terminal import say_warning, warn
from tagwake_cli.writing.copies import find_copies
from tagwake_cli.writing.leaver import Leaver, UnfollowFlags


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
    async with flags.connect() as cluster:
        leaver = Leaver(cluster, flags)
        if flags.workload:
            target = await _named(cluster, flags)
            return await leaver.carry_out([target], target.id.namespace)
        namespaces = await _namespaces(cluster, flags.namespace)
        targets, is_complete = await _listed(cluster, flags, leaver)
        code = await leaver.carry_out(targets, flags.namespace or "")
        for each in namespaces:
            _tell_of_namespace(each, cluster.context)
        return code if is_complete else 2


async def _named(cluster: Cluster, flags: UnfollowFlags) -> Target:
    alias, name = kind_and_name(flags.workload)
    namespace = flags.namespace or cluster.namespace
    kind = await named_kind(cluster, alias, flags.resources)
    if (target := await read_managed(cluster, WorkloadId(kind, namespace, name))) is None:
        raise BadInput(f"there is no {alias}/{name} in the namespace {namespace}")
    return target


async def _listed(cluster: Cluster, flags: UnfollowFlags, leaver: Leaver) -> tuple[list[Target], bool]:
    """Those with anything of tagwake's, if only on a ReplicaSet, and whether every kind could be listed."""
    namespace, targets, failures = flags.namespace or "", [], []
    copied: Collection[str] = ()
    with contextlib.suppress(ApiError):  # it is told with each Deployment
        copied = await find_copies(cluster, namespace, with_triggers=flags.with_triggers)
    for resource in flags.resources:
        try:
            listed = list_managed(cluster, await discover(cluster, resource), namespace)
            targets += [each async for each in listed if leaver.removal_for(each) or each.id.key in copied]
        except ApiError as error:
            failures.append(error)
    check_kinds(failures, len(flags.resources), say_warning)
    return sorted(targets, key=lambda each: (each.id.namespace, each.id.key)), not failures


async def _namespaces(cluster: Cluster, name: str | None) -> list[Metadata]:
    """None of them, for a user who may not read them."""
    try:
        if not name:
            return await list_namespaces(cluster)
        if found := await read_namespace(cluster, name):
            return [found]
    except ApiError as error:
        if error.status == 403:
            return []
        raise
    raise BadInput(f"there is no namespace {name}")


def _tell_of_namespace(namespace: Metadata, context: str | None) -> None:
    """Its rules and freeze stay, since they may still hold a workload that failed, or one of another kind."""
    if keys := own_keys(namespace.annotations):
        words = ["kubectl", "annotate", "namespace", namespace.name, *(f"{key}-" for key in keys)]
        way = shlex.join([*words, "--context", context] if context else words)
        warn(f"note: namespace/{namespace.name} keeps {', '.join(keys)}; once nothing there follows a tag, run: {way}")
