"""Keeps one Follower for each workload that follows a tag.

A writer lasts for one term. A change of an entry, a tag or a fact marks workloads dirty. A round builds their statuses,
and writes those that differ from what is stored, so nothing is written at rest or after a restart. Rounds wait while
many workloads are being patched, and changes that come meanwhile are merged. Nothing else waits for the writer.
"""

import asyncio
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta

import structlog

from tagwake.errors import TagwakeError
from tagwake.kube.client import ApiError, Cluster, status_of, wait_of
from tagwake.model.base import replace
from tagwake.model.entry import Entry
from tagwake.model.follower import FOLLOWERS, RECENT_OUTCOMES, follower_name
from tagwake.model.kinds import WorkloadKey
from tagwake.model.outcome import Outcome
from tagwake.model.workload import Json, Object, Workload
from tagwake.rules.releases.proposals import proposals_of
from tagwake.runtime.clock import Clock
from tagwake.runtime.metrics import FOLLOWER_WRITES
from tagwake.runtime.service import together
from tagwake.status.published import Coverage, Published, mark_of, outcome_document, status_document, status_hash
from tagwake.topics import Journal
from tagwake.topics.views import TagChange
from tagwake_indexer.followers.lease import StatusLease
from tagwake_indexer.followers.recent import RecentOutcomes
from tagwake_indexer.followers.statuses import Built, StatusBuilder
from tagwake_indexer.followers.stored import Stored, StoredFollowers
from tagwake_indexer.followers.versions import VersionReader
from tagwake_indexer.leader.dirty import DirtyKeys
from tagwake_indexer.leader.publisher import Publisher
from tagwake_indexer.settings import IndexerSettings
from tagwake_indexer.topic_state import TopicState

_DEBOUNCE_SECONDS = 0.2
_BUSY = 10  # images and tags' followers that change within one debounce
_CALM_SECONDS = 0.5
_LONGEST_HOLD_SECONDS = 30
FLEETING_SECONDS = 3
_BEHIND_SECONDS = 5
_RETRY_SECONDS, _REFUSED_SECONDS, _RIVAL_SECONDS = 1, 15, 10
_AT_ONCE = 8
_TICK = timedelta(microseconds=1)

log = structlog.get_logger()


