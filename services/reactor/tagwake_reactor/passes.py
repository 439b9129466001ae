"""What the reconciler carries from one round of a pass to the next."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from tagwake.model.entry import Entry
from tagwake.rules.decisions import Decision
from tagwake_reactor.result import Attempt, Result


@dataclass(slots=True)
class Pass:
    """One reconciliation under way."""

    cached: Entry
    entry: Entry  # the cached one, until a read has found a newer
    decisions: Sequence[Decision] = ()
    attempts: list[Attempt] = field(default_factory=list)
    has_turn: bool = False
    is_overtaken: bool = False  # a record for its key has come since it began

    @property
    def images(self) -> list[str]:
        return [each.change.image for each in self.decisions if each.change]

    def result(self, decisions: Sequence[Decision], *attempts: Attempt) -> Result:
        return Result(self.cached.key, self.entry, decisions, (*self.attempts, *attempts))
