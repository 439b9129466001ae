"""The indexer: every replica takes events over HTTP, and one leads."""

import contextlib
from collections.abc import Sequence

from aiohttp import web

from tagwake.kube.client import Cluster
from tagwake.model.entry import Delta
from tagwake.registry.client import Registries
from tagwake.runtime.metrics import DELTAS, LEADER
from tagwake.runtime.service import together
from tagwake.topics import Log
from tagwake_indexer.api import Api
from tagwake_indexer.election import Election
from tagwake_indexer.hooks.hints import Hints
from tagwake_indexer.leader import Leader
from tagwake_indexer.settings import IndexerSettings
from tagwake_indexer.topic_state import Mirror


class Indexer:
    def __init__(self, cluster: Cluster, topics: Log, settings: IndexerSettings, election: Election | None) -> None:
        """With no election, as on the in-memory log, this one leads."""
        self._cluster, self._topics, self._settings, self._election = cluster, topics, settings, election
        self._mirror = Mirror(topics)
        self._registries = Registries(settings.registries, cluster)
        self._api = Api(topics, self._mirror, Hints(self._registries, self._mirror, settings.site), settings)
        self._leader: Leader | None = None
        self._was_ready = False
        for delta in Delta:
            DELTAS.labels(delta)

    def routes(self) -> Sequence[web.RouteDef]:
        return self._api.routes()

    def ready(self) -> bool:
        # A standby that takes over stays ready while it lists, or hooks would have nowhere to go.
        listed = self._leader.ready if self._leader else self._election is not None and self._election.standing_by
        self._was_ready = self._mirror.ready and (listed or self._was_ready)
        return self._was_ready

    async def run(self) -> None:
        async with contextlib.aclosing(self._registries):
            await together(self._mirror.run(), self._election.run(self._lead) if self._election else self._lead())

    async def _lead(self) -> None:
        leading = self._election.leading if self._election else lambda: True
        try:
            await self._mirror.catch_up()
            self._leader = Leader(self._cluster, self._topics, self._mirror, self._settings, leading)
            LEADER.set(1)
            await self._leader.run(self._registries)
        finally:
            self._leader = None
            LEADER.set(0)
