"""Carries Approvals to their workloads' entries, from which the reactor writes verdicts, and keeps their statuses.

A keeper lasts for one term. A change of an Approval, or of a workload that has some, marks that workload dirty. A round
first settles whether each new Approval's name was checked, and notes that in its status, since the policy may change
later. Then it publishes the entries, says what has come of each Approval, and deletes those that are 90 days old.
"""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, suppress

from tagwake.errors import BadInput, TagwakeError
from tagwake.kube.client import ApiError, Cluster, status_of
from tagwake.kube.lists import Scope
from tagwake.kube.watch import Watch
from tagwake.model.approval import APPROVALS_KEPT_FOR, MAX_APPROVALS, ApprovalState
from tagwake.model.entry import Entry
from tagwake.model.follower import APPROVALS
from tagwake.model.kinds import Kind, Resource, WorkloadKey
from tagwake.model.labels import fingerprint_of
from tagwake.rules.deciding.candidate import policy_of
from tagwake.rules.deciding.gated_candidates import candidates
from tagwake.rules.gates.approvals import is_outdated
from tagwake.runtime.clock import Clock
from tagwake.runtime.service import together
from tagwake.status.approvals import standing
from tagwake.wire.approvals import ApprovalObject, ApprovalStatus
from tagwake_indexer.followers.policy import checked_since
from tagwake_indexer.leader.dirty import DirtyKeys
from tagwake_indexer.leader.publisher import Publisher
from tagwake_indexer.leader.rights import Right
from tagwake_indexer.topic_state import TopicState

_UNREADY_SECONDS = 0.2
_RETRY_SECONDS = 2
_AT_ONCE = 8


