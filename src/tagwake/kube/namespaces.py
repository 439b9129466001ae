"""Reads a Namespace."""

from tagwake.kube.client import Cluster
from tagwake.model.kinds import Kind
from tagwake.model.workload import Metadata, Object

NAMESPACES = Kind("namespaces", "v1", "Namespace")


async def read_namespace(cluster: Cluster, name: str) -> Metadata | None:
    """Return a Namespace's metadata, or None. It uses a get, which unlike a list a Role in that namespace can grant."""
    body = await cluster.find(NAMESPACES.path(name=name))
    return None if body is None else Object.model_validate_json(body).metadata
