"""A workload's revisions: the pod templates that it has had, which ReplicaSets and ControllerRevisions keep."""

from collections.abc import Mapping

from tagwake.model.base import Value
from tagwake.model.kinds import Kind

REPLICA_SETS = Kind("replicasets.apps", "apps/v1", "ReplicaSet")
CONTROLLER_REVISIONS = Kind("controllerrevisions.apps", "apps/v1", "ControllerRevision")
KEPT_IN = {
    "deployments.apps": REPLICA_SETS,
    "rollouts.argoproj.io": REPLICA_SETS,
    "statefulsets.apps": CONTROLLER_REVISIONS,
    "daemonsets.apps": CONTROLLER_REVISIONS,
}


class Revision(Value):
    """One pod template of one workload."""

    id: str  # the `revision_id` of its pods
    owner: str  # the workload's uid
    number: int  # the present template's is the highest
    images: Mapping[str, str]  # by the container's label
