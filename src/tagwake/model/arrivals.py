"""Which of a repository's tags have appeared, and when. A tag list has no times, so `newest:` needs this memory."""

import bisect
import hashlib
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Final

from tagwake.model.base import Value, field
from tagwake.model.release import Release
from tagwake.model.source import SourceKey

ARRIVALS: Final = "Arrivals"
MARK_BYTES = 5  # among 50,000 tags, one new tag in twenty million is taken for an old one


def arrivals_key(repository: SourceKey, pattern: str) -> SourceKey:
    return SourceKey(ARRIVALS, repository.repository, _hash(pattern).hex()[:16])


class Seen(Value):
    """A set of tags, as their sorted hashes."""

    marks: bytes = b""

    def __len__(self) -> int:
        return len(self.marks) // MARK_BYTES

    def __contains__(self, tag: str) -> bool:
        mark = _hash(tag)[:MARK_BYTES]
        return self._mark(bisect.bisect_left(range(len(self)), mark, key=self._mark)) == mark

    def with_tags(self, tags: Iterable[str]) -> "Seen":
        if not (new := {_hash(tag)[:MARK_BYTES] for tag in tags}):
            return self
        return Seen(b"".join(sorted(new.union(map(self._mark, range(len(self)))))))

    def _mark(self, position: int) -> bytes:
        return self.marks[position * MARK_BYTES : (position + 1) * MARK_BYTES]


class Arrivals(Value):
    """What is known of the tags of one repository that match one pattern."""

    repository: SourceKey
    pattern: str
    looked: datetime | None = None  # when the registry first listed them
    seen: Seen = field(default_factory=Seen)  # none of these can appear again
    recent: Mapping[str, datetime] = field(default_factory=dict)  # the last few that appeared, and when
    undecided: tuple[str, ...] = ()  # they came together after those, in an order that nothing tells
    doubt: str | None = None  # why a later tag than the last of `recent` may exist

    @property
    def key(self) -> SourceKey:
        return arrivals_key(self.repository, self.pattern)

    def is_past(self, tag: str) -> bool:
        """Whether the tag was there from the first, or another has appeared since. No report changes that."""
        return self.recent[tag] < max(self.recent.values()) if tag in self.recent else tag in self.seen

    def appeared(self, release: Release) -> datetime | None:
        """Return when a release's tag appeared, if it has. A hook or an announcement counts at once."""
        if release.tag in self.recent:
            return self.recent[release.tag]
        return release.reported if release.reported and release.tag not in self.seen else None


def _hash(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="replace")).digest()
