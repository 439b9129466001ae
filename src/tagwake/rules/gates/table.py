"""The table of gates. Parsing, deciding, `status`, `approve`, Events and metrics all read it."""

from collections.abc import Callable, Iterable
from datetime import datetime
from enum import StrEnum
from functools import lru_cache
from typing import Any

from tagwake.model.base import Value
from tagwake.model.entry import Entry
from tagwake.model.facts import FactKey
from tagwake.model.labels import Verdict
from tagwake.model.rollout import RolloutRules
from tagwake.rules.gates import (
    Offer,
    after,
    approval,
    approvals,
    before,
    except_days,
    frozen,
    group,
    min_age,
    signature,
    soak,
    verify,
    window,
)
from tagwake.rules.gates.keys import Key
from tagwake.rules.reasons import BaseReason, GateReason, Hold, Reason


class GateName(StrEnum):
    """What holds a trigger whose state is `gated`. Users' scripts and alerts match these."""

    MIN_AGE = "min-age"
    WINDOW = "window"
    EXCEPT = "except"
    FROZEN = "frozen"
    AFTER = "after"
    SOAK = "soak"
    APPROVAL = "approval"
    SIGNATURE = "signature"
    VERIFY = "verify"
    GROUP = "group"
    BEFORE = "before"
    REJECTED = "rejected"  # has no row, since a rejected image is never offered to the gates


class Gate(Value):
    """One thing that a release must pass."""

    name: GateName
    check: Callable[[Offer], Hold | None]  # None lets the release pass
    reasons: type[GateReason]  # all that `check` can give
    key: Key[Any] | None = None  # the gate is asked only where the rollout rules set this
    in_force: Callable[[Entry, datetime], bool] | None = None  # for a gate with no key: whether `approve` names it
    needs: Callable[[Entry], Iterable[FactKey]] = lambda _: ()  # the facts that `check` reads, beside its tags' moves
    skippable: bool = True  # by a first pin, and by `approve --now`
    promotes: bool = False  # a digest may pass it after its tag has moved on, so earlier ones are offered too


# The first that holds is the `gate` that users see.
GATES = (
    Gate(GateName.MIN_AGE, min_age.check, min_age.Reasons, min_age.KEY),
    Gate(GateName.WINDOW, window.check, window.Reasons, window.KEY),
    Gate(GateName.EXCEPT, except_days.check, except_days.Reasons, except_days.KEY),
    Gate(GateName.FROZEN, frozen.check, frozen.Reasons, in_force=frozen.in_force),
    Gate(GateName.AFTER, after.check, after.Reasons, after.KEY, needs=after.needs, promotes=True),
    Gate(GateName.APPROVAL, approval.check, approval.Reasons, approval.KEY, promotes=True),
    Gate(GateName.APPROVAL, approvals.check, approvals.Reasons, approvals.KEY, promotes=True),
    Gate(GateName.SIGNATURE, signature.check, signature.Reasons, signature.KEY, needs=signature.needs, skippable=False),
    Gate(GateName.VERIFY, verify.check, verify.Reasons, verify.KEY, needs=verify.needs),
    Gate(GateName.SOAK, soak.check, soak.Reasons),
    # The leader weighs these two for a whole group, and they never hold a sidecar.
    Gate(GateName.GROUP, lambda _: None, group.Reasons, group.KEY, needs=group.needs, skippable=False),
    Gate(GateName.BEFORE, lambda _: None, before.Reasons, before.KEY, needs=group.needs, skippable=False),
)

KEYS = tuple(gate.key for gate in GATES if gate.key)
GATE_NAMES: dict[BaseReason, GateName] = {reason: gate.name for gate in GATES for reason in gate.reasons}
GATE_NAMES[Reason.REJECTED] = GateName.REJECTED
REASONS_BY_NAME = {reason.name: reason for reason in GATE_NAMES}
SKIPPED_BY_PIN = tuple(dict.fromkeys(gate.name for gate in GATES if gate.skippable))
# `approve --now` gives the approval, and so does not skip that. A hot fix is checked like any other release.
SKIPPED_BY_NOW = tuple(name for name in SKIPPED_BY_PIN if name not in (GateName.APPROVAL, GateName.VERIFY))
OPENED_BY = {
    Verdict.APPROVED: (GateName.APPROVAL, GateName.REJECTED),
    Verdict.APPROVED_NOW: (GateName.APPROVAL, GateName.REJECTED, *SKIPPED_BY_NOW),
}


@lru_cache(maxsize=1024)
def gates_of(rules: RolloutRules | None) -> tuple[Gate, ...]:
    """Return the gates to ask under these rules: those whose key is set, and those that have none."""
    return tuple(gate for gate in GATES if gate.key is None or gate.key.of(rules))


def gates_in_force(entry: Entry, now: datetime) -> list[GateName]:
    """Return the gates that a release must pass, whether or not they hold one now."""
    gates = (gate for gate in gates_of(entry.asked.rules) if gate.key or (gate.in_force and gate.in_force(entry, now)))
    return list(dict.fromkeys(gate.name for gate in gates))


def promotes(rules: RolloutRules | None) -> bool:
    """Whether a digest may still roll after its tag has moved on."""
    return any(gate.promotes for gate in gates_of(rules))


def gate_of(hold: Hold) -> GateName:
    return GATE_NAMES[hold.why.reason]
