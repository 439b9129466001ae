"""The facts that a recording shows: tags' moves, and the proofs of the workloads in it."""

from tagwake.model.entry import Entry
from tagwake.model.facts import FactKey, Facts
from tagwake.model.release import Release
from tagwake.rules.facts.needs import NeedTable
from tagwake.rules.facts.proofs import after_entry
from tagwake.rules.tables.moves import after_release


class RecordedFacts:
    """An age counts from the line that tells of the digest. No signature is known, and nothing of another cluster."""

    def __init__(self) -> None:
        self.facts = Facts(absence="the recording does not say")
        self.needs = NeedTable()
        self._woken: dict[str, None] = {}

    def tag_seen(self, release: Release) -> None:
        self.facts.known[FactKey.moves(release.source)] = after_release(self.facts.moves(release.source), release)

    def entry_seen(self, key: str, entry: Entry | None) -> None:
        self.needs.put(key, entry)
        before = self.facts.proof(key)
        if (entry or before) and (proof := after_entry(before, entry)) != before:
            self.facts.known[FactKey.proof(key)] = proof
            self._woken |= dict.fromkeys(sorted(self.needs.needing(FactKey.proof(key))))

    def take_woken(self) -> str | None:
        """A workload whose upstream has had news since it was last taken."""
        if key := next(iter(self._woken), None):
            del self._woken[key]
        return key
