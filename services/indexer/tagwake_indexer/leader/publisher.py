"""Updates the leader's cache, and writes the same changes to the log.

A publisher lasts for one term. It starts from what the topics say, so that its deltas are relative to what the last
leader published. Watches hand it changes, and it updates its cache and writes the records under one lock, which keeps
the records in the order of the cache. While the broker is away a write is retried with that lock held, so the watches
wait and memory does not grow.

A record that the broker refuses for good is reported and left to the sweep, which keeps comparing the cache with the
topics, and so writes it once it can. An entry's outcomes go to the outcome writer before the entry goes to its topic.
"""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime

import structlog

from tagwake.indexing.index import (
    Indexed,
    index,
    index_change,
    index_deletion,
    index_health,
    index_holds,
    index_namespace,
)
from tagwake.indexing.streams import STREAM_ORIGIN, STREAMS, ImageStream, stream_events, stream_key
from tagwake.kube.lists import Scope
from tagwake.model.arrivals import Arrivals
from tagwake.model.base import replace
from tagwake.model.config import IndexerConfig
from tagwake.model.entry import Deletion, Entry
from tagwake.model.health import HealthState
from tagwake.model.kinds import Kind, WorkloadKey
from tagwake.model.outcome import Outcome
from tagwake.model.release import ImageEvent
from tagwake.model.rollout import NamespaceRules
from tagwake.model.workload import Workload
from tagwake.rules.decisions import Decision
from tagwake.rules.health.trials import Trials
from tagwake.runtime.clock import Clock
from tagwake.runtime.loop import in_pieces
from tagwake.runtime.metrics import DELTAS, REFUSED_RECORDS
from tagwake.topics import COMPACTED_TOPICS, Log, Record, Refused, Topic
from tagwake.topics.views import arrivals_record, image_record, tag_tombstone
from tagwake.wire.entries import share_entry
from tagwake_indexer.leader.cache import LeaderCache
from tagwake_indexer.leader.outcome_writer import OutcomeWriter
from tagwake_indexer.leader.writing import require_leading, write_until_done
from tagwake_indexer.topic_state import TopicState

_BATCH = 500
_SCAN = 5_000
_REPEAT_REFUSAL_SECONDS = 300

log = structlog.get_logger()


