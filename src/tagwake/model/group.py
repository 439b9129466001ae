"""A group: workloads that move from version to version as one. A workload that has only `before` is a group of one."""

import hashlib
import re
from collections.abc import Mapping
from datetime import datetime
from functools import cached_property

from tagwake.model.base import Value
from tagwake.model.kinds import Kind
from tagwake.model.labels import fingerprint_of
from tagwake.model.source import Source, SourceKey

GROUP = Kind("group", "", "Group")  # no API server has it. It gives a group a key, and a name such as group/core
_COMMIT = re.compile("[0-9a-f]{40,}")
MAX_MEMBERS = 100
MAX_SOURCES = 64  # each member's stamp names an image of each


class GroupImage(Value):
    """What one source has for a version."""

    source: SourceKey  # with its tag
    image: str  # a digest, but the whole image for an ImageStream's tag
    time: datetime  # of its event
    appeared: datetime | None = None  # under `newest:`

    @property
    def digest(self) -> str:
        return self.image.rpartition("@")[2]

    @property
    def fingerprint(self) -> str:
        return fingerprint_of(f"@{self.digest}")

    def as_written(self, source: Source) -> str:
        """Return the image that a container with this source gets."""
        return self.image if source.key.is_stream else f"{source.spelling}:{self.source.tag}@{self.digest}"


class GroupRelease(Value, dict=True):
    """One version, as an image of each source: the members', and that of `before`."""

    version: str  # empty where they all follow one tag, so that its digest says it all
    images: tuple[GroupImage, ...]
    job: str = ""  # the one that ran before it

    @cached_property
    def digest(self) -> str:
        """Its one digest, or a hash of them all. A version may be pushed again, so commands to paste have this."""
        first, *others = digests = sorted({each.digest for each in self.images})
        return f"sha256:{hashlib.sha256(' '.join(digests).encode()).hexdigest()}" if others else first

    @property
    def name(self) -> str:
        """Its version, of which a commit keeps only its start, or else the start of its digest."""
        return (
            self.version[:12]
            if _COMMIT.fullmatch(self.version)
            else self.version or fingerprint_of(f"@{self.digest}")[:12]
        )

    @cached_property
    def fingerprints(self) -> frozenset[str]:
        return frozenset(each.fingerprint for each in self.images)

    @cached_property
    def _by_source(self) -> Mapping[SourceKey, GroupImage]:
        return {each.source: each for each in self.images}

    @cached_property
    def _digests(self) -> Mapping[SourceKey, str]:
        return {each.source: each.digest for each in self.images}

    def image_for(self, source: Source | None) -> GroupImage | None:
        if source is None:
            return None
        return self._by_source.get(source.key.with_tag(self.version) if source.policy else source.key)

    def is_same(self, other: "GroupRelease") -> bool:
        return self._digests == other._digests


class GroupState(Value, dict=True):
    """Where a group stands. Each member's stamp has a copy, and the highest is the truth, so no log need keep it."""

    name: str  # such as group/core
    number: int  # counts its changes
    release: GroupRelease
    proven: tuple[GroupRelease, ...] = ()  # the last two on which all were healthy, the newest first
    left: tuple[str, ...] = ()  # if it came by a way back, the fingerprints that this left
    migrated: tuple[str, ...] = ()  # the last few fingerprints whose `before` Job has succeeded

    @cached_property
    def rank(self) -> tuple[int, datetime, str]:
        """Orders states. Two may have one number, if a member took an offer just as the leader changed it."""
        return self.number, max(each.time for each in self.release.images), self.release.digest

    @property
    def is_proven(self) -> bool:
        return bool(self.proven) and self.proven[0].is_same(self.release)


class GroupHold(Value):
    """A closed gate, for the whole group."""

    reason: str  # the name of a gate's own
    message: str
    until: datetime | None = None


class GroupOffer(Value):
    """A version that waits. It lacks the images of the sources that do not have it."""

    release: GroupRelease
    since: datetime
    holds: tuple[GroupHold, ...]
    rolls_at: datetime | None = None


class Group(Value):
    """The fact: what the leader has decided for a group."""

    members: tuple[str, ...]  # their keys
    state: GroupState | None = None  # what each member is to have
    is_binding: bool = False  # no gate can stop it any more, as when some member has it
    offers: tuple[GroupOffer, ...] = ()  # the nearest to passing first
    rejections: Mapping[str, str] = {}  # for each member to copy: a verdict's text, by its fingerprint
    abandoned: tuple[str, ...] = ()  # a bad release's fingerprints, where no version is known to go back to
    problem: str | None = None  # why it can have no new version

    @property
    def releases(self) -> list[GroupRelease]:
        """Those that wait, the present one and the proven ones."""
        had = (self.state.release, *self.state.proven) if self.state else ()
        return [*(each.release for each in self.offers), *had]
