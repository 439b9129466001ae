"""Blockers: reasons to hold back changes that each trigger, taken alone, would make.

A blocker is one file with one function, from a `Context` to a `Hold` or None. `step.BLOCKERS` lists them.
"""

from collections.abc import Callable, Sequence
from datetime import datetime

from tagwake.model.entry import Entry
from tagwake.model.release import Change
from tagwake.model.value import Value
from tagwake.rules.deciding.decision import Decision
from tagwake.rules.deciding.memory import Memory
from tagwake.rules.reasons import Hold


class Context(Value):
    """All that a blocker may look at."""

    entry: Entry
    decisions: Sequence[Decision]
    changes: Sequence[Change]  # never empty
    memory: Memory
    now: datetime


Blocker = Callable[[Context], Hold | None]
