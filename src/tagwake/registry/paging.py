"""Walks a tag list to its end, however the registry pages it."""

from collections.abc import AsyncIterator, Awaitable, Callable

from pydantic import BaseModel, ValidationError
from yarl import URL

from tagwake.registry.errors import RegistryError
from tagwake.registry.transport import Reply

PAGE_SIZE = 1000  # the most that ECR takes


class _TagPage(BaseModel, cache_strings=False):
    tags: list[str] | None


async def pages(repository: str, plain: URL, get: Callable[[URL], Awaitable[Reply]]) -> AsyncIterator[list[str]]:
    """Yield each page of a tag list.

    `plain` is the list's address with no query, which is the fallback when `n` or `last` is not understood.
    """
    url, first_tag, linked = plain.with_query(n=PAGE_SIZE), None, False
    asked: set[URL] = set()
    while url not in asked:
        asked.add(url)
        try:
            reply = await get(url)
        except RegistryError as error:
            not_understood = error.status in (400, 405) or (error.status == 404 and "last" in url.query)
            if not_understood and not linked and url != plain:
                url = plain
                continue
            if error.cause == "missing" and len(asked) > 1:
                raise RegistryError("error", f"a later page of the tag list of {repository} is missing") from None
            raise
        tags = _tags(reply, repository)
        if tags and tags[0] == first_tag and not linked and url != plain:
            # Some start over after the last tag. On the second page, that looks the same as ignoring `last`.
            if len(asked) > 2:
                return
            url = plain
            continue
        first_tag = first_tag or next(iter(tags), None)
        yield tags
        if reply.next_page is not None:
            # Only the query: a link must not lead credentials elsewhere, and Artifactory's has the wrong path.
            url, linked = URL(f"{plain}?{reply.next_page.raw_query_string}", encoded=True), True
        elif len(tags) == PAGE_SIZE and not linked and url != plain:
            url = plain.with_query(n=PAGE_SIZE, last=tags[-1])  # Nexus's groups send no link
        else:
            return
    raise RegistryError("error", f"the pages of the tag list of {repository} go round in a circle")


def _tags(reply: Reply, repository: str) -> list[str]:
    try:
        return _TagPage.model_validate_json(reply.body).tags or []
    except ValidationError:
        raise RegistryError("error", f"the tag list of {repository} is unreadable") from None
