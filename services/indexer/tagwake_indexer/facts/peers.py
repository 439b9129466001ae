"""Reads proofs from another cluster's triggers topic, which is never written.

A peer lasts for one term, and reads nothing until some `after` names a workload there. Only the named workloads'
entries are kept, so the topic is read again when another is named. Only what it says once it has been read to its end
counts: its history may hold a proof that has since been withdrawn.
"""

import asyncio
from collections.abc import Sequence

from tagwake.model.base import replace
from tagwake.model.facts import FactKey, Proof
from tagwake.rules.facts.proofs import after_entry, in_peer
from tagwake.runtime.service import together, until_first
from tagwake.topics import Log, Reader, Stored
from tagwake.topics.facts import ReloadNotifier
from tagwake.topics.views import EntryView
from tagwake_indexer.facts.writer import FactWriter


class Peer:
    """Reads the topic of one `--peer`, and gives its proofs to the fact writer. `own` is this cluster's name."""

    def __init__(self, name: str, own: str, topics: Log, writer: FactWriter) -> None:
        self._name, self._own, self._topics, self._writer = name, own, topics, writer
        self._named: set[str] = set()
        self._kept: frozenset[str] = frozenset()  # those that were named when this reading began
        self._entries = EntryView(self._entry_changed)
        self._reader: Reader | None = None
        self._has_new_names, self._has_loaded = asyncio.Event(), asyncio.Event()

    def want(self, key: str) -> None:
        """Start keeping the proof of one of the peer's workloads."""
        self._named.add(key)
        if key not in self._kept:
            self._has_new_names.set()
        elif not self._writer.facts.proof(self._qualified(key)):
            self._entry_changed(key)

    def forget(self, key: str) -> None:
        self._named.discard(key)

    def apply(self, records: Sequence[Stored]) -> None:
        self._entries.apply([record for record in records if record.key in self._kept])

    def reset(self) -> None:
        self._entries = EntryView(self._entry_changed)

    async def run(self) -> None:
        await self._has_new_names.wait()
        while True:
            self._has_new_names.clear()
            self._has_loaded.clear()
            self._kept, notifier = frozenset(self._named), ReloadNotifier(self, self._reloaded)
            self.reset()
            self._reader = reader = self._topics.peer_reader(self._name, notifier)
            await until_first(together(reader.run(), notifier.follow(reader)), self._is_outdated())

    def _qualified(self, key: str) -> str:
        """Return a workload's key in the peer, as this cluster names it."""
        return f"{self._name}:{key}"

    async def _is_outdated(self) -> None:
        """Wait until the topic must be read again, because another workload has been named."""
        await self._has_loaded.wait()  # or a stream of new names would keep every proof waiting
        await self._has_new_names.wait()

    def _reloaded(self) -> None:
        for key in self._kept:
            self._entry_changed(key)
        self._has_loaded.set()

    def _entry_changed(self, key: str) -> None:
        if self._reader is None or key not in self._named:
            return
        upstream = self._qualified(key)
        if self._reader.caught_up.is_set():
            before = self._writer.facts.proof(upstream)
            # Its upstreams are stored as this cluster names them, and must not be renamed twice.
            proof = after_entry(before and replace(before, after=()), self._entries.cache.entries.get(key))
            self._writer.put(FactKey.proof(upstream), in_peer(proof, self._name, self._own))
        elif self._reader.refusal:
            self._writer.put(FactKey.proof(upstream), Proof(problem=self._reader.refusal))
