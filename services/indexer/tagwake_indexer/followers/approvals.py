"""Carries Approvals to their workloads' entries, from which the reactor writes verdicts, and keeps their statuses.

A keeper lasts for one term. A change of an Approval, or of a workload that has some, marks that workload dirty. A round
first settles whether each new Approval's name was checked, and notes that in its status, since the policy may change
later. Then it publishes the entries, says what has come of each Approval, and deletes those that are 90 days old.
A group's Approval goes to each member, with that member's share of its digests.
"""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, suppress

from tagwake.errors import BadInput, TagwakeError
from tagwake.kube.client import ApiError, Cluster, status_of
from tagwake.kube.lists import Scope
from tagwake.kube.watch import Watch
from tagwake.model.approval import APPROVALS_KEPT_FOR, MAX_APPROVALS, Approval, ApprovalState
from tagwake.model.base import replace
from tagwake.model.entry import Entry
from tagwake.model.follower import APPROVALS
from tagwake.model.kinds import Kind, Resource, WorkloadKey
from tagwake.model.labels import fingerprint_of
from tagwake.rules.deciding.candidate import policy_of
from tagwake.rules.deciding.gated_candidates import candidates
from tagwake.rules.deciding.members import group_of
from tagwake.rules.gates.approvals import is_outdated
from tagwake.rules.groups.membership import shares_of
from tagwake.runtime.clock import Clock
from tagwake.runtime.service import together
from tagwake.status.approvals import Standing, least_standing, standing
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
        self._is_ready, self._entries, self._groups = is_ready, publisher.cache.triggers.entries, publisher.cache.groups
        self._shares: dict[tuple[str, str], dict[str, tuple[str, ...]]] = {}  # by group and Approval, for one round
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
        if key in self._by_workload or (new and new.observed.approvals) or self._group_with_approvals(key):
            self._dirty.mark([key])

    def _group_with_approvals(self, key: str) -> str | None:
        group = self._groups.group_of.get(key)
        return group if group != key and group in self._by_workload else None

    def _with_groups(self, keys: set[str]) -> set[str]:
        """Add the groups of these members, and the members of all those groups."""
        groups = keys.union(filter(None, map(self._group_with_approvals, keys)))
        return groups.union(*(self._groups.members.get(each, ()) for each in groups))

    def _as_for(self, entry: Entry, each: ApprovalObject) -> Approval:
        """Return an Approval as one workload has it. That is all of it, unless it is its group's."""
        if (key := each.workload_key) == entry.key:
            return each.approval
        if (shares := self._shares.get((key, each.metadata.name))) is None or entry.key not in shares:
            fact, members = self._state.facts.facts.group(key), [self._entries[e] for e in self._groups.members[key]]
            shares = shares_of(members, each.approval.fingerprints, fact.releases if fact else ())
            self._shares[key, each.metadata.name] = shares
        # Once a version is past, the fact no longer says whose digests those were.
        had = (e.fingerprints for e in entry.observed.approvals if e.name == each.metadata.name and each.status.applied)
        return replace(each.approval, fingerprints=next(had, shares[entry.key]))

    async def _rounds(self) -> None:
        while True:
            await self._dirty.wait()
            if not (self._is_ready() and self._state.caught_up):
                await asyncio.sleep(_UNREADY_SECONDS)
                continue
            keys, self._shares = sorted(filter(self._is_known, self._with_groups(self._dirty.take()))), {}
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
        named = (
            *self._approvals(entry.key),
            *self._approvals(self._group_with_approvals(entry.key) or "")[-MAX_APPROVALS:],
        )
        settled = [each for each in named if each.status.verified is not None]
        own = (approval for each in settled if (approval := self._as_for(entry, each)).fingerprints)
        found = {(each.created, each.name): each for each in (*applied, *own)}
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
            self._dirty.needs.put(key, self._entries.get(key) if self._group_with_approvals(key) else None)
            self._dirty.mark_in(key, None)
            return
        now, ends = self._clock.now(), []
        self._dirty.needs.put(key, self._entries.get(key))
        on_offer = set[str]().union(*map(self._on_offer, self._named(key)))
        for each in approvals:
            path, end = (
                APPROVALS.path(each.metadata.namespace, each.metadata.name),
                each.approval.created + APPROVALS_KEPT_FOR,
            )
            if end <= now:
                await self._cluster.call("DELETE", path)
            elif each.status.verified is not None:
                ends.append(end)
                await self._write_status(each, path, on_offer)
        self._dirty.mark_in(key, (min(ends) - now).total_seconds() if ends else None)

    def _standing(self, each: ApprovalObject, on_offer: set[str]) -> Standing | None:
        if not (entries := self._named(each.workload_key)):
            return standing(each.approval, None, ())
        shares = ((entry, self._as_for(entry, each)) for entry in entries)
        return least_standing(
            standing(approval, entry, on_offer) for entry, approval in shares if approval.fingerprints
        )

    async def _write_status(self, each: ApprovalObject, path: str, on_offer: set[str]) -> None:
        if each.status.state == ApprovalState.OUTDATED:
            return
        old, new = each.status, self._standing(each, on_offer)
        # What it has done stays said, however many releases follow.
        is_final = old.state in (ApprovalState.APPLIED, ApprovalState.OUTDATED)
        if new is None or (is_final and new.state is not ApprovalState.OUTDATED):
            return
        status = ApprovalStatus(state=new.state, message=new.message, verified=old.verified, applied=new.is_applied)
        if status.model_dump() != old.model_dump():
            body = {"metadata": {"uid": each.metadata.uid}, "status": status.model_dump()}
            await self._cluster.merge(f"{path}/status", body)
            each.status = status

    def _named(self, key: str) -> list[Entry]:
        """Return the workload with this key, or the group's members."""
        return list(filter(None, map(self._entries.get, self._groups.members.get(key, [key]))))

    def _on_offer(self, entry: Entry) -> set[str]:
        tags, facts, images = self._state.tags.table, self._state.facts.facts, list[str]()
        for trigger in entry.triggers:
            with suppress(BadInput):
                images += [each.image for each in candidates(entry, trigger, policy_of(entry, trigger), tags, facts)]
        releases = group.releases if (group := group_of(entry, facts)) else []
        return set(map(fingerprint_of, images)).union(*(each.fingerprints for each in releases))


def _own_key(approval: ApprovalObject) -> str:
    return APPROVALS.key(approval.metadata.namespace, approval.metadata.name)
