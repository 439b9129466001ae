"""Reads workloads' revisions, from where `kubectl rollout history` reads them."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping

from pydantic import AliasPath, Field

from tagwake.kube.client import ApiError, Cluster
from tagwake.kube.lists import pages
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


class RevisionReader:
    """Reads workloads' revisions with one list for each namespace, however many of its workloads are asked about."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._locks: dict[tuple[Kind, str], asyncio.Lock] = defaultdict(asyncio.Lock)
        self._by_owner: dict[tuple[Kind, str], dict[str, list[Revision]]] = {}

    async def images(self, workload: WorkloadId) -> list[Mapping[str, str]]:
        """Return each revision's images by container, the newest revision first.

        The list is empty for a kind that keeps none, and where they may not be read.
        """
        if (kind := KEPT_IN.get(workload.kind.resource)) is None:
            return []
        async with self._locks[place := (kind, workload.namespace)]:
            if place not in self._by_owner:
                self._by_owner[place] = await self._list(*place)
        own = self._by_owner[place].get(workload.uid, [])
        return [each.images for each in sorted(own, key=lambda each: each.number, reverse=True)]

    async def _list(self, kind: Kind, namespace: str) -> dict[str, list[Revision]]:
        by_owner = defaultdict(list)
        try:
            for revision in await list_revisions(self._cluster, kind, namespace):
                by_owner[revision.owner].append(revision)
        except ApiError as error:
            if error.status != 403:
                raise
        return by_owner
