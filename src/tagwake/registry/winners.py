"""Finds each policy's winning tag in one pass over a repository's tag list."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from tagwake.model.access import PullAccess
from tagwake.registry.client import Registries
from tagwake.rules.deciding.policy import Policy, pick


@dataclass(frozen=True)
class Winners:
    """What one pass found."""

    by_policy: dict[Policy, str]
    unlisted: set[str]  # of the tags that the caller asked about

    @property
    def tags(self) -> set[str]:
        return set(self.by_policy.values())


async def find_winners(
    registries: Registries,
    repository: str,
    policies: Collection[Policy],
    access: Iterable[PullAccess],
    expected: Collection[str] = (),
) -> Winners:
    best: dict[Policy, str] = {}
    unlisted = set(expected)
    async for page in registries.tag_pages(repository, access):
        unlisted.difference_update(page)
        for policy in policies:
            if winner := pick(policy, [best[policy], *page] if policy in best else page):
                best[policy] = winner
    return Winners(best, unlisted)
