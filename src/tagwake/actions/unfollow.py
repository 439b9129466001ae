"""Workloads with the whole of their managedFields, which `unfollow` rewrites and the services never read."""

from collections.abc import AsyncIterator
from functools import cache
from typing import NamedTuple, cast

from pydantic import Field, create_model

from tagwake.delivery.ownership import MANAGED_FIELDS
from tagwake.kube.client import Cluster
from tagwake.kube.watch import pages
from tagwake.model.entry import WorkloadId
from tagwake.model.kinds import Kind
from tagwake.model.workload import Json, Workload, workload_model


class Managed(Workload):
    """A workload, and its `metadata.managedFields` as the server sent them."""

    managed: list[Json] = Field(default=[], validation_alias=MANAGED_FIELDS)


class Target(NamedTuple):
    """One such workload, and its kind."""

    kind: Kind
    live: Managed

    @property
    def id(self) -> WorkloadId:
        meta = self.live.metadata
        return WorkloadId(self.kind, meta.namespace, meta.name, meta.uid)


async def read_managed(cluster: Cluster, workload: WorkloadId) -> Target | None:
    body = await cluster.find(workload.path)
    return None if body is None else Target(workload.kind, _model(workload.kind.pod_spec).model_validate_json(body))


async def list_managed(cluster: Cluster, kind: Kind, namespace: str) -> AsyncIterator[Target]:
    async for page, _ in pages(cluster, kind.path(namespace), _model(kind.pod_spec)):
        for live in page:
            yield Target(kind, live)


@cache
def _model(pod_spec: str) -> type[Managed]:
    return cast("type[Managed]", create_model("Managed", __base__=(workload_model(pod_spec), Managed)))
