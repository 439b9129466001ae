"""Reads a Namespace's rules for one review. Nothing is kept, so a freeze counts from the moment that it is written."""

import structlog

from tagwake.errors import Unavailable
from tagwake.indexing.namespaces import namespace_rules
from tagwake.kube.client import ApiError, Cluster
from tagwake.kube.namespaces import NAMESPACES, read_namespace
from tagwake.model.rollout import NO_NAMESPACE_RULES, NamespaceRules
from tagwake.runtime.clock import Clock
from tagwake.runtime.metrics import MISSING_RIGHTS

log = structlog.get_logger()


class NamespaceReader:
    """Where a read fails, it gives rules with a problem, so that nothing is filled in."""

    def __init__(self, cluster: Cluster | None, clock: Clock, *, required: bool) -> None:
        self._cluster, self._clock, self._required = cluster, clock, required
        self._was_told = False

    async def rules(self, name: str, seconds: float) -> NamespaceRules:
        if not name:
            return NO_NAMESPACE_RULES
        if self._cluster is None:
            return self._forbidden("there is no cluster to ask")
        try:
            async with self._clock.timeout(seconds):
                found = await read_namespace(self._cluster, name)
        except (ApiError, Unavailable, TimeoutError) as error:
            if isinstance(error, ApiError) and error.status == 403:
                return self._forbidden(str(error))
            log.warning("cannot read a Namespace", namespace=name, cause=str(error) or "no answer in time")
            return NamespaceRules(problem="its Namespace could not be read")
        MISSING_RIGHTS.labels(NAMESPACES.resource).set(0)
        return namespace_rules(found) if found else NamespaceRules(problem="its Namespace was not found")

    def _forbidden(self, cause: str) -> NamespaceRules:
        MISSING_RIGHTS.labels(NAMESPACES.resource).set(1)
        if not self._was_told:
            self._was_told = True
            effect = "no image is filled in" if self._required else "rules and freezes on Namespaces are not seen"
            log.warning("may not get namespaces", effect=effect, cause=cause)
        return NamespaceRules(problem="the webhook may not get its Namespace") if self._required else NO_NAMESPACE_RULES
