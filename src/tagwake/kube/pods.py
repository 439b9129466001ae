"""Reads a workload's pods, and asks after their nodes."""

from collections.abc import Callable, Iterable

from tagwake.kube.client import ApiError, Cluster
from tagwake.kube.watch import pages
from tagwake.model.kinds import Kind
from tagwake.model.pod import PODS, Node, Pod
from tagwake.model.status import LabelSelector

_NODES = Kind("nodes", "v1", "Node")
_MAX_NODES = 20


async def list_pods(cluster: Cluster, namespace: str, selector: LabelSelector | None = None) -> list[Pod]:
    """The selector only narrows the list: its expressions are left to the caller."""
    labels = (selector.match_labels or {}) if selector else {}
    query = {"labelSelector": ",".join(f"{key}={value}" for key, value in labels.items())}
    return [pod async for page, _ in pages(cluster, PODS.path(namespace), Pod, query) for pod in page]


async def lost_nodes(
    cluster: Cluster, pods: Iterable[Pod], refused: Callable[[ApiError], None] | None = None
) -> set[str]:
    """Of the nodes of the pods that are not ready, those that are NotReady or gone. None, where that is forbidden."""
    names = sorted({pod.spec.node_name for pod in pods if pod.spec.node_name and not pod.is_ready})
    lost = set()
    for name in names[:_MAX_NODES]:
        try:
            found = await cluster.find(_NODES.path(name=name))
        except ApiError as error:
            if error.status != 403:
                raise
            if refused:
                refused(error)
            break
        if not (found and Node.model_validate_json(found).is_ready):
            lost.add(name)
    return lost
