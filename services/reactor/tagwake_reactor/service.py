"""The reactor: both topics feed one queue, and a pool of workers empties it."""

import asyncio
import contextlib
import itertools
from collections.abc import Sequence

import structlog
from aiohttp import web
from pydantic import BaseModel

from tagwake.kube.client import Cluster
from tagwake.model.release import ImageEvent
from tagwake.rules.tables.tags import Outcome
from tagwake.runtime.metrics import IMAGE_EVENTS, PATCHES, QUEUE_DEPTH
from tagwake.runtime.service import together
from tagwake.topics import Log, Topic
from tagwake.topics.views import EntryView, TagView
from tagwake_reactor.contention import Fights
from tagwake_reactor.queue import KeyedQueue
from tagwake_reactor.rate_limit import Pace
from tagwake_reactor.reconcile import Reconciler, Result
from tagwake_reactor.sinks.event_writer import EventWriter
from tagwake_reactor.sinks.reporter import Reporter

DRAIN_SECONDS = 10
_FLUSH_SECONDS = 2
_MAX_ORIGINS = 32  # any producer may name an origin, and each becomes a metric's label

log = structlog.get_logger()


class ReactorSettings(BaseModel, frozen=True):
    concurrency: int = 16
    max_patches_per_minute: float = 0
    dry_run: bool = False


class Reactor:
    def __init__(self, cluster: Cluster, topics: Log, settings: ReactorSettings) -> None:
        self._settings = settings
        self._queue = KeyedQueue()
        self._entries, self._tags = EntryView(self._queue.add), TagView(self._tag_changed)
        self._readers = (
            # A dry run in the real group would take partitions away from the reactors that act.
            topics.reader(Topic.TRIGGERS, self._entries, shared=not settings.dry_run),
            topics.reader(Topic.IMAGES, self._tags),
        )
        self._events = EventWriter(cluster, self._queue.idle)
        self._reconciler = Reconciler(
            cluster,
            self._entries,
            self._tags,
            self._caught_up,
            Reporter(None if settings.dry_run else self._events),
            Pace(settings.max_patches_per_minute),
            Fights(),
            settings.dry_run,
        )
        self._origins: set[str] = set()
        QUEUE_DEPTH.set_function(self._queue.__len__)
        for outcome in ("applied", "failed"):
            PATCHES.labels(outcome)

    def routes(self) -> Sequence[web.RouteDef]:
        return ()

    def ready(self) -> bool:
        return all(reader.ready for reader in self._readers)

    async def run(self) -> None:
        workers = asyncio.create_task(self._run_workers())
        try:
            await together(*(reader.run() for reader in self._readers), _watch_over(workers))
        finally:
            await self._drain(workers)

    async def _run_workers(self) -> None:
        await together(self._events.run(), *(self._work() for _ in range(self._settings.concurrency)))

    async def _drain(self, workers: asyncio.Task[None]) -> None:
        """Leaving Kafka's group has handed the waiting keys to others. On the in-memory log they are ours to finish."""
        for reader in self._readers:
            reader.caught_up.set()  # lets the workers find that their entries are gone
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._queue.idle.wait(), DRAIN_SECONDS)
        workers.cancel()
        await asyncio.wait([workers])
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._events.flush(), _FLUSH_SECONDS)

    def _tag_changed(self, key: str, event: ImageEvent | None, outcome: Outcome | None) -> None:
        if event and outcome and self._readers[1].caught_up.is_set():
            if len(self._origins) < _MAX_ORIGINS:
                self._origins.add(event.origin or "other")
            IMAGE_EVENTS.labels(event.origin if event.origin in self._origins else "other", outcome).inc()
        if outcome is Outcome.LATE:
            log.info("refused a late event", source=key, time=str(event and event.time))
            return
        source = key.replace("RegistryProblem/", "DockerImage/", 1)
        for follower in self._entries.cache.affected_by(source):
            self._queue.add(follower, source)

    async def _caught_up(self) -> None:
        triggers, images = (reader.caught_up for reader in self._readers)
        while not (triggers.is_set() and images.is_set()):
            await triggers.wait()
            await images.wait()

    async def _work(self) -> None:
        for count in itertools.count(1):
            key, since = await self._queue.get()
            try:
                result = await self._reconciler.reconcile(key, since)
            except Exception:
                log.exception("a workload could not be handled; trying again later", workload=key)
                result = Result(failed=True)
            self._queue.done(key, failed=result.failed, again_in=result.again_in, since=since)
            if count % 64 == 0:
                await asyncio.sleep(0)  # keys that need no patch never pause by themselves


async def _watch_over(task: asyncio.Task[None]) -> None:
    """Fails if the task does, but leaves it running when cancelled."""
    await asyncio.shield(task)
