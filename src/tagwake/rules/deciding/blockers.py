"""Blockers: reasons to hold back all the changes that a workload's triggers, each taken alone, would make."""

from collections.abc import Callable, Sequence
from datetime import datetime, timedelta

from tagwake.model.base import Value, replace
from tagwake.model.entry import Entry
from tagwake.model.names import REVISION_LABEL
from tagwake.model.release import Change
from tagwake.rules.deciding.ordering import answer_due
from tagwake.rules.decisions import Decision
from tagwake.rules.reasons import Hold, Reason, State
from tagwake.rules.releases.edit import Edit
from tagwake.rules.releases.undo import undo_dropped_rules

_NOTE_AGAIN_AFTER = timedelta(minutes=1)


class Memory(Value):
    """The last patch, and what came of it. Commands and the webhook decide with an empty one."""

    written: tuple[str, ...] = ()
    written_at: datetime | None = None
    set_backs: int = 0  # in a row
    rivals: tuple[str, ...] | None = None  # the field managers that undid it, once they have been looked up
    noted: tuple[Edit, str | None] | None = None  # the last edit that changed no image, and the hash of the rules then

    def is_set_back(self, changes: Sequence[Change]) -> bool:
        """Whether the changes only write again what tagwake has written before.

        `kubectl rollout undo` and `replace` rewind the stamp too, so what this reactor wrote also counts.
        """
        return all(change.set_back or change.image in self.written for change in changes)

    def after_writing(self, changes: Sequence[Change], now: datetime) -> "Memory":
        set_backs = self.set_backs + 1 if self.is_set_back(changes) else 0
        return Memory(tuple(change.image for change in changes), now, set_backs)

    def after_noting(self, edit: Edit, rules: str | None, now: datetime) -> "Memory":
        return replace(self, noted=(edit, rules), written_at=now)

    def may_note_at(self, edit: Edit, rules: str | None) -> datetime | None:
        """Return when the same note may be written again. If something keeps removing it, that would be a busy loop."""
        return self.written_at + _NOTE_AGAIN_AFTER if self.written_at and (edit, rules) == self.noted else None


NO_MEMORY = Memory()


class Context(Value):
    """All that a blocker may look at."""

    entry: Entry
    decisions: Sequence[Decision]
    changes: Sequence[Change]  # never empty
    memory: Memory
    now: datetime


Blocker = Callable[[Context], Hold | None]


def broken_sibling(context: Context) -> Hold | None:
    """Hold while another trigger is broken. As on OpenShift, containers that were meant to move together do so."""
    for decision in context.decisions:
        trigger = decision.trigger
        if decision.state is State.BROKEN and trigger.problem and trigger.source:
            return Hold(Reason.SIBLING_BROKEN.format(problem=decision.message))
    return None


def rules_in_doubt(context: Context) -> Hold | None:
    """Hold a release after an undo has taken away rules that might have held it."""
    if undo_dropped_rules(context.entry) and not all(change.set_back for change in context.changes):
        return Hold(Reason.UNDO_DROPPED_RULES.format(label=REVISION_LABEL))
    return None


def first_answers(context: Context) -> Hold | None:
    """Hold for a little while a trigger waits for its registry, so that all containers change in one rollout."""
    for decision in context.decisions:
        source = decision.trigger.source
        if source and decision.state is State.WAITING:
            if due := answer_due(context.entry, decision.trigger, context.now):
                return Hold(Reason.SIBLING_WAITS.format(name=source.key.name), until=due)
    return None


FREE_ROUNDS = 3
FIRST_WAIT = timedelta(seconds=5)
LONGEST_WAIT = timedelta(minutes=5)


def contention(context: Context) -> Hold | None:
    """Back off from a patch that someone keeps undoing, to end a fight of two controllers. A new image never waits."""
    memory = context.memory
    if memory.written_at is None or memory.set_backs < FREE_ROUNDS or not memory.is_set_back(context.changes):
        return None
    doublings = min(memory.set_backs - FREE_ROUNDS, 20)
    until = memory.written_at + min(FIRST_WAIT * 2**doublings, LONGEST_WAIT)
    if context.now >= until:
        return None
    managers = ", ".join(memory.rivals or ("unknown",))
    return Hold(Reason.CONTESTED.format(managers=managers, pause=context.entry.workload.command("pause")), until)


# The first that holds gives the reason.
BLOCKERS: tuple[Blocker, ...] = (broken_sibling, rules_in_doubt, first_answers, contention)
