"""Reads and deletes pods, and checks their nodes."""

from collections.abc import Callable, Iterable

from tagwake.kube.client import ApiError, Cluster
from tagwake.kube.lists import pages
from tagwake.model.health import PodId
from tagwake.model.kinds import Kind
from tagwake.model.pod import PODS, Node, Pod

_NODES = Kind("nodes", "v1", "Node")
_MAX_NODES = 20


async def list_pods(cluster: Cluster, namespace: str, labels: str = "") -> list[Pod]:
    """Return a namespace's pods that match the label selector `labels`."""
    return [
        pod async for page, _ in pages(cluster, PODS.path(namespace), Pod, {"labelSelector": labels}) for pod in page
    ]


async def delete_pod(cluster: Cluster, namespace: str, pod: PodId) -> bool:
    """Delete the pod with this uid. Return False if it has gone already, or another has its name."""
    try:
        await cluster.call("DELETE", PODS.path(namespace, pod.name), body={"preconditions": {"uid": pod.uid}})
    except ApiError as error:
        if error.status not in (404, 409):
            raise
        return False
    return True


async def lost_nodes(
    cluster: Cluster, pods: Iterable[Pod], refused: Callable[[ApiError], None] | None = None
) -> set[str]:
    """Return the nodes that are NotReady or gone, among those of the pods that are not ready.

    Where reading nodes is forbidden, none is found and `refused` is called.
    """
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
