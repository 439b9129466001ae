"""The indexer: every replica takes events over HTTP, and one leads.

`run` reads the topics for as long as the process lasts, and beside that stands for election. Each time it wins, it
catches up and runs a new `Leader` until that term ends. Hooks and announcements are taken throughout, leader or not.
"""

import asyncio
import contextlib
from collections.abc import Sequence

from aiohttp import web

from tagwake.kube.client import Cluster
from tagwake.model.entry import Delta, Entry
from tagwake.model.source import SourceKey
from tagwake.registry.client import Registries
from tagwake.runtime.clock import Clock
from tagwake.runtime.metrics import DELTAS, LEADER, OUTCOMES
from tagwake.runtime.service import together
from tagwake.topics import Log
from tagwake.topics.owner import Claim
from tagwake_indexer.http.hints import HookVerifier
from tagwake_indexer.http.history import HistoryScans
from tagwake_indexer.http.routes import Api
from tagwake_indexer.leader.election import Election
from tagwake_indexer.ownership import Ownership
from tagwake_indexer.settings import IndexerSettings
from tagwake_indexer.term import CHECK_SECONDS, Leader
from tagwake_indexer.topic_state import TopicState


class Indexer:
    """The service that watches the cluster and the registries, and publishes to the topics."""

    def __init__(
        self,
        cluster: Cluster,
        topics: Log,
        settings: IndexerSettings,
        election: Election | None,
        claim: Claim,
        clock: Clock,
    ) -> None:
        """Without an `election`, as without a broker, this replica always leads."""
        self._cluster, self._topics, self._settings, self._election = cluster, topics, settings, election
        self._clock = clock
        self._state = TopicState(topics)
        self._ownership = Ownership(topics, self._state, claim, clock)
        self._registries = Registries(settings.registries, cluster.find, clock)
        verifier = HookVerifier(self._registries, self._state, settings.config, clock)
        scans = HistoryScans(topics.outcomes, self._state, cluster, settings.namespaces, clock)
        self._api = Api(topics, self._state, verifier, scans, settings)
        self._leader: Leader | None = None
        self._was_ready = False
        for delta in Delta:
            DELTAS.labels(delta)
        OUTCOMES.labels("lost")  # so that an alert sees the first loss as an increase

    def routes(self) -> Sequence[web.RouteDef]:
        return self._api.routes()

    def ready(self) -> bool:
        # A standby that takes over stays ready while it lists, or hooks would have nowhere to go.
        listed = self._leader.ready if self._leader else self._election is not None and self._election.standing_by
        self._was_ready = self._state.ready and (listed or self._was_ready)
        return self._was_ready

    async def run(self) -> None:
        async with contextlib.aclosing(self._registries):
            await together(self._state.run(), self._ownership.run(), self._stand())

    async def accepted(self) -> None:
        """Wait until the topics are known to be this cluster's."""
        await self._ownership.accepted.wait()

    async def renew(self) -> None:
        """Wait until a stored log matches the cluster as it is now.

        It is for an indexer that runs alone on `--data-dir`.
        """
        while not (self._leader and self._leader.ready):
            await asyncio.sleep(CHECK_SECONDS)
        await self._leader.renew()

    def unpolled(self, entry: Entry) -> SourceKey | None:
        """Return one of an entry's sources that this replica, as leader, has yet to poll for the first time."""
        return self._leader.poller.unpolled(entry) if self._leader else None

    async def _stand(self) -> None:
        await self.accepted()
        await (self._election.run(self._lead) if self._election else self._lead())

    async def _lead(self) -> None:
        leading = self._election.leading if self._election else lambda: True
        try:
            await self._state.catch_up()
            self._leader = Leader(
                self._cluster, self._topics, self._state, self._settings, self._clock, leading, self._registries
            )
            LEADER.set(1)
            await self._leader.run()
        finally:
            self._leader = None
            LEADER.set(0)
