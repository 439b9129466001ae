"""The Lease by which an installation says that it is running, and that its Followers are therefore true."""

from datetime import datetime, timedelta
from email.utils import parsedate_to_datetime

from pydantic import AliasPath, Field

from tagwake.kube.client import CALL_TIMEOUT, Cluster
from tagwake.model.base import Value
from tagwake.model.kinds import Kind
from tagwake.model.names import PREFIX
from tagwake.model.workload import Object, Write

LEASES = Kind("leases.coordination.k8s.io", "coordination.k8s.io/v1", "Lease")
RENEW_SECONDS = 10
_LASTS_SECONDS = 40  # a restart or a takeover fits in
_COVERAGE = f"{PREFIX}coverage"
_MANAGER = "tagwake-indexer"


class Heartbeat(Value):
    """What a Lease says."""

    renewed_at: datetime | None
    is_live: bool
    coverage: str = ""  # JSON


class _Lease(Object):
    holder: str = Field(default="", validation_alias=AliasPath("spec", "holderIdentity"))
    writes: list[Write] = Field(default=[], validation_alias=AliasPath("metadata", "managedFields"))


async def renew(cluster: Cluster, lease: str, coverage: str, now: datetime, *, is_last: bool = False) -> None:
    """Create or renew the Lease NAMESPACE/NAME. An apply always names it, so RBAC can grant just this one."""
    namespace, _, name = lease.partition("/")
    spec = {"leaseDurationSeconds": _LASTS_SECONDS, "renewTime": now.isoformat(timespec="microseconds")}
    body = {
        "apiVersion": LEASES.api_version,
        "kind": LEASES.name,
        "metadata": {"name": name, "annotations": {_COVERAGE: coverage}},
        "spec": spec | {"holderIdentity": "" if is_last else "tagwake"},
    }
    query, headers = {"fieldManager": _MANAGER, "force": "true"}, {"Content-Type": "application/apply-patch+yaml"}
    await cluster.call("PATCH", LEASES.path(namespace, name), query, body, headers)


async def read_heartbeat(cluster: Cluster, lease: str) -> Heartbeat:
    """Read a Lease. Both times are the API server's, so no other clock matters."""
    async with cluster.stream("GET", LEASES.path(*lease.split("/", 1)), {}, CALL_TIMEOUT) as response:
        found, now = _Lease.model_validate_json(await response.read()), parsedate_to_datetime(response.headers["Date"])
    renewed = max((each.time for each in found.writes if each.manager == _MANAGER), default=None)
    is_live = bool(found.holder and renewed and now - renewed <= timedelta(seconds=_LASTS_SECONDS))
    return Heartbeat(renewed, is_live, (found.metadata.annotations or {}).get(_COVERAGE, ""))
