"""Brings one workload up to date: decide, send one guarded patch, and if a guard fails, read and decide again."""

import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import structlog

from tagwake.errors import Unavailable
from tagwake.kube.client import ApiError, Cluster
from tagwake.model.entry import Entry
from tagwake.model.workload import workload_model
from tagwake.rules.deciding.decide import Change, Decision, State, changes, decide
from tagwake.rules.indexing.index import index
from tagwake.rules.patching.patch import build_patch, guards
from tagwake.runtime.metrics import PATCHES, REACTION
from tagwake.topics.views import EntryView, TagView
from tagwake_reactor.contention import Fights, rivals
from tagwake_reactor.rate_limit import Pace
from tagwake_reactor.sinks.reporter import Reporter

_MAX_ROUNDS = 4

log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class Result:
    failed: bool = False  # try again, with backoff
    again_in: float | None = None


DONE = Result()


@dataclass
class Reconciler:
    cluster: Cluster
    entries: EntryView
    tags: TagView
    caught_up: Callable[[], Awaitable[None]]
    reporter: Reporter
    pace: Pace
    fights: Fights
    dry_run: bool = False

    async def reconcile(self, key: str, since: float) -> Result:
        await self.caught_up()
        if (cached := self.entries.cache.entries.get(key)) is None:
            self.reporter.forget(key)
            return DONE
        entry, paced, skipped = cached, False, list[str]()
        for _ in range(_MAX_ROUNDS):
            await self.caught_up()
            if self.entries.cache.entries.get(key) is not cached:
                return DONE  # a newer entry, or the loss of its partition, has queued the key again
            decisions = decide(entry, self.tags.table)
            if not (wanted := changes(decisions)) or self.dry_run:
                return self._leave(entry, decisions, is_cached=entry is cached)
            try:
                if wait := self.fights.wait(key, wanted, time.monotonic()):
                    return await self._hold_back(entry, decisions, wait)
                if not (paced or self.pace.take()):
                    self.reporter.decided(entry, decisions)
                    await self.pace.wait()
                    paced = True
                    continue  # the wait may have been long
                paced = True
                if (rejection := await self._patch(cached, entry, wanted, skipped, since)) is None:
                    return DONE
                # A failed `test` and an invalid value both come back as a 422, so only a read can tell them apart.
                if (live := await self._read(entry)) is None:
                    return Result(failed=True)
                if guards(live) != guards(entry):
                    PATCHES.labels("conflict").inc()
                    entry = live
                elif entry.overrides:
                    entry, skipped = replace(live, overrides=()), [f"the overrides are skipped, as {rejection}"]
                else:
                    raise rejection
            except (ApiError, Unavailable) as error:
                return self._fail(entry, decisions, error)
        return Result(failed=True)

    def _leave(self, entry: Entry, decisions: list[Decision], *, is_cached: bool) -> Result:
        self.reporter.decided(entry, decisions)
        if wanted := changes(decisions):
            PATCHES.labels("dry-run").inc()
            log.info("would patch", workload=entry.key, images={each.container.label: each.image for each in wanted})
        # The topic is behind the cluster. If that edit is undone before an indexer sees it, no record will ever come.
        return Result(failed=not is_cached)

    async def _patch(
        self, cached: Entry, entry: Entry, wanted: Sequence[Change], skipped: list[str], since: float
    ) -> ApiError | None:
        key, patch = entry.key, build_patch(entry, wanted)
        try:
            await self.cluster.patch(entry.path, patch.operations)
        except ApiError as error:
            if error.status in (400, 403, 409, 422):
                return error
            raise
        now = time.monotonic()
        PATCHES.labels("applied").inc()
        REACTION.observe(now - since)
        self.reporter.patched(
            patch.after, wanted, skipped + patch.skipped, set_back=self.fights.is_set_back(key, wanted)
        )
        self.fights.wrote(key, wanted, now)
        # Until the watch brings the patch back, a repeated event must find nothing to do.
        if self.entries.cache.entries.get(key) is cached:
            self.entries.cache.put(key, patch.after)
            self.reporter.decided(patch.after, decide(patch.after, self.tags.table))
        return None

    async def _read(self, entry: Entry) -> Entry | None:
        live = workload_model(entry.kind.pod_spec).model_validate_json(await self.cluster.call("GET", entry.path))
        return index(entry.kind, live, entry, entry.site, datetime.now(UTC)).entry

    async def _hold_back(self, entry: Entry, decisions: list[Decision], wait: float) -> Result:
        names = rivals(await self.cluster.call("GET", entry.path), entry.kind.pod_spec, changes(decisions))
        reason = (
            f"field manager {', '.join(names) or 'unknown'} keeps changing this image, so tagwake backs off; "
            f"make it ignore the image, or run: {entry.command('pause')}"
        )
        PATCHES.labels("contested").inc()
        self.reporter.decided(entry, _instead(decisions, State.CONTESTED, reason))
        return Result(again_in=wait)

    def _fail(self, entry: Entry, decisions: list[Decision], error: ApiError | Unavailable) -> Result:
        status, wait = (error.status, error.wait) if isinstance(error, ApiError) else (None, None)
        if status == 404:
            PATCHES.labels("gone").inc()
            return DONE
        if status == 429:
            PATCHES.labels("throttled").inc()
            self.pace.hold(wait or 1)
            return Result(again_in=0)
        PATCHES.labels("failed").inc()
        self.reporter.decided(entry, _instead(decisions, State.FAILING, str(error)))
        return Result(failed=True, again_in=wait)


def _instead(decisions: list[Decision], state: State, reason: str) -> list[Decision]:
    return [replace(each, state=state, reason=reason) if each.change else each for each in decisions]
