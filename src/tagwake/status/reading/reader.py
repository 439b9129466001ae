"""Reads workloads' statuses for `status`, `explain`, `wait` and `where`.

A status is the workload's Follower, where a running tagwake keeps one. The workloads are listed too, to find those that
have none and those whose Follower is behind. The rest are worked out as `plan` does it, in `worked_out.py`.
"""

import asyncio
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING

from tagwake.kube.client import ApiError, Cluster
from tagwake.model.base import Value, replace
from tagwake.model.config import IndexerConfig
from tagwake.model.entry import Entry
from tagwake.model.follower import follower_name
from tagwake.model.kinds import Resource
from tagwake.model.reference import Reference
from tagwake.runtime.clock import SYSTEM_CLOCK, Clock
from tagwake.status.published import mark_of
from tagwake.status.reading import OnWarning
from tagwake.status.reading.followers import (
    AGAIN_SECONDS,
    PATIENCE_SECONDS,
    Follower,
    Installation,
    installations,
    list_followers,
)
from tagwake.status.reading.rollouts import RolloutReader
from tagwake.status.reading.timed import TimedWorkload, timed_model
from tagwake.status.reading.workloads import Found, WorkloadReader, group_named
from tagwake.status.wording import name_of
from tagwake.status.workload import WorkloadStatus, build_status

if TYPE_CHECKING:
    from tagwake.status.reading.decision_inputs import InputSettings
    from tagwake.status.reading.worked_out import Estimator

_REST_SECONDS, _WORKED_OUT_REST_SECONDS, _LONGEST_REST_SECONDS = 0.5, 2, 10
_REST_FOR_WORK = 3
_LATELY = timedelta(seconds=10)
_WORKED_OUT = "so this is worked out from here"


class StatusQuery(Value, kw_only=True):
    """Which workloads to read, and how exactly."""

    namespace: str  # empty for all
    workload: tuple[str, ...] = ()  # as kubectl names it
    labels: str = ""
    resources: Sequence[Resource]
    config: IndexerConfig
    # Only so that less is worked out. Followers come whatever these say.
    wants: Callable[[Entry], object] = lambda entry: True
    wants_judged: Callable[[Entry], object] = lambda entry: True
    followers_alone: bool = False  # where a tagwake vouches for all of them, the workloads are not listed
    with_serving: bool = False  # look at the pods of unfinished rollouts
    pushed: Reference | None = None  # where a status is worked out, ask no registry, and take this as pushed


class Reading(Value):
    """One workload's status."""

    status: WorkloadStatus
    entry: Entry | None = None  # None if the workload itself was not read
    is_published: bool = True
    is_behind: bool = False  # the workload has changed since


class Readings(Value):
    """The statuses, by namespace and key."""

    items: Sequence[Reading]
    is_complete: bool = True  # False if a kind could not be listed


class Rest:
    """The pause between two reads. It grows with their work, so that a large cluster is asked seldom."""

    def __init__(self) -> None:
        self._woke = time.monotonic()

    async def take(self, last: Iterable[Reading] = ()) -> None:
        """Pause after these readings. Working a status out takes more requests, and is done less often."""
        least = _REST_SECONDS if all(each.is_published for each in last) else _WORKED_OUT_REST_SECONDS
        await asyncio.sleep(min(max(least, (time.monotonic() - self._woke) * _REST_FOR_WORK), _LONGEST_REST_SECONDS))
        self._woke = time.monotonic()


