"""How a tag is read as a version.

    v 1.30.3  -rc1          -debian-12  -r4
      numbers  pre-release   variant     counter

After the numbers come words. Those that are known to mark a pre-release, or to count builds, order the tag. Every other
word is part of its variant, which never changes. So an unknown word can make a workload stay, but never stray.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from tagwake.model.base import Value

Numbers = tuple[int, ...]


class Stage(NamedTuple):
    """How far a version is from its final release. Later stages compare higher."""

    level: int
    numbers: Numbers = ()


EARLIEST, FINAL = Stage(0), Stage(9)
_LEVELS = {
    **dict.fromkeys(("dev", "snapshot", "nightly", "canary", "next", "ea"), 1),
    **dict.fromkeys(("alpha", "a"), 2),
    **dict.fromkeys(("beta", "b", "m", "milestone"), 3),
    **dict.fromkeys(("pre", "preview"), 4),
    **dict.fromkeys(("rc", "cr"), 5),
}
# Tags that say how new an image is, or that stand in for one, and nothing of what is in it.
_CHANNELS = {
    *("latest", "stable", "mainline", "current", "release", "edge", "nightly", "main", "master"),
    *("dev", "develop", "development", "test", "staging", "prod", "production", "placeholder"),
}

_START = re.compile(r"(?P<prefix>[vV]?)(?P<numbers>[0-9]+(?:\.[0-9]+)*)", re.ASCII)
_ENDS = r"(?=[-_.]|$)"
_DIGITS = r"[-_.]?[0-9]+(?:\.[0-9]+)*"
# These three are tried in turn at each word. A bare -dev is no pre-release: Chainguard's has a shell and a compiler.
_PRE_RELEASE = re.compile(
    rf"(?:[-_.]?(alpha|beta|rc|preview|pre|snapshot|nightly|canary|next|milestone|ea)|[-_.]?(dev|cr|(?-i:M))(?={_DIGITS})"
    rf"|(a|b)(?=[0-9]))({_DIGITS})?{_ENDS}",
    re.ASCII | re.IGNORECASE,
)
_COUNTER = re.compile(
    rf"[-_.](r|ls|k3s|rke2r|rev|build|eksbuild|gke|ce|ee|(?<=_)p|post|patch|hotfix|security)({_DIGITS}){_ENDS}",
    re.ASCII | re.IGNORECASE,
)
_MENDS = ("post", "patch", "hotfix", "security")  # only some releases get one, so it is no part of the variant
_WORD = re.compile(r"[-_.]([^-]+?)(?=-|$)")
# A tag cannot hold "+", so Temurin and Helm write build metadata after "_".
_BUILD = re.compile(rf"_b?([0-9]+(?:\.[0-9]+)*){_ENDS}", re.ASCII)
_DOTTED = re.compile(r"(?:^|[-_.])[vV]?[0-9]+(?:\.[0-9]|-[0-9]{2}-)", re.ASCII)


class Version(Value):
    """A tag in its parts."""

    prefix: str  # "v", or nothing
    numbers: Numbers
    stage: Stage
    counters: Numbers
    variant: str  # a counter leaves its name here, as in debian-12-rN

    @property
    def order(self) -> tuple[Numbers, Stage, Numbers]:
        return significant(self.numbers), self.stage, self.counters


@lru_cache(maxsize=1024)
def read_version(tag: str) -> Version | None:
    start = _START.match(tag)
    if start is None:
        return None
    stage, counters, words, position = FINAL, list[int](), list[str](), start.end()
    if build := _BUILD.match(tag, position):
        counters, position = list(_numbers(build[1])), build.end()
    while position < len(tag):
        if stage is FINAL and (found := _PRE_RELEASE.match(tag, position)):
            stage = Stage(_LEVELS[(found[1] or found[2] or found[3]).lower()], _numbers(found[4] or ""))
        elif found := _COUNTER.match(tag, position):
            counters += _numbers(found[2])
            words += [] if found[1].lower() in _MENDS else [f"{found[1]}N"]
        elif found := _WORD.match(tag, position):
            words.append(found[1])
        else:
            return None  # letters run on from the digits, as in 8u392 or a commit's hash
        position = found.end()
    return Version(start["prefix"], _numbers(start["numbers"]), stage, tuple(counters), "-".join(words))


def variant_of_name(tag: str) -> str | None:
    """Return the variant in a tag such as `stable-alpine`. None if it seems to hold a version that cannot be read."""
    if _START.match(tag) or _DOTTED.search(tag) or ":" in tag:
        return None
    if tag.isupper():  # such as REPLACE_ME
        return ""
    first, _, rest = tag.partition("-")
    return rest if first in _CHANNELS else tag


def is_channel(tag: str) -> bool:
    """Whether a tag is a word such as `develop`, which is pushed again and again."""
    return tag in _CHANNELS


def significant(numbers: Numbers) -> Numbers:
    """Drop the zeros at the end, so that 1.2 and 1.2.0 are equal."""
    while numbers and numbers[-1] == 0:
        numbers = numbers[:-1]
    return numbers


def _numbers(text: str) -> Numbers:
    return tuple(map(int, re.findall(r"[0-9]+", text)))
