"""Finds the version and kind under which the API server serves a resource."""

from pydantic import AliasPath, BaseModel, Field

from tagwake.kube.client import ApiError, Cluster
from tagwake.model.kinds import Kind, Resource


class _Version(BaseModel):
    name: str = Field(alias="groupVersion")


class _Group(BaseModel):
    preferred: str = Field(validation_alias=AliasPath("preferredVersion", "groupVersion"))
    versions: list[_Version]


class _Served(BaseModel):
    name: str
    kind: str


class _ServedList(BaseModel):
    resources: list[_Served]


async def discover(cluster: Cluster, resource: Resource) -> Kind:
    plural, _, group = resource.name.partition(".")
    root, versions = "/api", ["v1"]
    if group:
        found = await cluster.find(f"/apis/{group}")
        served = _Group.model_validate_json(found) if found else None
        root, versions = "/apis", [served.preferred, *(each.name for each in served.versions)] if served else []
    for version in dict.fromkeys(versions):
        for each in _ServedList.model_validate_json(await cluster.call("GET", f"{root}/{version}")).resources:
            if each.name == plural:
                return Kind(resource.name, version, each.kind, resource.pod_spec)
    raise ApiError(404, f"it has no resource {resource.name}; see kubectl api-resources")
