"""One branch's queue: waits for a push's proposals, fetches, decides, writes, wakes the appliers and reports.

It remembers nothing that matters. What is due comes from the stamps, and what has been done from Git and the forge. So
a process that is killed at any point, or a second one, makes no double commit and loses none.
"""

import asyncio
from collections.abc import Callable, Collection, Iterable, Sequence

import structlog

from tagwake.errors import TagwakeError, Unavailable
from tagwake.model.base import Value, replace
from tagwake.model.git import GitReport, Progress, Stage
from tagwake.rules.deciding.commits import Standing
from tagwake.runtime.backoff import backoff
from tagwake.runtime.clock import Clock
from tagwake_committer.appliers import Wake
from tagwake_committer.appliers.store import Appliers
from tagwake_committer.batching import Batcher
from tagwake_committer.branch import Branch
from tagwake_committer.places import Source
from tagwake_committer.progress import has_seen, settled, stage_of
from tagwake_committer.pull_requests import BranchMoved, Outcome, PullRequests
from tagwake_committer.reports import Reports
from tagwake_committer.subjects import Item, Subject, Unit
from tagwake_committer.survey import Survey
from tagwake_committer.writer import Outcomes, Writer

_MOST_RACES = 8  # in one round
_WAKE_AGAIN_SECONDS = 2  # Argo CD drops the annotation if it was refreshing already
_FATES = {
    Standing.TAKEN_OUT: Outcome(Stage.DECLINED, "someone took it out of Git again"),
    Standing.OVERTAKEN: Outcome(Stage.WAITING, "someone has committed another image, which stands"),
}

log = structlog.get_logger()


class Surroundings(Value):
    """What a queue is given by its service."""

    appliers: Appliers
    reports: Reports
    subjects: Callable[[], dict[str, Subject]]  # the branch's workloads, decided now. It raises if the log is away
    others: Callable[[], Collection[Source]]
    interval: float
    clock: Clock


class _Delivery(Value):
    """An image that is in Git, and not yet on its workload."""

    commit: str  # the first that was seen to have it
    since: float
    stage: Stage = Stage.COMMITTED
    stage_since: float = 0