class FollowerWriter:
    """Listens to the leader's cache and to the topic state, and writes what has changed."""

    def __init__(
        self,
        cluster: Cluster,
        journal: Journal,
        state: TopicState,
        publisher: Publisher,
        versions: VersionReader,
        settings: IndexerSettings,
        clock: Clock,
        is_ready: Callable[[], bool],
    ) -> None:
        """Create it before the publisher starts, so that it sees every entry."""
        self._cluster, self._state, self._settings, self._clock = cluster, state, settings, clock
        self._cache, self._is_ready, self._began = publisher.cache, is_ready, clock.now()
        self._dirty = DirtyKeys(state, clock)
        self._stored = StoredFollowers(cluster, settings.namespaces, clock, self._stored_changed)
        self._builder, self._recent = StatusBuilder(state, publisher.trials), RecentOutcomes(journal, clock)
        self._versions = versions
        versions.listeners.append(self._dirty.mark)
        self._has_outcomes: set[str] = set()  # the keys whose Followers lack none but the unwritten ones
        self._fleeting_since: dict[str, float] = {}
        self._paused_until: dict[str, float] = {}  # by namespace, or by key
        self._changes, self._busy_until = 0, 0.0
        self._round_began: float | None = None
        self._was_behind = self._has_warned = False
        self._lease = StatusLease(cluster, settings.status_lease, clock, self._coverage)
        self._stored.on_listed = self._listed
        publisher.cache.listeners.append(self._entry_cached)
        publisher.on_seen, publisher.on_looked, publisher.on_outcome = self._seen, self._dirty.mark, self._outcome

    def entry_changed(self, key: str) -> None:
        """Do nothing, since entries are taken from the leader's cache."""

    def tag_changed(self, change: TagChange) -> None:
        if self._stored.listed_in:
            keys = self._cache.triggers.affected_by(change.source)
            self._changes += len(keys) if change.event else 0
            self._dirty.mark(keys)

    def mark_all(self) -> None:
        self._dirty.mark([*self._cache.triggers.entries, *self._stored.by_key])

    async def run(self) -> None:
        with self._dirty.listening(), self._state.listening(self):
            lease = self._lease.keep(lambda: bool(self._stored.listed_in), self._is_current)
            await together(self._stored.run(), self._write_rounds(), lease)

    def _is_current(self) -> bool:
        return self._is_ready() and self._state.caught_up

    # What makes a workload dirty.

    def _entry_cached(self, key: str, old: Entry | None, new: Entry | None) -> None:
        if (old and old.is_gated) or (new and new.is_gated):
            self._dirty.needs.put(key, new)
        if new is None:
            self._builder.forget(key)
            self._recent.unwritten.pop(key, None)
            self._fleeting_since.pop(key, None)
            self._has_outcomes.discard(key)
            self._dirty.mark_in(key, None)
        elif old is None and new.cursor.since and new.cursor.since >= self._began and self._stored.listed_in:
            self._has_outcomes.add(key)
        if self._stored.listed_in:
            self._changes += bool(old and new and _given(old) != _given(new))
            self._dirty.mark([key])

    def _seen(self, new: Entry, old: Entry | None, workload: Workload) -> None:
        if self._builder.see(new, old, workload) and self._stored.listed_in:
            self._dirty.mark([new.key])

    def _outcome(self, outcome: Outcome) -> None:
        if self._stored.is_listed(outcome.workload.namespace):
            self._recent.add(outcome)
        else:
            self._has_outcomes.discard(outcome.workload.key)

    def _stored_changed(self, keys: Iterable[str]) -> None:
        for key in keys:
            stored = self._stored.by_key.get(key)
            if stored is None:
                self._has_outcomes.discard(key)
            elif stored.lease != self._settings.status_lease and key in self._has_outcomes:
                self._paused_until[key] = self._clock.monotonic() + _RIVAL_SECONDS  # two installations cover it
            self._dirty.mark([key])

    def _listed(self) -> None:
        self._has_outcomes &= self._stored.by_key.keys()
        self.mark_all()
        self._lease.renew_now()

    # Rounds.

    async def _write_rounds(self) -> None:
        while True:
            await self._dirty.wait()
            self._round_began = began = self._clock.monotonic()
            await asyncio.sleep(_DEBOUNCE_SECONDS)
            if not self._is_current():
                continue
            await self._give_way(began)
            keys = sorted(filter(self._may_write, self._dirty.take()))
            await self._recover_outcomes(keys)
            self._builder.begin_round()
            pending = iter(keys)
            await asyncio.gather(*(self._work(pending, began) for _ in range(min(_AT_ONCE, len(keys)))))
            self._round_began = None
            if self._was_behind:
                self._lease.renew_now()

    async def _give_way(self, since: float) -> None:
        """Wait while many workloads are being patched, since the API server's time is theirs first."""
        loop = asyncio.get_running_loop()
        while self._clock.monotonic() < since + _LONGEST_HOLD_SECONDS:
            if self._changes >= _BUSY:
                self._changes, self._busy_until = 0, loop.time() + _CALM_SECONDS
            if loop.time() >= self._busy_until:
                return
            await asyncio.sleep(_DEBOUNCE_SECONDS)

    def _may_write(self, key: str) -> bool:
        namespace, now = WorkloadKey.parse(key).namespace, self._clock.monotonic()
        if not (namespace and self._stored.is_listed(namespace) and self._cache.covers(key)):
            return False  # the list that is awaited marks it again
        if self._paused_until:
            if (until := max(self._paused_until.get(each, 0) for each in (key, namespace))) > now:
                self._dirty.mark_in(key, until - now)
                return False
            self._paused_until.pop(key, None)
            self._paused_until.pop(namespace, None)
        return True

    async def _recover_outcomes(self, keys: Iterable[str]) -> None:
        """Get the outcomes that a Follower missed, because it was deleted or because no leader was writing."""
        since, now = {}, self._clock.now()
        for key in keys:
            entry, stored = self._cache.triggers.entries.get(key), self._stored.by_key.get(key)
            if entry and entry.cursor.since and key not in self._has_outcomes:
                if stored is None or stored.hash != status_hash(self._status(entry, stored, now)[0]):
                    since[key] = (stored and stored.last_outcome_at) or entry.cursor.since - _TICK
                self._has_outcomes.add(key)
                if len(self._has_outcomes) % 100 == 0:
                    await asyncio.sleep(0)
        if since:
            await self._recent.recover(since)

    async def _work(self, keys: Iterable[str], began: float) -> None:
        for key in keys:
            await self._give_way(began)
            try:
                if self._may_write(key):
                    await self._bring_up_to_date(key)
            except TagwakeError as error:
                self._failed(key, error)
            await asyncio.sleep(0)

    def _status(self, entry: Entry, stored: Stored | None, now: datetime) -> tuple[Published, Built, bool]:
        """Return what a Follower should say, how that was built, and whether it is about to change again."""
        built = self._builder.build(entry, stored.obstacle if stored else None, now)
        versions, is_awaited = self._versions.versions(entry, built.status, stored.versions if stored else {})
        detail, settings = replace(built.status, versions=versions), self._settings
        return (
            Published(detail, mark_of(entry), settings.status_lease, settings.cluster),
            built,
            is_awaited or built.is_fleeting,
        )

    async def _bring_up_to_date(self, key: str) -> None:
        entry, stored = self._cache.triggers.entries.get(key), self._stored.by_key.get(key)
        if entry is None:
            if stored and (key.startswith(self._cache.listed) or stored.lease == self._settings.status_lease):
                await self._delete(key, stored)
            return
        now, outcomes = self._clock.now(), self._recent.unwritten.get(key, [])
        published, built, is_fleeting = self._status(entry, stored, now)
        self._dirty.mark_when_due(entry, built.action, now)
        if stored and (stored.hash, stored.obstacle) == (status_hash(published), built.obstacle) and not outcomes:
            self._fleeting_since.pop(key, None)
            return
        if is_fleeting:
            monotonic = self._clock.monotonic()
            if (left := self._fleeting_since.setdefault(key, monotonic) + FLEETING_SECONDS - monotonic) > 0:
                self._dirty.mark_in(key, left)
                return
        status = status_document(published, stored.ready if stored else None, now)
        version = await (
            self._patch(entry, stored, status, built, outcomes) if stored else self._create(entry, status, outcomes)
        )
        self._fleeting_since.pop(key, None)
        self._recent.written(key, outcomes)
        self._stored.right.tried(entry.workload.namespace, None)
        FOLLOWER_WRITES.labels("written").inc()
        if (known := self._stored.by_key.get(key)) is None or known.version < version:
            ready, before = status["conditions"][0], stored or Stored("", 0)
            self._stored.by_key[key] = Stored(
                follower_name(entry.workload),
                version,
                status["hash"],
                published.lease,
                (ready["status"], ready["lastTransitionTime"]),
                published.detail.versions or before.versions,
                min(before.outcomes + len(outcomes), RECENT_OUTCOMES),
                outcomes[-1].time if outcomes else before.last_outcome_at,
                built.obstacle,
            )

    # Requests.

    async def _create(self, entry: Entry, status: Json, outcomes: list[Outcome]) -> int:
        workload = entry.workload
        follower = {
            "apiVersion": FOLLOWERS.api_version,
            "kind": FOLLOWERS.name,
            "metadata": {"name": follower_name(workload), "ownerReferences": _owners(entry)},
            "status": status,
            "outcomes": list(map(outcome_document, outcomes)),
        }
        return _version(await self._cluster.create(FOLLOWERS.path(workload.namespace), follower))

    async def _patch(self, entry: Entry, stored: Stored, status: Json, built: Built, outcomes: list[Outcome]) -> int:
        """Replace the status, and append outcomes, so that the leader need not keep the older ones."""
        operations: list[Json] = [
            {"op": "replace", "path": "/metadata/resourceVersion", "value": str(stored.version)},
            {"op": "add", "path": "/metadata/ownerReferences", "value": _owners(entry)},
            {"op": "add", "path": "/status", "value": status},
            *([{"op": "add", "path": "/outcomes", "value": []}] if not stored.outcomes else []),
            *({"op": "add", "path": "/outcomes/-", "value": outcome_document(each)} for each in outcomes),
            *[{"op": "remove", "path": "/outcomes/0"}] * (stored.outcomes + len(outcomes) - RECENT_OUTCOMES),
            *([{"op": "remove", "path": "/obstacle"}] if stored.obstacle and not built.obstacle else []),
        ]
        return _version(await self._cluster.patch(FOLLOWERS.path(entry.workload.namespace, stored.name), operations))

    async def _delete(self, key: str, stored: Stored) -> None:
        try:
            await self._cluster.call("DELETE", FOLLOWERS.path(WorkloadKey.parse(key).namespace, stored.name))
        except ApiError as error:
            if error.status != 404:
                raise
        self._stored.by_key.pop(key, None)

    def _failed(self, key: str, error: TagwakeError) -> None:
        """Try again later. Unless the Follower had only changed, its whole namespace rests until then."""
        namespace, status = WorkloadKey.parse(key).namespace, status_of(error)
        FOLLOWER_WRITES.labels("failed").inc()
        if status == 404 and key in self._stored.by_key:
            del self._stored.by_key[key]
            self._has_outcomes.discard(key)
        if status in (404, 409):
            self._dirty.mark_in(key, _RETRY_SECONDS)
            return
        pause = wait_of(error) or (_RETRY_SECONDS if status is None else _REFUSED_SECONDS)
        self._paused_until[key if status in (413, 422) else namespace] = self._clock.monotonic() + pause
        self._dirty.mark_in(key, pause)
        if isinstance(error, ApiError) and status == 403 and "is being terminated" not in str(error):
            self._stored.right.tried(namespace, error)
        elif status not in (None, 403, 429) and not self._has_warned:
            self._has_warned = True
            log.warning("cannot write a Follower", workload=key, cause=str(error))

    def _coverage(self) -> Coverage:
        began, entries = self._round_began, self._cache.triggers.entries
        is_late = began is not None and self._clock.monotonic() > began + _BEHIND_SECONDS
        is_starting = began is not None and len(self._has_outcomes) < len(entries)
        self._was_behind = is_late or is_starting or bool(self._paused_until)
        namespaces = tuple(sorted(filter(None, self._stored.listed_in)))
        return Coverage(namespaces, tuple(each.name for each in self._settings.resources), self._was_behind)


def _given(entry: Entry) -> object:
    """What a release's patch changes: the images or, through Git, the proposals."""
    return entry.observed.images, [proposals_of(entry, each) for each in entry.observed.images]


def _owners(entry: Entry) -> list[Json]:
    """Return the reference by which the garbage collector removes a Follower, even where tagwake is gone."""
    workload = entry.workload
    return [
        {
            "apiVersion": workload.kind.api_version,
            "kind": workload.kind.name,
            "name": workload.name,
            "uid": workload.uid,
        }
    ]


def _version(answer: bytes) -> int:
    return Object.model_validate_json(answer).metadata.version
