"""The result of one reconciliation. The queue, the log, metrics and Events all take it from here."""

from collections.abc import Sequence
from enum import StrEnum

from tagwake.model.base import Value
from tagwake.model.entry import Entry
from tagwake.rules.deciding.step import Update
from tagwake.rules.decisions import Decision


class Attempt(StrEnum):
    """What became of a patch that was due. These label `tagwake_patches_total`."""

    APPLIED = "applied"
    CONFLICT = "conflict"
    FAILED = "failed"
    THROTTLED = "throttled"
    CONTESTED = "contested"
    GONE = "gone"
    DRY_RUN = "dry-run"


class Result(Value):
    """A workload's state after one reconciliation, what was tried on the way, and whether to come back."""

    key: str
    entry: Entry | None = None  # None if this reactor has nothing to say of the key any more
    decisions: Sequence[Decision] = ()
    attempts: Sequence[Attempt] = ()
    update: Update | None = None  # the one that landed, or that a dry run would have sent
    patched: Entry | None = None  # the entry before it landed
    skipped: Sequence[str] = ()  # why overrides were left out of it
    deleted_pods: Sequence[str] = ()
    undeleted_pod: str | None = None  # why one is still there, and what to run
    retry: bool = False  # come back with backoff
    awaits_turn: bool = False  # it is woken when its turn comes
    again_in: float | None = None  # seconds

    @property
    def applied(self) -> Update | None:
        """The update that landed, if one did."""
        return self.update if Attempt.APPLIED in self.attempts else None
