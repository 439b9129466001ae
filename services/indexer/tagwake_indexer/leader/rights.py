"""Reports RBAC rights that the indexer works without, but should have: by one warning, and by a metric."""

import structlog

from tagwake.kube.client import ApiError
from tagwake.model.pod import PODS
from tagwake.model.revision import CONTROLLER_REVISIONS, REPLICA_SETS
from tagwake.runtime.metrics import MISSING_RIGHTS

_WITHOUT_PODS = "a crash is only found at the deadline, and nothing is rolled back"

log = structlog.get_logger()


class Right:
    """Tracks the namespaces in which the use of one resource is forbidden."""

    def __init__(self, resource: str, without_it: str, verb: str = "read") -> None:
        self._resource, self._without_it, self._verb = resource, without_it, verb
        self._lacking: set[str] = set()
        self._has_warned = False
        MISSING_RIGHTS.labels(resource).set(0)

    def tried(self, namespace: str, refusal: ApiError | None) -> None:
        """Note whether a request in this namespace was refused."""
        if refusal is None:
            self._lacking.discard(namespace)
        else:
            self._lacking.add(namespace)
            if not self._has_warned:
                self._has_warned = True
                log.warning(f"may not {self._verb} {self._resource}", effect=self._without_it, cause=str(refusal))
        MISSING_RIGHTS.labels(self._resource).set(bool(self._lacking))

    def close(self) -> None:
        """Clear the metric at the end of a term. A standby never tries again, so its alert would outlast the fix."""
        MISSING_RIGHTS.labels(self._resource).set(0)


class HealthRights:
    """Tracks the rights that judging health needs.

    The right to get nodes has no metric, since one namespace cannot grant it.
    """

    def __init__(self) -> None:
        kinds = (PODS, REPLICA_SETS, CONTROLLER_REVISIONS)
        self._rights = {kind.resource: Right(kind.resource.partition(".")[0], _WITHOUT_PODS) for kind in kinds}
        self._has_warned_of_nodes = False

    def tried(self, resource: str, namespace: str, refusal: ApiError | None) -> None:
        if right := self._rights.get(resource):
            right.tried(namespace, refusal)
        elif refusal and not self._has_warned_of_nodes:
            self._has_warned_of_nodes = True
            log.warning("may not get nodes", effect="a pod on a lost node can fail a rollout", cause=str(refusal))

    def close(self) -> None:
        for right in self._rights.values():
            right.close()
