"""Each Namespace's defaults and freeze, for the commands that read the cluster."""

from collections.abc import Iterable

from tagwake.indexing.namespaces import namespace_rules, namespace_warnings
from tagwake.kube.client import ApiError, Cluster
from tagwake.kube.namespaces import NAMESPACES, read_namespace
from tagwake.kube.watch import pages
from tagwake.model.rollout import NO_NAMESPACE_RULES, NamespaceRules
from tagwake.model.workload import Metadata, Object
from tagwake_cli.render.terminal import warn

_WORTH_A_LIST = 4  # names; for fewer, each is read by itself


async def rules_by_namespace(
    cluster: Cluster, names: Iterable[str], *, quiet: bool = False
) -> dict[str, NamespaceRules]:
    """Every name is in the answer. A Namespace that is missing has no rules, nor has one that may not be read."""
    rules = dict.fromkeys(names, NO_NAMESPACE_RULES)
    found, refused = await _read(cluster, sorted(filter(None, rules)))
    found = [each for each in found if each.name in rules]  # a list has all the others too
    if not quiet:
        _warn_of(found, refused)
    return rules | {each.name: namespace_rules(each) for each in found}


async def list_namespaces(cluster: Cluster) -> list[Metadata]:
    return [each.metadata async for page, _ in pages(cluster, NAMESPACES.path(), Object) for each in page]


def _warn_of(found: list[Metadata], refused: list[str]) -> None:
    if refused:
        more = f" and {len(refused) - 1} more" if len(refused) > 1 else ""
        warn(f"warning: you may not get the Namespace {refused[0]}{more}, so any rules or freeze there are left out")
    for each in found:
        for warning in namespace_warnings(each):
            warn(f"warning: namespace/{each.name}: {warning}")


async def _read(cluster: Cluster, names: list[str]) -> tuple[list[Metadata], list[str]]:
    if len(names) >= _WORTH_A_LIST:
        try:
            return await list_namespaces(cluster), []
        except ApiError as error:
            if error.status != 403:
                raise
    found, refused = [], []
    for name in names:
        try:
            if namespace := await read_namespace(cluster, name):
                found.append(namespace)
        except ApiError as error:
            if error.status != 403:
                raise
            refused.append(name)
    return found, refused
