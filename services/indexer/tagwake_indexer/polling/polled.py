"""What the leader keeps for each source that it polls."""

import asyncio
from dataclasses import dataclass, field
from datetime import datetime

from tagwake.model.source import SourceKey
from tagwake.registry.urgency import Priority, Urgency
from tagwake.registry.winners import LastList
from tagwake.rules.policies import Policy
from tagwake_indexer.polling.following import Following


@dataclass(eq=False, slots=True)
class Polled:
    """A tag, or a repository that policies follow. A tag that only a policy wants is here while it has a hint."""

    source: SourceKey
    following: Following = field(default_factory=Following)
    has_task: bool = False
    priority: Priority = field(default_factory=Priority)  # of the poll under way
    next_urgency: Urgency = Urgency.ROUTINE
    wake: asyncio.Event = field(default_factory=asyncio.Event)
    hint: datetime | None = None  # of a hook that no answer has followed yet
    # Only of a repository:
    answered: asyncio.Event = field(default_factory=asyncio.Event)  # clear while a new trigger's question is open
    waiting: set[Policy] = field(default_factory=set)  # the policies of those triggers
    last_list: LastList = field(default_factory=LastList)
    noted: dict[Policy, set[str]] = field(default_factory=dict)  # the list that each `newest:` has dealt with
    winners: dict[str, float] = field(default_factory=dict)  # and when each was last asked about

    def ask_again(self, urgency: Urgency) -> None:
        """A poll that is still queued moves ahead. It may have been sent already, so another follows it."""
        self.priority.promote(urgency)
        self.next_urgency = min(self.next_urgency, urgency)
        self.wake.set()
