"""Brings one workload up to date: step, send, classify the answer, and give one result.

The first step is taken on the cached entry, so the usual change costs one PATCH and no read. After a conflict the next
round steps again on what the sender has read. After any other refusal the workload is `failing`. After a success the
cache holds the entry that the watch will bring, so that a repeated event finds nothing to do, and that echo needs no
step at all.

A worker never waits here for time to pass or for a turn: the result says when to come back. Two reactors may handle one
key around a rebalance, which the guards make harmless.
"""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from tagwake.delivery.patch import Patch, build_patch
from tagwake.delivery.sender import Conflict, Landed, Sender
from tagwake.errors import Unavailable
from tagwake.kube.client import ApiError, Cluster, status_of, wait_of
from tagwake.kube.pods import delete_pod
from tagwake.model.base import replace
from tagwake.model.entry import Entry, Trigger
from tagwake.model.facts import NO_FACTS, Facts
from tagwake.rules.deciding.members import is_settled
from tagwake.rules.deciding.ordering import needs_no_repeat
from tagwake.rules.deciding.step import Action, Nothing, Update, Wait, step
from tagwake.rules.decisions import Decision, instead, once_applied
from tagwake.rules.health.stuck import delete_command, pods_to_delete
from tagwake.rules.reasons import Reason, Why
from tagwake.rules.releases.undo import rules_hash
from tagwake.rules.tables.tags import Arrival
from tagwake.runtime.clock import Clock
from tagwake.topics.views import EntryView, TagChange, TagView
from tagwake_reactor.contention import Memories, rivals
from tagwake_reactor.result import Attempt, Result
from tagwake_reactor.scheduling.order import flow_of
from tagwake_reactor.scheduling.turns import Turns

SETTLED_SECONDS = 0.5  # for which a step may wait, where it can only change the reasons of a group's member
_MAX_ROUNDS = 4


class _Throttled(Exception):
    """Raised in place of a call that another call's Retry-After forbids."""


@dataclass(slots=True)
class Reconciliation:
    """The state that one reconciliation carries from round to round."""

    cached: Entry
    entry: Entry  # the cached one, until a read has found a newer
    decisions: Sequence[Decision] = ()
    attempts: list[Attempt] = field(default_factory=list)
    has_turn: bool = False
    is_overtaken: bool = False  # a record for its key has come since it began

    @property
    def images(self) -> list[str]:
        return [each.change.image for each in self.decisions if each.change]

    def result(self, decisions: Sequence[Decision], *attempts: Attempt) -> Result:
        return Result(self.cached.key, self.entry, decisions, (*self.attempts, *attempts))


