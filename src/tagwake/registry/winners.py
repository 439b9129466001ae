"""Finds each policy's winning tag in one pass over a repository's tag list."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from tagwake.model.access import PullAccess
from tagwake.registry.client import Registries
from tagwake.rules.deciding.policy import Policy, pick


@dataclass(frozen=True)
class Winners:
    """What one pass found."""

    tags: set[str]
    unlisted: set[str]  # of the tags that the caller asked about


async def find_winners(
    registries: Registries,
    repository: str,
    policies: Iterable[Policy],
    access: Iterable[PullAccess],
    expected: Collection[str] = (),
) -> Winners:
    best: dict[Policy, list[str]] = {policy: [] for policy in policies}
    unlisted = set(expected)
    async for page in registries.tag_pages(repository, access):
        unlisted.difference_update(page)
        for policy, so_far in best.items():
            if winner := pick(policy, so_far + page):
                best[policy] = [winner]
    return Winners({tag for tags in best.values() for tag in tags}, unlisted)
