"""Polls each distinct source, however many workloads follow it, and publishes only what is news.

Each source has one task, which starts when an entry first names it and ends when none does. The task asks, publishes,
and sleeps for the interval. An entry that waits for a fresh answer wakes it early. All of them end with the term.
While a registry throttles, the task waits in its queue. If that takes long, it publishes why and waits on.
"""

import asyncio
import random
from dataclasses import dataclass, field
from functools import partial

import structlog

from tagwake.model.source import SourceKey
from tagwake.registry.client import Registries
from tagwake.registry.errors import RegistryError
from tagwake.registry.winners import find_winners
from tagwake.rules.deciding.ordering import ANSWER_DUE_WITHIN
from tagwake.runtime.clock import Clock
from tagwake.runtime.metrics import IMAGE_EVENTS
from tagwake.topics import Record, Topic
from tagwake.topics.views import TagChange, image_record
from tagwake_indexer.polling.answers import Follower, is_news, polled_triggers, problem_records
from tagwake_indexer.publisher import Publisher
from tagwake_indexer.topic_state import TopicState

MIN_GAP_SECONDS = 0.5  # a burst of new triggers shares one question
LONG_THROTTLE_SECONDS = 45

log = structlog.get_logger()


@dataclass
class _Polled:
    source: SourceKey  # a tag, or a repository that policies follow
    wake: asyncio.Event = field(default_factory=asyncio.Event)
    answered: asyncio.Event = field(default_factory=asyncio.Event)  # clear while a new trigger's question is open


class Poller:
    """Keeps the images topic in step with the registries, for the sources that entries name."""

    def __init__(
        self, registries: Registries, state: TopicState, publisher: Publisher, interval: float, clock: Clock
    ) -> None:
        self._registries, self._state, self._publisher = registries, state, publisher
        self._interval, self._clock = interval, clock
        self._polled: dict[SourceKey, _Polled] = {}
        self._new: asyncio.Queue[_Polled] = asyncio.Queue()

    async def run(self) -> None:
        with self._state.listening(self):
            for key in self._state.entries.cache.entries:
                self.entry_changed(key)
            async with asyncio.TaskGroup() as group:
                while True:
                    group.create_task(self._keep_polling(await self._new.get()))

    def tag_changed(self, change: TagChange) -> None:
        pass

    def entry_changed(self, key: str) -> None:
        entry = self._state.entries.cache.entries.get(key)
        for follower in polled_triggers([entry] if entry else []):
            if (polled := self._polled.get(follower.source)) is None:
                self._polled[follower.source] = polled = _Polled(follower.source)
                self._new.put_nowait(polled)
            elif follower.is_unanswered(self._state.tags.table):
                polled.answered.clear()
                polled.wake.set()

    async def _keep_polling(self, polled: _Polled) -> None:
        source, gap = polled.source, min(MIN_GAP_SECONDS, self._interval)
        while followers := self._followers(source):
            polled.wake.clear()
            published = await self._poll(source, followers)
            if not polled.wake.is_set():
                polled.answered.set()
            await self._clock.sleep(gap)
            # An answer that the broker's clock dated before a trigger's own time does not count, so ask again.
            if not (published and any(each.is_unanswered(self._state.tags.table) for each in self._followers(source))):
                await self._clock.wait(polled.wake, self._interval * random.uniform(0.9, 1.1) - gap)
        polled.answered.set()
        del self._polled[source]

    async def _poll(self, source: SourceKey, followers: list[Follower]) -> bool:
        """Whether that put an answer on the topic."""
        records, error = list[Record](), None
        registries = self._registries.with_patience(LONG_THROTTLE_SECONDS, partial(self._still_waiting, source))
        try:
            records = await (self._ask_tag if source.tag else self._ask_repository)(registries, source, followers)
        except RegistryError as failure:
            error = failure
        except Exception:  # whatever one registry sends, the others must still be polled
            log.exception("a poll failed", source=source.name)
            error = RegistryError("error", f"polling {source.name} failed; see the indexer's log")
        return await self._publish(source, records, error)

    async def _still_waiting(self, source: SourceKey, error: RegistryError) -> None:
        if not self._followers(source):
            raise error
        await self._publish(source, [], error)

    async def _publish(self, source: SourceKey, records: list[Record], error: RegistryError | None) -> bool:
        if (problems := problem_records(self._state.tags.table, source, error)) and error:
            log.warning("the registry gave no answer", source=source.name, cause=str(error))
        refused = await self._publisher.write(Topic.IMAGES, records + problems)
        return bool(records) and not refused

    async def _ask_tag(self, registries: Registries, source: SourceKey, followers: list[Follower]) -> list[Record]:
        records = await self._resolve(registries, source, source, followers)
        # A new policy on this repository would take this one tag for the whole list, so its own answer goes first.
        if records and (repository := self._polled.get(source.without_tag())):
            await self._clock.wait(repository.answered, ANSWER_DUE_WITHIN.total_seconds())
        return records

    async def _ask_repository(
        self, registries: Registries, repository: SourceKey, followers: list[Follower]
    ) -> list[Record]:
        table, records = self._state.tags.table, []
        policies = {follower.policy for follower in followers if follower.policy}
        # An announced pick may be missing from the list because it is too new, or because it was deleted.
        picks = {release.tag for policy in policies if (release := table.best(repository, policy))}
        access = [follower.entry.observed.access for follower in followers]
        winners = await find_winners(registries, repository.repository, policies, access, picks)
        for tag in map(repository.with_tag, sorted(winners.tags | winners.unlisted)):
            error = None
            try:
                records += await self._resolve(registries, tag, repository, followers)
            except RegistryError as failure:
                if (error := failure).cause != "missing":
                    raise
            records += problem_records(table, tag, error)
        # A policy that came meanwhile was not asked about, and would take another's winner for its own.
        came_meanwhile = any(each.policy not in policies for each in self._followers(repository))
        if came_meanwhile and self._polled[repository].wake.is_set():
            return []
        return records

    async def _resolve(
        self, registries: Registries, tag: SourceKey, polled: SourceKey, followers: list[Follower]
    ) -> list[Record]:
        access = [follower.entry.observed.access for follower in followers]
        event = await registries.resolve(tag.repository, tag.tag, access, "poll")
        if not is_news(event, self._followers(polled), self._state.tags.table):
            return []
        IMAGE_EVENTS.labels("poll", "accepted").inc()
        return [image_record(event)]

    def _followers(self, source: SourceKey) -> list[Follower]:
        return list(polled_triggers(self._state.followers(source), source))
