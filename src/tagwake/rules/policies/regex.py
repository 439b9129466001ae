"""`regex:` orders matching tags by their capture groups. RE2 runs in linear time, whatever the pattern."""

import re
from dataclasses import dataclass, field
from typing import Any, Self

import re2

from tagwake.errors import BadInput, quoted
from tagwake.model.reference import is_image_tag
from tagwake.rules.policies.base import Policy, Rank

_NUMBERS = re.compile(r"[0-9]+(?:\.[0-9]+)*")
_FIRST_GROUP = re.compile(r"(?P<before>.*?)(?<!\\)\((?:\?P?<\w+>|(?!\?))(?P<group>[^()]*)\)")
_HASHES = [("3f2a1bc9" * 8)[:length] for length in (7, 8, 9, 10, 12, 40, 64)]
_OPTIONS = re2.Options()
_OPTIONS.log_errors = False
_OPTIONS.max_mem = 2**20


@dataclass(frozen=True)
class Regex(Policy):
    """Ranks the tags that match a pattern by what it captures."""

    rule: str
    pattern: str
    compiled: Any = field(compare=False)

    @classmethod
    def parse(cls, rule: str, pattern: str) -> Self:
        compiled = compile_pattern("regex", pattern)
        if not compiled.groups:
            raise BadInput(rf"regex {quoted(pattern)} gives no order: capture the part to sort by, as in ^main-(\d+)$")
        return cls(rule, pattern, compiled)

    def rank(self, tag: str) -> Rank | None:
        found = self.compiled.search(tag)
        return tuple(_sort_key(group or "") for group in found.groups()) if found else None

    def rank_running(self, tag: str) -> Rank | None:
        return self.rank(tag) if is_image_tag(tag) else None  # a container may have only a digest

    def warnings(self) -> tuple[str, ...]:
        if not _sorts_by_hash(self.pattern):
            return ()
        return (
            f"{self} sorts by a commit's hash, and hashes have no order, so it may stay on an old build or go back to "
            "one; use newest:PATTERN, or put a build number or a time in the tag and capture that",
        )

    def __str__(self) -> str:
        return f"regex {quoted(self.pattern)}"


def compile_pattern(policy: str, pattern: str) -> Any:
    try:
        return re2.compile(pattern, _OPTIONS)
    except UnicodeEncodeError:
        raise BadInput(f"{policy} {quoted(pattern)} is not valid UTF-8") from None
    except re2.error as error:
        cause = error.args[0].decode(errors="replace")
        raise BadInput(f"{policy} {quoted(pattern)} is not valid RE2: {quoted(cause)}") from None


def _sorts_by_hash(pattern: str) -> bool:
    found = _FIRST_GROUP.match(pattern)
    try:
        group = re2.compile(found["group"], _OPTIONS) if found else None
    except re2.error:
        return False
    if not (found and group and any(map(group.fullmatch, _HASHES))):
        return False
    # A group that takes any text may be meant for anything, unless its length or the word before it says otherwise.
    is_hex = not any(group.fullmatch("z" * len(sample)) for sample in _HASHES)
    return is_hex or not group.fullmatch("3f2") or re.search(r"(sha|git|commit)[-_.]?$", found["before"]) is not None


def _sort_key(text: str) -> tuple[tuple[int, ...], str]:
    return (tuple(map(int, text.split("."))), "") if _NUMBERS.fullmatch(text) else ((), text)
