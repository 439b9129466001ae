"""The indexer's settings that shape an entry. Entries carry them, so a reactor needs none of its own."""

import re
from fnmatch import fnmatchcase
from functools import lru_cache

from tagwake.errors import BadInput, quoted
from tagwake.model.base import Value
from tagwake.model.reference import parse_reference, split_repository


class IndexerConfig(Value):
    """How streams map to repositories, and which registries are polled."""

    stream_map: tuple[str, ...] = ()
    polled: tuple[str, ...] = ()  # patterns of the registries that are polled
    own_logins: bool = False  # a follower gets a registry's answers only if its own logins can read them

    def polls(self, repository: str) -> bool:
        return matches_host(split_repository(repository)[0], self.polled)

    def repository_for(self, stream: str) -> str | None:
        """Return the repository that `NAMESPACE/STREAM` maps to, by the first mapping that matches."""
        for mapping in self.stream_map:
            pattern, _, repository = mapping.partition("=")
            if found := re.fullmatch("([^/]*)".join(map(re.escape, pattern.split("*"))), stream):
                for matched in found.groups():
                    repository = repository.replace("*", matched, 1)
                return repository
        return None


@lru_cache(maxsize=256)
def matches_host(host: str, patterns: tuple[str, ...]) -> bool:
    return any(host == pattern or fnmatchcase(host, pattern) for pattern in patterns)


def check_mapping(text: str) -> str:
    pattern, _, repository = (part.strip() for part in text.partition("="))
    if not re.fullmatch(r"[a-z0-9*-]+/[a-z0-9._*-]+", pattern) or not repository:
        raise BadInput(f"{quoted(text)} is not NAMESPACE/STREAM=REPOSITORY, such as shop/*=ghcr.io/acme/*")
    if pattern.count("*") > 2 or repository.count("*") not in (0, pattern.count("*")):
        raise BadInput(f"{quoted(text)} needs as many * on the right as on the left, and at most two")
    reference = parse_reference(repository.replace("*", "x"))
    if reference.tag or reference.digest:
        raise BadInput(f"{quoted(text)} must map to a repository: the tag comes from the trigger")
    return f"{pattern}={repository}"
