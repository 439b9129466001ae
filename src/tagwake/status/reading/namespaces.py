"""Reads Namespaces, and their default rules and freezes."""

from collections.abc import Iterable, Iterator

from tagwake.indexing.namespaces import namespace_rules
from tagwake.kube.client import ApiError, Cluster
from tagwake.kube.lists import pages
from tagwake.kube.namespaces import NAMESPACES, read_namespace
from tagwake.model.rollout import NO_NAMESPACE_RULES, NamespaceRules
from tagwake.model.workload import Metadata, Object
from tagwake.status.reading import OnWarning

_WORTH_A_LIST = 4  # names; for fewer, each is read by itself


async def rules_by_namespace(
    cluster: Cluster, names: Iterable[str], on_warning: OnWarning | None
) -> dict[str, NamespaceRules]:
    """Return the rules of each named Namespace. One that is missing, or may not be read, has none."""
    rules = dict.fromkeys(names, NO_NAMESPACE_RULES)
    found, refused = await _read(cluster, sorted(filter(None, rules)))
    found = [each for each in found if each.name in rules]  # a list has all the others too
    if on_warning:
        for warning in _warnings(found, refused):
            on_warning(warning)
    return rules | {each.name: namespace_rules(each) for each in found}


async def list_namespaces(cluster: Cluster, labels: str = "") -> list[Metadata]:
    query = {"labelSelector": labels} if labels else {}
    return [each.metadata async for page, _ in pages(cluster, NAMESPACES.path(), Object, query) for each in page]


def _warnings(found: list[Metadata], refused: list[str]) -> Iterator[str]:
    if refused:
        more = f" and {len(refused) - 1} more" if len(refused) > 1 else ""
        yield f"you may not get the Namespace {refused[0]}{more}, so any rules or freeze there are left out"
    for each in found:
        if misspelt := namespace_rules(each).misspelt:
            yield f"namespace/{each.name}: {misspelt}"


async def _read(cluster: Cluster, names: list[str]) -> tuple[list[Metadata], list[str]]:
    """Return the Namespaces that could be read, and the names of those that were forbidden."""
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
