"""`semver:` orders tags as versions, within an npm-style range, and stays on the running tag's variant."""

import re
from dataclasses import dataclass, field
from typing import Any, Self

from semantic_version import NpmSpec, Version

from tagwake.errors import BadInput, quoted

# A tag cannot hold "+", so Helm and others write build metadata after "_". One number alone may be a hash.
_TAG = re.compile(
    r"(?P<v>v?)(?P<major>\d+)\.(?P<minor>\d+)(?:\.(?P<patch>\d+))?"
    r"(?P<pre>-(?i:alpha|beta|rc|pre|preview|dev|snapshot|nightly|canary|next)(?![a-zA-Z])(?:-\d+)?[^-_]*)?"
    r"(?:-(?P<variant>[^_]+))?(?:_(?P<build>.+))?",
    re.ASCII,
)
_MAX_RANGE = 200


@dataclass(frozen=True)
class Semver:
    """Ranks the tags that are versions in a range, of one variant."""

    range: str
    variant: str | None
    prefix: str
    full: bool  # a full version never moves to a floating tag such as 1.5
    spec: Any = field(compare=False)

    @classmethod
    def parse(cls, text: str, running: tuple[str, ...]) -> Self:
        base = next(filter(None, map(_TAG.fullmatch, running)), None)
        if text in ("patch", "minor"):
            if base is None:
                raise BadInput(f"semver:{text} needs a running version, but the container's tag is not one")
            text = f"{int(base['major'])}.{int(base['minor'])}.x" if text == "patch" else f"{int(base['major'])}.x"
        tidy = re.sub(r"(?<=[<>=^~]) |\bv(?=\d)", "", " ".join(text.replace(",", " ").split()))
        try:
            spec = NpmSpec(tidy) if 0 < len(tidy) <= _MAX_RANGE else None
        except (ValueError, TypeError, AttributeError, AssertionError):  # all are how the library refuses
            spec = None
        if spec is None:
            raise BadInput(f"{quoted(text)} is not patch, minor or a version range such as >=1.4 <2")
        if base is None:
            return cls(tidy, None, "", False, spec)
        return cls(tidy, base["variant"], base["v"], base["patch"] is not None, spec)

    def rank(self, tag: str, *, running: bool = False) -> tuple[Any, ...] | None:
        found = _TAG.fullmatch(tag)
        if not found or found["variant"] != self.variant or (found["pre"] and not running):
            return None
        full = found["patch"] is not None
        major, minor, patch = int(found["major"]), int(found["minor"]), int(found["patch"] or 0)
        if (self.full and not full) or not self.spec.match(Version(major=major, minor=minor, patch=patch)):
            return None
        build = tuple(map(int, re.findall(r"[0-9]+", found["build"] or "")))
        return major, minor, patch, not found["pre"], full, build, found["v"] == self.prefix

    def __str__(self) -> str:
        return f"semver {quoted(self.range)}" + (f" with the suffix -{self.variant}" if self.variant else "")
