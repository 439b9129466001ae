"""Reads the workloads that `after` names, and works out their proofs where there is no indexer to ask."""

import asyncio
from collections.abc import Iterable, Sequence

from tagwake.indexing.namespaces import in_namespace, namespace_rules
from tagwake.kube.client import ApiError, Cluster
from tagwake.kube.discovery import discover
from tagwake.kube.namespaces import read_namespace
from tagwake.model.config import IndexerConfig
from tagwake.model.entry import Entry, WorkloadId
from tagwake.model.facts import Fact, FactKey, Proof
from tagwake.model.kinds import Kind, Resource, WorkloadKey
from tagwake.model.rollout import NO_NAMESPACE_RULES, NamespaceRules
from tagwake.rules.facts.proofs import after_entry
from tagwake.rules.gates.after import upstreams_of
from tagwake.rules.health.case import settled_health
from tagwake.runtime.clock import Clock
from tagwake.status.reading.rollouts import RolloutReader
from tagwake.status.reading.workloads import Found, read_workload_by_id

_READS_AT_ONCE = 8


class Upstreams:
    """The proofs that have been read.

    An upstream in another cluster has none. Nor has one that may not be read, or whose Namespace may not.
    """

    def __init__(self, cluster: Cluster, resources: Sequence[Resource], config: IndexerConfig, clock: Clock) -> None:
        self._cluster, self._config, self._rollout_reader = cluster, config, RolloutReader(cluster, clock)
        self._resources = {each.name: each for each in resources}
        self._kinds: dict[str, Kind] = {}
        self._slots = asyncio.Semaphore(_READS_AT_ONCE)
        self.proofs: dict[str, Proof | None] = {}

    @property
    def facts(self) -> dict[FactKey, Fact]:
        return {FactKey.proof(key): proof for key, proof in self.proofs.items() if proof}

    async def read(self, entries: Iterable[Entry], *, afresh: bool = False) -> None:
        """Read the entries' upstreams, and their upstreams in turn, so that a cycle is found."""
        keys = {key for entry in entries for key in upstreams_of(entry)}
        done = set() if afresh else set(self.proofs)
        namespaces: dict[str, NamespaceRules] = {}
        while unread := [key for key in keys - done if not WorkloadKey.parse(key).peer]:
            done.update(unread)
            found = await asyncio.gather(*(self._proof(key, namespaces) for key in unread), return_exceptions=True)
            for key, proof in zip(unread, found, strict=True):
                if isinstance(proof, BaseException):
                    raise proof
                self.proofs[key] = proof
                keys.update(proof.after if proof else ())

    async def _proof(self, key: str, namespaces: dict[str, NamespaceRules]) -> Proof | None:
        try:
            async with self._slots:
                return after_entry(self.proofs.get(key), await self._entry(key, namespaces))
        except ApiError as error:
            if error.status not in (403, 404):
                raise
            return after_entry(None, None) if error.status == 404 else None

    async def _entry(self, key: str, namespaces: dict[str, NamespaceRules]) -> Entry | None:
        _, namespace, resource, name = WorkloadKey.parse(key)
        if resource not in self._kinds:
            self._kinds[resource] = await discover(self._cluster, self._resources.get(resource, Resource(resource)))
        found = await read_workload_by_id(
            self._cluster, WorkloadId(self._kinds[resource], namespace, name), self._config
        )
        if found is None or not found.entry.workload.uid:
            return None
        if namespace and namespace not in namespaces:  # its soak may be there
            metadata = await read_namespace(self._cluster, namespace)
            namespaces[namespace] = namespace_rules(metadata) if metadata else NO_NAMESPACE_RULES
        entry = in_namespace(found.entry, namespaces.get(namespace, NO_NAMESPACE_RULES))
        if health := settled_health(entry):
            return entry.with_health(health)
        (rollout,) = await self._rollout_reader.rollouts([Found(entry, found.live)])
        return rollout.entry
