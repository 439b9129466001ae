"""Version ranges, as npm and Masterminds' semver write them, for versions of any number of parts.

A bound covers all that it leaves unsaid: `<=1.2` takes 1.2.9, and `!=1.4.2` leaves out 1.4.2.1 too.
"""

import re
from collections.abc import Iterator

from tagwake.errors import BadInput, quoted
from tagwake.model.base import Value
from tagwake.rules.policies.versions import EARLIEST, FINAL, Numbers, Stage, Version, read_version, significant

_MAX_CHARACTERS = 200
_TERM = re.compile(
    r"(?P<operator>[<>!=]=|~>|[<>=^~]|)v?(?P<parts>(?:[0-9]+|[x*])(?:\.(?:[0-9]+|[x*]))*)"
    r"(?P<suffix>-[0-9a-z][0-9a-z.-]*|[a-z]+[0-9]+)?(?:[+_][0-9a-z.-]+)?",
    re.ASCII | re.IGNORECASE,
)


class _Bound(Value):
    operator: str
    numbers: Numbers  # up to the first wildcard
    stage: Stage | None = None  # if it names a pre-release

    def admits(self, version: Version) -> bool:
        if self.stage is None:
            # 2.0.0-rc.1 is neither >=2.0.0 nor <2.0.0: nobody who writes either means it.
            is_early = version.stage != FINAL and significant(version.numbers) == significant(self.numbers)
            if self.operator == ">=" and is_early and self.numbers:
                return False
            padded = (*version.numbers, *[0] * len(self.numbers))
            return _compare(padded[: len(self.numbers)], self.operator, self.numbers)
        return _compare(version.order[:2], self.operator, (significant(self.numbers), self.stage))


class Range(Value):
    """Alternatives, each a set of bounds that must all hold."""

    alternatives: tuple[tuple[_Bound, ...], ...]
    names_pre_release: bool
    variant: str | None  # as in 1.x-alpine

    def admits(self, version: Version) -> bool:
        return any(all(bound.admits(version) for bound in bounds) for bounds in self.alternatives)

    def highest_major(self) -> int:
        return max((bound.numbers[0] for bounds in self.alternatives for bound in bounds if bound.numbers), default=0)


def parse_range(text: str) -> Range:
    refusal = BadInput(f"{quoted(text)} is not patch, minor, major or a version range such as >=1.4 <2")
    if len(text) > _MAX_CHARACTERS:
        raise refusal
    alternatives, names_pre_release, variant = [], False, None
    for alternative in text.split("||"):
        words = re.sub(r"(?<=[<>=^~])\s+", "", alternative.replace(",", " ").replace("&&", " ")).split()
        if len(words) == 3 and words[1] == "-":
            words = [f">={words[0]}", f"<={words[2]}"]
        terms = [term for word in words if (term := _TERM.fullmatch(word))]
        if not terms or len(terms) < len(words):
            raise refusal
        alternatives.append(tuple(bound for term in terms for bound in _bounds(term)))
        for term in filter(lambda term: term["suffix"], terms):
            if re.fullmatch(r"-v?[0-9]+(\.[0-9x]+)+", term["suffix"]) and not term["operator"]:
                raise BadInput(f"{quoted(term[0])} needs spaces to be a version range, as in 1.2 - 1.9")
            named = read_version(f"0{term['suffix']}")
            if named and named.variant[:1].isalpha():
                variant = named.variant
            elif term["operator"] not in ("<", "!="):
                names_pre_release = True
    return Range(tuple(alternatives), names_pre_release, variant)


def _bounds(term: re.Match[str]) -> Iterator[_Bound]:
    numbers = tuple(map(int, re.findall(r"[0-9]+", re.split(r"[xX*]", term["parts"])[0])))
    operator, stage = term["operator"], _stage(term["suffix"])
    if operator in ("^", "~", "~>"):
        leading_zeros = next((place for place, number in enumerate(numbers) if number), len(numbers))
        yield _Bound(">=", numbers, stage)
        yield _Bound("=", numbers[: leading_zeros + 1 if operator == "^" else 2])
    elif operator in ("", "=", "==", "!="):
        yield _Bound("!=" if operator == "!=" else "=", numbers, None if stage == EARLIEST else stage)
    else:
        yield _Bound(operator, numbers, stage)


def _stage(suffix: str | None) -> Stage | None:
    """Return the pre-release stage that a suffix names. One that names none, such as -0, is the earliest."""
    if not suffix:
        return None
    version = read_version(f"0{suffix}")
    return version.stage if version and version.stage != FINAL else EARLIEST


def _compare(left: tuple[object, ...], operator: str, right: tuple[object, ...]) -> bool:
    if left == right:
        return operator in ("=", "<=", ">=")
    return operator in (("<", "<=", "!=") if left < right else (">", ">=", "!="))
