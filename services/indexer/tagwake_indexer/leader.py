"""One term of the leading indexer.

It begins once the topic state has caught up, with a new publisher. The watches, the poller and the sweep then run side
by side, and all write through that publisher. The sweep runs after each list and every fifteen seconds. The term ends
by cancellation, when the Lease is lost or the process stops, and nothing is carried into the next.
"""

import asyncio
from collections.abc import Callable

from tagwake.kube.client import Cluster
from tagwake.registry.client import Registries
from tagwake.runtime.clock import Clock
from tagwake.runtime.service import together
from tagwake.topics import Log
from tagwake_indexer.polling.poller import Poller
from tagwake_indexer.publisher import Publisher
from tagwake_indexer.settings import IndexerSettings
from tagwake_indexer.topic_state import TopicState
from tagwake_indexer.watches import Watches

SWEEP_SECONDS = 15


class Leader:
    """The work that only one indexer may do: watch, poll and sweep."""

    def __init__(
        self,
        cluster: Cluster,
        topics: Log,
        state: TopicState,
        settings: IndexerSettings,
        clock: Clock,
        leading: Callable[[], bool],
    ) -> None:
        self._state, self._settings, self._clock = state, settings, clock
        self._publisher = Publisher(topics, state, settings.site, clock, leading)
        self._sweep_now = asyncio.Event()
        self._watches = Watches(cluster, self._publisher, settings, clock, self._sweep_now.set)

    @property
    def ready(self) -> bool:
        return self._watches.ready

    async def run(self, registries: Registries) -> None:
        jobs = [self._sweep(), self._watches.run()]
        if interval := self._settings.poll_interval:
            jobs.append(Poller(registries, self._state, self._publisher, interval, self._clock).run())
        await together(*jobs)

    async def _sweep(self) -> None:
        while True:
            await self._clock.wait(self._sweep_now, SWEEP_SECONDS)
            self._sweep_now.clear()
            await self._publisher.sweep()
