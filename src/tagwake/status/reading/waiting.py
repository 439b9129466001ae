"""Follows one pushed image to every workload that is to get it, for `tagwake wait`."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import aclosing, suppress
from datetime import timedelta

from tagwake.errors import TagwakeError
from tagwake.kube.client import Cluster
from tagwake.model.entry import Entry, WorkloadId
from tagwake.model.health import HEALTHY
from tagwake.model.reference import Reference
from tagwake.model.source import SourceKey
from tagwake.registry.settings import RegistrySettings
from tagwake.rules.releases.workload import is_proven
from tagwake.rules.tables.tags import TagTable
from tagwake.runtime.clock import SYSTEM_CLOCK
from tagwake.status.groups import GroupSummary
from tagwake.status.reading import OnWarning
from tagwake.status.reading.reader import Reading, Rest, StatusReader
from tagwake.status.wait import SUPERSEDED, Stage, WaitStatus, awaited_triggers, group_wait_status, wait_status

# For the running tagwake to note a release as healthy. A next push before that could not go back to this one.
_TO_RECORD_SECONDS = 5
_TO_RETURN_SECONDS = 2  # for a digest that has just been pushed again, where the registry cannot be asked
_ASK_SECONDS = 5

Statuses = Mapping[WorkloadId, WaitStatus]


class Waiter:
    """One wait. `statuses` has the last word on each follower."""

    def __init__(
        self,
        cluster: Cluster,
        reader: StatusReader,
        wanted: Reference,
        registries: Callable[[], RegistrySettings],
        on_warning: OnWarning,
    ) -> None:
        self._cluster, self._reader, self._wanted = cluster, reader, wanted
        self._registries, self._on_warning = registries, on_warning
        self._followers: list[tuple[Entry, Reading]] = []
        self._pushed_again: set[SourceKey] = set()

    @property
    def statuses(self) -> Statuses:
        return {
            entry.workload: wait_status(
                entry, None if each.is_behind else each.status, self._wanted, self._pushed_again
            )
            for entry, each in self._followers
        }

    async def wait(self, timeout: timedelta, show: Callable[[Statuses], None]) -> None:
        """Wait until every follower is done, one has failed, or the time is up. It reads at least once."""
        ends = asyncio.get_running_loop().time() + timeout.total_seconds()
        await self._read()
        if any(each.word == SUPERSEDED for each in self.statuses.values()):
            await self._ask_registries()
        with suppress(TimeoutError):
            async with asyncio.timeout_at(ends):
                await self._follow(show)

    async def _follow(self, show: Callable[[Statuses], None]) -> None:
        clock, rest, last_error = SYSTEM_CLOCK, Rest(), ""
        began = waited_at = clock.monotonic()
        while True:
            show(statuses := self.statuses)
            failed = {each.word for each in statuses.values() if each.stage is Stage.FAILED}
            if failed and (failed != {SUPERSEDED} or clock.monotonic() >= began + _TO_RETURN_SECONDS):
                return
            if any(each.stage is not Stage.DONE for each in statuses.values()):
                waited_at = clock.monotonic()
            elif self._are_recorded or clock.monotonic() >= waited_at + _TO_RECORD_SECONDS:
                return
            await rest.take(each for _, each in self._followers)
            try:
                await self._read()
            except TagwakeError as error:
                if str(error) != last_error:
                    self._on_warning(f"cannot read the workloads, and will try again: {(last_error := str(error))}")

    async def _read(self) -> None:
        items = (await self._reader.read()).items
        self._followers = [
            (each.entry, each) for each in items if each.entry and awaited_triggers(each.entry, self._wanted)
        ]

    @property
    def _are_recorded(self) -> bool:
        """Whether tagwake has noted each healthy rollout, as it does under rules. A Follower is written after that."""
        judged_here = (entry for entry, each in self._followers if not each.is_published)
        return all(is_proven(each) for each in judged_here if each.observed.health == HEALTHY and each.asked.rules)

    async def _ask_registries(self) -> None:
        """Note which tags point at the wanted digest now. One that was pushed again may not have been polled yet."""
        from tagwake.lookup import look_up
        from tagwake.registry.client import Registries

        tags, entries = TagTable(), [entry for entry, _ in self._followers]
        async with aclosing(Registries(self._registries(), self._cluster.find, SYSTEM_CLOCK)) as registries:
            with suppress(TimeoutError):
                async with asyncio.timeout(_ASK_SECONDS):
                    await look_up(entries, tags, registries, None, SYSTEM_CLOCK)
        self._pushed_again = {each.source for each in tags if each.digest == self._wanted.digest}


async def wait_for_group(
    reader: StatusReader, typed: str, timeout: timedelta, show: Callable[[Statuses], None], on_warning: OnWarning
) -> tuple[Statuses, str]:
    """Wait until a group has proven a version, or its newest if none is typed. Return the last word, and its name."""
    ends, rest = asyncio.get_running_loop().time() + timeout.total_seconds(), Rest()
    readings, release, last_error = (await reader.read()).items, None, ""
    if not any(each.status.group and (each.is_published or each.status.group.members) for each in readings):
        on_warning("only Followers show what waits for a group, so this sees a version once the members have it")
    while True:
        group, statuses = GroupSummary.of([each.status for each in readings]), dict[WorkloadId, WaitStatus]()
        if group:
            # A version gains its digests as its images come, so it is looked up again for as long as it is known.
            newest = None if group.status.problem else group.newest  # the problem may hide a newer one
            release = group.release_meant(typed) or release if typed else release or newest
            typed = typed or (release.version or release.digest if release else "")
            statuses[group.id] = group_wait_status(group, release)
            show(statuses)
        is_over = any(each.stage is not Stage.WAITING for each in statuses.values())
        if (is_over and not any(each.is_behind for each in readings)) or asyncio.get_running_loop().time() >= ends:
            return statuses, group.name_of(release) if group and release else typed
        await rest.take(readings)
        try:
            readings = (await reader.read()).items or readings
        except TagwakeError as error:
            if str(error) != last_error:
                on_warning(f"cannot read the workloads, and will try again: {(last_error := str(error))}")
