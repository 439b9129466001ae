"""An Approval, as a workload's entry carries it."""

from datetime import datetime, timedelta
from enum import StrEnum

from tagwake.model.base import Value

MAX_APPROVALS = 32  # in one entry
APPROVALS_KEPT_FOR = timedelta(days=90)


class ApprovalState(StrEnum):
    """What has come of an Approval. Its status says so."""

    APPLIED = "Applied"
    WAITING = "Waiting"
    NO_EFFECT = "NoEffect"
    OUTDATED = "Outdated"


class Approval(Value):
    """Someone has approved these digests for this workload."""

    name: str
    created: datetime  # by the API server's clock, to the second
    fingerprints: tuple[str, ...]
    by: str
    reason: str = ""
    now: bool = False
    lifts: tuple[str, ...] | None = None  # the rejections that its maker saw, as their labels have them
    is_verified: bool = False  # the API server has checked `by` and `now`
    is_applied: bool = False  # it has become a verdict, and never does again

    @property
    def skips_gates(self) -> bool:
        return self.now and self.is_verified
