"""Finds workloads in the cluster, as kubectl's arguments name them."""

from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import NamedTuple

from tagwake.errors import BadInput, quoted
from tagwake.indexing.entries import entry_as_stamped
from tagwake.indexing.namespaces import in_namespace
from tagwake.kube.client import ApiError, Cluster
from tagwake.kube.discovery import discover
from tagwake.kube.watch import Scope, pages
from tagwake.model.base import replace
from tagwake.model.config import IndexerConfig
from tagwake.model.entry import Asked, Entry, WorkloadId
from tagwake.model.kinds import Kind, Resource, parse_resource
from tagwake.model.names import FOLLOW, TRIGGERS
from tagwake.model.rollout import NO_NAMESPACE_RULES, NamespaceRules
from tagwake.model.workload import Workload, workload_model
from tagwake_cli.flags import KubeFlags
from tagwake_cli.inputs.namespaces import rules_by_namespace
from tagwake_cli.render.terminal import warn

ModelFor = Callable[[str], type[Workload]]  # by where a kind keeps its pod spec


class Found(NamedTuple):
    """A workload's entry, and the object that it was read from."""

    entry: Entry
    live: Workload


def connect(flags: KubeFlags) -> AbstractAsyncContextManager[Cluster]:
    return Cluster.connect(flags.kubeconfig, flags.context)


def kind_and_name(words: Sequence[str]) -> tuple[str, str]:
    alias, _, name = "/".join(words).partition("/")
    if not (alias and name) or "/" in name:
        raise BadInput(f"{quoted(' '.join(words))} is not one KIND/NAME, such as deploy/web")
    return alias, name


async def named_kind(cluster: Cluster, alias: str, resources: Sequence[Resource]) -> Kind:
    wanted = parse_resource(alias)
    return await discover(cluster, next((each for each in resources if each.name == wanted.name), wanted))


async def named_workload(
    cluster: Cluster,
    words: Sequence[str],
    namespace: str,
    resources: Sequence[Resource],
    config: IndexerConfig,
    model: ModelFor = workload_model,
) -> Found:
    alias, name = kind_and_name(words)
    kind = await named_kind(cluster, alias, resources)
    if (found := await read_workload_by_id(cluster, WorkloadId(kind, namespace, name), config, model=model)) is None:
        raise BadInput(f"there is no {alias}/{name} in the namespace {namespace}")
    return (await _in_namespaces(cluster, [found]))[0]


async def read_workload_by_id(
    cluster: Cluster,
    workload: WorkloadId,
    config: IndexerConfig,
    namespace: NamespaceRules = NO_NAMESPACE_RULES,
    model: ModelFor = workload_model,
) -> Found | None:
    """For a workload that follows nothing, an entry without a uid that says so."""
    if (body := await cluster.find(workload.path)) is None:
        return None
    live = model(workload.kind.pod_spec).model_validate_json(body)
    nothing = Asked(problems=(f"it follows no tag: it has no rule in {FOLLOW} or {TRIGGERS}",))
    entry = entry_as_stamped(workload.kind, live, config) or Entry(replace(workload, uid=""), nothing)
    return Found(in_namespace(entry, namespace), live)


async def listed_workloads(
    cluster: Cluster,
    namespace: str,
    resources: Sequence[Resource],
    config: IndexerConfig,
    labels: str = "",
    model: ModelFor = workload_model,
) -> tuple[list[Found], bool]:
    """Those that ask for something, and whether every kind could be listed."""
    found, failures = [], []
    for resource in resources:
        try:
            kind = await discover(cluster, resource)
            query = Scope(resource, labels=labels).selector
            async for page, _ in pages(cluster, kind.path(namespace), model(kind.pod_spec), query):
                found += [Found(entry, live) for live in page if (entry := entry_as_stamped(kind, live, config))]
        except ApiError as error:
            failures.append(error)
    check_kinds(failures, len(resources), labels)
    found.sort(key=lambda each: (each.entry.workload.namespace, each.entry.key))
    return await _in_namespaces(cluster, found), not failures


def check_kinds(failures: Sequence[ApiError], kinds: int, labels: str = "") -> None:
    """One that cannot be listed is a warning, unless none can."""
    if labels and (refusal := next((each for each in failures if each.status == 400), None)):
        raise BadInput(f"-l: {quoted(labels)} is not a label selector, such as team=shop,tier!=db: {refusal}")
    if len(failures) == kinds:
        raise failures[0]
    for failure in failures:
        warn(f"warning: a kind is left out: {failure}")


async def _in_namespaces(cluster: Cluster, found: Sequence[Found]) -> list[Found]:
    rules = await rules_by_namespace(cluster, (entry.workload.namespace for entry, _ in found if entry.triggers))
    return [Found(in_namespace(e, rules.get(e.workload.namespace, NO_NAMESPACE_RULES)), live) for e, live in found]
