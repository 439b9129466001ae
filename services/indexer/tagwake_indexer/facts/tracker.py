"""Keeps the facts that some workload's gates need, and no others.

A tracker lasts for one term. It sees every entry that the leader caches, and notes who needs what. Until somebody needs
a fact that is all it does. Then it loads the facts from their topic. From there on a tag's move and an upstream's entry
change their fact at once, so that none is missed, and mark the needs that they touch as dirty.

Dirty needs are reconciled in rounds: each gets the facts that it lacks, and loses those that nobody reads. Nothing is
dropped, and no upstream is judged, before the cluster has been listed. A round's cost follows what has changed, and
none runs while nothing does.

Signatures are found by a `SignatureListener`, which reads `facts`, and calls `put` and `drop`. Other kinds of fact come
from whoever is in `on_needed`, through `keep`.
"""

import asyncio
from collections.abc import Callable, Iterable

from tagwake.model.entry import Entry
from tagwake.model.facts import Fact, FactKey, FactKind, Facts, Proof, Signature
from tagwake.model.kinds import WorkloadKey
from tagwake.model.reference import without_digest
from tagwake.model.source import SourceKey
from tagwake.rules.facts.needs import NeedTable, needs_met_by
from tagwake.rules.facts.proofs import after_entry
from tagwake.rules.tables.tags import Arrival
from tagwake.runtime.clock import Clock
from tagwake.runtime.loop import in_pieces
from tagwake.runtime.service import together
from tagwake.topics import Log
from tagwake.topics.views import TagChange
from tagwake_indexer.facts.moves import MoveTracker
from tagwake_indexer.facts.peers import Peer
from tagwake_indexer.facts.writer import FactWriter
from tagwake_indexer.leader.cache import LeaderCache
from tagwake_indexer.settings import IndexerSettings
from tagwake_indexer.topic_state import TopicState

_UNTIL_LISTED_SECONDS = 1

# Called with a repository whose signatures somebody needs, when its entries, tags or moves may have changed, and once
# after the facts are loaded. The tracker itself drops them all once nobody does. It must be quick.
SignatureListener = Callable[[SourceKey], None]


