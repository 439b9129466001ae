"""What gates need to know beyond an entry and its tags. The leading indexer finds it out, for those that need it."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from tagwake.model.base import Value
from tagwake.model.git import GitReport
from tagwake.model.group import Group
from tagwake.model.source import SourceKey

MAX_MOVES = 10
MAX_PROVEN = 200


class FactKind(StrEnum):
    """The first part of a fact's key."""

    MOVES = "Moves"
    PROOF = "Proof"
    SIGNATURE = "Signature"
    CHECK = "Check"
    GROUP = "Group"
    GIT = "Git"  # the only kind that the committer writes, and that the leader does not


class FactKey(NamedTuple):
    """Names one fact."""

    kind: FactKind
    name: str

    @classmethod
    def moves(cls, source: SourceKey) -> "FactKey":
        return cls(FactKind.MOVES, str(source))

    @classmethod
    def proof(cls, upstream: str) -> "FactKey":
        """Name the proof of a workload, by its key. That has `PEER:` before it if it is in another cluster."""
        return cls(FactKind.PROOF, upstream)

    @classmethod
    def signature(cls, source: SourceKey, digest: str = "") -> "FactKey":
        """Name a digest's signature or, without a digest, those of the whole repository."""
        return cls(FactKind.SIGNATURE, f"{source.without_tag()}@{digest}")

    @classmethod
    def group(cls, key: str) -> "FactKey":
        return cls(FactKind.GROUP, key)

    @classmethod
    def git(cls, key: str) -> "FactKey":
        return cls(FactKind.GIT, key)

    @classmethod
    def check(cls, namespace: str, name: str) -> "FactKey":
        return cls(FactKind.CHECK, f"{namespace}/{name}")


class Move(Value):
    """A tag pointed at this image. `time` and `offset` are its event's place among that tag's events."""

    image: str
    first_seen: datetime
    time: datetime
    offset: int
    lost_at: datetime | None = None


class Moves(Value):
    """A tag's last few images, and the earlier ones that an upstream has proven, the oldest first."""

    moves: tuple[Move, ...]


class Proof(Value):
    """The fingerprints of the digests on which a workload has been healthy, the oldest first."""

    proven: tuple[str, ...] = ()
    withdrawn: tuple[str, ...] = ()  # it has gone back from these, or rejects them
    after: tuple[str, ...] = ()  # its own upstreams, to find a cycle
    uid: str = ""
    revision: int = 0  # its stamp's, to notice a change that nobody saw
    problem: str | None = None  # why it can prove nothing
    group: str = ""  # the name of the group that it speaks for, if it does


class Signature(Value):
    """Which of the indexer's keys have signed a digest."""

    signed_by: tuple[str, ...] = ()
    keys: Mapping[str, str] = {}  # the fingerprint of each that was tried, by its name
    problem: str | None = None  # why the registry gave no answer


class Availability(Value):
    """Whether a check can run in a namespace."""

    problem: str | None = None


Fact = Moves | Proof | Signature | Availability | Group | GitReport


@dataclass(slots=True)
class Facts:
    """Those that are known. A gate whose fact is not here stays closed, and gives `absence` as the cause."""

    known: dict[FactKey, Fact] = field(default_factory=dict)
    absence: str = "the indexer has yet to report it"
    _order: dict[str, int] | None = field(default=None, init=False, compare=False, repr=False)

    def put(self, key: FactKey, fact: Fact | None) -> None:
        """Add or replace a fact or, with None, remove it."""
        if _upstreams(self.known.pop(key, None)) != _upstreams(fact):
            self._order = None
        if fact is not None:
            self.known[key] = fact

    def may_come_after(self, one: str, other: str) -> bool:
        """Whether a chain of `after` may lead from one workload to another. A no takes no walk along the chain."""
        if self._order is None:
            self._order = _upstreams_first({key.name: _upstreams(fact) for key, fact in self.known.items()})
        return one not in self._order or self._order.get(other, len(self._order)) < self._order[one]

    def moves(self, source: SourceKey) -> tuple[Move, ...]:
        fact = self.known.get(FactKey.moves(source))
        return fact.moves if isinstance(fact, Moves) else ()

    def proof(self, upstream: str) -> Proof | None:
        fact = self.known.get(FactKey.proof(upstream))
        return fact if isinstance(fact, Proof) else None

    def signature(self, source: SourceKey, digest: str) -> Signature | None:
        fact = self.known.get(FactKey.signature(source, digest))
        return fact if isinstance(fact, Signature) else None

    def group(self, key: str) -> Group | None:
        fact = self.known.get(FactKey.group(key))
        return fact if isinstance(fact, Group) else None

    def git(self, key: str) -> GitReport | None:
        fact = self.known.get(FactKey.git(key))
        return fact if isinstance(fact, GitReport) else None

    def availability(self, namespace: str, check: str) -> Availability | None:
        fact = self.known.get(FactKey.check(namespace, check))
        return fact if isinstance(fact, Availability) else None


def _upstreams(fact: Fact | None) -> tuple[str, ...]:
    return fact.after if isinstance(fact, Proof) else ()


def _upstreams_first(upstreams: Mapping[str, tuple[str, ...]]) -> dict[str, int]:
    """Number the workloads so that each follows its upstreams. Those in a cycle, or after one, are left out."""
    sorter, order = TopologicalSorter({key: each for key, each in upstreams.items() if each}), list[str]()
    with suppress(CycleError):
        sorter.prepare()
    while ready := sorter.get_ready():
        order += ready
        sorter.done(*ready)
    return {key: place for place, key in enumerate(order)}


NO_FACTS = Facts()
