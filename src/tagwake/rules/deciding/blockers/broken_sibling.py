"""As on OpenShift: containers that were meant to move together do not move without each other."""

from tagwake.rules.deciding.blockers import Context
from tagwake.rules.reasons import Hold, Reason, State


def broken_sibling(context: Context) -> Hold | None:
    for decision in context.decisions:
        trigger = decision.trigger
        if decision.state is State.BROKEN and trigger.problem and trigger.source:
            return Hold(Reason.SIBLING_BROKEN.format(problem=decision.message))
    return None
