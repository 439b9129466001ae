"""Runs the checks of the rollouts that soak, and keeps the facts that say which checks can run.

A verifier lasts for one term. Each check of each rollout has a task, which takes a reading, gives it to the trials, and
sleeps for the check's interval. The task ends with the soak.
"""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Sequence

from tagwake.errors import BadInput, TagwakeError, Unavailable
from tagwake.model.base import replace
from tagwake.model.checks import DEFAULT_INTERVAL, JOB_PREFIX, PromQuery, Reading, Result, Sample
from tagwake.model.entry import Entry
from tagwake.model.facts import Availability, FactKey, FactKind
from tagwake.model.job import CronJobRuns, Role
from tagwake.prometheus import Prometheus
from tagwake.rules.checks import Subject
from tagwake.rules.checks.job import JobQuestion
from tagwake.rules.checks.table import check_named
from tagwake.rules.health.case import Case
from tagwake.rules.health.trials import Trials
from tagwake.runtime.clock import Clock
from tagwake_indexer.facts.tracker import FactTracker
from tagwake_indexer.releases.jobs import JobStore
from tagwake_indexer.settings import IndexerSettings


class Verifier:
    """Asks Prometheus and the Job store. `judged` gets each entry whose checks have news."""

    def __init__(
        self,
        trials: Trials,
        tracker: FactTracker,
        jobs: JobStore,
        settings: IndexerSettings,
        clock: Clock,
        judged: Callable[[Sequence[Entry]], Awaitable[None]],
    ) -> None:
        self._trials, self._tracker, self._jobs, self._clock, self._judged = trials, tracker, jobs, clock, judged
        self._settings = settings
        self._prometheus: Prometheus | None = None
        self._running: set[tuple[int, str]] = set()  # by the case's identity, and the check's name
        self._to_start: asyncio.Queue[tuple[Case, str]] = asyncio.Queue()
        self._job_checks: dict[str, set[FactKey]] = {}  # by namespace
        self.on_timers_changed: Callable[[], None] = lambda: None
        trials.on_checks_due = self._checks_due
        tracker.on_needed[FactKind.CHECK] = self._say_if_it_can_run
        jobs.listeners.append(self._jobs_changed)

    async def run(self) -> None:
        async with contextlib.AsyncExitStack() as stack:
            if self._settings.prometheus:
                self._prometheus = Prometheus(self._settings.prometheus)
                stack.push_async_callback(self._prometheus.aclose)
            group = await stack.enter_async_context(asyncio.TaskGroup())
            while True:
                group.create_task(self._keep_checking(*await self._to_start.get()))

    def _say_if_it_can_run(self, key: FactKey) -> None:
        namespace, _, name = key.name.partition("/")
        if name.startswith(JOB_PREFIX):
            self._job_checks.setdefault(namespace, set()).add(key)
            if runs := self._jobs.runs_of(namespace, name.removeprefix(JOB_PREFIX), Role.VERIFY):
                self._tracker.keep(key, Availability(runs.problem))
            return
        try:
            check_named(name, self._settings.checks)
            self._tracker.keep(key, Availability())
        except BadInput as error:
            self._tracker.keep(key, Availability(str(error)))

    def _jobs_changed(self, namespace: str) -> None:
        for key in filter(self._tracker.is_needed, self._job_checks.pop(namespace, ())):
            self._say_if_it_can_run(key)

    def _checks_due(self, case: Case) -> None:
        idle = [name for name in case.checks.records if (id(case), name) not in self._running]
        for name in idle if idle and case.subject else ():
            self._running.add((id(case), name))
            self._to_start.put_nowait((case, name))

    def _subject(self, case: Case, name: str) -> Subject | None:
        is_open = self._trials.cases.get(case.entry.key) is case and name in case.checks.records
        return case.subject if is_open else None

    async def _keep_checking(self, case: Case, name: str) -> None:
        try:
            while subject := self._subject(case, name):
                asked_at, before = self._clock.now(), case.checks.records[name]
                reading, in_a_row, interval = await self._read(name, subject)
                if self._subject(case, name):
                    self._trials.checked(case.entry.key, name, reading, in_a_row, asked_at)
                    self.on_timers_changed()
                    after = case.checks.records[name]
                    if replace(after, passed_at=None) != replace(before, passed_at=None):
                        await self._judged([case.entry])
                await self._clock.sleep(interval)
        finally:
            self._running.discard((id(case), name))

    async def _read(self, name: str, subject: Subject) -> tuple[Reading, int, float]:
        """Return a reading, how many of them make a verdict, and the seconds until the next."""
        in_a_row, interval = 1, DEFAULT_INTERVAL
        try:
            check = check_named(name, self._settings.checks)
            in_a_row, interval = check.in_a_row, check.interval
            answer = await self._ask(check.question(subject))
            reading = check.read(subject, answer)
            if reading.result is Result.BAD:
                reading = check.read_again(subject, answer, await self._ask(check.question_before(subject)))
        except TagwakeError as error:
            reading = Reading(Result.INCONCLUSIVE, "no answer", str(error))
        return reading, in_a_row, interval.total_seconds()

    async def _ask(self, question: PromQuery | JobQuestion) -> Sequence[Sample] | CronJobRuns:
        if isinstance(question, PromQuery):
            assert self._prometheus  # or there would be no such check
            return await self._prometheus.ask(question)
        order = question.order
        runs = self._jobs.runs_of(order.namespace, order.cron_job, order.role)
        if runs and not runs.problem and (cause := await self._jobs.start(order)):
            raise Unavailable(cause)
        return self._jobs.runs_of(order.namespace, order.cron_job, order.role) or CronJobRuns()
