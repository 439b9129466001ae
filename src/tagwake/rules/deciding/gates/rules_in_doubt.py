"""Rules that an undo took away might have held this release. So it waits."""

from tagwake.model.names import REVISION_LABEL
from tagwake.rules.deciding.gates import Context
from tagwake.rules.deciding.reasons import Hold, Reason


def rules_in_doubt(context: Context) -> Hold | None:
    entry, rules = context.entry, context.entry.asked.rules
    if all(change.set_back for change in context.changes):
        return None
    if rules is None and entry.is_undone:
        return Hold(Reason.UNDO_DROPPED_RULES.told(label=REVISION_LABEL))
    return None
