"""What was decided for one trigger."""

from collections.abc import Iterable
from datetime import datetime

from tagwake.model.base import Value, replace
from tagwake.model.entry import Trigger
from tagwake.model.group import GroupRelease
from tagwake.model.release import Change
from tagwake.model.stamp import Proposal
from tagwake.rules.reasons import BaseReason, Hold, Reason, State, Why


class Gated(Value):
    """The release that is nearest to passing its gates, and all that hold it."""

    image: str
    since: datetime  # when its tag moved to it
    holds: tuple[Hold, ...]
    rolls_at: datetime | None = None  # if time alone opens them all
    release: GroupRelease | None = None  # the group's, if the image is part of one


class Decision(Value):
    """A trigger's state and its reason. A problem of the annotations as a whole has an empty trigger."""

    trigger: Trigger
    why: Why
    newest: str | None = None  # the newest image that is known for it
    change: Change | None = None  # what it wants, even while a gate holds that
    until: datetime | None = None  # when the passing of time alone will change this decision
    failure: Why | None = None  # its registry's, which does not stop this change
    gated: Gated | None = None
    also_gated: tuple[Gated, ...] = ()  # the other releases on offer
    proposal: Proposal | None = None  # it is due, and on its way through Git

    @property
    def reason(self) -> BaseReason:
        return self.why.reason

    @property
    def state(self) -> State:
        return self.why.reason.state

    @property
    def message(self) -> str:
        return self.why.message


def instead(decisions: Iterable[Decision], why: Why, until: datetime | None = None) -> list[Decision]:
    """Return the same decisions, with a reason why their changes are not made."""
    return [replace(each, why=why, until=until) if each.change else each for each in decisions]


def once_applied(decisions: Iterable[Decision]) -> list[Decision]:
    """Return what deciding again would give, after the changes have been made."""
    current = Reason.UP_TO_DATE.format()
    return [Decision(d.trigger, d.failure or current, d.newest) if d.change else d for d in decisions]
