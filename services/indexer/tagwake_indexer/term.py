"""One term of the leading indexer: the jobs that it runs, and how they are connected.

A term begins once the topic state has caught up, with a new publisher, which first deletes what is not to be watched.
The watches, the poller, the judge of health and the sweep then run side by side, and all write through that publisher.
The fact tracker and the outcome writer each have a topic of their own. Followers, Approvals, groups and checks each
have a job that nothing else waits for. The term ends by cancellation, when the Lease is lost or the process stops, and
nothing is carried into the next.
"""

import asyncio
import contextlib
from collections.abc import Callable

from tagwake.judging import Judge
from tagwake.kube.client import Cluster
from tagwake.registry.client import Registries
from tagwake.runtime.clock import Clock
from tagwake.runtime.service import together
from tagwake.topics import Log
from tagwake_indexer.facts.signatures import SignatureChecker
from tagwake_indexer.facts.tracker import FactTracker
from tagwake_indexer.followers.approvals import ApprovalKeeper
from tagwake_indexer.followers.versions import VersionReader
from tagwake_indexer.followers.writer import FollowerWriter
from tagwake_indexer.leader.holds import HoldFinder
from tagwake_indexer.leader.outcome_writer import OutcomeWriter
from tagwake_indexer.leader.publisher import Publisher
from tagwake_indexer.leader.rights import HealthRights
from tagwake_indexer.leader.watches import Watches
from tagwake_indexer.polling.access import AccessChecker
from tagwake_indexer.polling.poller import Poller
from tagwake_indexer.releases.groups import GroupKeeper
from tagwake_indexer.releases.jobs import JobStore
from tagwake_indexer.releases.verifier import Verifier
from tagwake_indexer.settings import IndexerSettings
from tagwake_indexer.sweep.rounds import Sweep
from tagwake_indexer.topic_state import TopicState

CHECK_SECONDS = 0.05


class Leader:
    """The work that only one indexer may do: watch, poll, judge health, keep facts, record outcomes and sweep."""

    def __init__(
        self,
        cluster: Cluster,
        topics: Log,
        state: TopicState,
        settings: IndexerSettings,
        clock: Clock,
        leading: Callable[[], bool],
        registries: Registries,
    ) -> None:
        self._state, self._settings, self._registries = state, settings, registries
        self._outcome_writer = OutcomeWriter(topics.outcomes, settings.cluster, clock, leading)
        self._publisher = Publisher(topics, state, settings.config, clock, leading, self._outcome_writer)
        self._holds = HoldFinder(state, self._publisher, clock, lambda: self.ready)
        self._tracker = FactTracker(topics, state, self._publisher.cache, settings, clock, leading, lambda: self.ready)
        self._checker = SignatureChecker(self._tracker, self._publisher.cache, state, settings, clock)
        self._access = AccessChecker(self._publisher, state, settings, clock)
        self._sweep = Sweep(state, self._publisher, settings.config, clock, lambda: self.ready, self._tracker.keeps)
        self._rights, trials = HealthRights(), self._publisher.trials
        cache = self._publisher.cache
        trials.is_upstream = lambda key: any(map(self._tracker.is_upstream, cache.groups.with_peers(key)))
        self._judge = Judge(cluster, trials, clock, self._publisher.health_changed, self._rights.tried)
        self._jobs = JobStore(cluster, self._publisher.cache, clock, leading, dry_run=settings.dry_run)
        self._verifier = Verifier(trials, self._tracker, self._jobs, settings, clock, self._publisher.health_changed)
        self._verifier.on_timers_changed = self._judge.wake
        self._versions = VersionReader(registries, clock)
        self._groups = GroupKeeper(state, cache, self._tracker, self._jobs, self._versions, clock, lambda: self.ready)
        self._groups.track = [self._tracker.track, self._checker.track]
        self._watches = Watches(cluster, self._publisher, settings, clock, self._listed, self._judge.wake)
        self._own_kinds: tuple[FollowerWriter, ApprovalKeeper] | None = None
        if settings.status_lease:
            self._own_kinds = (
                FollowerWriter(
                    cluster,
                    topics.outcomes,
                    state,
                    self._publisher,
                    self._versions,
                    settings,
                    clock,
                    lambda: self.ready,
                ),
                ApprovalKeeper(cluster, state, self._publisher, settings.namespaces, clock, lambda: self.ready),
            )
        self.poller = Poller(registries, state, self._publisher, settings.poll_interval, clock, lambda: self.ready)
        self._groups.unpolled = self.poller.unpolled

    @property
    def ready(self) -> bool:
        """Whether every watch has listed or been refused, and some kind of workload has been listed."""
        return self._watches.ready

    async def run(self) -> None:
        # From the moment at which the publisher copies the state.
        with self._state.listening(self._sweep), self._state.listening(self._tracker):
            await self._publisher.start()
            await self._publisher.narrow_to(self._watches.scopes)
            await self._access.start()
            await self._work()

    async def renew(self) -> None:
        """Wait until the topics hold no entry or proof from before this term's list. Call it once `ready` is true."""
        await self._publisher.drop_unseen()
        while not (self._tracker.is_current and self._groups.is_current):
            await asyncio.sleep(CHECK_SECONDS)

    def _listed(self) -> None:
        self._sweep.wake()
        self._tracker.wake()
        for job in self._own_kinds or ():
            job.mark_all()

    async def _work(self) -> None:
        jobs = [self._sweep.run(), self._watches.run(), self._judge.run(), self._tracker.run()]
        jobs += [self._checker.run(self._registries), self._outcome_writer.run(), self._holds.run()]
        jobs += [self._jobs.run(), self._verifier.run(), self._groups.run(), self._versions.run()]
        jobs += [job.run() for job in self._own_kinds or ()]
        if self._settings.poll_interval:
            jobs += [self.poller.run(), self._access.run(self._registries)]
        with contextlib.closing(self._rights):
            await together(*jobs)
