"""Backs off from a patch that someone keeps undoing, so that two controllers do not roll a workload for ever."""

from datetime import timedelta

from tagwake.rules.deciding.blockers import Context
from tagwake.rules.reasons import Hold, Reason

FREE_ROUNDS = 3
FIRST_WAIT = timedelta(seconds=5)
LONGEST_WAIT = timedelta(minutes=5)


def contention(context: Context) -> Hold | None:
    """A new image never waits."""
    memory = context.memory
    if memory.written_at is None or memory.set_backs < FREE_ROUNDS or not memory.is_set_back(context.changes):
        return None
    doublings = min(memory.set_backs - FREE_ROUNDS, 20)
    until = memory.written_at + min(FIRST_WAIT * 2**doublings, LONGEST_WAIT)
    if context.now >= until:
        return None
    managers = ", ".join(memory.rivals or ("unknown",))
    return Hold(Reason.CONTESTED.format(managers=managers, pause=context.entry.workload.command("pause")), until)
