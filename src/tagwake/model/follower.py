"""tagwake's own kinds, and what the services and the commands must agree on about a Follower."""

import hashlib

from tagwake.model.base import Value
from tagwake.model.entry import WorkloadId
from tagwake.model.kinds import Kind

FOLLOWERS = Kind("followers.tagwake.dev", "tagwake.dev/v1", "Follower")
APPROVALS = Kind("approvals.tagwake.dev", "tagwake.dev/v1", "Approval")
RECENT_OUTCOMES = 20
_MAX_NAME = 253


class Obstacle(Value):
    """Why a patch that is due has not landed. Only a reactor knows that, and notes it on the Follower."""

    reason: str  # the name of a `Reason`
    message: str


def follower_name(workload: WorkloadId) -> str:
    """Return the name of a workload's Follower, such as deploy-api."""
    name = workload.short.replace("/", "-")
    if len(name) <= _MAX_NAME:
        return name
    return f"{name[:230].rstrip('.-')}-{hashlib.sha256(name.encode()).hexdigest()[:16]}"


def follower_path(workload: WorkloadId) -> str:
    return FOLLOWERS.path(workload.namespace, follower_name(workload))