class ApprovalKeeper:
    """Watches Approvals, and listens to the leader's cache."""

    def __init__(
        self,
        cluster: Cluster,
        state: TopicState,
        publisher: Publisher,
        namespaces: Sequence[str],
        clock: Clock,
        is_ready: Callable[[], bool],
    ) -> None:
        self._cluster, self._state, self._publisher, self._clock = cluster, state, publisher, clock
        self._is_ready, self._entries = is_ready, publisher.cache.triggers.entries
        self._scopes = [Scope(Resource(APPROVALS.resource), namespace) for namespace in namespaces or ("",)]
        self._by_workload: dict[str, dict[str, ApprovalObject]] = {}  # then by each Approval's own key
        self._answered: set[str] = set()  # the namespaces whose Approvals are known, or "" for all
        self._dirty = DirtyKeys(state, clock)
        self._right = Right("approvals", "an Approval has no effect", "use")
        publisher.cache.listeners.append(self._entry_cached)

    def mark_all(self) -> None:
        self._dirty.mark([*self._by_workload, *(key for key, each in self._entries.items() if each.observed.approvals)])

    async def run(self) -> None:
        watches = (Watch(self._cluster, scope, ApprovalObject, self, self._clock).run() for scope in self._scopes)
        with self._dirty.listening(), closing(self._right):
            await together(self._rounds(), *watches)

    async def changed(self, kind: Kind, present: Sequence[tuple[bool, ApprovalObject]], *, relist: bool) -> None:
        for exists, each in present:
            own, of_workload = _own_key(each), self._by_workload.setdefault(each.workload_key, {})
            known = of_workload.get(own)
            if not exists:
                of_workload.pop(own, None)
            elif relist or known is None or known.metadata.version < each.metadata.version:
                of_workload[own] = each
            self._dirty.mark([each.workload_key])

    async def listed(self, scope: Scope, keys: set[str]) -> None:
        for approvals in self._by_workload.values():
            for own, each in list(approvals.items()):
                if scope.namespace in ("", each.metadata.namespace) and own not in keys:
                    del approvals[own]
        self._right.tried(scope.namespace, None)
        self._answered.add(scope.namespace)
        self.mark_all()

    def failed(self, scope: Scope, error: TagwakeError) -> None:
        if isinstance(error, ApiError) and error.status == 403:
            self._right.tried(scope.namespace, error)

    def _entry_cached(self, key: str, old: Entry | None, new: Entry | None) -> None:
        if key in self._by_workload or (new and new.observed.approvals):
            self._dirty.mark([key])

    async def _rounds(self) -> None:
        while True:
            await self._dirty.wait()
            if not (self._is_ready() and self._state.caught_up):
                await asyncio.sleep(_UNREADY_SECONDS)
                continue
            keys = sorted(filter(self._is_known, self._dirty.take()))
            try:
                await self._verify(keys)
            except TagwakeError:  # the watches report an API server that is away
                await self._clock.sleep(_RETRY_SECONDS)
                self._dirty.mark(keys)
                continue
            await self._publisher.change_entries(keys, self._with_approvals)
            pending = iter(keys)
            await asyncio.gather(*(self._report_each(pending) for _ in range(_AT_ONCE)))

    def _is_known(self, key: str) -> bool:
        return "" in self._answered or WorkloadKey.parse(key).namespace in self._answered

    def _approvals(self, key: str) -> list[ApprovalObject]:
        """Return a workload's Approvals, the oldest first."""
        return sorted(self._by_workload.get(key, {}).values(), key=lambda each: (each.created, each.metadata.name))

    async def _verify(self, keys: Sequence[str]) -> None:
        if new := [each for key in keys for each in self._approvals(key) if each.status.verified is None]:
            since = await checked_since(self._cluster)
            for each in new:
                each.status.verified = bool(since and each.created and each.created >= since)

    def _with_approvals(self, entry: Entry) -> Entry:
        """Return an entry with its Approvals. An applied one stays if it is deleted, as its verdict does.

        An outdated one goes for good, or it would count again once someone else has lifted the rejection.
        """
        oldest = self._clock.now() - APPROVALS_KEPT_FOR
        applied = [each for each in entry.observed.approvals if each.is_applied and each.created > oldest]
        settled = [each for each in self._approvals(entry.key) if each.status.verified is not None]
        found = {(each.created, each.name): each for each in (*applied, *(each.approval for each in settled))}
        said_outdated = {each.metadata.name for each in settled if each.status.state == ApprovalState.OUTDATED}
        found = {
            key: each for key, each in found.items() if not (each.name in said_outdated or is_outdated(each, entry))
        }
        return entry.with_approvals(tuple(found[each] for each in sorted(found)[-MAX_APPROVALS:]))

    async def _report_each(self, keys: Iterable[str]) -> None:
        for key in keys:
            try:
                await self._report(key)
            except TagwakeError as error:
                if isinstance(error, ApiError) and error.status == 403:
                    self._right.tried(WorkloadKey.parse(key).namespace, error)
                self._dirty.mark_in(key, _RETRY_SECONDS if status_of(error) != 403 else 10 * _RETRY_SECONDS)

    async def _report(self, key: str) -> None:
        """Write the statuses of one workload's Approvals, and delete the old ones."""
        if not (approvals := self._approvals(key)):
            self._by_workload.pop(key, None)
            self._dirty.needs.put(key, None)
            self._dirty.mark_in(key, None)
            return
        entry, now, ends = self._entries.get(key), self._clock.now(), []
        self._dirty.needs.put(key, entry)
        on_offer = self._on_offer(entry) if entry else set()
        for each in approvals:
            path, end = (
                APPROVALS.path(each.metadata.namespace, each.metadata.name),
                each.approval.created + APPROVALS_KEPT_FOR,
            )
            if end <= now:
                await self._cluster.call("DELETE", path)
            elif each.status.verified is not None:
                ends.append(end)
                await self._write_status(each, path, entry, on_offer)
        self._dirty.mark_in(key, (min(ends) - now).total_seconds() if ends else None)

    async def _write_status(self, each: ApprovalObject, path: str, entry: Entry | None, on_offer: set[str]) -> None:
        old, new = each.status, standing(each.approval, entry, on_offer)
        # What it has done stays said, however many releases follow.
        is_final = old.state in (ApprovalState.APPLIED, ApprovalState.OUTDATED)
        if new is None or (is_final and new.state is not ApprovalState.OUTDATED):
            return
        status = ApprovalStatus(state=new.state, message=new.message, verified=old.verified, applied=new.is_applied)
        if status.model_dump() != old.model_dump():
            body = {"metadata": {"uid": each.metadata.uid}, "status": status.model_dump()}
            await self._cluster.merge(f"{path}/status", body)
            each.status = status

    def _on_offer(self, entry: Entry) -> set[str]:
        tags, facts, images = self._state.tags.table, self._state.facts.facts, list[str]()
        for trigger in entry.triggers:
            with suppress(BadInput):
                images += [each.image for each in candidates(entry, trigger, policy_of(entry, trigger), tags, facts)]
        return set(map(fingerprint_of, images))


def _own_key(approval: ApprovalObject) -> str:
    return APPROVALS.key(approval.metadata.namespace, approval.metadata.name)
