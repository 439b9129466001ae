"""The copies of a Deployment's annotations on its ReplicaSets, which `kubectl rollout undo` would put back."""

from collections.abc import Mapping, Sequence

from tagwake.actions.removal import own_keys
from tagwake.kube.client import ApiError, Cluster
from tagwake.kube.watch import pages
from tagwake.model.revision import REPLICA_SETS
from tagwake.model.workload import Metadata, Object
from tagwake_cli.writing.writer import merge

DEPLOYMENTS = "deployments.apps"


async def find_copies(cluster: Cluster, namespace: str, *, with_triggers: bool) -> Mapping[str, Sequence[Metadata]]:
    """The ReplicaSets that hold any, by their Deployment's key."""
    found: dict[str, list[Metadata]] = {}
    async for page, _ in pages(cluster, REPLICA_SETS.path(namespace), Object):
        for meta in (each.metadata for each in page):
            owners = (each.name for each in meta.owner_references or () if each.kind == "Deployment")
            if (owner := next(owners, None)) and own_keys(meta.annotations, with_triggers=with_triggers):
                found.setdefault(f"{DEPLOYMENTS}/{meta.namespace}/{owner}", []).append(meta)
    return found


async def remove_copy(cluster: Cluster, copy: Metadata, *, with_triggers: bool, dry_run: bool) -> None:
    annotations = dict.fromkeys(own_keys(copy.annotations, with_triggers=with_triggers))
    path = REPLICA_SETS.path(copy.namespace, copy.name)
    try:
        await merge(cluster, path, {"metadata": {"annotations": annotations}}, dry_run=dry_run)
    except ApiError as error:
        if error.status != 404:  # old ones are deleted as new ones come
            raise
