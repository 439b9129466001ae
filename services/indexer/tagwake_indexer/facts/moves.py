"""Keeps the last digests of each tag that a gated workload could take."""

from collections import Counter
from datetime import datetime

from tagwake.model.entry import Entry
from tagwake.model.facts import FactKey
from tagwake.model.labels import fingerprint_of
from tagwake.model.source import SourceKey
from tagwake.rules.facts.needs import NeedTable, needs_of
from tagwake.rules.policies import Policy
from tagwake.rules.tables.moves import after_release
from tagwake.rules.tables.tags import TagTable
from tagwake.runtime.loop import in_pieces
from tagwake_indexer.facts.writer import FactWriter
from tagwake_indexer.leader.cache import add_count
from tagwake_indexer.leader.picks import policies_of

_POLICIES_AT_ONCE = 4  # each may rank every known tag


class MoveTracker:
    """Records the moves of the tags that gated workloads follow, and of the highest under each of their policies."""

    def __init__(self, writer: FactWriter, needs: NeedTable, tags: TagTable) -> None:
        self._writer, self._needs, self._tags = writer, needs, tags
        self._policies: dict[SourceKey, Counter[Policy]] = {}

    def entry_changed(self, old: Entry | None, new: Entry | None) -> None:
        for entry, change in ((new, 1), (old, -1)):
            for repository, policy in policies_of(entry) if entry and needs_of(entry) else ():
                add_count(counts := self._policies.setdefault(repository, Counter()), policy, change)
                if not counts:
                    del self._policies[repository]

    def tag_moved(self, source: SourceKey, now: datetime) -> None:
        """Record a tag's move as it happens, dated no earlier than `now` by this indexer's clock.

        Whether the tag is among a policy's highest is left to `reconcile`.
        """
        policies = self._policies.get(source.without_tag(), ())
        if self._needs.needing(FactKey.moves(source)) or any(each.rank(source.tag) is not None for each in policies):
            self._note(source, now)

    def _note(self, source: SourceKey, not_before: datetime | None = None) -> None:
        if release := self._tags.latest(source):
            moves = after_release(self._writer.facts.moves(source), release, not_before, lambda: self._proven(source))
            self._writer.put(FactKey.moves(source), moves)

    def _proven(self, source: SourceKey) -> set[str]:
        """Return the fingerprints that its followers' upstreams have proven. An approval may name any of them."""
        proofs = (self._writer.facts.proof(each.name) for each in self._needs.proofs_beside(FactKey.moves(source)))
        return {fingerprint for proof in proofs if proof for fingerprint in proof.proven}

    async def reconcile(self, need: FactKey, *, may_drop: bool) -> None:
        """Record the moves that a need lacks and, with `may_drop`, drop those that nobody reads.

        A tag that is not in the table keeps its moves while it is followed, as its topic may only have been lost.
        """
        source = SourceKey.parse(need.name)
        repository, there = source.without_tag(), self._writer.keys_for(need)
        highest: set[SourceKey] = set()
        async for policies in in_pieces(list(self._policies.get(repository, ())), _POLICIES_AT_ONCE):
            highest.update(each.source for policy in policies for each in self._tags.highest(repository, policy))
        tags = {source} if source.tag else highest.union(SourceKey.parse(key.name) for key in there)
        proven = self._proven(repository) if tags - highest and not source.tag else ()
        for tag in tags:
            is_proven = any(fingerprint_of(move.image) in proven for move in self._writer.facts.moves(tag)[-1:])
            if tag in highest or is_proven or self._needs.needing(FactKey.moves(tag)):
                self._note(tag)
            elif may_drop:
                self._writer.drop(FactKey.moves(tag))
