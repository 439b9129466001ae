"""Checks a reported push against its registry. Reports arrive late, twice and out of order, so each is only a hint.

For a followed tag, the registry is asked while the request is open, ahead of all polls. If it gives no answer in time,
the hint goes into the log before it is acknowledged. The leader checks it from there, whichever indexer got it.

Of a polled registry, a hook's own digest is never used: its secret lies with a vendor, often in a URL. An
announcement's is used where tagwake may not read the registry, since the token is the right to deploy.
"""

from collections.abc import AsyncIterator, Iterable, Iterator

import structlog
from tenacity import AsyncRetrying, retry_if_exception, stop_after_attempt, wait_fixed

from tagwake.model.base import replace
from tagwake.model.config import IndexerConfig
from tagwake.model.entry import Entry
from tagwake.model.release import ANNOUNCEMENT_ORIGIN, ImageEvent
from tagwake.model.source import REGISTRY, Source, SourceKey
from tagwake.model.workload import PullAccess
from tagwake.registry.client import Registries
from tagwake.registry.errors import RegistryError
from tagwake.registry.mirrors import mirrored_at
from tagwake.registry.scheduler import Priority, Urgency
from tagwake.rules.policies import Policy
from tagwake.runtime.clock import Clock
from tagwake.runtime.http import Refusal
from tagwake.runtime.loop import in_pieces
from tagwake.topics import Record
from tagwake.topics.views import hint_record, image_record
from tagwake_indexer.http.vendors import Push
from tagwake_indexer.polling.problems import hinted, problem_records
from tagwake_indexer.polling.sources import polled_triggers
from tagwake_indexer.topic_state import TopicState

ASK_SECONDS = 3  # some vendors give up on a hook after five
_PATIENCE_SECONDS = 2  # with a registry that throttles, which leaves time for its answer
_ADVICE = "nothing rolls until it answers; give tagwake a login, or leave it out of --allow-registry to trust its hooks"

log = structlog.get_logger()


class HookVerifier:
    """Turns a reported push into the records to publish."""

    def __init__(self, registries: Registries, state: TopicState, config: IndexerConfig, clock: Clock) -> None:
        self._registries = registries.with_patience(_PATIENCE_SECONDS, priority=Priority(Urgency.HOOK))
        self._state, self._config, self._clock = state, config, clock

    def by_name(self, pushes: Iterable[Push]) -> Iterator[Push]:
        """Yield each push, and then again under each other name by which someone follows its repository."""
        cache = self._state.entries.cache
        for push in pushes:
            yield push
            for name in (*push.other_names, *mirrored_at(push.repository, self._registries.settings.mirrors)):
                if cache.affected_by(SourceKey(REGISTRY, name, push.tag)):
                    yield replace(push, repository=name)

    async def records(self, push: Push, vendor: str) -> list[Record]:
        """Return the records for a hook: the registry's answer if that is polled, and else the push as reported."""
        source, cache = SourceKey(REGISTRY, push.repository, push.tag), self._state.entries.cache
        if self._config.polls(source.repository):
            access = await self._access(source)
            if not access:  # its first follower has the registry asked anyway
                return []
            try:
                return (await self._confirmed(source, access, vendor))[1]
            except RegistryError as error:
                log.warning("the registry did not confirm a hook", source=source.name, cause=str(error), advice=_ADVICE)
                return self._unconfirmed(source, error)
        if push.digest:
            return [image_record(ImageEvent(source, f"{push.repository}@{push.digest}", push.time, vendor))]
        if cache.is_followed(source) or cache.is_followed(source.without_tag()):
            log.warning("a hook has no digest, and its registry is not polled; see --poll-interval", source=source.name)
        return []

    async def announcement(self, event: ImageEvent) -> tuple[ImageEvent | None, list[Record]]:
        """Return the event that counts in an announcement's place, if there is one yet, and the records to publish."""
        source = event.source
        if not (self._config.polls(source.repository) and (access := await self._access(source))):
            return event, [image_record(event)]
        try:
            return await self._confirmed(source, access, ANNOUNCEMENT_ORIGIN)
        except RegistryError as error:
            log.warning("the registry did not confirm an announcement", source=source.name, cause=str(error))
            if error.cause == "missing":
                raise Refusal(409, f"{error}; push the tag before announcing it") from None
            if error.is_outage:
                return None, self._unconfirmed(source, error, event.digest)
            return event, [image_record(event), *self._unconfirmed(source, error)]

    async def _confirmed(
        self, source: SourceKey, access: list[PullAccess], origin: str
    ) -> tuple[ImageEvent, list[Record]]:
        """Return the registry's answer, and its records. Raises if there is none."""
        earlier = hinted(self._state.tags.table, source)
        event = await self._ask(source, access, origin)
        return event, [image_record(event), *problem_records(self._state.tags.table, source, None, earlier)]

    def _unconfirmed(self, source: SourceKey, error: RegistryError, announced: str | None = None) -> list[Record]:
        """Return the records that say the tag is missing, or else leave it for the leader to check."""
        table = self._state.tags.table
        if error.cause == "missing":
            return problem_records(table, source, error)
        return [
            hint_record(table, source, f"a push of {source.name} is unchecked: {error}", self._clock.now(), announced)
        ]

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

    async def _ask(self, source: SourceKey, access: list[PullAccess], origin: str) -> ImageEvent:
        # A replicated registry may send the hook a moment before every replica has the tag.
        not_yet = retry_if_exception(lambda error: isinstance(error, RegistryError) and error.cause == "missing")
        retrying = AsyncRetrying(
            self._clock.sleep, retry=not_yet, stop=stop_after_attempt(3), wait=wait_fixed(0.3), reraise=True
        )
        try:
            async with self._clock.timeout(ASK_SECONDS):
                return await retrying(self._registries.resolve, source.repository, source.tag, access, origin)
        except TimeoutError:
            raise RegistryError("timeout", f"no answer within {ASK_SECONDS} s") from None
