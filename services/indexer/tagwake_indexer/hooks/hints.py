"""A hook is a hint. Hooks arrive late, twice and out of order, so for a followed tag the registry has the last word."""

import structlog
from tenacity import AsyncRetrying, retry_if_exception, stop_after_attempt, wait_fixed

from tagwake.model.access import PullAccess
from tagwake.model.release import ImageEvent
from tagwake.model.site import Site
from tagwake.model.source import REGISTRY, SourceKey
from tagwake.registry.client import Registries
from tagwake.registry.errors import RegistryError
from tagwake.runtime.clock import Clock
from tagwake.topics import Record
from tagwake.topics.views import image_record
from tagwake_indexer.hooks.vendors.payload import Push
from tagwake_indexer.polling.answers import polled_triggers, problem_records
from tagwake_indexer.topic_state import TopicState

ASK_SECONDS = 3  # some vendors give up on a hook after five
_PATIENCE_SECONDS = 2  # with a registry that throttles, which leaves time for its answer

log = structlog.get_logger()


class Hints:
    """Turns a reported push into the records to publish."""

    def __init__(self, registries: Registries, state: TopicState, site: Site, clock: Clock) -> None:
        self._registries = registries.with_patience(_PATIENCE_SECONDS)
        self._state, self._site, self._clock = state, site, clock

    async def records(self, push: Push, vendor: str) -> list[Record]:
        source, table = SourceKey(REGISTRY, push.repository, push.tag), self._state.tags.table
        if access := self._access(source):
            try:
                event = await self._ask(source, access, vendor)
            except RegistryError as error:
                log.warning("the registry did not confirm a hook", source=source.name, cause=str(error))
                if error.cause == "missing":
                    return problem_records(table, source, error)
            else:
                return [image_record(event), *problem_records(table, source, None)]
        if push.digest is not None:
            return [image_record(ImageEvent(source, f"{push.repository}@{push.digest}", push.time, vendor))]
        if not self._site.polls(source.repository) and self._state.followers(source):
            log.warning("a hook has no digest, and its registry is not polled; see --poll-interval", source=source.name)
        return []

    def _access(self, source: SourceKey) -> list[PullAccess]:
        """The logins of those that want this tag. With none the registry is not asked, as no trigger names it."""
        entries = self._state.followers(source) if self._site.polls(source.repository) else []
        by_policy = polled_triggers(entries, source.without_tag())
        wanting = [*polled_triggers(entries, source), *(f for f in by_policy if f.policy and f.policy.rank(source.tag))]
        return [follower.entry.observed.access for follower in wanting]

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
