"""Keeps one pull request for each unit that waits for a review. All that must last is in the forge.

A pull request's text ends with a mark of its release and of its content. So a new process knows which version a
person has closed, and whether the branch must be pushed again. tagwake removes the mark when it closes one itself.
"""

import hashlib
import re
from collections.abc import Collection, Iterable, Sequence

import structlog

from tagwake.model.base import Value, replace
from tagwake.model.entry import WorkloadId
from tagwake.model.git import LineChange, Stage
from tagwake.rules.deciding.commits import Standing
from tagwake.runtime.clock import Clock
from tagwake.runtime.metrics import PULL_REQUESTS
from tagwake_committer.branch import Branch
from tagwake_committer.git.clone import OWN_BRANCHES
from tagwake_committer.git.forges import Forge, PullRequest
from tagwake_committer.messages import commit_message, request_text, title_of
from tagwake_committer.places import Source
from tagwake_committer.subjects import Unit

_MARK = re.compile(r"<!-- tagwake release=(\w+) content=(\w+) -->")

log = structlog.get_logger()


class Outcome(Value):
    """What has become of a unit."""

    stage: Stage
    detail: str
    url: str | None = None
    changes: tuple[LineChange, ...] = ()


class BranchMoved(Exception):
    """Raised when the branch turns out to have moved, so that all must be decided again."""


class PullRequests:
    """Those that lead to one branch."""

    def __init__(self, branch: Branch, forge: Forge, cluster: str, clock: Clock) -> None:
        self._branch, self._forge, self._cluster, self._clock = branch, forge, cluster, clock
        self._open: dict[str, PullRequest] = {}
        self._closed: dict[str, tuple[str, PullRequest | None]] = {}  # by head: a release, and its closed request

    def head_of(self, id: WorkloadId, *, is_way_back: bool) -> str:
        """Name a unit's branch. The hash keeps clusters, base branches and shortened names apart."""
        own = re.sub(r"[^a-z0-9-]+", "-", id.short.lower())[:80]
        end = _hash([self._cluster, self._branch.name, id.key])[:6]
        return f"{OWN_BRANCHES}{id.namespace or 'cluster'}/{'revert-' if is_way_back else ''}{own}-{end}"

    async def refresh(self) -> None:
        self._open = await self._forge.open_requests()

    async def keep(self, unit: Unit, others: Collection[Source]) -> Outcome | None:
        """Open, update or close a unit's pull request. Return None where it has none, as its gates hold it."""
        head = self.head_of(unit.id, is_way_back=unit.is_way_back)
        request, due = self._open.get(head), tuple(e for e in unit.items if e.order.standing is Standing.DUE)
        if any(each.subject.is_frozen for each in unit.items) and len(due) < len(unit.items):
            if not due:
                await self._withdraw(head, "Its namespace is frozen. A new one opens when the freeze ends.")
                return None
            unit = replace(unit, items=due)
        elif due and _mark_of(request)[0] != _release_of(unit):
            unit = replace(unit, items=due)
        release = _release_of(unit)
        if request is None and (refusal := await self._refusal(head, release)):
            return refusal
        if not due and _mark_of(request)[0] != release:
            await self._withdraw(head, "A newer version has taken its place, and waits for its gates.")
            return None
        return await self._write(unit, head, release, others)

    async def close_others(self, owners: Iterable[WorkloadId], units: Sequence[Unit]) -> None:
        """Close the pull requests of these workloads and groups that no unit needs."""
        heads = {self.head_of(id, is_way_back=back) for id in owners for back in (False, True)}
        for head in heads - {self.head_of(each.id, is_way_back=each.is_way_back) for each in units}:
            await self._withdraw(head, "Its version is rejected, or is no longer needed.")

    async def _refusal(self, head: str, release: str) -> Outcome | None:
        """Return how a person has declined this release, if one has."""
        if self._closed.get(head, ("",))[0] != release:
            last = await self._forge.last_request(head)
            if last and last.state in ("open", "opened", "locked"):  # it was missed, or is being merged
                raise BranchMoved
            last = last if _mark_of(last)[0] == release else None
            if last and last.is_merged and await self._branch.fetch():
                raise BranchMoved
            self._closed[head] = release, last
        if (last := self._closed[head][1]) is None:
            return None
        if last.is_merged:
            return Outcome(Stage.DECLINED, f"someone merged {last.url}, and then took it out of Git")
        return Outcome(Stage.DECLINED, f"someone closed {last.url}")

    async def _write(self, unit: Unit, head: str, release: str, others: Collection[Source]) -> Outcome:
        branch, wanted = self._branch, unit.request
        plan = await branch.plan([wanted], others)
        if cause := plan.refused.get(wanted.name):
            return Outcome(Stage.NO_EDIT, cause)
        request, content = self._open.get(head), _hash(sorted(plan.changes.items()))
        if request and _mark_of(request)[0] != release and await self._forge.has_review(request):
            await self._withdraw(head, "A newer version replaces it, in a pull request that needs its own review.")
            request = None
        if request is None or _mark_of(request) != (release, content):
            await branch.clone.push(await branch.commit(plan.changes, commit_message([unit])), head, replaces=True)
            text = f"{request_text(unit, self._clock.now())}\n\n<!-- tagwake release={release} content={content} -->"
            action = "updated" if request else "opened"
            if request:
                request = await self._forge.edit(request, title_of([unit]), text)
            else:
                request = await self._forge.open(head, branch.name, title_of([unit]), text)
            self._open[head] = request
            _note(action, request)
        self._closed.pop(head, None)
        return Outcome(Stage.IN_REVIEW, request.url, request.url, (await branch.lines([wanted], plan))[wanted.name])

    async def _withdraw(self, head: str, why: str) -> None:
        if request := self._open.get(head):
            await self._forge.close(
                request, f"**tagwake has withdrawn this.** {why}\n\n{_MARK.sub('', request.text or '')}"
            )
            del self._open[head]
            _note("closed", request)


def _mark_of(request: PullRequest | None) -> tuple[str, str]:
    marks: list[tuple[str, str]] = _MARK.findall((request and request.text) or "")
    return marks[-1] if marks else ("", "")


def _release_of(unit: Unit) -> str:
    return _hash(sorted((each.order.id, each.order.image) for each in unit.items))


def _hash(parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]


def _note(action: str, request: PullRequest) -> None:
    PULL_REQUESTS.labels(action).inc()
    log.info(f"{action} a pull request", url=request.url)
