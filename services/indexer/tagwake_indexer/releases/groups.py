"""Plans each group, publishes that as its fact, and makes the Job that a plan calls for.

A keeper lasts for one term. A change of a member, of the CronJob that `before` names, of their tags or facts, or of a
Job marks a group dirty. Planning never waits, so no request holds up another group's release or way back.
"""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

from tagwake.errors import TagwakeError
from tagwake.lookup import repository_of
from tagwake.model.base import replace
from tagwake.model.entry import Entry, WorkloadId
from tagwake.model.facts import FactKey, FactKind
from tagwake.model.job import CRON_JOBS, JobOrder, JobRun, JobState, Role
from tagwake.model.release import Release
from tagwake.model.rollout import RolloutRules
from tagwake.model.source import SourceKey
from tagwake.rules.gates import group as group_gate
from tagwake.rules.gates import signature
from tagwake.rules.groups import GroupInputs, RevisionLabel, cron_jobs_named
from tagwake.rules.groups.before import is_on_record
from tagwake.rules.groups.membership import is_in_doubt, last_group
from tagwake.rules.groups.plan import plan
from tagwake.rules.releases.memory import as_remembered
from tagwake.runtime.clock import Clock
from tagwake.runtime.loop import in_pieces
from tagwake_indexer.facts.tracker import FactTracker
from tagwake_indexer.followers.versions import VersionReader
from tagwake_indexer.leader.cache import LeaderCache
from tagwake_indexer.leader.dirty import DirtyKeys
from tagwake_indexer.releases.jobs import RETRY_SECONDS, JobStore
from tagwake_indexer.topic_state import TopicState

_UNREADY_SECONDS = 0.1
_UNPOLLED_SECONDS = 0.5
_LONGEST_PAUSE_SECONDS = 0.05
_HEAD_START_SECONDS = 0.3  # a release's patches go before the plans that their echoes call for
_AT_ONCE = 20

EntryListener = Callable[[str, Entry | None, Entry | None], None]


