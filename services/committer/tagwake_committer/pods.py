"""Finds the digest that a bare tag stands for, by asking the workload's pods."""

from pydantic import AliasPath, Field

from tagwake.kube.client import Cluster
from tagwake.kube.lists import pages, parse
from tagwake.model.base import ApiModel
from tagwake.model.entry import Entry
from tagwake.model.pod import PODS
from tagwake.model.reference import DIGEST, digest_of, same_content
from tagwake.model.status import LabelSelector
from tagwake.model.workload import Container, Object, PodSpec


class _ContainerStatus(ApiModel):
    name: str = ""
    image_id: str = Field(default="", alias="imageID")


class _Pod(Object):
    spec: PodSpec
    is_leaving: object = Field(default=None, validation_alias=AliasPath("metadata", "deletionTimestamp"))
    containers: list[_ContainerStatus] = Field(default=[], validation_alias=AliasPath("status", "containerStatuses"))
    first: list[_ContainerStatus] = Field(default=[], validation_alias=AliasPath("status", "initContainerStatuses"))


class _Workload(Object):
    selector: LabelSelector | object = Field(
        default=None, validation_alias=AliasPath("spec", "selector"), union_mode="left_to_right"
    )


async def serving_digest(cluster: Cluster, entry: Entry, container: Container) -> str:
    """Return the one digest that a container's pods run under its present image, or "" if there is not just one."""
    workload, image, found = entry.workload, entry.image(container), set()
    selector = parse(_Workload, await cluster.call("GET", workload.path), workload.path).selector
    if not (isinstance(selector, LabelSelector) and (selector.match_labels or selector.match_expressions)):
        return ""
    query = {"labelSelector": ",".join(f"{key}={value}" for key, value in (selector.match_labels or {}).items())}
    async for page, _ in pages(cluster, PODS.path(workload.namespace), _Pod, query):
        for pod in page:
            own = next((text for each, text in pod.spec.images().items() if each.name == container.name), None)
            if not pod.is_leaving and selector.selects(pod.metadata.labels or {}) and same_content(own, image):
                statuses = (each for each in (*pod.containers, *pod.first) if each.name == container.name)
                found |= {digest_of(each.image_id) for each in statuses if each.image_id}
    return digest if len(found) == 1 and DIGEST.fullmatch(digest := found.pop()) else ""
