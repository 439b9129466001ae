"""What every policy offers. Only `rank` and `__str__` must be written."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

Rank = tuple[Any, ...]


class Policy(ABC):
    """Orders a repository's tags. Equal policies share their picks, so a subclass is a frozen dataclass."""

    rule: str  # as the annotation has it, which is how its followers are found

    @abstractmethod
    def rank(self, tag: str) -> Rank | None:
        """Higher is newer. None for a tag that must not be picked."""

    def rank_running(self, tag: str) -> Rank | None:
        """The same order, for a tag that a container has, though it might never be picked. None if it has no place."""
        return self.rank(tag)

    @property
    def arrivals_pattern(self) -> str:
        """For tags that have no order of their own: the pattern under which the indexer notes when each appears."""
        return ""

    @property
    def goes_by_arrival(self) -> bool:
        """Whether the tag that appeared last wins, among those that it ranks."""
        return bool(self.arrivals_pattern)

    def excludes(self, tag: str) -> bool:
        """The tag has a place in the order, but the rule's own words leave it out."""
        return False

    def obstacle(self) -> str | None:
        """Why no tag at all is safe to move to, from the running one."""
        return None

    def warnings(self) -> tuple[str, ...]:
        """How the rule may not do what its author thinks."""
        return ()

    def near_misses(self) -> tuple["NearMiss", ...]:
        """Only for `explain`: what would take a tag that this policy leaves out."""
        return ()


class NearMiss(NamedTuple):
    """A looser policy, whose pick tells a person which tag was passed over, and the reason why it was."""

    policy: Policy
    cause: str