@dataclass
class Reconciler:
    """Reconciles one key at a time. It is the only place in which a service writes to a workload."""

    cluster: Cluster
    entries: EntryView
    tags: TagView
    caught_up: Callable[[], Awaitable[None]]
    turns: Turns
    clock: Clock
    dry_run: bool = False
    facts: Callable[[], Facts] = Facts
    unheard: Callable[[Entry], Why | None] = lambda _: None  # why the topics may be behind what has happened
    _memories: Memories = field(default_factory=Memories)
    _echoes: dict[str, Entry] = field(default_factory=dict)
    _in_progress: dict[str, Reconciliation] = field(default_factory=dict)
    _failing: dict[str, Why] = field(default_factory=dict)
    _tried: dict[str, list[str]] = field(default_factory=dict)  # the images of a patch that did not land

    def __post_init__(self) -> None:
        self._sender = Sender(self.cluster, self.clock)

    def note_record(self, key: str) -> bool:
        """Note that a key's entry has changed, and return whether it needs a step.

        It must be called for every change. The echo of a patch needs no step.
        """
        if work := self._in_progress.get(key):
            work.is_overtaken = True
        expected, entry = self._echoes.pop(key, None), self.entries.cache.entries.get(key)
        return expected is None or entry is None or not entry.decides_like(expected)

    def is_concerned(self, follower: str, change: TagChange) -> bool:
        """Whether a tag's change needs a step for this follower.

        Each new follower of a polled tag can bring a repeated event, which must not cost a step for all the others.
        """
        if change.arrival is not Arrival.REPEATED:
            return True
        return not needs_no_repeat(self.entries.cache.entries[follower], change.source, self.tags.table)

    async def reconcile(self, key: str) -> Result:
        """Bring one workload up to date, and return what happened and when to come back."""
        result = Result(key)
        try:
            await self.caught_up()
            if cached := self.entries.cache.entries.get(key):
                self._in_progress[key] = Reconciliation(cached, cached)
                result = await self._rounds(self._in_progress[key])
            else:
                result = self._without_entry(key)
            return result
        finally:
            self._in_progress.pop(key, None)
            if not result.awaits_turn:
                self.turns.leave(key)
            if not (result.awaits_turn or result.retry):
                self._failing.pop(key, None)
                self._tried.pop(key, None)
                self._sender.forget(key)

    async def _rounds(self, work: Reconciliation) -> Result:
        try:
            for _ in range(_MAX_ROUNDS):
                if result := await self._round(work):
                    return result
                await self.caught_up()
                if work.cached.key not in self.entries.cache.entries:  # deleted, or its partition has moved on
                    return replace(self._without_entry(work.cached.key), attempts=work.attempts)
            raise ApiError(409, f"the workload changed under each of {_MAX_ROUNDS} patches in a row")
        except (ApiError, Unavailable) as error:
            return self._failed(work, error)
        except _Throttled:
            return self._throttled(work)

    async def _round(self, work: Reconciliation) -> Result | None:
        """Step once, and send the patch if there is one.

        Return None after a conflict, which leaves the live object's entry in `work`.
        """
        action = self._step(work.entry, self.clock.now())
        work.decisions = action.decisions
        if not isinstance(action, Update):
            result = await self._leave_alone(work, action)
            return result and await self._delete_stuck_pods(work.entry, result)
        if work.entry.is_gated and any(not each.set_back and each.release for each in action.changes):
            if why := self.unheard(work.entry):  # time has opened a gate, but a freeze or a later push may have come
                return replace(work.result(instead(action.decisions, why)), retry=True)
        if self.dry_run:
            skipped = build_patch(work.entry, action.edit).skipped
            return replace(work.result(action.decisions, Attempt.DRY_RUN), update=action, skipped=skipped)
        if not work.has_turn and (waiting := self._take_turn(work, action)):
            return waiting
        work.has_turn = True
        sent = await self._send(work, action)
        if isinstance(sent, Landed):
            return self._landed(work, action, sent)
        if sent.entry is None:  # it follows nothing now, which the topic may never come to say
            return Result(work.cached.key, attempts=(*work.attempts, Attempt.CONFLICT), retry=True)
        work.attempts.append(Attempt.CONFLICT)
        work.entry = sent.entry
        return None

    def _step(self, entry: Entry, time: datetime) -> Action:
        facts = self.facts() if entry.is_gated else NO_FACTS
        return step(entry, self.tags.table, self._memories.recall(entry.workload, time), time, facts)

    def _take_turn(self, work: Reconciliation, action: Update) -> Result | None:
        """Ask for a turn to patch.

        Return None if it is granted, and otherwise the result that says why the patch waits.
        """
        key = work.cached.key
        is_retry = key in self._tried and self._tried[key] == work.images
        why = self.turns.take(key, flow_of(work.entry, action.changes, is_retry=is_retry))
        return Result(key, work.entry, self._delayed(work, why), work.attempts, awaits_turn=True) if why else None

    async def _leave_alone(self, work: Reconciliation, action: Wait | Nothing) -> Result | None:
        """Return the result of a step with no patch. If an image is contested, first find out by whom."""
        contested = [each.change for each in action.decisions if each.change and each.reason is Reason.CONTESTED]
        workload = work.entry.workload
        if contested and (memory := self._memories.recall(workload, self.clock.now())).rivals is None:
            self._respect_retry_after(work.entry)
            names = rivals(await self.cluster.call("GET", workload.path), workload.kind.pod_spec, contested)
            self._memories.keep(workload, replace(memory, rivals=names), self.clock.now())
            work.attempts.append(Attempt.CONTESTED)
            return await self._round(work)  # to name them in the reason
        again_in = (action.until - self.clock.now()).total_seconds() if isinstance(action, Wait) else None
        # A read has shown that the topic is behind. If that edit is undone unseen, no record will ever come.
        is_behind = work.entry is not work.cached
        return replace(work.result(action.decisions), retry=is_behind, again_in=None if is_behind else again_in)

    async def _delete_stuck_pods(self, entry: Entry, result: Result) -> Result:
        """Delete the pods that the indexer has found not ready on rejected images. Each one's uid guards its call."""
        for pod in () if self.dry_run else pods_to_delete(entry):
            self._respect_retry_after(entry)
            try:
                if await delete_pod(self.cluster, entry.workload.namespace, pod):
                    result = replace(result, deleted_pods=(*result.deleted_pods, pod.name))
            except (ApiError, Unavailable) as error:
                note = f"pod {pod.name} cannot be deleted, as {error}; run: {delete_command(entry, pod)}"
                return replace(result, undeleted_pod=note, retry=True)
        return result

    def _landed(self, work: Reconciliation, action: Update, sent: Landed) -> Result:
        """Update the memory and the cache after a patch has landed, and return the result."""
        key, workload, time = work.entry.key, work.entry.workload, self.clock.now()
        self.turns.answered(key, succeeded=True)
        memory, before = self._memories.recall(workload, time), work.entry
        if action.changes:
            self._memories.keep(workload, memory.after_writing(action.changes, time), time)
        else:
            self._memories.keep(workload, memory.after_noting(action.edit, rules_hash(before), time), time)
        work.entry = sent.patch.after
        if not work.is_overtaken:
            self.entries.cache.put(key, work.entry)
        times = [(each.until - time).total_seconds() for each in action.decisions if each.until]
        decisions = once_applied(action.decisions)
        is_release = bool(action.changes) and all(change.release for change in action.changes)
        if is_release and before.group and is_settled(work.entry, self.facts()):
            times = [SETTLED_SECONDS]  # the other members' patches go first
        elif before.is_gated or before.soak_holds_until or not is_release:
            # Only a release without gates is known to leave nothing more to do. With them, a newer one may be held.
            following = self._step(work.entry, time)
            decisions, times = following.decisions, [] if isinstance(following, Nothing) else [0]
        result = work.result(decisions, Attempt.APPLIED)
        skipped = [f"the overrides are skipped, as {sent.refusal}"] if sent.refusal else sent.patch.skipped
        return replace(result, update=action, patched=before, skipped=skipped, again_in=min(times, default=None))

    def _failed(self, work: Reconciliation, error: ApiError | Unavailable) -> Result:
        status, wait = status_of(error), wait_of(error)
        if status == 404:
            return Result(work.cached.key, attempts=(*work.attempts, Attempt.GONE))
        if isinstance(error, ApiError) and status == 429:
            self.turns.throttle.refused(work.entry.workload.namespace, error)
        if not self.turns.throttle.quiet_for():  # else it is no fault of this workload or its namespace
            self.turns.answered(work.cached.key, succeeded=False)
            self._tried[work.cached.key] = work.images
        if status == 429:
            return self._throttled(work)
        self._failing[work.cached.key] = why = Reason.PATCH_FAILS.format(error=error)
        # A patch that changes no image has no trigger to report its failure.
        decisions = instead(work.decisions, why) if work.images else [*work.decisions, Decision(Trigger(), why)]
        result = work.result(decisions, Attempt.FAILED)
        return replace(result, retry=True, again_in=wait)

    def _throttled(self, work: Reconciliation) -> Result:
        throttle, namespace = self.turns.throttle, work.entry.workload.namespace
        why = throttle.why(namespace) or Reason.THROTTLED.format()
        result = work.result(self._delayed(work, why), Attempt.THROTTLED)
        return replace(result, retry=True, again_in=throttle.quiet_for(namespace))

    def _delayed(self, work: Reconciliation, why: Why) -> list[Decision]:
        """Return the decisions with `why` as their reason.

        A workload that is failing stays so while its next try waits.
        """
        return instead(work.decisions, self._failing.get(work.cached.key) or why)

    def _without_entry(self, key: str) -> Result:
        """Return the result for a key that is deleted, has moved to another reactor, or is unreadable."""
        unreadable = self.entries.unreadable.get(key)
        if unreadable is None or unreadable.workload is None:
            return Result(key)
        why = Reason.ENTRY_UNREADABLE.format(cause=unreadable.cause)
        return Result(key, Entry(unreadable.workload), [Decision(Trigger(), why)])

    async def _send(self, work: Reconciliation, action: Update) -> Landed | Conflict:
        key = work.entry.key

        def before_request(patch: Patch | None) -> None:
            self._echoes.pop(key, None)
            self._respect_retry_after(work.entry)
            if patch and not work.is_overtaken:
                self._echoes[key] = patch.after  # before sending, as the watch may be quicker than the answer

        try:
            return await self._sender.send(work.entry, action.edit, before_request)
        except (ApiError, Unavailable):
            self._echoes.pop(key, None)
            raise

    def _respect_retry_after(self, entry: Entry) -> None:
        if self.turns.throttle.quiet_for(entry.workload.namespace):
            raise _Throttled
