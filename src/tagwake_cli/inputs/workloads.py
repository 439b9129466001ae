"""Finds workloads in the cluster, as kubectl's arguments name them."""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager

from tagwake.errors import BadInput, quoted
from tagwake.kube.client import ApiError, Cluster
from tagwake.kube.discovery import discover
from tagwake.kube.watch import pages
from tagwake.model.entry import Asked, Entry, WorkloadId
from tagwake.model.kinds import Resource, parse_resource
from tagwake.model.names import FOLLOW, TRIGGERS
from tagwake.model.site import Site
from tagwake.model.workload import workload_model
from tagwake.rules.indexing.entries import entry_as_stamped
from tagwake_cli.flags import KubeFlags
from tagwake_cli.output.terminal import warn


def connect(flags: KubeFlags) -> AbstractAsyncContextManager[Cluster]:
    return Cluster.connect(flags.kubeconfig, flags.context)


async def named_entry(
    cluster: Cluster, words: Sequence[str], namespace: str, resources: Sequence[Resource], site: Site
) -> Entry:
    """For a workload that follows nothing, an entry without a uid that says so."""
    text = "/".join(words)
    alias, _, name = text.partition("/")
    if not (alias and name) or "/" in name:
        raise BadInput(f"{quoted(' '.join(words))} is not one KIND/NAME, such as deploy/web")
    wanted = parse_resource(alias)
    kind = await discover(cluster, next((each for each in resources if each.name == wanted.name), wanted))
    if (found := await cluster.find(kind.path(namespace, name))) is None:
        raise BadInput(f"there is no {text} in the namespace {namespace}")
    entry = entry_as_stamped(kind, workload_model(kind.pod_spec).model_validate_json(found), site)
    nothing = f"it follows no tag: it has no rule in {FOLLOW} or {TRIGGERS}"
    return entry or Entry(WorkloadId(kind, namespace, name), Asked(problems=(nothing,)))


async def listed_entries(
    cluster: Cluster, namespace: str, resources: Sequence[Resource], site: Site
) -> tuple[list[Entry], bool]:
    """The entries, and whether every kind could be listed."""
    entries, failures = [], []
    for resource in resources:
        try:
            kind = await discover(cluster, resource)
            async for page, _ in pages(cluster, kind.path(namespace), workload_model(kind.pod_spec)):
                entries += [entry for workload in page if (entry := entry_as_stamped(kind, workload, site))]
        except ApiError as error:
            failures.append(error)
    if len(failures) == len(resources):
        raise failures[0]
    for failure in failures:
        warn(f"warning: a kind is left out: {failure}")
    return sorted(entries, key=lambda entry: (entry.workload.namespace, entry.key)), not failures
