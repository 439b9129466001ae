"""Rules that an undo took away might have held this release. So it waits."""

from tagwake.model.names import REVISION_LABEL
from tagwake.rules.deciding.blockers import Context
from tagwake.rules.patching.labels import undo_dropped_rules
from tagwake.rules.reasons import Hold, Reason


def rules_in_doubt(context: Context) -> Hold | None:
    if undo_dropped_rules(context.entry) and not all(change.set_back for change in context.changes):
        return Hold(Reason.UNDO_DROPPED_RULES.format(label=REVISION_LABEL))
    return None
