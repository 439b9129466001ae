"""Writes one branch's due orders: ways back in one commit, releases in the next, and the others in pull requests."""

from collections.abc import Callable, Collection, Mapping, Sequence

import structlog

from tagwake.errors import TagwakeError, Unavailable
from tagwake.model.git import Stage
from tagwake.model.kinds import WorkloadKey
from tagwake.model.stamp import Intent
from tagwake.rules.deciding.commits import Standing
from tagwake.runtime.metrics import COMMITS
from tagwake_committer.branch import Branch, Sighting
from tagwake_committer.git.clone import PushRefused
from tagwake_committer.messages import commit_message, title_of
from tagwake_committer.places import Source
from tagwake_committer.pull_requests import BranchMoved, Outcome, PullRequests
from tagwake_committer.subjects import Item, Subject, Unit, stragglers, units_of

Outcomes = dict[
    tuple[str, str], tuple[str, Outcome]
]  # by a workload's key and a container's label: an id, and its fate
StillDue = Callable[[Sequence[Unit]], bool]

log = structlog.get_logger()


class Writer:
    """One pass over a branch that has just been fetched. `outcomes` then says why each order is not in Git."""

    def __init__(
        self,
        branch: Branch,
        requests: PullRequests | None,
        subjects: Mapping[str, Subject],
        sightings: Mapping[str, Sighting],
        others: Collection[Source],
    ) -> None:
        self._branch, self._requests, self._others = branch, requests, others
        self._subjects, self._sightings = subjects, sightings
        self.outcomes: Outcomes = {}
        self.committed: list[Unit] = []
        self.has_failed = False

    async def commit(self, items: Sequence[Item], is_still_due: StillDue) -> list[Unit]:
        """Commit what needs no review, and return the ways back that the branch has refused.

        Raises BranchMoved if someone else was quicker, or if an order has changed meanwhile.
        """
        direct = (e for e in items if e.order.intent is Intent.WAY_BACK or not e.subject.wants_review)
        units = [
            each for each in units_of(e for e in direct if e.order.standing is Standing.DUE) if self._is_whole(each)
        ]
        # Apart, so that whoever reverts a release does not bring a bad image back.
        refused = await self._commit([each for each in units if each.is_way_back], is_still_due)
        await self._commit([each for each in units if not each.is_way_back], is_still_due)
        return refused

    async def _commit(self, units: list[Unit], is_still_due: StillDue) -> list[Unit]:
        """Make one commit, and return its units if the branch refuses it."""
        if not units:
            return []
        branch, plan = self._branch, await self._branch.plan([each.request for each in units], self._others)
        for unit in units:
            if cause := plan.refused.get(unit.request.name):
                self._note(unit, Outcome(Stage.NO_EDIT, cause))
        if not plan.changes:
            return []
        units = [each for each in units if each.request.name not in plan.refused]
        commit = await branch.commit(plan.changes, commit_message(units))
        if not is_still_due(units):
            raise BranchMoved
        try:
            await branch.clone.push(commit, branch.name)
        except Unavailable as error:
            if await branch.fetch():  # its answer may also have been lost
                COMMITS.labels("raced").inc()
                raise BranchMoved from None
            COMMITS.labels("refused").inc()
            self._note_failure(units, error)
            return units
        COMMITS.labels("pushed").inc()
        log.info("committed", repository=branch.remote.repository.name, commit=commit[:12], title=title_of(units))
        self.committed += units
        await branch.move_to(commit)
        return []

    async def review(self, items: Sequence[Item], ways_back: Sequence[Unit]) -> None:
        """Keep a pull request for each unit that needs one, and close the others."""
        if self._requests is None:
            return
        waiting = (e for e in items if e.subject.wants_review and e.order.standing in (Standing.DUE, Standing.HELD))
        units = [*ways_back, *units_of(each for each in waiting if each.order.intent is not Intent.WAY_BACK)]
        found = [each.entry for key, each in self._subjects.items() if self._sightings[key].source]
        try:
            await self._requests.refresh()
            await self._requests.close_others({id for e in found for id in (e.workload, e.group) if id}, units)
        except TagwakeError as error:
            self._note_failure(units, error)
            return
        for unit in units:
            is_due = any(each.order.standing is Standing.DUE for each in unit.items)
            try:
                if (not is_due or self._is_whole(unit)) and (outcome := await self._requests.keep(unit, self._others)):
                    self._note(unit, outcome)
            except TagwakeError as error:
                self._note_failure([unit], error)

    def _is_whole(self, unit: Unit) -> bool:
        if lacking := next(stragglers(unit, self._subjects, self._sightings), None):
            name = WorkloadKey.parse(lacking).as_typed
            self._note(unit, Outcome(Stage.WAITING, f"its group goes in one commit, which {name} is not ready for"))
        return lacking is None

    def _note_failure(self, units: Sequence[Unit], error: TagwakeError) -> None:
        is_protected = isinstance(error, PushRefused) and not any(each.is_way_back for each in units)
        advice = "; for a protected branch, use write: pull-request" if is_protected else ""
        log.warning("cannot write to Git", repository=self._branch.remote.repository.name, cause=str(error))
        self.has_failed = True
        for unit in units:
            self._note(unit, Outcome(Stage.FAILING, f"{error}{advice}"))

    def _note(self, unit: Unit, outcome: Outcome) -> None:
        for each in unit.items:
            self.outcomes[each.entry.key, each.order.container.label] = each.order.id, outcome
