"""Finds out since when the API server has checked the names in Approvals."""

from datetime import datetime, timedelta

from pydantic import AliasPath, AwareDatetime, Field

from tagwake.kube.client import ApiError, Cluster
from tagwake.model.workload import Json, Object, Write
from tagwake.wire.approvals import POLICY

_PATH = "/apis/admissionregistration.k8s.io/v1/{}/" + POLICY
_TO_TAKE_HOLD = timedelta(seconds=2)  # the API server loads its policies each second, and times are in whole ones


class _Part(Object):
    created: AwareDatetime = Field(validation_alias=AliasPath("metadata", "creationTimestamp"))
    writes: list[Write] = Field(default=[], validation_alias=AliasPath("metadata", "managedFields"))
    spec: Json = Field(default={})

    @property
    def changed_at(self) -> datetime:
        return max([self.created, *(each.time for each in self.writes if not each.subresource)])


async def checked_since(cluster: Cluster) -> datetime | None:
    """Return since when the policy has been bound as it is now. None if it is not, or may not be read."""
    kinds = ("validatingadmissionpolicies", "validatingadmissionpolicybindings")
    try:
        policy, binding = [_Part.model_validate_json(await cluster.call("GET", _PATH.format(each))) for each in kinds]
    except ApiError as error:
        if error.status in (403, 404):
            return None
        raise
    denies = binding.spec.get("policyName") == POLICY and "Deny" in binding.spec.get("validationActions", ())
    is_narrowed = any(each for name, each in binding.spec.get("matchResources", {}).items() if name != "matchPolicy")
    if not denies or is_narrowed or policy.spec.get("failurePolicy") != "Fail":
        return None
    return max(policy.changed_at, binding.changed_at) + _TO_TAKE_HOLD
