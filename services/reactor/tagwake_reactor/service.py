"""The reactor: the topics feed one queue, and a pool of workers empties it.

`run` starts a reader for each topic, the workers and the Event writer. The readers fill the two views, and each change
queues the keys that it affects. A worker takes a key, has the reconciler deal with it once both readers have caught up,
hands the result to the sinks, and tells the queue when the key is to come back. A patch needs a turn (`turns.py`), and
there is one worker more than there can be turns, so keys are decided and given their reason while every call hangs. A
rebalance empties the entries' view, which queues every key; those that have moved to another reactor then have no
entry, and are forgotten.

The facts topic is read from when some entry first needs a fact. No worker waits for it: until it has been read to its
end the gates that need it hold, and then every gated key is queued.

Cancelling `run` stops the readers first, which on Kafka gives the partitions away. The workers get ten seconds for what
is left, and the Events two.
"""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Sequence

import structlog
from aiohttp import web

from tagwake.kube.client import Cluster
from tagwake.model.base import Value
from tagwake.model.cluster import REPLAY
from tagwake.model.entry import Entry
from tagwake.model.facts import FactKey
from tagwake.model.source import SourceKey
from tagwake.rules.deciding.members import is_settled
from tagwake.rules.facts.needs import NeedTable
from tagwake.rules.reasons import Reason, Why
from tagwake.rules.tables.tags import Arrival
from tagwake.runtime.clock import Clock
from tagwake.runtime.metrics import IMAGE_EVENTS, QUEUE_DEPTH
from tagwake.runtime.service import together
from tagwake.topics import Log, Topic
from tagwake.topics.facts import FactFeed
from tagwake.topics.owner import Claim, next_owner
from tagwake.topics.views import EntryView, TagChange, TagView
from tagwake_reactor.queue import KeyedQueue
from tagwake_reactor.reconcile import SETTLED_SECONDS, Reconciler
from tagwake_reactor.scheduling.shares import MOST_CALLS
from tagwake_reactor.scheduling.turns import Turns
from tagwake_reactor.sinks.event_writer import EventWriter
from tagwake_reactor.sinks.events import EventSink
from tagwake_reactor.sinks.logs import WaitLog, write_log
from tagwake_reactor.sinks.metrics import GateMetrics, MetricsSink
from tagwake_reactor.sinks.reporter import Reporter, Sink

DRAIN_SECONDS = 10
_FLUSH_SECONDS = 2
_WOKEN = "woken"  # the queue's flow for keys that have waited for a turn
_MAX_ORIGINS = 32  # any producer may name an origin, and each becomes a metric's label

log = structlog.get_logger()


class ReactorSettings(Value):
    """How fast the reactor may patch, and whether it does."""

    concurrency: int
    max_patches_per_minute: float
    dry_run: bool


class OwnIndexer(Value):
    """What a reactor asks of an indexer in its own process."""

    started: Callable[[], Awaitable[None]]  # until this returns, the reactor reads nothing
    unpolled: Callable[[Entry], SourceKey | None]


