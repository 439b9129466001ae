"""Where else to ask about a repository: at a mirror, or for its signatures."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from tagwake.errors import BadInput, quoted
from tagwake.model.reference import parse_reference

_MIRROR_FORM = "HOST=MIRROR, such as docker.io=mirror.example/dockerhub"
_SIGNATURES_FORM = "REPOSITORY or HOST/PATH=REPOSITORY, such as ghcr.io/acme/signatures"


class Mapping(NamedTuple):
    """The repositories under `prefix`, which is a host and perhaps a path, are also to be found at `target`."""

    prefix: str  # empty for all
    target: str
    is_plain_http: bool = False

    def covers(self, repository: str) -> bool:
        return not self.prefix or f"{repository}/".startswith(f"{self.prefix}/")


def parse_mirror(text: str) -> Mapping:
    prefix, has_both, mirror = (part.strip() for part in text.partition("="))
    if not (has_both or "@" in text):
        raise BadInput(f"{quoted(text)} does not say which host it stands for; write {_MIRROR_FORM}, one for each host")
    return Mapping(_prefix(prefix, _MIRROR_FORM), _prefix(mirror, _MIRROR_FORM), mirror.lower().startswith("http://"))


def parse_signature_repository(text: str) -> Mapping:
    prefix, has_prefix, repository = (part.strip() for part in text.rpartition("="))
    if "/" not in (target := _prefix(repository, _SIGNATURES_FORM)):
        raise BadInput(f"{quoted(repository)} is only a host; write {_SIGNATURES_FORM}")
    # As for any image, and so for cosign, docker.io/x is docker.io/library/x.
    return Mapping(_prefix(prefix, _SIGNATURES_FORM) if has_prefix else "", parse_reference(target).repository)


def one_for_each_prefix(mappings: tuple[Mapping, ...]) -> tuple[Mapping, ...]:
    last = {each.prefix: each.target for each in mappings}
    if twice := next((each for each in mappings if each.target != last[each.prefix]), None):
        raise BadInput(f"both {twice.target} and {last[twice.prefix]} are given for {twice.prefix or 'all'}; keep one")
    return mappings


def mapping_for(repository: str, mappings: Iterable[Mapping]) -> Mapping | None:
    """Return the mapping with the longest prefix that covers a repository."""
    return max((each for each in mappings if each.covers(repository)), key=lambda each: len(each.prefix), default=None)


def at_mirror(repository: str, mirrors: Iterable[Mapping]) -> str:
    """Return a repository's name at its mirror, or its own if it has none."""
    mirror = mapping_for(repository, mirrors)
    return mirror.target + repository.removeprefix(mirror.prefix) if mirror else repository


def mirrored_at(repository: str, mirrors: tuple[Mapping, ...]) -> list[str]:
    """Return the repositories that this one, at a mirror, stands for."""
    names = (each.prefix + repository.removeprefix(each.target) for each in mirrors)
    return [name for name in dict.fromkeys(names) if name != repository and at_mirror(name, mirrors) == repository]


def _prefix(text: str, form: str) -> str:
    """Return a host and a path, as images' names are normalised. It takes them as containerd's hosts.toml has them."""
    if "@" in text:
        raise BadInput("it takes no login and no digest; put logins in the Docker config")
    host, _, path = re.sub(r"(?i)^https?://|/+\*?$", "", text).partition("/")
    path = re.sub(r"^v2(/|$)", "", path)
    if ":" in path or path != path.lower():
        raise BadInput(f"{quoted(text)} has a tag or a capital letter in its path; write {form}")
    try:
        # Two more parts, so that Docker Hub's library/ is not added.
        name = parse_reference("/".join(filter(None, (host, path, "x/x")))).repository.removesuffix("/x/x")
    except BadInput:
        name = ""
    if not (name and ("." in host or ":" in host or host == "localhost")):
        raise BadInput(f"{quoted(text)} is not a registry's host, with or without a path; write {form}")
    return name
