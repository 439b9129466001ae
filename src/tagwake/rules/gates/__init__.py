"""Gates: what rollout rules and a freeze ask of one release, before a workload may have it.

A gate is one file here, and one row in `table.py`. One whose fact is missing holds.
"""

from datetime import datetime

from tagwake.model.base import Value
from tagwake.model.entry import Entry
from tagwake.model.facts import Facts, Move
from tagwake.model.labels import Verdict, fingerprint_of, verdict_on
from tagwake.model.release import Release
from tagwake.model.rollout import RolloutRules


class Offer(Value):
    """One release for one workload, and all that a gate may look at."""

    entry: Entry
    release: Release
    move: Move | None  # None while its age is not known
    facts: Facts
    now: datetime
    group_command: str = ""  # approves the release for the workload's whole group

    @property
    def approve_command(self) -> str:
        """It has the whole digest, so that it approves what the reader saw, whatever has been pushed since."""
        return self.group_command or f"{self.entry.workload.command('approve')} {self.release.digest}"

    @property
    def rules(self) -> RolloutRules:
        return self.entry.rules_or_default

    @property
    def fingerprint(self) -> str:
        return fingerprint_of(self.release.event.image)

    @property
    def verdict(self) -> Verdict | None:
        return verdict_on(self.entry.observed.labels, self.fingerprint)
