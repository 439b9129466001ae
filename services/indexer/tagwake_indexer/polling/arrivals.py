"""Updates the arrivals of one `newest:` policy from a repository's tag list.

The first list only notes what is there. After that each new tag is resolved and, where one list brings several, their
build times are read. A poll that fails notes nothing, so the next finds the same tags new.
"""

from collections.abc import Collection, Set
from datetime import datetime

import structlog

from tagwake.model.arrivals import Arrivals
from tagwake.model.base import Value
from tagwake.model.release import POLL_ORIGIN, ImageEvent
from tagwake.model.source import SourceKey
from tagwake.model.workload import PullAccess
from tagwake.registry.client import Registries
from tagwake.registry.errors import RegistryError
from tagwake.registry.picks import build_time
from tagwake.rules.policies import Policy
from tagwake.rules.tables.arrivals import (
    MAX_AT_ONCE,
    Build,
    after_builds,
    after_first_list,
    after_pruning,
    after_unasked,
    is_new,
    needs_pruning,
)
from tagwake.rules.tables.tags import TagTable
from tagwake.runtime.loop import in_pieces
from tagwake.runtime.metrics import IMAGE_EVENTS
from tagwake_indexer.leader.picks import current_arrivals, matches
from tagwake_indexer.leader.publisher import Publisher

log = structlog.get_logger()


class Listing(Value):
    """A repository's whole tag list, with the client and the pull access for further requests."""

    repository: SourceKey
    tags: Set[str]
    asked: datetime
    registries: Registries
    access: Collection[PullAccess]


class ArrivalRecorder:
    """Records one policy's new tags, during one poll."""

    def __init__(self, listing: Listing, policy: Policy, publisher: Publisher, table: TagTable) -> None:
        self._listing, self._policy, self._publisher, self._table = listing, policy, publisher, table
        self.unanswered: set[str] = set()  # listed, and yet not found

    async def note(self, noted: Set[str]) -> Arrivals:
        """Publish the tags that are new in the list, and return the arrivals.

        `noted` are the tags of the last list that was dealt with, which need no second look.
        """
        listing, before = self._listing, self._current()
        if before.looked is None:
            matching = await self._matching(listing.tags)
            return await self._publisher.tags_appeared(
                (), lambda: after_first_list(self._current(), matching, listing.asked)
            )
        new = [tag for tag in await self._matching(listing.tags - noted) if is_new(before, tag)]
        if len(new) > MAX_AT_ONCE or set(new) <= before.recent.keys():
            after = await self._publisher.tags_appeared((), lambda: after_unasked(self._current(), new))
        else:
            after = await self._note_builds(new)
        if after.doubt and after.doubt != before.doubt:
            log.warning("cannot tell which tag is the newest", source=listing.repository.name, cause=after.doubt)
        if needs_pruning(after, len(listing.tags)):
            kept = await self._matching(listing.tags - self.unanswered)
            return await self._publisher.tags_appeared((), lambda: after_pruning(self._current(), kept))
        return after

    async def _note_builds(self, tags: Collection[str]) -> Arrivals:
        """Resolve new tags, order them by their build times, and publish them."""
        listing, name = self._listing, self._listing.repository.repository
        events = [event for tag in tags if (event := await self._resolve(tag))]
        digests = {event.digest for event in events}
        times = {}
        if len(digests) > 1:  # one image needs no time, however many tags it has
            times = {each: await build_time(listing.registries, name, each, listing.access) for each in digests}
        builds = [Build(each.source.tag, each.digest, times.get(each.digest)) for each in events]
        IMAGE_EVENTS.labels(POLL_ORIGIN, "accepted").inc(len(events))
        return await self._publisher.tags_appeared(events, lambda: after_builds(self._current(), builds, listing.asked))

    async def _resolve(self, tag: str) -> ImageEvent | None:
        listing = self._listing
        try:
            return await listing.registries.resolve(listing.repository.repository, tag, listing.access, POLL_ORIGIN)
        except RegistryError as error:
            if error.cause != "missing":
                raise
        self.unanswered.add(tag)
        return None

    def _current(self) -> Arrivals:
        return current_arrivals(self._listing.repository, self._policy, self._publisher.cache, self._table)

    async def _matching(self, tags: Set[str]) -> list[str]:
        return [tag async for some in in_pieces(sorted(tags)) for tag in some if matches(self._policy, tag)]
