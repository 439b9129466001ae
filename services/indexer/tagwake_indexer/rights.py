"""Rights that the indexer works without, and yet should have. A missing one is told once."""

import structlog

from tagwake.kube.client import ApiError
from tagwake.runtime.metrics import MISSING_RIGHTS

log = structlog.get_logger()


class Right:
    """The right to read one resource, which may differ from namespace to namespace. A metric shows its lack."""

    def __init__(self, resource: str, without_it: str) -> None:
        self._resource, self._without_it = resource, without_it
        self._lacking: set[str] = set()
        self._was_told = False
        MISSING_RIGHTS.labels(resource).set(0)

    def tried(self, namespace: str, refusal: ApiError | None) -> None:
        if refusal is None:
            self._lacking.discard(namespace)
        else:
            self._lacking.add(namespace)
            if not self._was_told:
                self._was_told = True
                log.warning(f"may not list and watch {self._resource}", effect=self._without_it, cause=str(refusal))
        MISSING_RIGHTS.labels(self._resource).set(bool(self._lacking))

    def close(self) -> None:
        """At the end of a term. A standby never tries again, so its alert would outlast the mending."""
        MISSING_RIGHTS.labels(self._resource).set(0)


class NodeRight:
    """The right to get nodes. No metric shows its lack, since an install in one namespace can never have it."""

    def __init__(self) -> None:
        self._was_told = False

    def refused(self, refusal: ApiError) -> None:
        if not self._was_told:
            self._was_told = True
            log.warning("may not get nodes", effect="a pod on a lost node can fail a rollout", cause=str(refusal))
