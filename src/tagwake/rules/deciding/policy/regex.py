"""`regex:` orders matching tags by their capture groups. RE2 runs in linear time, whatever the pattern."""

import re
from dataclasses import dataclass, field
from typing import Any, Self

import re2

from tagwake.errors import BadInput, quoted

_NUMBERS = re.compile(r"[0-9]+(?:\.[0-9]+)*")
_OPTIONS = re2.Options()
_OPTIONS.log_errors = False
_OPTIONS.max_mem = 2**20


@dataclass(frozen=True)
class Regex:
    """Ranks the tags that match a pattern by what it captures."""

    pattern: str
    compiled: Any = field(compare=False)

    @classmethod
    def parse(cls, pattern: str) -> Self:
        try:
            compiled = re2.compile(pattern, _OPTIONS)
        except re2.error as error:
            cause = error.args[0].decode(errors="replace")
            raise BadInput(f"regex {quoted(pattern)} is not valid RE2: {quoted(cause)}") from None
        if not compiled.groups:
            raise BadInput(rf"regex {quoted(pattern)} gives no order: capture the part to sort by, as in ^main-(\d+)$")
        return cls(pattern, compiled)

    def rank(self, tag: str, *, running: bool = False) -> tuple[Any, ...] | None:
        found = self.compiled.search(tag)
        return tuple(_sort_key(group or "") for group in found.groups()) if found else None

    def __str__(self) -> str:
        return f"regex {quoted(self.pattern)}"


def _sort_key(text: str) -> tuple[tuple[int, ...], str]:
    return (tuple(map(int, text.split("."))), "") if _NUMBERS.fullmatch(text) else ((), text)