class Publisher:
    """Turns what the watches see into cache updates and records."""

    def __init__(
        self,
        topics: Log,
        state: TopicState,
        config: IndexerConfig,
        clock: Clock,
        leading: Callable[[], bool] = lambda: True,
        outcome_writer: OutcomeWriter | None = None,
    ) -> None:
        self._outcome_writer = outcome_writer
        self._topics, self._state, self._config, self._clock, self._leading = topics, state, config, clock, leading
        self.cache, self.trials = LeaderCache(), Trials()
        self._written: dict[Topic, set[str]] = {topic: set() for topic in COMPACTED_TOPICS}
        self._unseen: set[str] = set()  # an earlier leader's entries, until a watch shows their workloads
        self._order = asyncio.Lock()
        self._refusal_logged: dict[Topic, float] = {}
        self.last_refusal: Refused | None = None
        self.namespace_uid: Callable[[str], str] = lambda _: ""
        # For the Followers, which show more than the cache holds.
        self.on_seen: Callable[[Entry, Entry | None, Workload], None] = lambda new, old, workload: None
        self.on_looked: Callable[[Iterable[str]], None] = lambda keys: None
        self.on_outcome: Callable[[Outcome], None] = lambda outcome: None
        for topic in COMPACTED_TOPICS:
            REFUSED_RECORDS.labels(topic)

    async def start(self) -> None:
        """Fill the cache from the topic state, which must have caught up."""
        self.cache.arrivals = dict(self._state.tags.table.arrivals)
        self.cache.deleted = dict(self._state.entries.deleted)
        async for entries in in_pieces(list(self._state.entries.cache.entries.values())):
            for entry in entries:
                self.cache.put(entry.key, entry)
                self._unseen.add(entry.key)

    async def narrow_to(self, scopes: Iterable[Scope]) -> None:
        """Delete what an earlier leader published outside these scopes. The sweep deletes what comes later."""
        cache = self.cache
        cache.watched = tuple(scope.prefix for scope in scopes)
        async with self._order:
            keys = [key for key in cache.triggers.entries if not key.startswith(cache.watched)]
            from_streams = (each.source for each in self._state.tags.table if each.event.origin == STREAM_ORIGIN)
            tags = [source for source in from_streams if not stream_key(source).startswith(cache.watched)]
            await self._delete(keys)
            await self._publish(Topic.IMAGES, list(map(tag_tombstone, tags)))
        if keys or tags:
            log.warning("removed what is no longer watched", workloads=len(keys), stream_tags=len(tags), keys=keys[:10])
            await self._state.catch_up()  # the poller takes its sources from there

    async def workloads_changed(
        self,
        kind: Kind,
        changes: Sequence[tuple[bool, Workload]],
        *,
        relist: bool = False,
        rules_in: Callable[[str], NamespaceRules] | None = None,
    ) -> list[Indexed]:
        """Index and publish workloads, each given with whether it still exists.

        Return those that were published. `rules_in` gives a Namespace's rules. It is called under the lock, since they
        may change during the wait.
        """
        async with self._order:
            now, published = self._clock.now(), []
            for present, workload in changes:
                key = kind.key(workload.metadata.namespace, workload.metadata.name)
                old = self.cache.triggers.entries.get(key)
                self._unseen.discard(key)
                if present:
                    rules = rules_in(workload.metadata.namespace) if rules_in else None
                    before = old or self._deleted(key)
                    new = index(
                        kind, workload, before, self._config, now, relist=relist, trials=self.trials, namespace=rules
                    )
                    if new.entry:
                        self.on_seen(new.entry, old, workload)
                else:
                    new = index_deletion(key, old, self.trials, self._deletion(key))
                if new.delta:
                    published.append(self._remember(new))
            await self._publish_entries(published)
            return published

    async def namespace_changed(self, name: str, rules_in: Callable[[str], NamespaceRules]) -> list[Indexed]:
        """Republish the entries whose Namespace has other rules now, and return them."""
        async with self._order:
            rules, now, published = rules_in(name), self._clock.now(), []
            async for keys in in_pieces(sorted(self.cache.by_namespace.get(name, ()))):
                entries = (self.cache.triggers.entries[key] for key in keys)
                stale = (old for old in entries if old.asked.namespace != rules)
                indexed = (index_namespace(old, rules, now, self.trials) for old in stale)
                changed = [self._remember(new) for new in indexed if new.delta]
                await self._publish_entries(changed)
                published += changed
            return published

    async def health_changed(self, judged: Sequence[Entry]) -> None:
        """Publish the health that a look has given these entries."""
        async with self._order:
            now, changed = self._clock.now(), []
            for entry in judged:
                old, case = self.cache.triggers.entries.get(entry.key), self.trials.cases.get(entry.key)
                # A status event may have come while this waited for the lock, and then has the later word.
                health = case.health if case else entry.observed.health
                is_latest = case is not None or (health is not None and health.state is HealthState.HEALTHY)
                if old and health and is_latest and (case.entry if case else entry).continues_rollout_of(old):
                    changed.append(index_health(old, health, now))
            self.on_looked(entry.key for entry in judged)
            await self._publish_entries([self._remember(new) for new in changed if new.delta])

    async def holds_checked(self, keys: Iterable[str], decide: Callable[[Entry, datetime], list[Decision]]) -> None:
        """Publish the holds that `decide` finds. It is called under the lock, so that it sees the current entry."""
        async with self._order:
            now, entries = self._clock.now(), filter(None, map(self.cache.triggers.entries.get, keys))
            indexed = [index_holds(entry, decide(entry, now), now) for entry in entries]
            await self._publish_entries([self._remember(new) for new in indexed if new.delta])

    async def change_entries(self, keys: Sequence[str], change: Callable[[Entry], Entry]) -> None:
        """Publish what `change` makes of these entries. It is called under the lock, so it sees the current ones."""
        async for some in in_pieces(keys):
            async with self._order:
                now, entries = self._clock.now(), filter(None, map(self.cache.triggers.entries.get, some))
                indexed = [index_change(old, new, now) for old in entries if (new := change(old)) is not old]
                await self._publish_entries([self._remember(new) for new in indexed if new.delta])

    async def streams_changed(self, changes: Sequence[tuple[bool, ImageStream]]) -> None:
        """Publish the tags that have moved or gone in ImageStreams, each given with whether it still exists."""
        async with self._order:
            records = []
            for present, stream in changes:
                key = STREAMS.key(stream.metadata.namespace, stream.metadata.name)
                records += self._stream_records(key, stream_events(stream) if present else [])
            await self._publish(Topic.IMAGES, records)

    async def tags_appeared(self, events: Sequence[ImageEvent], find: Callable[[], Arrivals]) -> Arrivals:
        """Publish new tags' events, and then the arrivals that `find` gives under the lock.

        Return those arrivals. The events go first, so that no reactor takes the last tag but one.
        """
        async with self._order:
            arrivals, records = find(), list(map(image_record, events))
            if arrivals != self.cache.arrivals.get(arrivals.key):
                self.cache.arrivals[arrivals.key] = arrivals
                records.append(arrivals_record(arrivals.key, arrivals))
            await self._publish(Topic.IMAGES, records)
            return arrivals

    async def listed(self, scope: Scope, keys: set[str]) -> None:
        """Delete what a complete list of a scope did not hold, and note that the scope has been listed."""
        prefix, cache = scope.prefix, self.cache
        async with self._order:
            are_streams = scope.resource.name == STREAMS.resource
            async for some in in_pieces(list(cache.streams if are_streams else cache.triggers.entries), _SCAN):
                gone = [key for key in some if key.startswith(prefix) and key not in keys]
                if are_streams:
                    await self._publish(Topic.IMAGES, [each for key in gone for each in self._stream_records(key, [])])
                else:
                    await self._delete(gone, are_gone=True)
            if prefix not in cache.listed:
                cache.listed += (prefix,)

    async def drop_unseen(self) -> None:
        """Delete the entries whose workloads no watch has shown, such as those of a kind that may not be listed."""
        async with self._order:
            await self._delete([key for key in self._unseen if key in self.cache.triggers.entries])
            self._unseen = set()

    async def take_written(self) -> dict[Topic, set[str]]:
        """Return the keys that were published since the last call. The log has answered for all of them."""
        async with self._order:
            written, self._written = self._written, {topic: set() for topic in COMPACTED_TOPICS}
            return written

    async def repair(self, topic: Topic, find: Callable[[], Iterable[Record | None]]) -> int | None:
        """Publish the records that `find` gives under the lock, and return how many.

        Return None, and write nothing, if the topic state has not caught up.
        """
        async with self._order:
            if not self._state.caught_up:
                return None
            # The state may not have what was written since `take_written`, so those keys wait for the next round.
            records = [record for record in find() if record and record.key not in self._written[topic]]
            await self._publish(topic, records)
            return len(records)

    async def write(self, topic: Topic, records: Sequence[Record]) -> set[str]:
        """Append records, and return the keys of those that the broker refuses for good. The log has all the others."""
        refused: set[str] = set()
        for start in range(0, len(records), _BATCH):
            try:
                await self._append(topic, records[start : start + _BATCH])
            except Refused as refusal:
                refused.update(refusal.keys)
                self._report(topic, refusal)
        return refused

    async def _append(self, topic: Topic, records: Sequence[Record]) -> None:
        """Append the records, and retry until the log answers, but never once this leader's term is over."""

        async def append() -> None:
            require_leading(self._leading)
            await self._topics.append(topic, records, rebuildable=True)

        async def sleep(seconds: float) -> None:
            await self._clock.sleep(seconds)
            if self._outcome_writer and topic is Topic.TRIGGERS:
                await self._outcome_writer.try_now()

        await write_until_done(append, sleep, "cannot publish")

    def _report(self, topic: Topic, refusal: Refused) -> None:
        self.last_refusal, now = refusal, self._clock.monotonic()
        REFUSED_RECORDS.labels(topic).inc(len(refusal.keys))
        if topic not in self._refusal_logged or now - self._refusal_logged[topic] > _REPEAT_REFUSAL_SECONDS:
            self._refusal_logged[topic] = now
            keys = refusal.keys
            log.error("the broker refuses records", topic=topic, count=len(keys), keys=keys[:10], cause=str(refusal))

    async def _delete(self, keys: Sequence[str], *, are_gone: bool = False) -> None:
        """Delete entries. Only workloads that `are_gone` from the cluster are remembered."""
        async for some in in_pieces(keys):
            deleted = [
                index_deletion(
                    key, self.cache.triggers.entries[key], self.trials, self._deletion(key) if are_gone else None
                )
                for key in some
            ]
            await self._publish_entries(list(map(self._remember, deleted)))

    def _deletion(self, key: str) -> Deletion:
        return Deletion(self._clock.now(), self.namespace_uid(WorkloadKey.parse(key).namespace))

    def _deleted(self, key: str) -> Entry | None:
        """Return what is remembered under a key, unless that was in a Namespace which has been deleted since."""
        entry = self.cache.deleted.get(key)
        if entry is None or entry.observed.deletion is None:
            return None
        uid = self.namespace_uid(entry.workload.namespace)
        return entry if uid in ("", entry.observed.deletion.namespace_uid) else None

    async def _publish_entries(self, changes: Sequence[Indexed]) -> None:
        if self._outcome_writer:
            await self._outcome_writer.record(outcome for each in changes for outcome in each.outcomes)
        records = [Record(each.key, each.value, each.delta.value) for each in changes if each.delta]
        await self._publish(Topic.TRIGGERS, records)

    async def _publish(self, topic: Topic, records: Sequence[Record]) -> None:
        self._written[topic].update(record.key for record in records)
        refused = await self.write(topic, records)
        for record in records:
            if record.type and record.key not in refused:
                DELTAS.labels(record.type).inc()

    def _remember(self, indexed: Indexed) -> Indexed:
        self.cache.put(indexed.key, indexed.entry)
        for outcome in indexed.outcomes:
            self.on_outcome(outcome)
        self.cache.deleted.pop(indexed.key, None)
        if indexed.deleted:
            self.cache.deleted[indexed.key] = indexed.deleted
        if indexed.value and indexed.entry:
            share_entry(indexed.value, indexed.entry)
        return indexed

    def _stream_records(self, key: str, events: list[ImageEvent]) -> list[Record]:
        """Update one stream in the cache, and return the records for its tags that have moved or gone."""
        is_first_sight = key not in self.cache.streams
        new, gone = self.cache.streams.update(key, events)
        if is_first_sight:
            new = [event for event in new if not self._is_published(event)]
        return [*map(tag_tombstone, gone), *(image_record(replace(event, time=self._clock.now())) for event in new)]

    def _is_published(self, event: ImageEvent) -> bool:
        release = self._state.tags.table.latest(event.source)
        return release is not None and replace(release.event, time=None) == event
