"""The committer: reads the topics as a reactor does, and gives each workload that writes to Git to its branch's queue.

A change of an entry, a tag, a fact or an applier marks workloads dirty. They are placed and decided again when a queue
asks for them, so it always acts on what is known now. It writes to Git, to the forges, to the facts topic, and one
annotation of Argo CD or Flux. It never writes to a workload.
"""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Sequence
from datetime import datetime
from functools import partial

from aiohttp import web

from tagwake.errors import BadInput, Unavailable
from tagwake.kube.client import Cluster
from tagwake.model.base import Value, replace
from tagwake.model.facts import FactKey
from tagwake.model.git import GitReport
from tagwake.rules.deciding.step import Wait
from tagwake.rules.facts.needs import NeedTable
from tagwake.rules.releases.memory import as_remembered
from tagwake.rules.releases.proposals import writes_git
from tagwake.runtime.clock import Clock
from tagwake.runtime.metrics import COMMITS, GIT_FAILING
from tagwake.runtime.service import together
from tagwake.topics import Log, Topic
from tagwake.topics.facts import FactFeed
from tagwake.topics.owner import Claim, next_owner
from tagwake.topics.views import EntryView, TagChange, TagView
from tagwake_committer.appliers.store import NotListedYet
from tagwake_committer.config import Repositories
from tagwake_committer.placing import Place
from tagwake_committer.pull_requests import PullRequests
from tagwake_committer.queue import BranchQueue, Surroundings
from tagwake_committer.reports import Reports
from tagwake_committer.subjects import Subject
from tagwake_committer.survey import Survey
from tagwake_committer.workspace import Workspace

BranchKey = tuple[str, str]
_MERGE_SECONDS = 0.02
_UNREADY_SECONDS = 0.2


class CommitterSettings(Value):
    """Which repositories may be written, and how often each is read when nothing has changed."""

    repositories: Repositories
    interval: float


