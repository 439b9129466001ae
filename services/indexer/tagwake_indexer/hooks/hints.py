"""A hook is a hint. Hooks arrive late, twice and out of order, so for a followed tag the registry has the last word."""

import asyncio

import structlog
from tenacity import AsyncRetrying, retry_if_exception, stop_after_attempt, wait_fixed

from tagwake.model.entry import Entry
from tagwake.model.release import ImageEvent
from tagwake.model.site import Site
from tagwake.registry.client import Registries
from tagwake.registry.errors import RegistryError
from tagwake.topics import Record
from tagwake.topics.views import image_record
from tagwake_indexer.hooks.vendors.payload import Push
from tagwake_indexer.polling.answers import polled_triggers, problem_records
from tagwake_indexer.topic_state import Mirror

ASK_SECONDS = 3  # some vendors give up on a hook after five

log = structlog.get_logger()


class Hints:
    def __init__(self, registries: Registries, mirror: Mirror, site: Site) -> None:
        self._registries, self._mirror, self._site = registries, mirror, site

    async def records(self, push: Push, vendor: str) -> list[Record]:
        name, followers = f"{push.repository}:{push.tag}", self._followers(push)
        if followers:
            try:
                event = await self._ask(push, followers, vendor)
            except RegistryError as error:
                log.warning("the registry did not confirm a hook", source=name, cause=str(error))
                if error.cause == "missing":
                    return problem_records(self._mirror.tags.table, name, error)
            else:
                return [image_record(event), *problem_records(self._mirror.tags.table, name, None)]
        if push.digest is None:
            if not self._site.polls(name) and self._mirror.followers(name):
                log.warning("a hook has no digest, and its registry is not polled; see --poll-interval", source=name)
            return []
        return [
            image_record(ImageEvent(name=name, image=f"{push.repository}@{push.digest}", time=push.time, origin=vendor))
        ]

    def _followers(self, push: Push) -> list[Entry]:
        """Only a registry that a trigger names is ever contacted."""
        name = f"{push.repository}:{push.tag}"
        entries = self._mirror.followers(name) if self._site.polls(name) else []
        by_policy = polled_triggers(entries, push.repository)
        wanted = any(polled_triggers(entries, name)) or any(rule and rule.rank(push.tag) for _, _, rule in by_policy)
        return entries if wanted else []

    async def _ask(self, push: Push, followers: list[Entry], vendor: str) -> ImageEvent:
        # A replicated registry may send the hook a moment before every replica has the tag.
        not_yet = retry_if_exception(lambda error: isinstance(error, RegistryError) and error.cause == "missing")
        retrying = AsyncRetrying(retry=not_yet, stop=stop_after_attempt(3), wait=wait_fixed(0.3), reraise=True)
        try:
            async with asyncio.timeout(ASK_SECONDS):
                return await retrying(self._registries.resolve, push.repository, push.tag, followers, vendor)
        except TimeoutError:
            raise RegistryError("timeout", f"no answer within {ASK_SECONDS} s") from None