class StatusReader:
    """Answers one query, once or again and again. Each warning comes once. Close it with `aclose`."""

    def __init__(
        self,
        cluster: Cluster,
        query: StatusQuery,
        settings: Callable[[], "InputSettings"],
        on_warning: OnWarning,
        clock: Clock = SYSTEM_CLOCK,
    ) -> None:
        self._cluster, self._query, self._settings, self._clock = cluster, query, settings, clock
        self._on_warning, self._warned = on_warning, set[str]()
        self._workloads = WorkloadReader(cluster, query.resources, query.config, self._warn, timed_model)
        self._rollouts = RolloutReader(cluster, clock, self._warn)
        self._estimator: Estimator | None = None
        self._has_read = False

    async def aclose(self) -> None:
        if self._estimator:
            await self._estimator.aclose()

    async def read(self) -> Readings:
        """Return the statuses. The first read waits a moment for Followers that are behind, and then warns."""
        is_first, self._has_read = not self._has_read, True
        if self._query.followers_alone and (alone := await self._followers_alone()):
            return alone
        loop = asyncio.get_running_loop()
        ends, readings = loop.time() + (PATIENCE_SECONDS if is_first else 0), dict[str, Reading]()
        while True:
            found, is_complete = await self._find(is_first)
            followers = await self._followers(found)
            running = await installations(self._cluster, (followers or {}).values(), self._warn)
            awaited = self._match(found, followers, running, readings)
            if not awaited or loop.time() >= ends:
                break
            await asyncio.sleep(AGAIN_SECONDS)
        if not is_first:  # its Follower is on its way, and the next read will have it
            readings = {
                key: Reading(build_status(each, ()), each, is_behind=True) for key, each in awaited.items()
            } | readings
        elif behind := [each.status for each in readings.values() if each.is_behind]:
            self._warn(f"tagwake has yet to report the last change of {_some(behind)}")
        items = await self._with_live([each for each in found if each.entry.key in readings], readings)
        if rest := [each for each in found if each.entry.key not in readings]:
            items += await self._work_out(rest, followers, running)
        return Readings(_in_order([*items, *self._of_other_kinds(followers or {}, running)]), is_complete)

    async def _followers_alone(self) -> Readings | None:
        """Return the Followers, if they are up to date and no workload can lack one."""
        # Reading the Lease afterwards shows that this API server, and so its cache, is in touch with etcd.
        followers = await self._followers((), may_be_cached=True) or {}
        running = list((await installations(self._cluster, followers.values(), self._warn)).values())
        coverage = running[0].coverage if len(running) == 1 else None
        if coverage is None or coverage.namespaces or coverage.behind:
            return None
        if not all(each.name in coverage.resources for each in self._query.resources):
            return None
        return Readings(_in_order(Reading(each.published.detail) for each in followers.values()))

    async def _find(self, is_first: bool) -> tuple[list[Found], bool]:
        query = self._query
        if not query.workload:
            return await self._workloads.list_bare(query.namespace, query.labels)
        if group := group_named(query.workload):
            return [
                bare for bare, _ in await self._workloads.members(group, query.namespace, must_exist=is_first)
            ], True
        found = await self._workloads.find_bare(query.workload, query.namespace, must_exist=is_first)
        return [found] if found and (is_first or found.entry.workload.uid) else [], True

    async def _followers(self, found: Sequence[Found], *, may_be_cached: bool = False) -> dict[str, Follower] | None:
        name = follower_name(found[0].id) if self._query.workload and len(found) == 1 else ""
        try:
            return await list_followers(self._cluster, self._query.namespace, name, may_be_cached=may_be_cached)
        except ApiError as error:
            if error.status != 403:
                raise
            if found and not self._settings().indexer:
                self._warn(f"you may not list Followers, {_WORKED_OUT}")
            return None

    def _match(
        self,
        found: Sequence[Found],
        followers: Mapping[str, Follower] | None,
        running: Mapping[str, Installation],
        readings: dict[str, Reading],
    ) -> dict[str, Entry]:
        """Add each workload's Follower to `readings`. Return the entries whose Followers are about to be written."""
        awaited = {}
        for entry, live in found if followers is not None else ():
            workload, follower = entry.workload, (followers or {}).get(entry.key)
            if not workload.uid or ((known := readings.get(entry.key)) and not known.is_behind):
                continue
            published = follower.published if follower and follower.published.detail.workload == workload else None
            if published and running[published.lease].keeps(workload):
                is_late = published.mark != mark_of(entry)
                readings[entry.key] = Reading(published.detail, entry, is_behind=is_late)
            else:
                is_late = not running or any(each.keeps(workload) for each in running.values())
            if is_late and any(self._clock.now() - each.time < _LATELY for each in live.writes or ()):
                awaited[entry.key] = entry
        return awaited

    async def _with_live(self, found: Sequence[Found], readings: Mapping[str, Reading]) -> list[Reading]:
        """Return the readings with what the workloads and their pods show at this very moment."""
        current = [each for each in found if not readings[each.entry.key].is_behind]
        serving = await self._rollouts.serving(current) if self._query.with_serving else {}
        items = [readings[entry.key] for entry, _ in found if readings[entry.key].is_behind]
        for entry, live in current:
            assert isinstance(live, TimedWorkload)
            reading, containers = readings[entry.key], {each.label: each.container for each in entry.triggers}
            triggers = []
            for each in reading.status.triggers:
                if container := containers.get(each.container):
                    ready = serving.get(entry.key, {}).get(container, each.serving)
                    each = replace(
                        each, written_at=live.written_at(container), serving=None if ready is None else tuple(ready)
                    )
                triggers.append(each)
            items.append(replace(reading, status=replace(reading.status, triggers=tuple(triggers))))
        return items

    async def _work_out(
        self, found: Sequence[Found], followers: Mapping[str, Follower] | None, running: Mapping[str, Installation]
    ) -> list[Reading]:
        from tagwake.status.reading.worked_out import Estimator

        query = self._query
        self._estimator = self._estimator or Estimator(
            self._cluster, self._settings(), self._rollouts, self._warn, self._clock
        )
        worked_out = await self._estimator.statuses(
            found, query.namespace, query.wants, query.wants_judged, query.pushed
        )
        if followers is not None and (statuses := [status for entry, status in worked_out if entry.workload.uid]):
            absence = next((each.absence for each in running.values() if each.absence), None)
            self._warn(f"{absence or f'no running tagwake reports on {_some(statuses)}'}, {_WORKED_OUT}")
        return [Reading(status, entry, is_published=False) for entry, status in worked_out]

    def _of_other_kinds(self, followers: Mapping[str, Follower], running: Mapping[str, Installation]) -> list[Reading]:
        """Return the Followers of kinds that tagwake watches and the query does not name."""
        if self._query.workload or self._query.labels:
            return []
        listed, all_ = {each.name for each in self._query.resources}, (each.published for each in followers.values())
        others = (each for each in all_ if each.detail.workload.kind.resource not in listed)
        return [Reading(each.detail) for each in others if running[each.lease].keeps(each.detail.workload)]

    def _warn(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            self._on_warning(text)


def _in_order(readings: Iterable[Reading]) -> list[Reading]:
    return sorted(readings, key=lambda each: (each.status.workload.namespace, each.status.workload.key))


def _some(statuses: Sequence[WorkloadStatus]) -> str:
    return name_of(statuses[0].workload) + (f" and {len(statuses) - 1:,} more" if len(statuses) > 1 else "")
