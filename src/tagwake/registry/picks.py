"""Asks a registry for what policies need: each one's pick from the tag list, and what an image says of its build."""

import asyncio
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import TypeVar

from tagwake.model.base import Value
from tagwake.model.reference import DIGEST
from tagwake.model.workload import PullAccess
from tagwake.registry.client import Registries
from tagwake.rules.policies import Policy, pick
from tagwake.rules.tables.builds import Document, read_document

_RANKS_AT_ONCE = 5_000  # about 20 ms, after which other work gets a turn

_MAX_BYTES = 2**22

T = TypeVar("T")


class Picks(Value):
    """The tag that each policy picks from one tag list."""

    by_policy: dict[Policy, str]
    unlisted: set[str]  # of the tags that the caller asked about

    @property
    def tags(self) -> set[str]:
        return set(self.by_policy.values())


@dataclass
class LastList:
    """The last whole tag list, and its picks. With it, the next pass compares only the new tags with each pick."""

    tags: set[str] = field(default_factory=set)
    picks: dict[Policy, str | None] = field(default_factory=dict)


async def find_picks(
    registries: Registries,
    repository: str,
    policies: Collection[Policy],
    access: Iterable[PullAccess],
    expected: Collection[str] = (),
    last: LastList | None = None,
) -> Picks:
    """Return each policy's pick in one pass over the tag list, and which `expected` tags are not listed.

    Without `last`, no tag is kept, so memory does not grow with the list.
    """
    best = dict.fromkeys(policies, "")
    unlisted, listed = set(expected), set[str]()
    async for page in registries.tag_pages(repository, access):
        unlisted.difference_update(page)
        if last is None:
            await _offer(best, policies, page)
        else:
            listed.update(page)
    if last is not None:
        best = await pick_again(last, listed, policies)
    return Picks({policy: tag for policy, tag in best.items() if tag}, unlisted)


async def pick_again(last: LastList, listed: set[str], policies: Collection[Policy]) -> dict[Policy, str]:
    """Bring `last` up to date with a new list, and return each policy's pick. That is empty where it has none."""
    # A pick that has been deleted leaves no hint of the runner-up.
    kept = {p: tag or "" for p, tag in last.picks.items() if p in policies and (tag is None or tag in listed)}
    best = dict.fromkeys(policies, "") | kept
    await _offer(best, kept, list(listed - last.tags))
    await _offer(best, best.keys() - kept.keys(), list(listed))
    last.tags, last.picks = listed, {policy: tag or None for policy, tag in best.items()}
    return best


async def _offer(best: dict[Policy, str], policies: Collection[Policy], tags: list[str]) -> None:
    """Update each policy's pick in `best` with these tags."""
    ranked = 0
    for policy in policies:
        for start in range(0, len(tags), _RANKS_AT_ONCE):
            some = tags[start : start + _RANKS_AT_ONCE]
            if challenger := pick(policy, some):
                best[policy] = pick(policy, (best[policy], challenger)) or challenger
            if (ranked := ranked + len(some)) >= _RANKS_AT_ONCE:
                ranked = 0
                await asyncio.sleep(0)


async def of_build(
    registries: Registries,
    repository: str,
    digest: str,
    access: Collection[PullAccess],
    take: Callable[[Document], T | None],
) -> T | None:
    """Return what `take` finds of an image's build, in its index or manifest or else its config.

    None if the image does not say. Raises if the registry gives no answer.
    """

    async def read(folder: str, wanted: str | None) -> Document:
        if not (wanted and DIGEST.fullmatch(wanted)):
            return Document()
        reply = await registries.fetch("GET", repository, f"{folder}/{wanted}", "", access, _MAX_BYTES, "builds")
        return read_document(reply.body if reply else b"")

    document = await read("manifests", digest)
    if document.platform and not take(document):
        document = await read("manifests", document.platform)
    return take(document) or take(await read("blobs", document.config))


async def build_time(
    registries: Registries, repository: str, digest: str, access: Collection[PullAccess]
) -> datetime | None:
    return await of_build(registries, repository, digest, access, lambda document: document.time)
