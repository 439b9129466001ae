"""The sweep: finds where the topics differ from the leader's cache, and has the publisher write the difference.

It lasts for one term, and its cost follows what has changed. At first every tag and every unreadable entry is dirty.
From then on a key is dirty only if a record for it has come or was sent; each tag also comes up once an hour, to be
refreshed or to expire.

A round runs every fifteen seconds, after each list, and when many tags have come. It takes the dirty keys, lets the
topic state catch up, and compares them piece by piece, with a turn for other work between the pieces. A key that no
list has covered yet is put aside until more has been listed.
"""

import asyncio
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import structlog

from tagwake.model.config import IndexerConfig
from tagwake.model.release import ANNOUNCEMENT_ORIGIN, ImageEvent, Release
from tagwake.model.source import SourceKey
from tagwake.runtime.clock import Clock
from tagwake.runtime.loop import in_pieces
from tagwake.runtime.metrics import UNFOLLOWED_DROPPED
from tagwake.topics import Record, Topic
from tagwake.topics.views import TagChange, image_record, tag_tombstone
from tagwake.wire.images import parse_image_key
from tagwake_indexer.leader.picks import picks_of, policies_on
from tagwake_indexer.leader.publisher import Publisher
from tagwake_indexer.sweep.repairs import forgotten, repair_arrivals, repair_entry, repair_problem, repair_tag
from tagwake_indexer.topic_state import TopicState

SWEEP_SECONDS = 15
_LOOK_AGAIN_SECONDS = 3600
_MANY_TAGS = 500

MAX_UNFOLLOWED = 5_000

log = structlog.get_logger()


