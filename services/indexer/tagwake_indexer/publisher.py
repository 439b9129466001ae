"""What the leader knows, and its writes to the log. One lock keeps the records in the order of the knowledge."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime

import structlog
from tenacity import AsyncRetrying, RetryCallState, retry_if_exception_type, wait_random_exponential

from tagwake.errors import Unavailable
from tagwake.kube.watch import Scope
from tagwake.model.kinds import Kind
from tagwake.model.release import ImageEvent
from tagwake.model.site import Site
from tagwake.model.workload import Workload
from tagwake.rules.indexing.index import Indexed, index, index_deletion
from tagwake.rules.indexing.streams import STREAMS, ImageStream, stream_events
from tagwake.runtime.metrics import DELTAS
from tagwake.topics import Log, Record, Topic
from tagwake.topics.views import entry_record, image_record
from tagwake_indexer.repair import sweep_entries, sweep_images
from tagwake_indexer.topic_state import Mirror

_BATCH = 500

log = structlog.get_logger()


class Publisher:
    def __init__(self, topics: Log, mirror: Mirror, site: Site, leading: Callable[[], bool] = lambda: True) -> None:
        """The mirror must have caught up: deltas are relative to what the last leader published."""
        self._topics, self._mirror, self._site, self._leading = topics, mirror, site, leading
        self._entries = dict(mirror.entries.cache.entries)
        self._streams: dict[str, dict[str, ImageEvent]] = {}
        self._listed: set[str] = set()  # prefixes of the keys that a complete list has covered
        self._written: set[str] = set()  # keys, since the last sweep began
        self._order = asyncio.Lock()

    async def workloads_changed(
        self, kind: Kind, changes: Sequence[tuple[bool, Workload]], *, relist: bool = False
    ) -> list[Indexed]:
        async with self._order:
            now, published = datetime.now(UTC), []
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
            gone = [key for key in (*self._entries, *self._streams) if key.startswith(prefix) and key not in keys]
            if scope.resource.name == STREAMS.resource:
                await self._publish(Topic.IMAGES, [record for key in gone for record in self._stream_records(key, [])])
            else:
                deleted = [self._remember(index_deletion(key, self._entries[key])) for key in gone]
                await self._publish(Topic.TRIGGERS, _entry_records(deleted))
            self._listed.add(prefix)

    async def sweep(self) -> None:
        async with self._order:
            self._written.clear()
        # Watches go on meanwhile. The mirror may not have what they write, so those keys wait for the next sweep.
        await self._mirror.catch_up()
        async with self._order:
            mirror, prefixes = self._mirror, tuple(self._listed)
            if not mirror.caught_up:
                return

            def listed(key: str) -> bool:
                return key.startswith(prefixes)

            streams = {key: event for tags in self._streams.values() for key, event in tags.items()}
            now = datetime.now(UTC)
            for topic, records in (
                (Topic.IMAGES, list(sweep_images(streams, mirror.tags, mirror.entries.cache, self._site, listed, now))),
                (Topic.TRIGGERS, list(sweep_entries(self._entries, mirror.entries, listed))),
            ):
                if repairs := [record for record in records if record.key not in self._written]:
                    log.info("the sweep rewrites records", topic=topic, count=len(repairs))
                    await self._publish(topic, repairs)

    async def write(self, topic: Topic, records: Sequence[Record]) -> None:
        """Tries until the log has the records, but never once this leader's term is over."""
        for start in range(0, len(records), _BATCH):
            async for attempt in AsyncRetrying(
                retry=retry_if_exception_type(Unavailable), wait=wait_random_exponential(0.2, 3), before_sleep=_report
            ):
                with attempt:
                    if not self._leading():
                        raise Unavailable("this indexer's term as leader is over")
                    await self._topics.append(topic, records[start : start + _BATCH])

    async def _publish(self, topic: Topic, records: Sequence[Record]) -> None:
        self._written.update(record.key for record in records)
        await self.write(topic, records)
        for record in records:
            if record.type:
                DELTAS.labels(record.type).inc()

    def _remember(self, indexed: Indexed) -> Indexed:
        if indexed.entry:
            self._entries[indexed.key] = indexed.entry
        else:
            del self._entries[indexed.key]
        return indexed

    def _stream_records(self, stream: str, events: list[ImageEvent]) -> list[Record]:
        before, after = self._streams.pop(stream, {}), {event.key: event for event in events}
        if after:
            self._streams[stream] = after
        records = [Record(key, None) for key in before.keys() - after.keys()]
        for key, event in after.items():
            stored = self._mirror.tags.table.latest(key)
            if event != (before.get(key) or (stored and stored.event.model_copy(update={"time": None}))):
                records.append(image_record(event.model_copy(update={"time": datetime.now(UTC)})))
        return records


def _entry_records(changes: Iterable[Indexed]) -> list[Record]:
    return [entry_record(each.key, each.delta, each.entry) for each in changes if each.delta]


def _report(state: RetryCallState) -> None:
    if state.attempt_number == 1 and state.outcome:
        log.warning("cannot publish; trying until it works", cause=str(state.outcome.exception()))
