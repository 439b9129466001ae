"""Rights that the indexer works without, and yet should have. A missing one is told once, and shown in a metric."""

import structlog

from tagwake.kube.client import ApiError
from tagwake.runtime.metrics import MISSING_RIGHTS

log = structlog.get_logger()


class Right:
    """The right to read one resource, which may differ from namespace to namespace."""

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
