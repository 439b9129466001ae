"""Version policies: which of a repository's tags a trigger follows."""

from collections.abc import Hashable, Iterable
from functools import lru_cache
from typing import Any, Protocol

from tagwake.errors import BadInput, quoted
from tagwake.model.reference import is_image_tag
from tagwake.rules.deciding.policy.regex import Regex
from tagwake.rules.deciding.policy.semver import Semver

Rank = tuple[Any, ...]


class Policy(Hashable, Protocol):
    """Orders a repository's tags. Equal policies share their picks, so they compare by value."""

    def rank(self, tag: str, *, running: bool = False) -> Rank | None:
        """Higher is newer, and None is out of range. A running tag may rank though it would never be picked."""


@lru_cache(maxsize=1024)
def make_policy(text: str, running: tuple[str, ...] = ()) -> Policy:
    """`running` holds the tags that the container has or was last given, the most telling first."""
    name, _, argument = text.partition(":")
    if name == "semver":
        return Semver.parse(argument.strip(), running)
    if name == "regex":
        return Regex.parse(argument.strip())
    raise BadInput(f"{quoted(text)} is not a policy: use semver:RANGE, semver:patch, semver:minor or regex:PATTERN")


def pick(policy: Policy, tags: Iterable[str]) -> str | None:
    """Equal ranks fall back on the text, so the order of the list never matters."""
    ranked = ((rank, tag) for tag in tags if is_image_tag(tag) and (rank := policy.rank(tag)) is not None)
    return max(ranked, default=((), None))[1]
