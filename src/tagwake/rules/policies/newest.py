"""`newest:` follows the matching tag that appeared last. It is for tags that have no order, such as commits' hashes."""

from dataclasses import dataclass, field
from typing import Any, Self

from tagwake.errors import BadInput, quoted
from tagwake.rules.policies.base import Policy, Rank
from tagwake.rules.policies.regex import compile_pattern

_EXAMPLE = "newest:^sha-[0-9a-f]{7}$"


@dataclass(frozen=True)
class Newest(Policy):
    """All matching tags rank alike. The tag table orders them, since only it knows when each appeared."""

    rule: str
    pattern: str
    compiled: Any = field(compare=False)

    @classmethod
    def parse(cls, rule: str, pattern: str) -> Self:
        if not pattern or pattern.startswith("*"):
            raise BadInput(f"newest needs a regular expression for the tags that it may take, as in {_EXAMPLE}")
        return cls(rule, pattern, compile_pattern("newest", pattern))

    def rank(self, tag: str) -> Rank | None:
        return (0,) if self.compiled.search(tag) else None

    @property
    def arrivals_pattern(self) -> str:
        return self.pattern

    def warnings(self) -> tuple[str, ...]:
        if self.pattern.startswith("^") and self.pattern.endswith("$"):
            return ()
        return (
            f"{self} matches any part of a tag, so it may also take another branch's or one platform's; "
            f"it is a regular expression: put it between ^ and $, as in {_EXAMPLE}",
        )

    def __str__(self) -> str:
        return f"newest {quoted(self.pattern)}"