class BranchQueue:
    """Call `wake` whenever one of its workloads or appliers has changed."""

    def __init__(self, branch: Branch, survey: Survey, requests: PullRequests | None, around: Surroundings) -> None:
        self.branch, self._survey, self._requests, self._around, self._clock = (
            branch,
            survey,
            requests,
            around,
            around.clock,
        )
        self._wake, self._batcher = asyncio.Event(), Batcher()
        self._signatures: dict[str, object] = {}  # of the subjects, at the last fetch
        self._fetch_at, self._failures = 0.0, 0
        self._unknown: set[str] = set()  # revisions that appliers have seen, and that a fetch was made for
        self._outcomes: Outcomes = {}
        self._deliveries: dict[str, _Delivery] = {}  # by a proposal's id
        self._woken: dict[Wake, tuple[str, float, int]] = {}  # for which commit, when again, and how often so far
        self.failure: str | None = None

    @property
    def is_failing(self) -> bool:
        return self._failures > 0

    def wake(self) -> None:
        self._wake.set()

    async def run(self) -> None:
        while True:
            self._wake.clear()
            began = self._clock.monotonic()
            seconds = await self._round()
            await asyncio.sleep(
                min(self._clock.monotonic() - began, 0.2, seconds)
            )  # a burst must not cost a round each
            await self._clock.wait(self._wake, seconds)

    async def _round(self) -> float:
        """Return the seconds until the next round, if nothing changes sooner."""
        subjects, now = self._around.subjects(), self._clock.monotonic()
        if not subjects:
            self._failures = 0
            return self._around.interval
        if self._needs_fetch(subjects, now):
            if seconds := self._batcher.wait(subjects, now):
                return seconds
            await self._fetch_and_write()
            subjects = self._around.subjects()
        delivering = self._report(subjects)
        await self._wake_appliers(delivering)
        now = self._clock.monotonic()
        youngest = min((now - each.since for each in self._deliveries.values()), default=None)
        return max(min(self._fetch_at - now, self._around.interval if youngest is None else max(youngest / 8, 0.5)), 0)

    def _needs_fetch(self, subjects: dict[str, Subject], now: float) -> bool:
        seen = {commit for each in subjects.values() if each.place.applier for commit in each.place.applier.sync.seen}
        is_news = not (unknown := seen.difference(self.branch.commits)) <= self._unknown
        self._unknown = unknown
        if is_news:
            self._fetch_at = 0
        if now >= self._fetch_at:
            return True
        latest = reversed(subjects.items())  # those that were decided again come last
        return not self.failure and any(self._signatures.get(key) != each.signature for key, each in latest)

    async def _fetch_and_write(self) -> None:
        try:
            await self.branch.fetch()
            for attempt in range(_MOST_RACES):
                try:
                    has_failed = await self._write()
                    break
                except BranchMoved:
                    await asyncio.sleep(backoff(attempt, 0.02, 1))
                    await self.branch.fetch()
            else:
                raise Unavailable(f"the branch changed under each of {_MOST_RACES} commits in a row")
            self.failure = None
        except (TagwakeError, OSError) as error:
            if str(error) != self.failure:
                log.warning("cannot read from Git", repository=self.branch.remote.repository.name, cause=str(error))
            self.failure, has_failed = str(error), True
        interval = self._around.interval
        self._failures = self._failures + 1 if has_failed else 0
        self._fetch_at = self._clock.monotonic() + (backoff(self._failures, 0.5, interval) if has_failed else interval)

    async def _write(self) -> bool:
        """Decide on what is known now, and write it. Return whether something has failed."""
        survey, others, subjects = self._survey, self._around.others(), self._around.subjects()
        await survey.look(list(subjects.values()))
        writer = Writer(self.branch, self._requests, subjects, survey.sightings, others)
        items = self._items(subjects.values())
        refused = await writer.commit(items, self._is_still_due)
        if writer.committed:
            await self._wake_appliers(each.subject for unit in writer.committed for each in unit.items)
            await survey.look(list(subjects.values()))
            items = self._items(subjects.values())
        had_one = any(outcome.url for _, outcome in self._outcomes.values()) or not self._signatures
        if refused or had_one or any(each.subject.wants_review for each in items):
            await writer.review(items, refused)
        await survey.ask_pods(list(subjects.values()))
        await survey.preview([each for each in subjects.values() if not each.about_to_propose], others)
        self._outcomes, self._signatures = writer.outcomes, {key: each.signature for key, each in subjects.items()}
        return writer.has_failed

    def _items(self, subjects: Iterable[Subject]) -> list[Item]:
        items: list[Item] = []
        for each in subjects:
            if sighting := self._survey.sightings.get(each.entry.key):
                orders = each.orders(sighting, self._landed(each))
                items += (Item(each, sighting, order) for order in orders.values())
        return items

    def _landed(self, subject: Subject) -> set[str]:
        last = self._around.reports.last(subject.entry.key)
        return {id for id in subject.proposal_ids if id in self.branch.landed or (last and id in last.landed)}

    def _is_still_due(self, units: Sequence[Unit]) -> bool:
        """Whether no gate has closed, and no other image has become due, during the renders."""
        subjects, keys = self._around.subjects(), {each.entry.key for unit in units for each in unit.items}
        now = {(e.entry.key, e.order) for e in self._items(subjects[key] for key in keys & subjects.keys())}
        return all((each.entry.key, each.order) in now for unit in units for each in unit.items)

    def _report(self, subjects: dict[str, Subject]) -> list[Subject]:
        """Publish each workload's report, and return those whose applier has yet to see their image."""
        reports, unseen, deliveries = self._around.reports, [], {}
        for key, subject in subjects.items():
            if key not in self._survey.sightings or self._signatures.get(key) != subject.signature:
                if self.failure:  # else the next round has it
                    last = reports.last(key) or GitReport(subject.place.repository)
                    reports.put(key, replace(last, failure=self.failure))
                continue
            report, progress, landed = self._survey.report(subject), {}, self._landed(subject)
            for order in (each.order for each in self._items([subject])):
                label = order.container.label
                id, outcome = self._outcomes.get((key, label), ("", None))
                outcome = _FATES.get(order.standing) or (outcome if id == order.id else None)
                if order.standing is Standing.IN_GIT:
                    landed.add(order.id)
                    deliveries[order.id], outcome = self._delivery(subject, order.id)
                    unseen += [subject] if self._is_unseen(subject, deliveries[order.id]) else []
                if outcome:
                    progress[label] = Progress(order.id, outcome.stage, outcome.detail)
                    report = (
                        replace(report, pull_request=outcome.url, changes=outcome.changes) if outcome.url else report
                    )
            reports.put(key, replace(report, failure=self.failure, progress=progress, landed=tuple(sorted(landed))))
        self._deliveries = {id: each for id, each in self._deliveries.items() if self.failure} | deliveries
        return unseen

    def _commits_since(self, delivery: _Delivery) -> list[str]:
        commits = self.branch.commits
        return commits[: commits.index(delivery.commit) + 1] if delivery.commit in commits else commits[:1]

    def _is_unseen(self, subject: Subject, delivery: _Delivery) -> bool:
        applier = subject.place.applier
        return applier is not None and not has_seen(applier, self._commits_since(delivery))

    def _delivery(self, subject: Subject, id: str) -> tuple[_Delivery, Outcome]:
        now = self._clock.monotonic()
        delivery = self._deliveries.get(id) or _Delivery(self.branch.head, now)
        stage, detail = stage_of(subject.place.applier, self._commits_since(delivery))
        if stage is not delivery.stage:
            delivery = replace(delivery, stage=stage, stage_since=now)
        # What cannot be fetched may have changed, so no patch is called for.
        return delivery, Outcome(*settled(stage, detail, 0 if self.failure else now - delivery.stage_since))

    async def _wake_appliers(self, subjects: Iterable[Subject]) -> None:
        now, head, due = self._clock.monotonic(), self.branch.head, []
        for wake in {each.place.applier.wake for each in subjects if each.place.applier}:
            commit, again_at, count = self._woken.get(wake, ("", 0, 0))
            if commit != head or now >= again_at:
                count = count + 1 if commit == head else 0
                self._woken[wake] = head, now + min(_WAKE_AGAIN_SECONDS * 2 ** min(count, 10), 300), count
                due.append(wake)
        answers = await asyncio.gather(*map(self._around.appliers.wake, due), return_exceptions=True)
        if failure := next(filter(None, answers), None):
            log.warning("cannot wake an applier", effect="it finds the commit by itself, later", cause=str(failure))
