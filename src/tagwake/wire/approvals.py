"""An Approval as the API server has it. `definitions.yaml` has its schema."""

from datetime import datetime

from pydantic import AliasPath, Field

from tagwake.errors import BadInput
from tagwake.model.approval import Approval
from tagwake.model.base import ApiModel
from tagwake.model.kinds import parse_resource
from tagwake.model.labels import fingerprint_of
from tagwake.model.workload import Object

POLICY = "approvals.tagwake.dev"  # the name of the policy that checks `by` and `now`, and of its binding


class ApprovalSpec(ApiModel):
    """What someone has approved. It never changes."""

    workload: str = ""  # KIND/NAME, in the Approval's own namespace
    digests: list[str] = Field(default=[])
    by: str = ""
    now: bool = False
    reason: str = ""
    lifts: list[str] | None = None


class ApprovalStatus(ApiModel):
    """What tagwake has made of it."""

    state: str = ""
    message: str = ""
    verified: bool | None = None  # None until tagwake has looked at the policy
    applied: bool = False


class ApprovalObject(Object):
    """An Approval."""

    created: datetime | None = Field(default=None, validation_alias=AliasPath("metadata", "creationTimestamp"))
    spec: ApprovalSpec = Field(default_factory=ApprovalSpec)
    status: ApprovalStatus = Field(default_factory=ApprovalStatus)

    @property
    def workload_key(self) -> str:
        """The key of the workload that it names. No workload has that if it names none."""
        kind, _, name = self.spec.workload.partition("/")
        try:
            return f"{parse_resource(kind).name}/{self.metadata.namespace}/{name}"
        except BadInput:
            return ""

    @property
    def approval(self) -> Approval:
        spec, status = self.spec, self.status
        assert self.created  # only a bookmark has none
        fingerprints = tuple(fingerprint_of(f"@sha256:{each.rpartition(':')[2]}") for each in spec.digests)
        lifts = None if spec.lifts is None else tuple(spec.lifts)
        return Approval(
            self.metadata.name,
            self.created,
            fingerprints,
            spec.by,
            spec.reason,
            spec.now,
            lifts,
            bool(status.verified),
            status.applied,
        )
