"""How soon a question is wanted."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum


class Urgency(IntEnum):
    """The lowest goes first."""

    HOOK = 0
    NEW_TRIGGER = 1
    ROUTINE = 2
    SIGNATURE = 3


@dataclass(eq=False, slots=True)
class Priority:
    """The urgency of a caller's questions, which can rise while they wait."""

    urgency: Urgency = Urgency.ROUTINE
    queued: list[Callable[[], None]] = field(default_factory=list)  # each moves one waiting question to its new lane

    def promote(self, urgency: Urgency) -> None:
        if urgency < self.urgency:
            self.urgency = urgency
            for move in self.queued:
                move()
