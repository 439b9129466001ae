"""What the leader knows, and its writes to the log.

A publisher lasts for one term. It starts from what the topics say, so that its deltas are relative to what the last
leader published. Watches hand it changes, and it updates its knowledge and writes the records under one lock, which
keeps the records in the order of the knowledge. While the broker is away a write is retried with that lock held, so the
watches wait and memory does not grow. A record that the broker refuses for good is reported and left to the sweep,
which compares knowledge and topics again and again, and so writes it once it can.
"""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import structlog

from tagwake.errors import Unavailable
from tagwake.kube.watch import Scope
from tagwake.model.kinds import Kind
from tagwake.model.release import ImageEvent
from tagwake.model.site import Site
from tagwake.model.workload import Workload
from tagwake.rules.indexing.index import Indexed, index, index_deletion
from tagwake.rules.indexing.streams import STREAMS, ImageStream, StreamTags, stream_events
from tagwake.runtime.backoff import backoff
from tagwake.runtime.clock import Clock
from tagwake.runtime.metrics import DELTAS, REFUSED_RECORDS
from tagwake.topics import Log, Record, Refused, Topic
from tagwake.topics.views import image_record, tag_tombstone
from tagwake_indexer.repair import sweep_entries, sweep_images
from tagwake_indexer.topic_state import TopicState

_BATCH = 500
_REPEAT_REFUSAL_SECONDS = 300

log = structlog.get_logger()


class Publisher:
    """Turns what the watches see into records, and keeps the topics true to it."""

    def __init__(
        self, topics: Log, state: TopicState, site: Site, clock: Clock, leading: Callable[[], bool] = lambda: True
    ) -> None:
        """The state must have caught up."""
        self._topics, self._state, self._site, self._clock, self._leading = topics, state, site, clock, leading
        self._entries = dict(state.entries.cache.entries)
        self._streams = StreamTags()
        self._listed: set[str] = set()  # prefixes of the keys that a complete list has covered
        self._written: set[str] = set()  # keys, since the last sweep began
        self._order = asyncio.Lock()
        self._refusal_logged: dict[Topic, float] = {}
        self.last_refusal: Refused | None = None
        for topic in Topic:
            REFUSED_RECORDS.labels(topic)

    async def workloads_changed(
        self, kind: Kind, changes: Sequence[tuple[bool, Workload]], *, relist: bool = False
    ) -> list[Indexed]:
        async with self._order:
            now, published = self._clock.now(), []
            for present, workload in changes:
                key = kind.key(workload.metadata.namespace, workload.metadata.name)
                old = self._entries.get(key)
                new = (
                    index(kind, workload, old, self._site, now, relist=relist) if present else index_deletion(key, old)
                )
                if new.delta:
                    published.append(self._remember(new))
            await self._publish(Topic.TRIGGERS, _entry_records(published))
            return published

    async def streams_changed(self, changes: Sequence[tuple[bool, ImageStream]]) -> None:
        async with self._order:
            records = []
            for present, stream in changes:
                key = STREAMS.key(stream.metadata.namespace, stream.metadata.name)
                records += self._stream_records(key, stream_events(stream) if present else [])
            await self._publish(Topic.IMAGES, records)

    async def listed(self, scope: Scope, keys: set[str]) -> None:
        prefix = f"{scope.resource.name}/{scope.namespace}".removesuffix("/") + "/"
        async with self._order:
            known = (*self._entries, *self._streams)
            gone = [key for key in known if key.startswith(prefix) and key not in keys]
            if scope.resource.name == STREAMS.resource:
                await self._publish(Topic.IMAGES, [record for key in gone for record in self._stream_records(key, [])])
            else:
                deleted = [self._remember(index_deletion(key, self._entries[key])) for key in gone]
                await self._publish(Topic.TRIGGERS, _entry_records(deleted))
            self._listed.add(prefix)

    async def sweep(self) -> None:
        async with self._order:
            self._written.clear()
        # Watches go on meanwhile. The state may not have what they write, so those keys wait for the next sweep.
        await self._state.catch_up()
        async with self._order:
            state, prefixes = self._state, tuple(self._listed)
            if not state.caught_up:
                return

            def listed(key: str) -> bool:
                return key.startswith(prefixes)

            streams, now = self._streams.events(), self._clock.now()
            for topic, records in (
                (Topic.IMAGES, list(sweep_images(streams, state.tags, state.entries.cache, self._site, listed, now))),
                (Topic.TRIGGERS, list(sweep_entries(self._entries, state.entries, listed))),
            ):
                if repairs := [record for record in records if record.key not in self._written]:
                    log.info("the sweep rewrites records", topic=topic, count=len(repairs))
                    await self._publish(topic, repairs)

    async def write(self, topic: Topic, records: Sequence[Record]) -> set[str]:
        """Returns the keys of the records that the broker refuses for good. The log then has all the others."""
        refused: set[str] = set()
        for start in range(0, len(records), _BATCH):
            try:
                await self._append(topic, records[start : start + _BATCH])
            except Refused as refusal:
                refused.update(refusal.keys)
                self._report(topic, refusal)
        return refused

    async def _append(self, topic: Topic, records: Sequence[Record]) -> None:
        """Tries until the log answers, but never once this leader's term is over."""
        failures = 0
        while True:
            try:
                if not self._leading():
                    raise Unavailable("this indexer's term as leader is over")
                return await self._topics.append(topic, records)
            except Unavailable as error:
                if failures == 0:
                    log.warning("cannot publish; trying until it works", cause=str(error))
            await self._clock.sleep(backoff(failures, 0.2, 3))
            failures += 1

    def _report(self, topic: Topic, refusal: Refused) -> None:
        self.last_refusal, now = refusal, self._clock.monotonic()
        REFUSED_RECORDS.labels(topic).inc(len(refusal.keys))
        if topic not in self._refusal_logged or now - self._refusal_logged[topic] > _REPEAT_REFUSAL_SECONDS:
            self._refusal_logged[topic] = now
            keys = refusal.keys
            log.error("the broker refuses records", topic=topic, count=len(keys), keys=keys[:10], cause=str(refusal))

    async def _publish(self, topic: Topic, records: Sequence[Record]) -> None:
        self._written.update(record.key for record in records)
        refused = await self.write(topic, records)
        for record in records:
            if record.type and record.key not in refused:
                DELTAS.labels(record.type).inc()

    def _remember(self, indexed: Indexed) -> Indexed:
        if indexed.entry:
            self._entries[indexed.key] = indexed.entry
        else:
            del self._entries[indexed.key]
        return indexed

    def _stream_records(self, key: str, events: list[ImageEvent]) -> list[Record]:
        is_first_sight = key not in self._streams
        new, gone = self._streams.update(key, events)
        if is_first_sight:
            new = [event for event in new if not self._is_published(event)]
        return [*map(tag_tombstone, gone), *(image_record(replace(event, time=self._clock.now())) for event in new)]

    def _is_published(self, event: ImageEvent) -> bool:
        release = self._state.tags.table.latest(event.source)
        return release is not None and replace(release.event, time=None) == event


def _entry_records(changes: Iterable[Indexed]) -> list[Record]:
    return [Record(each.key, each.value, each.delta.value) for each in changes if each.delta]
