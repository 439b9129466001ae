"""`semver:` takes the highest version in a range that is of the same kind as the running tag."""

import re
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import Self

from tagwake.errors import BadInput, quoted
from tagwake.rules.policies.base import NearMiss, Policy, Rank
from tagwake.rules.policies.ranges import Range, parse_range
from tagwake.rules.policies.versions import FINAL, Numbers, Version, read_version, variant_of_name

# Only from the start of a run of separators: trying each place in a long one would take a minute.
_PRE_RELEASES = re.compile(r"(?:^|(?<![ ,])[ ,]+)pre-?releases?$", re.IGNORECASE)
_DIGITS = re.compile(r"[0-9]+")
_FIXED_PARTS = {"patch": 2, "minor": 1}
_HASHES = 10_000  # a number alone from here up may be a commit's hash
_YEARS = 1000  # a first number from here up is a year or a date


@dataclass(frozen=True)
class Semver(Policy):
    """Ranks the tags that are versions in a range. The fields from `variant` to `doubt` come from the running tag."""

    rule: str
    text: str
    range: Range = field(hash=False)
    pre_releases: bool
    variant: str = ""
    prefix: str = ""
    fewest_parts: int = 2  # a full version never moves to a floating 1.5
    dates: bool = True
    own_tag: str | None = None  # the running tag, where it would not be picked otherwise
    doubt: str | None = None  # why no tag is safe to move to
    any_variant: bool = False  # only for a near miss

    @classmethod
    def parse(cls, rule: str, text: str, running: tuple[str, ...]) -> Self:
        wanted = _PRE_RELEASES.sub("", text)
        pre_releases, word = wanted != text, wanted.lower()
        tag = _telling(running)
        base = read_version(tag) if tag else None
        if word in _FIXED_PARTS:
            if base is None:
                raise BadInput(f"semver:{word} needs a running version, but the container's tag is not one")
            wanted = ".".join(map(str, (*base.numbers[: _FIXED_PARTS[word]], "x")))
            if word == "patch" and len(base.numbers) == 1:
                raise BadInput(f"semver:patch needs a minor number, which {quoted(tag)} lacks: use semver:minor")
        elif word == "major" or (pre_releases and not word):
            wanted = "*"
        policy = cls(rule, wanted, parse_range(wanted), pre_releases)
        return policy._from(tag, base) if tag else replace(policy, variant=policy.range.variant or "")

    def _from(self, tag: str, base: Version | None) -> Self:
        variant = base.variant if base else variant_of_name(tag)
        if variant is None:
            cause = "cannot be read as a version, so none is known to be newer or of the same variant"
            return replace(self, doubt=f"the running {quoted(tag)} {cause}; name a version in the image, or use regex:")
        if self.range.variant not in (None, variant):
            cause = (
                f"the range names -{self.range.variant}, but the variant is always that of the running {quoted(tag)}"
            )
            return replace(self, doubt=f"{cause}; change one of the two")
        if base is None:
            return replace(self, variant=variant)
        policy = replace(
            self,
            variant=variant,
            prefix=base.prefix,
            fewest_parts=min(len(base.numbers), 3),
            # Many repositories have one stray tag that is a date, which would outrank every release for ever.
            dates=max(base.numbers[0], self.range.highest_major()) >= _YEARS,
        )
        return policy if policy._is_eligible(base) else replace(policy, own_tag=tag)

    def rank(self, tag: str) -> Rank | None:
        version = read_version(tag)
        if version is None or self.doubt or not (version.variant == self.variant or self.any_variant):
            return None
        if not (self._is_eligible(version) or tag == self.own_tag) or not self.range.admits(version):
            return None
        return self._place(version)

    def rank_running(self, tag: str) -> Rank | None:
        version = read_version(tag)
        return self._place(version) if version and version.variant == self.variant else None

    def excludes(self, tag: str) -> bool:
        version = read_version(tag)
        return version is not None and not self.range.admits(version)

    def obstacle(self) -> str | None:
        return self.doubt

    def warnings(self) -> tuple[str, ...]:
        if self.pre_releases or not self.range.names_pre_release:
            return ()
        return (f"{quoted(self.text)} follows releases only; for pre-releases too, add the word prerelease after it",)

    def near_misses(self) -> tuple[NearMiss, ...]:
        own = f"-{self.variant}" if self.variant else "none"
        misses = [
            NearMiss(
                replace(self, any_variant=True),
                f"its suffix differs from the running tag's, which is {own}; regex: can follow it",
            )
        ]
        if not self.dates:
            misses.append(NearMiss(replace(self, dates=True), "it looks like a date; to take it, name it in the range"))
        return tuple(misses)

    def __str__(self) -> str:
        return f"semver {quoted(self.text)}" + (f" with the suffix -{self.variant}" if self.variant else "")

    def _is_eligible(self, version: Version) -> bool:
        if version.stage != FINAL and not self.pre_releases:
            return False
        if len(version.numbers) == 1 and version.numbers[0] >= _HASHES:
            return False
        return len(version.numbers) >= self.fewest_parts and (self.dates or version.numbers[0] < _YEARS)

    def _place(self, version: Version) -> Rank:
        """Rank a version. Of tags for the same one, the fuller wins, then the one written as the running tag is."""
        numbers, stage, counters = version.order
        likeness = _likeness(version.variant, self.variant)
        return numbers, stage, likeness, counters, len(version.numbers), version.prefix == self.prefix


def _telling(running: tuple[str, ...]) -> str | None:
    """Return the first tag that says something of the image, which `latest` does not."""
    return next((tag for tag in running if tag and (read_version(tag) or variant_of_name(tag) != "")), None)


def _likeness(variant: str, wanted: str) -> tuple[int, int, Numbers]:
    """Rank a variant by how like the wanted one it is. Of two that differ only in their numbers, the higher wins."""
    if _DIGITS.split(variant) == _DIGITS.split(wanted):
        return len(wanted), 0, tuple(map(int, _DIGITS.findall(variant)))
    shared = takewhile(lambda pair: pair[0] == pair[1], zip(variant, wanted, strict=False))
    return len(list(shared)), -1 - abs(len(variant) - len(wanted)), ()
