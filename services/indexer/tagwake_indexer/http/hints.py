"""Checks a hook against its registry. Hooks arrive late, twice and out of order, so each is only a hint.

For a followed tag, the registry is asked while the hook's request is open, ahead of all polls. If it gives no answer in
time, the hint goes into the log before the hook is acknowledged. The leader checks it from there, whichever indexer got
it.
"""

from collections.abc import AsyncIterator

import structlog
from tenacity import AsyncRetrying, retry_if_exception, stop_after_attempt, wait_fixed

from tagwake.model.config import IndexerConfig
from tagwake.model.entry import Entry
from tagwake.model.release import ImageEvent
from tagwake.model.source import REGISTRY, Source, SourceKey
from tagwake.model.workload import PullAccess
from tagwake.registry.client import Registries
from tagwake.registry.errors import RegistryError
from tagwake.registry.scheduler import Priority, Urgency
from tagwake.rules.policies import Policy
from tagwake.runtime.clock import Clock
from tagwake.runtime.loop import in_pieces
from tagwake.topics import Record
from tagwake.topics.views import image_record
from tagwake_indexer.http.vendors import Push
from tagwake_indexer.polling.problems import hint_record, hinted, problem_records
from tagwake_indexer.polling.sources import polled_triggers
from tagwake_indexer.topic_state import TopicState

ASK_SECONDS = 3  # some vendors give up on a hook after five
_PATIENCE_SECONDS = 2  # with a registry that throttles, which leaves time for its answer

log = structlog.get_logger()


class HookVerifier:
    """Turns a reported push into the records to publish."""

    def __init__(self, registries: Registries, state: TopicState, config: IndexerConfig, clock: Clock) -> None:
        self._registries = registries.with_patience(_PATIENCE_SECONDS, priority=Priority(Urgency.HOOK))
        self._state, self._config, self._clock = state, config, clock

    async def records(self, push: Push, vendor: str) -> list[Record]:
        """Return the registry's answer for a tag that is followed and polled, and otherwise the push as reported."""
        source, cache = SourceKey(REGISTRY, push.repository, push.tag), self._state.entries.cache
        if self._config.polls(source.repository):
            if access := await self._access(source):
                return await self._check(source, access, push, vendor)
        elif push.digest is None and (cache.is_followed(source) or cache.is_followed(source.without_tag())):
            log.warning("a hook has no digest, and its registry is not polled; see --poll-interval", source=source.name)
        return _as_reported(source, push, vendor)

    async def _check(self, source: SourceKey, access: list[PullAccess], push: Push, vendor: str) -> list[Record]:
        """Return the records for the registry's answer or, if it gives none, for a hint that the leader will check."""
        table = self._state.tags.table
        earlier = hinted(table, source)
        try:
            event = await self._ask(source, access, vendor)
        except RegistryError as error:
            log.warning("the registry did not confirm a hook", source=source.name, cause=str(error))
            if error.cause == "missing":
                return problem_records(table, source, error, earlier)
            # Without a time it would count as the newest, however late it is.
            reported = [] if error.is_busy and push.time is None else _as_reported(source, push, vendor)
            return [*reported, hint_record(table, source, error, self._clock.now())]
        return [image_record(event), *problem_records(table, source, None, earlier)]

    async def _access(self, source: SourceKey) -> list[PullAccess]:
        """Return the pull access that a poll of this tag would use. It is empty if no trigger wants the tag."""
        cache, polled = self._state.entries.cache, Source(source)
        keys = cache.followers(source)
        if await self._a_policy_wants(source):
            keys += cache.followers(source.without_tag())
        return list({entry.observed.access: None async for entry in self._entries(keys) if entry.polls(polled)})

    async def _a_policy_wants(self, source: SourceKey) -> bool:
        """Whether the tag matches the policy of some follower of its repository."""
        cache, repository, tried = self._state.entries.cache, source.without_tag(), set[Policy]()
        for rule in cache.rules(repository):
            # One rule can be several policies, since it may depend on the running tag.
            async for entry in self._entries(cache.followers(repository, [rule])):
                for follower in polled_triggers([entry], repository):
                    if follower.policy and follower.policy not in tried:
                        if follower.policy.rank(source.tag) is not None:
                            return True
                        tried.add(follower.policy)
        return False

    async def _entries(self, keys: list[str]) -> AsyncIterator[Entry]:
        async for some in in_pieces(keys):
            for entry in filter(None, map(self._state.entries.cache.entries.get, some)):
                yield entry

    async def _ask(self, source: SourceKey, access: list[PullAccess], vendor: str) -> ImageEvent:
        # A replicated registry may send the hook a moment before every replica has the tag.
        not_yet = retry_if_exception(lambda error: isinstance(error, RegistryError) and error.cause == "missing")
        retrying = AsyncRetrying(
            self._clock.sleep, retry=not_yet, stop=stop_after_attempt(3), wait=wait_fixed(0.3), reraise=True
        )
        try:
            async with self._clock.timeout(ASK_SECONDS):
                return await retrying(self._registries.resolve, source.repository, source.tag, access, vendor)
        except TimeoutError:
            raise RegistryError("timeout", f"no answer within {ASK_SECONDS} s") from None


def _as_reported(source: SourceKey, push: Push, vendor: str) -> list[Record]:
    if push.digest is None:
        return []
    return [image_record(ImageEvent(source, f"{push.repository}@{push.digest}", push.time, vendor))]