class FactTracker:
    """Listens to the leader's cache and to the topic state, and gives the fact writer the facts that follow."""

    def __init__(
        self,
        topics: Log,
        state: TopicState,
        cache: LeaderCache,
        settings: IndexerSettings,
        clock: Clock,
        leading: Callable[[], bool],
        all_listed: Callable[[], bool],
    ) -> None:
        """`cache` must still be empty, so that this sees every entry."""
        self._state, self._cache, self._clock, self._all_listed = state, cache, clock, all_listed
        self._needs, self._writer = NeedTable(), FactWriter(topics, state.facts, clock, leading)
        self._moves = MoveTracker(self._writer, self._needs, state.tags.table)
        self._peers = {name: Peer(name, settings.cluster, topics, self._writer) for name in settings.peers}
        self._dirty: set[FactKey] = set()
        self._has_reconciled_all = False  # a round that began after the whole list has ended, and no other has begun
        self._wake = asyncio.Event()
        self._signature_listeners: list[SignatureListener] = []
        self.on_needed: dict[FactKind, Callable[[FactKey], None]] = {}
        cache.listeners.append(self.track)

    @property
    def facts(self) -> Facts:
        """The leader's facts, which may be ahead of the topic. They are loaded before any listener is called."""
        return self._writer.facts

    @property
    def is_current(self) -> bool:
        """Whether the topic has every fact that follows from the whole list, or nobody needs one."""
        return not self._needs.needs or (self._has_reconciled_all and not self._dirty and self._writer.is_written)

    def on_signatures_needed(self, listener: SignatureListener) -> None:
        self._signature_listeners.append(listener)

    def signatures(self, repository: SourceKey) -> list[FactKey]:
        """Return the keys of a repository's signature facts."""
        return self._writer.keys_for(FactKey.signature(repository))

    def put(self, repository: SourceKey, digest: str, signature: Signature) -> None:
        if self._needs.needing(FactKey.signature(repository)):
            self._writer.put(FactKey.signature(repository, digest), signature)

    def drop(self, repository: SourceKey, digest: str) -> None:
        self._writer.drop(FactKey.signature(repository, digest))

    def is_needed(self, key: FactKey) -> bool:
        return self._writer.is_loaded and bool(self._needs.needing(key))

    def keep(self, key: FactKey, fact: Fact) -> None:
        if self.is_needed(key):
            self._writer.put(key, fact)

    def keeps(self, source: SourceKey) -> bool:
        """Whether this tag's moves are kept, because a gated workload could take it."""
        return bool(self._needs.needs) and bool(self.facts.moves(source))

    def is_upstream(self, key: str) -> bool:
        return self._needs.is_upstream(key)

    def wake(self) -> None:
        """Start a round, because more has been listed."""
        self._wake.set()

    def entry_changed(self, key: str) -> None:
        """Do nothing. The triggers topic may be lost or corrupt, so entries are taken from the leader's cache."""

    def tag_changed(self, change: TagChange) -> None:
        source = change.source
        if not self._needs.needs or change.arrival is Arrival.LATE:
            return
        needs = [need for need in needs_met_by(FactKey.moves(source)) if self._needs.needing(need)]
        if needs and change.event and self._writer.is_loaded and self._state.has_all_tags:
            self._moves.tag_moved(source, self._clock.now())
        self._mark_dirty(needs)

    async def run(self) -> None:
        state = self._state
        await state.facts.wanted.wait()
        with state.listening_to_facts(self._writer):
            await self._writer.load()
            await together(self._rounds(), self._writer.run(), *(peer.run() for peer in self._peers.values()))

    def track(self, key: str, old: Entry | None, new: Entry | None) -> None:
        """Keep the facts that an entry needs, in place of those that the old one did."""
        if (old and old.is_gated) or (new and new.is_gated):
            self._moves.entry_changed(old, new)
            self._mark_dirty(self._needs.put(key, new))
            if self._needs.needs:
                self._state.facts.want()
        if self._writer.is_loaded and self.is_upstream(key):
            self._update_proof(key)

    def _mark_dirty(self, needs: Iterable[FactKey]) -> None:
        self._dirty.update(needs)
        if self._dirty:
            self._wake.set()

    async def _rounds(self) -> None:
        reconciled_with = None  # what had been listed, and whether that was all
        while True:
            if not self._state.has_all_tags:
                await self._state.catch_up()
            self._wake.clear()
            all_listed = self._all_listed()
            if (scope := (self._cache.listed, all_listed)) != reconciled_with:
                reconciled_with = scope
                self._dirty.update(self._needs.needs, self._writer.needs_met)
            self._has_reconciled_all = False
            await self._round()
            self._has_reconciled_all = all_listed
            # Nothing wakes this for the last scope that answers, if its answer is a refusal.
            await (self._wake.wait() if all_listed else self._clock.wait(self._wake, _UNTIL_LISTED_SECONDS))

    async def _round(self) -> None:
        dirty, self._dirty = self._dirty, set()
        async for needs in in_pieces(list(dirty)):
            for need in needs:
                if need.kind is FactKind.MOVES:
                    await self._moves.reconcile(need, may_drop=self._all_listed())
                elif self._needs.needing(need):
                    if need.kind is FactKind.PROOF:
                        self._update_proof(need.name)
                    elif listener := self.on_needed.get(need.kind):
                        listener(need)
                elif self._all_listed():
                    self._drop_all(need)
        self._notify_signature_listeners(dirty)

    def _update_proof(self, upstream: str) -> None:
        """Bring one upstream's proof up to date, from a peer or from the leader's cache."""
        parts = WorkloadKey.parse(upstream)
        name, key = parts.peer, parts.local
        if peer := self._peers.get(name):
            peer.want(key)
        elif name:
            problem = f"the indexer does not read the cluster {name}; start it with --peer {name}"
            self._writer.put(FactKey.proof(upstream), Proof(problem=problem))
        elif (is_listed := self._cache.covers(key)) or self._all_listed():
            # An entry that no list has covered is an earlier leader's, and may be long out of date.
            entry = self._cache.triggers.entries.get(key) if is_listed else None
            self._writer.put(FactKey.proof(key), after_entry(self.facts.proof(key), entry))

    def _drop_all(self, need: FactKey) -> None:
        upstream = WorkloadKey.parse(need.name)
        if need.kind is FactKind.PROOF and (peer := self._peers.get(upstream.peer)):
            peer.forget(upstream.local)
        for fact in self._writer.keys_for(need):
            self._writer.drop(fact)

    def _notify_signature_listeners(self, reconciled: Iterable[FactKey]) -> None:
        names = {without_digest(need.name) for need in reconciled if need.kind in (FactKind.MOVES, FactKind.SIGNATURE)}
        for repository in {SourceKey.parse(name).without_tag() for name in names}:
            if self._needs.needing(FactKey.signature(repository)):
                for listener in self._signature_listeners:
                    listener(repository)
