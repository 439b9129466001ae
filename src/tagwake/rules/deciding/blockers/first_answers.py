"""A workload's answers come in one by one. Waiting a little for them all makes one rollout instead of several."""

from tagwake.rules.deciding.blockers import Context
from tagwake.rules.deciding.ordering import answer_due
from tagwake.rules.reasons import Hold, Reason, State


def first_answers(context: Context) -> Hold | None:
    for decision in context.decisions:
        source = decision.trigger.source
        if source and decision.state is State.WAITING:
            if due := answer_due(context.entry, decision.trigger, context.now):
                return Hold(Reason.SIBLING_WAITS.format(name=source.key.name), until=due)
    return None
