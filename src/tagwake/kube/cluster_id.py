"""Finds out which cluster a connection leads to, with whatever rights its user has."""

import hashlib
import re

from pydantic import BaseModel
from tenacity import AsyncRetrying, retry_if_exception, stop_after_attempt, wait_exponential

from tagwake.errors import Unavailable
from tagwake.kube.client import ApiError, Cluster
from tagwake.kube.namespaces import NAMESPACES, read_namespace
from tagwake.kube.route import Route
from tagwake.model.cluster import ClusterId
from tagwake.model.workload import Object
from tagwake.runtime.clock import Clock

_SYSTEM = "kube-system"  # it cannot be deleted, so its uid lasts as long as the cluster
_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----([^-]*)")
_TRIES = 6


class _List(BaseModel):
    items: list[Object] = []


async def identify(cluster: Cluster, clock: Clock) -> ClusterId:
    """Return the cluster's id. Only a refusal leaves the uid out: a passing fault must not change the answer."""
    retrying = AsyncRetrying(
        clock.sleep,
        retry=retry_if_exception(lambda error: isinstance(error, ApiError | Unavailable)),
        stop=stop_after_attempt(_TRIES),
        wait=wait_exponential(0.5),
        reraise=True,
    )
    return ClusterId(await retrying(_uid, cluster), _authorities(cluster.route))


async def _uid(cluster: Cluster) -> str:
    """Return kube-system's uid by a list or a get, whichever is allowed, or else nothing."""
    for read in (_by_list, _by_get):
        try:
            return await read(cluster)
        except ApiError as error:
            if error.status != 403:
                raise
    return ""


async def _by_list(cluster: Cluster) -> str:
    body = await cluster.call("GET", NAMESPACES.path(), {"fieldSelector": f"metadata.name={_SYSTEM}"})
    return next((each.metadata.uid for each in _List.model_validate_json(body).items), "")


async def _by_get(cluster: Cluster) -> str:
    found = await read_namespace(cluster, _SYSTEM)
    return found.uid if found else ""


def _authorities(route: Route) -> tuple[str, ...]:
    """Return a hash of each CA, so that a bundle in rotation still shares one. With no CA, the address stands in."""
    texts = [b"".join(each.split()) for each in _CERTIFICATE.findall(route.ca or b"")] or [route.base.encode()]
    return tuple(hashlib.sha256(text).hexdigest()[:32] for text in texts)