class Reactor:
    """The service that patches workloads."""

    def __init__(
        self,
        cluster: Cluster,
        topics: Log,
        settings: ReactorSettings,
        claim: Claim,
        clock: Clock,
        indexer: OwnIndexer | None = None,
    ) -> None:
        self._settings, self._claim, self._indexer, self._clock = settings, claim, indexer, clock
        self._settled: set[str] = set()
        self._queue = KeyedQueue(clock)
        self._turns = Turns(clock, settings.concurrency, settings.max_patches_per_minute, self._wake)
        self._entries, self._tags = EntryView(self._entry_changed), TagView(self._tag_changed)
        # A dry run in the real group would take partitions away from the reactors that act.
        self._entry_reader = topics.reader(Topic.TRIGGERS, self._entries, shared=not settings.dry_run)
        self._tag_reader = topics.reader(Topic.IMAGES, self._tags)
        self._needs, self._facts = NeedTable(), FactFeed(topics, self._fact_changed, self._facts_reloaded)
        self._reconciler = Reconciler(
            cluster,
            self._entries,
            self._tags,
            self._caught_up,
            self._turns,
            clock,
            settings.dry_run,
            lambda: self._facts.facts,
            self._unheard,
        )
        self._events = EventWriter(cluster, self._turns.slots_empty, self._turns.throttle.quiet_for, clock)
        sinks: list[Sink] = [write_log, WaitLog(clock), MetricsSink(), GateMetrics(clock)]
        self._reporter = Reporter(sinks if settings.dry_run else [*sinks, EventSink(self._events, clock)], clock)
        self._origins: set[str] = set()
        QUEUE_DEPTH.set_function(lambda: len(self._queue) + len(self._turns))

    def routes(self) -> Sequence[web.RouteDef]:
        return ()

    def ready(self) -> bool:
        return self._entry_reader.ready and self._tag_reader.ready

    def idle(self) -> bool:
        """Whether no key is being handled, or waits for a worker or for its turn."""
        return self._queue.idle.is_set() and len(self._turns) == 0 and not self._settled

    async def run(self) -> None:
        if self._indexer:
            await self._indexer.started()
        workers = asyncio.create_task(self._run_workers())
        try:
            await together(self._read_entries(), self._tag_reader.run(), self._facts.run(), _watch_over(workers))
        finally:
            await self._drain(workers)

    async def _read_entries(self) -> None:
        """Read the triggers topic for as long as the topics are this cluster's.

        The check comes first, since joining the group would take partitions from the other cluster's reactors.
        """
        await self._check_owner()
        await together(self._entry_reader.run(), self._keep_checking_owner())

    async def _keep_checking_owner(self) -> None:
        while True:
            await self._check_owner()

    async def _check_owner(self) -> None:
        owner = await next_owner(self._tags, self._tag_reader.caught_up)
        if owner != REPLAY:  # a recording is published for a reactor to act on
            self._claim.check(owner)

    async def _run_workers(self) -> None:
        count = self._settings.concurrency * MOST_CALLS + 1
        await together(self._events.run(), *(self._work() for _ in range(count)))

    async def _drain(self, workers: asyncio.Task[None]) -> None:
        """Give the workers and the Events a few seconds to finish.

        Leaving Kafka's group has handed the waiting keys to others. On the in-memory log they are ours to finish.
        """
        for reader in (self._entry_reader, self._tag_reader):
            reader.caught_up.set()  # lets the workers find that their entries are gone
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(DRAIN_SECONDS):
                while not self.idle():
                    await asyncio.sleep(0.01)
        workers.cancel()
        await asyncio.wait([workers])
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._events.flush(), _FLUSH_SECONDS)

    def _unheard(self, entry: Entry) -> Why | None:
        if not self.ready():
            return Reason.OUT_OF_TOUCH.format()
        source = self._indexer.unpolled(entry) if self._indexer else None
        return Reason.FIRST_ANSWER.format(name=source.name) if source else None

    def _wake(self, key: str) -> None:
        self._queue.add(key, _WOKEN)

    def _entry_changed(self, key: str) -> None:
        entry = self._entries.cache.entries.get(key)
        if ((entry and entry.is_gated) or key in self._needs.workloads) and self._needs.put(key, entry):
            self._facts.want()
        if self._reconciler.note_record(key):
            self._queue.add(key)

    def _fact_changed(self, fact: FactKey) -> None:
        for key in self._needs.affected_by(fact):
            self._queue_for_news(key, fact)

    def _queue_for_news(self, key: str, cause: FactKey | SourceKey) -> None:
        """Queue a key. A settled member waits a moment, since its group's fact is about to follow the news."""
        entry = self._entries.cache.entries.get(key)
        if not (entry and entry.group and is_settled(entry, self._facts.facts)):
            self._queue.add(key, cause)
            return
        if not self._settled:
            self._clock.call_later(SETTLED_SECONDS, self._queue_settled)
        self._settled.add(key)

    def _queue_settled(self) -> None:
        while self._settled:
            self._queue.add(self._settled.pop(), Topic.FACTS)

    def _facts_reloaded(self) -> None:
        for key in self._needs.workloads:
            self._queue.add(key, Topic.FACTS)

    def _tag_changed(self, change: TagChange) -> None:
        source, event, arrival = change.source, change.event, change.arrival
        is_live = self._tag_reader.caught_up.is_set()  # else this is history, which was counted and logged before
        if event and arrival and is_live:
            if len(self._origins) < _MAX_ORIGINS:
                self._origins.add(event.origin or "other")
            IMAGE_EVENTS.labels(event.origin if event.origin in self._origins else "other", arrival).inc()
            if arrival is Arrival.LATE:
                log.info("refused a late event", source=str(source), time=str(event.time))
        if arrival is not Arrival.LATE:
            for follower in self._entries.cache.affected_by(source, change.rules):
                if self._reconciler.is_concerned(follower, change):
                    self._queue_for_news(follower, source)
            if self._needs.workloads:  # gates may pass a version that is not their policy's pick
                for follower in self._needs.affected_by(FactKey.moves(source)):
                    self._queue_for_news(follower, source)

    async def _caught_up(self) -> None:
        entries, tags = self._entry_reader.caught_up, self._tag_reader.caught_up
        while not (entries.is_set() and tags.is_set()):
            await entries.wait()
            await tags.wait()

    async def _work(self) -> None:
        while True:
            key, since = await self._queue.get()
            try:
                result = await self._reconciler.reconcile(key)
                self._reporter.emit(result, since)
            except Exception:
                log.exception("a workload could not be handled; trying again later", workload=key)
                self._queue.done(key, failed=True)
            else:
                self._queue.done(key, failed=result.retry, awaits_turn=result.awaits_turn, again_in=result.again_in)
                if result.applied:  # it has paused for the call
                    continue
            await asyncio.sleep(0)  # keys that need no patch never pause by themselves


async def _watch_over(task: asyncio.Task[None]) -> None:
    """Wait for a task and fail if it does, but leave it running when cancelled."""
    await asyncio.shield(task)
