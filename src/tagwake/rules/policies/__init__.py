"""Version policies: which of a repository's tags a trigger follows."""

from collections.abc import Iterable
from functools import lru_cache

from tagwake.errors import BadInput, quoted
from tagwake.model.reference import is_image_tag
from tagwake.model.text import stray_character
from tagwake.rules.policies.base import Policy
from tagwake.rules.policies.newest import Newest
from tagwake.rules.policies.regex import Regex
from tagwake.rules.policies.semver import Semver

__all__ = ["Policy", "by_arrival", "make_policy", "pick"]

_QUOTES = "'\""  # carried over from YAML or a shell; no tag holds one


@lru_cache(maxsize=4096)
def make_policy(text: str, running: tuple[str, ...] = ()) -> Policy:
    """Return the policy that a text names.

    `running` holds the tags that the container has or was last given, the most telling first.
    """
    if stray := stray_character(text):  # as a part of a pattern, it would silently match no tag
        raise BadInput(f"{quoted(text)} is not a policy: {stray}")
    name, _, argument = text.strip(_QUOTES).partition(":")
    if name.lower() == "semver":
        return Semver.parse(text, argument.translate(dict.fromkeys(map(ord, _QUOTES))).strip(), running)
    if name.lower() in ("regex", "regexp"):
        return Regex.parse(text, argument.strip().strip(_QUOTES))
    if name.lower() == "newest":
        return Newest.parse(text, argument.strip().strip(_QUOTES))
    raise BadInput(
        f"{quoted(text)} is not a policy: use semver:RANGE, semver:patch, semver:minor, regex:PATTERN or newest:PATTERN"
    )


def by_arrival(text: str | None) -> Policy | None:
    """Return the policy that a text names, if that goes by arrival. Such a policy needs no running tag."""
    try:
        policy = make_policy(text) if text else None
    except BadInput:
        return None
    return policy if policy and policy.goes_by_arrival else None


def pick(policy: Policy, tags: Iterable[str]) -> str | None:
    """Return the highest tag. Equal ranks fall back on the text, so the order of the list never matters."""
    ranked = ((rank, tag) for tag in tags if is_image_tag(tag) and (rank := policy.rank(tag)) is not None)
    return max(ranked, default=((), None))[1]
