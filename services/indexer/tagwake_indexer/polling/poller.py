"""Polls each distinct source, however many workloads follow it, and publishes only what is news."""

import asyncio
import contextlib
import random
from dataclasses import dataclass, field
from datetime import datetime

import structlog

from tagwake.model.entry import Entry, Trigger
from tagwake.model.release import ImageEvent
from tagwake.registry.client import Registries
from tagwake.registry.errors import RegistryError
from tagwake.registry.winners import find_winners
from tagwake.rules.deciding.policy import Policy
from tagwake.rules.tables.tags import split_tag
from tagwake.runtime.metrics import IMAGE_EVENTS
from tagwake.topics import Record, Topic
from tagwake.topics.views import image_record
from tagwake_indexer.polling.answers import polled_triggers, problem_records
from tagwake_indexer.publisher import Publisher
from tagwake_indexer.topic_state import Mirror

MIN_GAP_SECONDS = 0.5  # a burst of new triggers shares one question

log = structlog.get_logger()


@dataclass
class _Source:
    name: str  # a tag, or a repository that policies follow
    wake: asyncio.Event = field(default_factory=asyncio.Event)


class Poller:
    def __init__(self, registries: Registries, mirror: Mirror, publisher: Publisher, interval: float) -> None:
        self._registries, self._mirror, self._publisher, self._interval = registries, mirror, publisher, interval
        self._sources: dict[str, _Source] = {}
        self._new: asyncio.Queue[_Source] = asyncio.Queue()

    async def run(self) -> None:
        self._mirror.on_entry = self._notice
        try:
            for key in self._mirror.entries.cache.entries:
                self._notice(key)
            async with asyncio.TaskGroup() as group:
                while True:
                    group.create_task(self._poll(await self._new.get()))
        finally:
            self._mirror.on_entry = lambda _: None

    def _notice(self, key: str) -> None:
        entry = self._mirror.entries.cache.entries.get(key)
        for name in {t.source.name for t in entry.triggers if t.source and entry.polls(t.source)} if entry else ():
            if name not in self._sources:
                self._sources[name] = _Source(name)
                self._new.put_nowait(self._sources[name])
            elif entry and self._unanswered([entry], name):
                self._sources[name].wake.set()

    async def _poll(self, source: _Source) -> None:
        name, gap = source.name, min(MIN_GAP_SECONDS, self._interval)
        while any(polled_triggers(followers := self._mirror.followers(name), name)):
            source.wake.clear()
            try:
                records, error = await self._ask(name, followers), None
            except RegistryError as failure:
                records, error = [], failure
            except Exception:  # whatever one registry sends, the others must still be polled
                log.exception("a poll failed", source=name)
                records, error = [], RegistryError("error", f"polling {name} failed; see the indexer's log")
            if (problems := problem_records(self._mirror.tags.table, name, error)) and error:
                log.warning("the registry gave no answer", source=name, cause=str(error))
            await self._publisher.write(Topic.IMAGES, records + problems)
            await asyncio.sleep(gap)
            # An answer that the broker's clock dated before a trigger's own time does not count, so ask again.
            if not (records and self._unanswered(self._mirror.followers(name), name)):
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(self._interval * random.uniform(0.9, 1.1) - gap):
                        await source.wake.wait()
        del self._sources[name]

    async def _ask(self, name: str, followers: list[Entry]) -> list[Record]:
        repository, tag = split_tag(name)
        if tag:
            return self._news(await self._registries.resolve(repository, tag, followers, "poll"), name)

        table, records = self._mirror.tags.table, []
        policies = {policy for _, _, policy in polled_triggers(followers, name) if policy}
        # An announced pick may be missing from the list because it is too new, or because it was deleted.
        picks = {known.tag for policy in policies if (known := table.best(repository, policy))}
        winners = await find_winners(self._registries, repository, policies, followers, picks)
        for tag in sorted(winners.tags | winners.unlisted):
            error = None
            try:
                records += self._news(await self._registries.resolve(repository, tag, followers, "poll"), name)
            except RegistryError as failure:
                if (error := failure).cause != "missing":
                    raise
            records += problem_records(table, f"{repository}:{tag}", error)
        return records

    def _news(self, event: ImageEvent, name: str) -> list[Record]:
        """A repeat is only worth a record if a follower is waiting for a later time than the topic has."""
        known = self._mirror.tags.table.latest(event.key)
        if known and event.image.endswith(known.digest):
            triggers = polled_triggers(self._mirror.followers(name), name)
            if not any(_needs_later(entry, trigger, event.key, known.time) for entry, trigger, _ in triggers):
                return []
        IMAGE_EVENTS.labels("poll", "accepted").inc()
        return [image_record(event)]

    def _unanswered(self, followers: list[Entry], name: str) -> bool:
        return any(self._waits(trigger, policy, name) for _, trigger, policy in polled_triggers(followers, name))

    def _waits(self, trigger: Trigger, policy: Policy | None, name: str) -> bool:
        table = self._mirror.tags.table
        known = table.best(name, policy) if policy else table.latest(f"DockerImage/{name}")
        if trigger.since is None or known is None:
            return trigger.since is not None
        return known.time < trigger.since and not (trigger.image or "").endswith(known.digest)


def _needs_later(entry: Entry, trigger: Trigger, source: str, time: datetime) -> bool:
    applied = entry.stamp.get(trigger.container.label) if trigger.container else None
    stamped_later = applied is not None and applied.source == source and applied.time > time
    return stamped_later or (trigger.since is not None and trigger.since > time)
