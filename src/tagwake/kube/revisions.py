"""Reads workloads' revisions, from where `kubectl rollout history` reads them."""

from collections.abc import Mapping

from pydantic import AliasPath, Field

from tagwake.kube.client import ApiError, Cluster
from tagwake.kube.watch import pages
from tagwake.model.entry import WorkloadId
from tagwake.model.kinds import Kind
from tagwake.model.revision import KEPT_IN, Revision
from tagwake.model.workload import Object, PodSpec

_NUMBERED_BY = ("deployment.kubernetes.io/revision", "rollout.argoproj.io/revision")


class _Listed(Object):
    """A ReplicaSet or a ControllerRevision."""

    revision: int = 0
    own_pod: PodSpec | None = Field(default=None, validation_alias=AliasPath("spec", "template", "spec"))
    # Any controller may keep anything here.
    kept_pod: PodSpec | object = Field(
        default=None, validation_alias=AliasPath("data", "spec", "template", "spec"), union_mode="left_to_right"
    )

    def as_revision(self, owner: str) -> Revision:
        meta, pod = self.metadata, self.own_pod or self.kept_pod
        noted = ((meta.annotations or {}).get(name, "") for name in _NUMBERED_BY)
        found = pod.images() if isinstance(pod, PodSpec) else {}
        return Revision(
            id=meta.uid if self.own_pod else f"{owner}/{meta.name.rpartition('-')[2]}",
            owner=owner,
            number=self.revision or next((int(each) for each in noted if each.isdecimal()), 0),
            images={container.label: image for container, image in found.items() if image},
        )


async def list_revisions(cluster: Cluster, kind: Kind, namespace: str, labels: str = "") -> list[Revision]:
    """Return the objects of `kind` that have an owner, as revisions. `labels` is a label selector."""
    listed = pages(cluster, kind.path(namespace), _Listed, {"labelSelector": labels})
    return [
        each.as_revision(owner.uid) async for page, _ in listed for each in page if (owner := each.metadata.controller)
    ]


async def revision_images(cluster: Cluster, workload: WorkloadId) -> list[Mapping[str, str]]:
    """Return each revision's images by container, the newest revision first.

    The list is empty for a kind that keeps none, and where they may not be read.
    """
    if (kind := KEPT_IN.get(workload.kind.resource)) is None:
        return []
    try:
        own = [each for each in await list_revisions(cluster, kind, workload.namespace) if each.owner == workload.uid]
    except ApiError as error:
        if error.status == 403:
            return []
        raise
    return [each.images for each in sorted(own, key=lambda each: each.number, reverse=True)]
