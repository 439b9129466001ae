"""The table of gates. Deciding, `status`, `approve`, Events and metrics all read it."""

from collections.abc import Callable
from datetime import datetime
from enum import StrEnum

from tagwake.model.base import Value
from tagwake.model.entry import Entry
from tagwake.rules.gates import Offer, after, approval, frozen, min_age, signature, soak, window
from tagwake.rules.reasons import Hold, Reason


class GateName(StrEnum):
    """What holds a trigger whose state is `gated`. Users' scripts and alerts match these."""

    MIN_AGE = "min-age"
    WINDOW = "window"
    FROZEN = "frozen"
    AFTER = "after"
    SOAK = "soak"
    APPROVAL = "approval"
    SIGNATURE = "signature"
    REJECTED = "rejected"  # has no row, since a rejected image is never offered to the gates


class Gate(Value):
    """One thing that a release must pass."""

    name: GateName
    check: Callable[[Offer], Hold | None]  # None lets the release pass
    in_force: Callable[[Entry, datetime], bool]  # whether the workload's rules or its Namespace ask for it
    reasons: tuple[Reason, ...]  # all that `check` can give
    skippable: bool = True  # by a first pin, and by `approve --now`


# The first that holds is the `gate` that users see.
GATES = (
    Gate(GateName.MIN_AGE, min_age.check, min_age.in_force, min_age.REASONS),
    Gate(GateName.WINDOW, window.check, window.in_force, window.REASONS),
    Gate(GateName.FROZEN, frozen.check, frozen.in_force, frozen.REASONS),
    Gate(GateName.AFTER, after.check, after.in_force, after.REASONS),
    Gate(GateName.APPROVAL, approval.check, approval.in_force, approval.REASONS),
    Gate(GateName.SIGNATURE, signature.check, signature.in_force, signature.REASONS, skippable=False),
    Gate(GateName.SOAK, soak.check, soak.in_force, soak.REASONS),
)
GATE_NAMES = {reason: gate.name for gate in GATES for reason in gate.reasons} | {Reason.REJECTED: GateName.REJECTED}
# `approve --now` gives the approval, and so does not skip that.
SKIPPED_BY_NOW = tuple(gate.name for gate in GATES if gate.skippable and gate.name is not GateName.APPROVAL)


def gates_in_force(entry: Entry, now: datetime) -> list[GateName]:
    """Return the gates that a release must pass, whether or not they hold one now."""
    return [gate.name for gate in GATES if gate.in_force(entry, now)]


def gate_of(hold: Hold) -> GateName:
    return GATE_NAMES[hold.why.reason]