class GroupKeeper:
    """Listens to the leader's cache, the topic state, the Job store and the version reader."""

    def __init__(
        self,
        state: TopicState,
        cache: LeaderCache,
        tracker: FactTracker,
        jobs: JobStore,
        versions: VersionReader,
        clock: Clock,
        is_ready: Callable[[], bool],
    ) -> None:
        """`cache` must still be empty, so that this sees every entry."""
        self._state, self._cache, self._tracker, self._jobs = state, cache, tracker, jobs
        self._versions, self._clock, self._is_ready = versions, clock, is_ready
        self._dirty = DirtyKeys(state, clock)
        self._concerned: dict[str, set[str]] = {}  # the groups that a key matters to, beside its own
        self._watched: dict[str, set[str]] = {}  # those keys, by group
        self._stand_ins: dict[str, dict[str, Entry]] = {}  # by group
        self._refusals: dict[str, tuple[str, str]] = {}  # by group: the name of a Job, and why it was not made
        self._busy: set[str] = set()  # the groups whose Job is being made
        self._resting_until: dict[str, float] = {}  # by group
        self._not_yet_needed: set[str] = set()
        self._expiring: set[tuple[str, str]] = set()
        self.unpolled: Callable[[Entry], SourceKey | None] = lambda entry: None
        self.track: list[EntryListener] = []  # they keep the facts that an entry needs
        cache.listeners.append(self._entry_cached)
        jobs.listeners.append(lambda namespace: self._dirty.mark([namespace]))
        versions.listeners.append(self._dirty.mark)
        tracker.on_needed[FactKind.GROUP] = lambda fact: self._dirty.mark(self._not_yet_needed & {fact.name})

    @property
    def is_current(self) -> bool:
        return not (self._dirty.keys and self._cache.groups.members)

    async def run(self) -> None:
        with self._dirty.listening():
            async with asyncio.TaskGroup() as requests:
                while True:
                    await self._dirty.wait()
                    if not (self._is_ready() and self._state.caught_up):
                        await asyncio.sleep(_UNREADY_SECONDS)
                        continue
                    began = self._clock.monotonic()
                    async for keys in in_pieces(sorted(self._groups_of(self._dirty.take())), _AT_ONCE):
                        for key in keys:
                            self._weigh(key, requests)
                    # A commit's images come in a burst, which must not cost a plan for each.
                    await asyncio.sleep(min(2 * (self._clock.monotonic() - began), _LONGEST_PAUSE_SECONDS))

    def _entry_cached(self, key: str, old: Entry | None, new: Entry | None) -> None:
        """Mark the groups that an entry is in, or has just left."""
        groups = [each.key for entry in (old, new) if entry and (each := last_group(entry))]
        if groups:
            self._dirty.needs.put(key, new if new and new.group else None)
        if groups or key in self._concerned:
            self._dirty.mark([*groups, key])

    def _groups_of(self, keys: Iterable[str]) -> set[str]:
        """Return the groups that these keys are of: their own, their members', their CronJobs' or their namespace."""
        groups, found = self._cache.groups, set[str]()
        for key in keys:
            found.update(self._concerned.get(key, ()), [key] if key in groups.members or key in self._watched else ())
        return found

    def _weigh(self, key: str, requests: asyncio.TaskGroup) -> None:
        if (rest := self._resting_until.get(key, 0) - self._clock.monotonic()) > 0:
            self._dirty.mark_in(key, rest)
            return
        self._resting_until.pop(key, None)
        self._not_yet_needed.discard(key)
        if (group := self._cache.groups.ids.get(key)) is None:
            self._watch(key, set(), {})
            self._refusals.pop(key, None)
            self._dirty.mark_in(key, None)
            return
        members = self._members(key)
        name = next(iter(cron_jobs_named(members)), "")
        cron_key = CRON_JOBS.key(group.namespace, name)
        cron_job = self._cache.triggers.entries.get(cron_key) if name else None
        watched = {each.key for each in members} | ({cron_key, group.namespace} if name else set())
        self._watch(key, watched, _stand_ins(group, cron_job, members) if cron_job else {})
        if not self._tracker.is_needed(FactKey.group(key)):  # the tracker says so once it is
            self._not_yet_needed.add(key)
            return
        inputs = GroupInputs(
            group=group,
            members=members,
            tags=self._state.tags.table,
            facts=self._tracker.facts,
            now=self._clock.now(),
            revision_of=self._revision_of,
            cron_job=cron_job,
            jobs=self._jobs.runs_of(group.namespace, name, Role.BEFORE) if name else None,
            unpolled={each.key for each in (*members, cron_job) if each and self.unpolled(each)},
        )
        planned, (refused, cause) = plan(inputs), self._refusals.get(key, ("", ""))
        if planned.order and planned.order.name == refused:
            planned = plan(replace(inputs, refusal=cause))
        last = self._tracker.facts.group(key)
        if not planned.group.is_binding and (last is None or last.state != planned.group.state):
            self._resting_until[key] = self._clock.monotonic() + _HEAD_START_SECONDS
        self._tracker.keep(FactKey.group(key), planned.group)
        seconds = (planned.until - inputs.now).total_seconds() if planned.until else None
        self._dirty.mark_in(key, _UNPOLLED_SECONDS if inputs.unpolled else seconds)
        if planned.order and key not in self._busy:
            self._busy.add(key)
            requests.create_task(self._start(key, planned.order))
        for run in self._on_record(inputs):
            self._expiring.add((run.namespace, run.name))
            requests.create_task(self._let_expire(run))

    def _members(self, key: str) -> list[Entry]:
        """Return a group's members. One that has become unreadable stays among them, and so holds the others."""
        entries, last = self._cache.triggers.entries, self._tracker.facts.group(key)
        earlier = filter(None, map(entries.get, last.members if last else ()))
        keys = self._cache.groups.members[key].union(each.key for each in earlier if is_in_doubt(each))
        return [as_remembered(entries[each]) for each in sorted(keys)]

    def _watch(self, key: str, watched: set[str], stand_ins: dict[str, Entry]) -> None:
        """Note which keys matter to a group, and have the facts kept that its CronJob's image needs."""
        watched, before = watched | stand_ins.keys(), self._watched.pop(key, set())
        for each in before - watched:
            self._concerned[each].discard(key)
            if not self._concerned[each]:
                del self._concerned[each]
        for each in watched - before:
            self._concerned.setdefault(each, set()).add(key)
        old = self._stand_ins.pop(key, {})
        for each in old.keys() | stand_ins.keys():
            if old.get(each) != stand_ins.get(each):
                self._dirty.needs.put(each, stand_ins.get(each))
                for track in self.track:
                    track(each, old.get(each), stand_ins.get(each))
        if watched:
            self._watched[key], self._stand_ins[key] = watched, stand_ins

    def _revision_of(self, entry: Entry, release: Release) -> RevisionLabel:
        repository = repository_of(release)
        if not entry.observed.config.polls(repository):
            return RevisionLabel(
                failure="the indexer does not contact that registry; see --allow-registry and --poll-interval"
            )
        return self._versions.revision(entry, repository, release.digest)

    async def _start(self, key: str, order: JobOrder) -> None:
        try:
            cause = await self._jobs.start(order)
            is_news = self._refusals.pop(key, None) != (order.name, cause)
            if cause:
                self._refusals[key] = order.name, cause
        finally:
            self._busy.discard(key)
        if is_news:
            self._dirty.mark([key])
        else:
            self._clock.call_later(RETRY_SECONDS, lambda: self._dirty.mark([key]))

    def _on_record(self, inputs: GroupInputs) -> list[JobRun]:
        """Return the Jobs that may now expire, since each group that runs their CronJob has their end on record."""
        ended = [
            each
            for each in (inputs.jobs.runs if inputs.jobs else ())
            if each.state is not JobState.RUNNING
            and not each.expires
            and (each.namespace, each.name) not in self._expiring
        ]
        cron_key = CRON_JOBS.key(inputs.group.namespace, inputs.before)
        sharing = self._concerned.get(cron_key, ()) if ended else ()
        groups = [self._members(key) for key in sharing if key in self._cache.groups.members]
        return [run for run in ended if all(is_on_record(run, members) for members in groups)]

    async def _let_expire(self, run: JobRun) -> None:
        with suppress(TagwakeError):  # it only stays for longer, and the group's next change tries again
            await self._jobs.let_expire(run)
        await self._clock.sleep(RETRY_SECONDS)
        self._expiring.discard((run.namespace, run.name))


def _stand_ins(group: WorkloadId, cron_job: Entry, members: Sequence[Entry]) -> dict[str, Entry]:
    """Return the CronJob as if it had the members' gates, once for each signing key, so that its facts are kept."""
    found = {}
    for key in {signature.KEY.of(each.asked.rules) for each in members}:
        gates = ((group_gate.KEY.name, group.name), (signature.KEY.name, key))
        asked = replace(cron_job.asked, rules=RolloutRules(gates=gates))
        found[f"{group.key} {key}"] = replace(cron_job, asked=asked)
    return found