class Sweep:
    """Listens to the topic state for dirty keys, and repairs them in rounds."""

    def __init__(
        self,
        state: TopicState,
        publisher: Publisher,
        config: IndexerConfig,
        clock: Clock,
        all_listed: Callable[[], bool],
        is_on_offer: Callable[[SourceKey], bool] = lambda _: False,
    ) -> None:
        """`is_on_offer` says whether a gated workload could take a tag that no policy picks."""
        self._is_on_offer = is_on_offer
        self._state, self._publisher, self._cache = state, publisher, publisher.cache
        self._config, self._clock, self._all_listed = config, clock, all_listed
        self._wake = asyncio.Event()
        self._dirty_entries: set[str] = set()
        self._dirty_tags: dict[SourceKey, None] = {}  # in the order in which they came
        self._look_again: OrderedDict[SourceKey, float] = OrderedDict()  # the soonest first
        self._unlisted: set[str] = set()
        # The prefixes that had been listed at the last round, and whether those were all.
        self._compared_with: tuple[tuple[str, ...], bool] | None = None
        self._picked: dict[SourceKey, set[str]] = {}  # the tags that a repository's policies pick, during one round
        self._unfollowed = Unfollowed()
        self._dropping: dict[SourceKey, Release | None] = {}  # with any event that came after that was decided
        self._rescued: list[Release] = []

    def wake(self) -> None:
        self._wake.set()

    def entry_changed(self, key: str) -> None:
        self._dirty_entries.add(key)

    def tag_changed(self, change: TagChange) -> None:
        source, release = change.source, self._state.tags.table.latest(change.source)
        if source in self._dropping and change.event:
            self._dropping[source] = release
        elif release is None and (newer := self._dropping.pop(source, None)):
            # A standby took this event just before our tombstone, which was meant for the one before it.
            self._rescued.append(newer)
            self.wake()
        if change.event or release is None:
            self._unfollowed.discard(source)
        self._dirty_tags[source] = None
        if len(self._dirty_tags) >= _MANY_TAGS:
            self.wake()

    async def run(self) -> None:
        while True:
            await self._clock.wait(self._wake, SWEEP_SECONDS)
            self._wake.clear()
            await self.round()

    async def round(self) -> None:
        entries, tags = await self._take_dirty()
        await self._state.catch_up()
        self._picked.clear()
        async for keys in in_pieces(list(entries)):
            self._unlisted.update(key for key in keys if not self._cache.covers(key))
            await self._repair(
                Topic.TRIGGERS, partial(self._entry_repairs, keys), partial(self._dirty_entries.update, keys)
            )
        # Before the tags: in a topic that was deleted, an old tag's hook would look like a new tag's.
        changed = {source.without_tag() for source in tags}
        await self._repair(Topic.IMAGES, partial(self._arrival_repairs, changed), partial(self._mark_dirty, tags))
        async for sources in in_pieces(list(tags)):
            await self._learn_picks(sources)
            await self._repair(Topic.IMAGES, partial(self._tag_repairs, sources), partial(self._mark_dirty, sources))
        if self._all_listed():
            async for sources in in_pieces(list(self._unfollowed.surplus())):
                await self._learn_picks(sources)
                await self._publisher.repair(Topic.IMAGES, partial(self._drops, sources))
            await self._publisher.repair(Topic.IMAGES, self._problem_repairs)
        if self._rescued:
            rescued, self._rescued = self._rescued, []
            await self._publisher.write(Topic.IMAGES, [image_record(release.dated()) for release in rescued])

    async def _take_dirty(self) -> tuple[set[str], dict[SourceKey, None]]:
        """Return the dirty entries and tags, and start collecting anew."""
        written, table = await self._publisher.take_written(), self._state.tags.table
        if (scope := (self._cache.listed, self._all_listed())) != self._compared_with:
            self._compared_with = scope
            self._dirty_entries.update(self._unlisted, self._state.entries.unreadable)
            self._unlisted.clear()
            self._mark_dirty(release.source for release in sorted(table, key=lambda release: release.appended))
        self._mark_dirty(parse_image_key(key)[0] for key in written[Topic.IMAGES])
        self._mark_dirty(self._state.tags.buried)
        for key in forgotten(self._cache, self._clock.now()):
            del self._cache.deleted[key]
            self._dirty_entries.add(key)
        while self._look_again and next(iter(self._look_again.values())) <= self._clock.monotonic():
            self._dirty_tags[self._look_again.popitem(last=False)[0]] = None
        dirty = self._dirty_entries | written[Topic.TRIGGERS], self._dirty_tags
        self._dirty_entries, self._dirty_tags = set(), {}
        return dirty

    def _mark_dirty(self, sources: Iterable[SourceKey]) -> None:
        self._dirty_tags.update(dict.fromkeys(sources))

    async def _repair(
        self, topic: Topic, find: Callable[[], Iterable[Record | None]], later: Callable[[], None]
    ) -> None:
        """Publish what `find` gives, or call `later` if the topic state has not caught up."""
        count = await self._publisher.repair(topic, find)
        if count is None:
            later()
        elif count:
            log.info("the sweep rewrites records", topic=topic, count=count)

    def _entry_repairs(self, keys: Sequence[str]) -> list[Record | None]:
        return [repair_entry(key, self._cache, self._state.entries) for key in keys]

    def _arrival_repairs(self, changed: Iterable[SourceKey]) -> list[Record]:
        return repair_arrivals(changed, self._cache, self._state.tags, may_drop=self._all_listed())

    def _tag_repairs(self, sources: Sequence[SourceKey]) -> list[Record | None]:
        records, now, topic = [], self._clock.now(), self._state.tags
        for source in sources:
            release, is_used = topic.table.latest(source), self._is_used(source)
            self._look_again.pop(source, None)
            if release:
                self._look_again[source] = self._clock.monotonic() + _LOOK_AGAIN_SECONDS
            if release and not is_used:
                self._unfollowed.add(release.event)
            else:
                self._unfollowed.discard(source)
            if self._all_listed() or source.is_stream or source in topic.buried:
                # Until all is listed, any tag may turn out to be followed.
                records.append(record := repair_tag(source, self._cache, topic, is_used or not self._all_listed(), now))
                if record and record.value is None and not source.is_stream:
                    self._dropping[source] = None
        return records

    def _drops(self, sources: Sequence[SourceKey]) -> list[Record]:
        """Return tombstones for those of the surplus tags that are still unused."""
        records = []
        for source in sources:
            self._unfollowed.discard(source)
            # It may just have been pushed again, or have gained a follower.
            if source not in self._dirty_tags and not self._is_used(source):
                self._dropping[source] = None
                records.append(tag_tombstone(source))
        UNFOLLOWED_DROPPED.inc(len(records))
        return records

    def _problem_repairs(self) -> list[Record | None]:
        return [repair_problem(problem, self._cache, self._config) for problem in self._state.tags.table.problems()]

    def _is_used(self, source: SourceKey) -> bool:
        if self._cache.triggers.is_followed(source) or self._cache.streams.event(source) or self._is_on_offer(source):
            return True
        return source.tag in self._picked.get(source.without_tag(), ())

    async def _learn_picks(self, sources: Sequence[SourceKey]) -> None:
        """Work out the picks of these tags' repositories, once in each round."""
        for repository in {source.without_tag() for source in sources} - self._picked.keys():
            if self._cache.triggers.is_followed(repository):
                policies = await policies_on(repository, self._cache.triggers)
                self._picked[repository] = await picks_of(policies, repository, self._state.tags.table)


class Unfollowed:
    """The tags that nothing follows, oldest first.

    Some are kept, because a push often comes just before its workload. Announcements are counted apart, so that a
    registry's flood of hooks drops none.
    """

    def __init__(self) -> None:
        self._announced: dict[SourceKey, None] = {}
        self._others: dict[SourceKey, None] = {}

    def add(self, event: ImageEvent) -> None:
        """Add an event's tag. One that is there already keeps its position."""
        (self._announced if event.origin in (ANNOUNCEMENT_ORIGIN, None) else self._others).setdefault(event.source)

    def discard(self, source: SourceKey) -> None:
        self._announced.pop(source, None)
        self._others.pop(source, None)

    def surplus(self) -> Iterator[SourceKey]:
        """Yield the oldest tags, beyond the limit."""
        for tags in (self._announced, self._others):
            if len(tags) > MAX_UNFOLLOWED:
                yield from list(tags)[:-MAX_UNFOLLOWED]
