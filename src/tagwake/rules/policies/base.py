"""What every policy offers. Only `rank` and `__str__` must be written."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

Rank = tuple[Any, ...]


class Policy(ABC):
    """Orders a repository's tags. Equal policies share their picks, so a subclass is a frozen dataclass."""

    rule: str  # as the annotation has it, which is how its followers are found

    @abstractmethod
    def rank(self, tag: str) -> Rank | None:
        """Return a tag's place in the order, where higher is newer. None for a tag that must not be picked."""

    def rank_running(self, tag: str) -> Rank | None:
        """Return the place of a tag that a container has, though it might never be picked. None if it has none."""
        return self.rank(tag)

    @property
    def arrivals_pattern(self) -> str:
        """The pattern under which the indexer notes when each tag appears, if tags have no order of their own."""
        return ""

    @property
    def goes_by_arrival(self) -> bool:
        """Whether the tag that appeared last wins, among those that it ranks."""
        return bool(self.arrivals_pattern)

    def excludes(self, tag: str) -> bool:
        """Whether the tag has a place in the order, but the rule's own words leave it out."""
        return False

    def obstacle(self) -> str | None:
        """Return why no tag at all is safe to move to from the running one, if that is so."""
        return None

    def warnings(self) -> tuple[str, ...]:
        """Return the ways in which the rule may not do what its author thinks."""
        return ()

    def near_misses(self) -> tuple["NearMiss", ...]:
        """Return looser policies, which would take a tag that this one leaves out. Only commands ask."""
        return ()


class NearMiss(NamedTuple):
    """A looser policy, whose pick tells a person which tag was passed over, and the reason why it was."""

    policy: Policy
    cause: str
