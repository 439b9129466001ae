"""Which facts a workload's gates read. Only those are kept, and a fact's change wakes only those workloads."""

from tagwake.model.entry import Entry
from tagwake.model.facts import FactKey, FactKind
from tagwake.model.source import SourceKey


def needs_of(entry: Entry | None) -> set[FactKey]:
    """A policy needs the moves of any tag of its repository, and `signedBy` the signature of any digest."""
    if entry is None or not entry.is_gated or entry.observed.ignored:
        return set()
    sources = {trigger.source.key for trigger in entry.triggers if trigger.source}
    needs = {*map(FactKey.moves, sources), *map(FactKey.proof, entry.upstreams)}
    if entry.asked.rules and entry.asked.rules.signed_by:
        needs.update(map(FactKey.signature, sources))
    return needs


def needs_met_by(fact: FactKey) -> set[FactKey]:
    if fact.kind is FactKind.MOVES:
        return {fact, FactKey.moves(SourceKey.parse(fact.name).without_tag())}
    if fact.kind is FactKind.SIGNATURE:
        return {FactKey.signature(SourceKey.parse(fact.name.partition("@")[0]))}
    return {fact}
