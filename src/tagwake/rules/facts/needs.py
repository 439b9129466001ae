"""Which facts a workload's gates read. Only those are kept, and a fact's change wakes only those workloads."""

from collections.abc import Collection

from tagwake.model.entry import Entry
from tagwake.model.facts import FactKey, FactKind
from tagwake.model.reference import without_digest
from tagwake.model.source import SourceKey
from tagwake.rules.gates.table import gates_of
from tagwake.rules.releases.proposals import writes_git


def needs_of(entry: Entry | None) -> set[FactKey]:
    """Return the facts that a workload's gates read. One with no tag or digest stands for its whole repository's."""
    if entry is None or not entry.is_gated or entry.observed.ignored:
        return set()
    moves = {FactKey.moves(trigger.source.key) for trigger in entry.triggers if trigger.source}
    if writes_git(entry):
        moves.add(FactKey.git(entry.key))
    return moves.union(*(gate.needs(entry) for gate in gates_of(entry.asked.rules)))


def needs_met_by(fact: FactKey) -> set[FactKey]:
    """Return the needs that a fact meets: its own key, or its repository's."""
    if fact.kind is FactKind.MOVES:
        return {fact, FactKey.moves(SourceKey.parse(fact.name).without_tag())}
    if fact.kind is FactKind.SIGNATURE:
        return {FactKey.signature(SourceKey.parse(without_digest(fact.name)))}
    return {fact}


class NeedTable:
    """The keys of the gated workloads, by what `needs_of` gives for each."""

    def __init__(self) -> None:
        self._needs: dict[str, tuple[FactKey, ...]] = {}
        self._needing: dict[FactKey, dict[str, None]] = {}

    @property
    def workloads(self) -> Collection[str]:
        return self._needs.keys()

    @property
    def needs(self) -> Collection[FactKey]:
        return self._needing.keys()

    def put(self, key: str, entry: Entry | None) -> set[FactKey]:
        """Returns what it needed before, and what it needs now."""
        before, after = set(self._needs.pop(key, ())), needs_of(entry)
        for need in before - after:
            del self._needing[need][key]
            if not self._needing[need]:
                del self._needing[need]
        for need in after - before:
            self._needing.setdefault(need, {})[key] = None
        if after:
            self._needs[key] = tuple(after)
        return before | after

    def needing(self, need: FactKey) -> Collection[str]:
        return self._needing.get(need, {}).keys()

    def proofs_beside(self, fact: FactKey) -> set[FactKey]:
        """Return the proofs that the readers of a fact need too."""
        return {need for key in self.affected_by(fact) for need in self._needs[key] if need.kind is FactKind.PROOF}

    def is_upstream(self, key: str) -> bool:
        """Whether some workload's `after` names this one."""
        return FactKey.proof(key) in self._needing

    def affected_by(self, fact: FactKey) -> list[str]:
        return [key for need in needs_met_by(fact) for key in self.needing(need)]
