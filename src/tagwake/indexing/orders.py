"""Gives outcomes the name and the reason of the command that brought them about."""

from collections.abc import Sequence

from tagwake.annotations.order import LastOrder, parse_order
from tagwake.model.base import replace
from tagwake.model.entry import Entry
from tagwake.model.outcome import How, Outcome, OutcomeType
from tagwake.rules.history.people import with_reason

_BRINGS = {
    "approve": (OutcomeType.APPROVED,),
    "pause": (OutcomeType.PAUSED,),
    "resume": (OutcomeType.RESUMED,),
    "reject": (OutcomeType.REJECTED, OutcomeType.ROLLED_BACK),
    "rollback": (OutcomeType.REJECTED, OutcomeType.ROLLED_BACK, OutcomeType.PAUSED),
    "freeze": (OutcomeType.FROZEN,),
    "unfreeze": (OutcomeType.UNFROZEN,),
}


def with_orders(outcomes: Sequence[Outcome], old: Entry, new: Entry) -> list[Outcome]:
    """Return the outcomes, with who and why. Only an order that came with this very change counts."""
    texts = (
        (old.guard_values.last_order, new.guard_values.last_order),
        (old.asked.namespace.last_order, new.asked.namespace.last_order),
    )
    orders = filter(None, (parse_order(after) for before, after in texts if after != before))
    by_type = {type: order for order in orders for type in _BRINGS.get(order.verb, ())}
    # An undo rewinds a Deployment's annotations, and so brings back an old order.
    if not by_type or any(each.how == How.UNDO for each in outcomes):
        return list(outcomes)
    return [_ordered(each, by_type[each.type]) if each.type in by_type and not each.by else each for each in outcomes]


def _ordered(outcome: Outcome, order: LastOrder) -> Outcome:
    who = order.by or "someone"
    if outcome.type is OutcomeType.APPROVED:
        cause = outcome.cause.replace("someone", who, 1) + (
            " by its label, so the name is unchecked" if order.by else ""
        )
    elif outcome.type is OutcomeType.REJECTED:
        cause = f"{who} ran tagwake {order.verb}, so {outcome.cause}"
    else:
        cause = f"{who} ran tagwake {order.verb}"
    by = (order.by,) if order.by else ()
    return replace(outcome, cause=with_reason(cause, order.reason), by=by, reason=order.reason or None)