class Committer:
    """The service that writes to Git."""

    def __init__(
        self,
        cluster: Cluster,
        topics: Log,
        workspace: Workspace,
        settings: CommitterSettings,
        claim: Claim,
        clock: Clock,
        started: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        """Until `started` returns, it reads nothing."""
        self._cluster, self._workspace, self._settings = cluster, workspace, settings
        self._claim, self._clock, self._started = claim, clock, started
        self._entries, self._tags = EntryView(self._entry_changed), TagView(self._tag_changed)
        self._readers = topics.reader(Topic.TRIGGERS, self._entries), topics.reader(Topic.IMAGES, self._tags)
        self._facts, self._needs = FactFeed(topics, self._fact_changed, self._facts_reloaded), NeedTable()
        self._reports = Reports(topics, self._facts, clock)
        self._dirty: set[str] = set()
        self._are_appliers_dirty = False
        self._due: dict[str, datetime] = {}  # when time alone changes a decision
        self._wake = asyncio.Event()
        self._branch_of: dict[str, BranchKey] = {}
        self._subjects: dict[BranchKey, dict[str, Subject]] = defaultdict(dict)
        self._queues: dict[BranchKey, BranchQueue] = {}
        self._is_own = False
        workspace.changed = self._appliers_changed
        for name in settings.repositories:
            GIT_FAILING.labels(name).set_function(partial(self._is_failing, name))
        for outcome in ("pushed", "refused"):
            COMMITS.labels(outcome)

    def routes(self) -> Sequence[web.RouteDef]:
        return ()

    def ready(self) -> bool:
        return all(each.ready for each in self._readers)

    async def run(self) -> None:
        if self._started:
            await self._started()
        jobs = (self._facts.run(), self._reports.run(), self._workspace.run(), self._check_owner(), self._dispatch())
        await together(*jobs, *(each.run() for each in self._readers))

    @property
    def _is_current(self) -> bool:
        """Whether the views have all that has happened. If not, a freeze may have come unheard."""
        return self._is_own and self.ready() and self._facts.caught_up

    def _is_failing(self, name: str) -> bool:
        return name in self._workspace.failures or any(e.is_failing for k, e in self._queues.items() if k[0] == name)

    async def _check_owner(self) -> None:
        while True:
            self._claim.check(await next_owner(self._tags, self._readers[1].caught_up))
            self._is_own = True

    def _entry_changed(self, key: str) -> None:
        entry = self._entries.cache.entries.get(key)
        is_own = entry is not None and not entry.observed.ignored and writes_git(as_remembered(entry))
        if is_own or key in self._needs.workloads:
            self._needs.put(key, entry if is_own else None)
            self._facts.want()
            self._mark([key])

    def _tag_changed(self, change: TagChange) -> None:
        if self._needs.workloads:
            self._fact_changed(FactKey.moves(change.source))

    def _fact_changed(self, key: FactKey) -> None:
        self._mark(self._needs.affected_by(key))

    def _facts_reloaded(self) -> None:
        self._reports.reloaded()
        self._mark([*self._needs.workloads, *self._reports.keys_on_topic()])

    def _appliers_changed(self) -> None:
        self._are_appliers_dirty = True
        self._wake.set()

    def _mark(self, keys: Iterable[str]) -> None:
        self._dirty.update(keys)
        if self._dirty:
            self._wake.set()

    async def _dispatch(self) -> None:
        async with asyncio.TaskGroup() as queues:
            while True:
                soonest = min(self._due.values(), default=None)
                seconds = (soonest - self._clock.now()).total_seconds() if soonest else None
                await (self._wake.wait() if seconds is None else self._clock.wait(self._wake, max(seconds, 0)))
                while not self._is_current and (self._dirty or self._needs.workloads):
                    await asyncio.sleep(_UNREADY_SECONDS)
                self._wake.clear()
                began = self._clock.monotonic()
                self._decide_again()
                for key in self._subjects.keys() - self._queues.keys():
                    self._queues[key] = self._queue(key)
                    queues.create_task(self._queues[key].run())
                await asyncio.sleep(max(self._clock.monotonic() - began, _MERGE_SECONDS))

    def _queue(self, key: BranchKey) -> BranchQueue:
        branch, clock = self._workspace.branch(*key), self._clock
        forge = branch.remote.forge
        requests = PullRequests(branch, forge, str(self._claim.cluster), clock) if forge else None
        subjects, others = partial(self._subjects_of, key), partial(self._workspace.sources_on, branch)
        around = Surroundings(self._workspace.appliers, self._reports, subjects, others, self._settings.interval, clock)
        return BranchQueue(branch, Survey(branch, self._cluster), requests, around)

    def _subjects_of(self, key: BranchKey) -> dict[str, Subject]:
        if not self._is_current:
            self._mark(self._subjects[key])  # so that its queue is woken once the log is back
            return {}
        self._decide_again()
        return dict(self._subjects[key])

    def _decide_again(self) -> None:
        now = self._clock.now()
        dirty, self._dirty = self._dirty.union(key for key, time in self._due.items() if time <= now), set()
        placed_again = set(self._needs.workloads) - dirty if self._are_appliers_dirty else ()
        self._are_appliers_dirty = False
        for key in dirty:
            self._decide(key, self._place(key), now)
        for key in placed_again:
            place, old = self._place(key), self._subjects.get(self._branch_of.get(key, ("", "")), {}).get(key)
            if place and old and (place.repository, place.branch) == self._branch_of[key]:
                if place != old.place:
                    self._assign(replace(old, place=place))
            else:
                self._decide(key, place, now)

    def _place(self, key: str) -> Place | None:
        """Return a workload's place. If it has none, report why."""
        entry = self._entries.cache.entries.get(key)
        if entry is None or key not in self._needs.workloads:
            self._reports.put(key, None)
            return None
        try:
            return self._workspace.place(entry)
        except BadInput as error:
            self._reports.put(key, GitReport(problem=str(error), landed=self._last(key).landed))
        except Unavailable as error:
            self._reports.put(key, replace(self._last(key), failure=str(error)))
        except NotListedYet:
            pass
        return None

    def _last(self, key: str) -> GitReport:
        return self._reports.last(key) or GitReport()

    def _decide(self, key: str, place: Place | None, now: datetime) -> None:
        self._due.pop(key, None)
        if old := self._branch_of.pop(key, None):
            del self._subjects[old][key]
        if place:
            entry = self._entries.cache.entries[key]
            subject = Subject.of(entry, place, self._tags.table, self._facts.facts, now)
            self._assign(subject)
            if isinstance(subject.action, Wait):
                self._due[key] = subject.action.until
                self._wake.set()

    def _assign(self, subject: Subject) -> None:
        key = self._branch_of[subject.entry.key] = subject.place.repository, subject.place.branch
        self._subjects[key][subject.entry.key] = subject
        if queue := self._queues.get(key):
            queue.wake()
        else:
            self._wake.set()
