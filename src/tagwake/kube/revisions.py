"""The images of a workload's earlier revisions, from where `kubectl rollout history` reads them."""

from pydantic import AliasPath, Field

from tagwake.kube.client import ApiError, Cluster
from tagwake.kube.watch import pages
from tagwake.model.entry import WorkloadId
from tagwake.model.kinds import Kind
from tagwake.model.workload import Object, PodSpec

REPLICA_SETS = Kind("replicasets.apps", "apps/v1", "ReplicaSet")
_CONTROLLER_REVISIONS = Kind("controllerrevisions.apps", "apps/v1", "ControllerRevision")
_KEPT_IN = {
    "deployments.apps": REPLICA_SETS,
    "statefulsets.apps": _CONTROLLER_REVISIONS,
    "daemonsets.apps": _CONTROLLER_REVISIONS,
}


class _Revision(Object):
    """A ReplicaSet or a ControllerRevision."""

    revision: int = 0
    own_pod: PodSpec | None = Field(default=None, validation_alias=AliasPath("spec", "template", "spec"))
    # Any controller may keep anything here.
    kept_pod: PodSpec | object = Field(
        default=None, validation_alias=AliasPath("data", "spec", "template", "spec"), union_mode="left_to_right"
    )

    @property
    def number(self) -> int:
        noted = (self.metadata.annotations or {}).get("deployment.kubernetes.io/revision", "")
        return self.revision or (int(noted) if noted.isdecimal() else 0)

    def belongs_to(self, workload: WorkloadId) -> bool:
        owners = self.metadata.owner_references or ()
        return any((owner.kind, owner.name) == (workload.kind.name, workload.name) for owner in owners)

    def images(self) -> dict[str, str]:
        pod = self.own_pod or self.kept_pod
        found = pod.images() if isinstance(pod, PodSpec) else {}
        return {container.label: image for container, image in found.items() if image}


async def revision_images(cluster: Cluster, workload: WorkloadId) -> list[dict[str, str]]:
    """By container, the newest first. Empty for a kind that keeps none, and where they may not be read."""
    if (kind := _KEPT_IN.get(workload.kind.resource)) is None:
        return []
    try:
        listed = pages(cluster, kind.path(workload.namespace), _Revision)
        own = [each async for page, _ in listed for each in page if each.belongs_to(workload)]
    except ApiError as error:
        if error.status == 403:
            return []
        raise
    return [each.images() for each in sorted(own, key=lambda each: each.number, reverse=True)]
