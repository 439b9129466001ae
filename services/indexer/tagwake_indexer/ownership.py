"""Claims the topics for this indexer's cluster, and ends the indexer once they are another's. Every replica runs it."""

import asyncio

import structlog

from tagwake.errors import Unavailable
from tagwake.model.cluster import ClusterId
from tagwake.runtime.clock import Clock
from tagwake.topics import Log, Refused, Topic
from tagwake.topics.owner import Claim, owner_record
from tagwake_indexer.topic_state import TopicState

_RETRY_SECONDS = 5

log = structlog.get_logger()


class Ownership:
    """Keeps the cluster's id on the images topic. `accepted` is set once the topics are known to be no other's."""

    def __init__(self, topics: Log, state: TopicState, claim: Claim, clock: Clock) -> None:
        self._topics, self._state, self._claim, self._clock = topics, state, claim, clock
        self.accepted = asyncio.Event()
        self._has_warned = False

    async def run(self) -> None:
        while True:
            owner = await self._state.next_owner()
            wanted = self._claim.taken_from(owner)
            if wanted == owner:
                self.accepted.set()
            elif not await self._write(wanted):
                if owner is None or owner.is_same(wanted):  # an indexer that cannot write still serves what it can
                    self.accepted.set()
                await self._clock.sleep(_RETRY_SECONDS)
                self._state.tags.owner_changed.set()

    async def _write(self, owner: ClusterId) -> bool:
        """Write the id, and return whether the log took it. It counts only once it has been read back."""
        try:
            await self._topics.append(Topic.IMAGES, [owner_record(owner)])
        except (Unavailable, Refused) as error:
            if not self._has_warned:
                self._has_warned = True
                log.warning("cannot write the cluster's id; trying until it works", cause=str(error))
            return False
        log.info("claimed the topics", cluster=str(owner))
        return True
