"""The one step from what is known about a workload to what should happen to it.

    first:        an undo to keep, or a failed release to take back    (on_failure.py, patching/way_back.py)
    each trigger: candidate -> ordering -> a change, or why not        (decide.py)
    if gated:     the newest release that its gates pass               (gating.py, ../gates/)
    all of them:  blockers -> one guarded patch                        (blockers/, patching/patch.py)
    or else:      healthy images to note in the stamp, or new gates in a label

The reactor, `replay`, `plan`, `status`, `explain` and the webhook all call it, so they cannot disagree.
"""

from datetime import datetime
from enum import Enum, auto

from tagwake.delivery.patch import Patch, build_patch
from tagwake.model.base import Value, replace
from tagwake.model.entry import Entry
from tagwake.model.facts import NO_FACTS, Facts
from tagwake.model.health import HealthState
from tagwake.model.release import Change
from tagwake.rules.deciding.blockers import (
    BLOCKERS,
    Context,
    Memory,
)
from tagwake.rules.deciding.decide import decide
from tagwake.rules.decisions import Decision, instead
from tagwake.rules.reasons import Reason, State
from tagwake.rules.recovery.on_failure import images_to_restore
from tagwake.rules.releases.edit import Edit
from tagwake.rules.releases.questions import Images, digests_left, kept_undo, way_back
from tagwake.rules.releases.transitions import after_changes, after_proof
from tagwake.rules.releases.undo import own_rules_are_noted, rules_mark
from tagwake.rules.tables.tags import TagTable


class Purpose(Enum):
    """Why a patch is sent. The last three change no image."""

    RELEASE = auto()
    SET_BACK = auto()  # it only restores images that someone else changed
    ROLLBACK = auto()
    UNDO = auto()
    PROOF = auto()
    RULES = auto()


class Update(Value):
    """Send this write."""

    decisions: list[Decision]
    changes: list[Change]
    write: Patch
    purpose: Purpose

    @property
    def set_back(self) -> bool:
        return self.purpose is Purpose.SET_BACK


class Wait(Value):
    """Take another step at that time, or sooner if the entry, its tags or its facts change."""

    decisions: list[Decision]
    until: datetime


class Nothing(Value):
    """There is nothing to do until the entry, its tags or its facts change."""

    decisions: list[Decision]


Action = Update | Wait | Nothing


def step(entry: Entry, tags: TagTable, memory: Memory, now: datetime, facts: Facts = NO_FACTS) -> Action:
    """Decide what one workload should run next, and why. Without `facts`, each gate that needs one holds."""
    decisions = decide(entry, tags, now, facts)
    if not (entry.asked.paused or entry.observed.ignored):
        if undo := kept_undo(entry, now):
            return Update(decisions, [], build_patch(entry, undo), Purpose.UNDO)
        if images := images_to_restore(entry):
            return _rollback(entry, decisions, images, now)
    if changes := [decision.change for decision in decisions if decision.change]:
        context = Context(entry, decisions, changes, memory, now)
        hold = next(filter(None, (blocker(context) for blocker in BLOCKERS)), None)
        if hold is None:
            return _release(context)
        decisions = instead(decisions, hold.why, hold.until)
    times = [decision.until for decision in decisions if decision.until]
    proof = _proof(entry, decisions)
    if note := proof or _note_of_rules(entry):
        if (due := memory.may_note_at(note.stamp, rules_mark(entry))) is None or now >= due:
            return Update(decisions, [], build_patch(entry, note), Purpose.PROOF if proof else Purpose.RULES)
        times.append(due)
    return Wait(decisions, min(times)) if times else Nothing(decisions)


def _release(context: Context) -> Update:
    entry, changes, first = context.entry, list(context.changes), context.changes[0].release
    images = {change.container: change.image for change in changes}
    write = build_patch(entry, Edit(images, after_changes(entry, changes), tag=first.tag if first else None))
    # After a way back the reactor may remember the image, and yet it is no fight: someone has let it through again.
    replaced = (entry.applied(change.container) for change in changes if not change.set_back)
    returns = any(applied and applied.left for applied in replaced)
    purpose = Purpose.SET_BACK if context.memory.is_set_back(changes) and not returns else Purpose.RELEASE
    return Update(list(context.decisions), changes, write, purpose)


def _rollback(entry: Entry, decisions: list[Decision], images: Images, now: datetime) -> Update:
    changes = {container: Change(container, image, None, set_back=False) for container, image in images.items()}

    def rolling_back(decision: Decision) -> Decision:
        change = changes.get(decision.trigger.container) if decision.trigger.container else None
        return (
            replace(decision, why=Reason.ROLLS_BACK.format(image=change.image), change=change) if change else decision
        )

    write = build_patch(entry, way_back(entry, images, digests_left(entry, images), now))
    return Update(list(map(rolling_back, decisions)), list(changes.values()), write, Purpose.ROLLBACK)


def _proof(entry: Entry, decisions: list[Decision]) -> Edit | None:
    """It is written on a paused workload too, or a restart would put that on trial again."""
    observed = entry.observed
    if not _takes_notes(entry) or observed.health is None or observed.health.state is not HealthState.HEALTHY:
        return None
    stamp = after_proof(
        entry, [d.trigger.container for d in decisions if d.trigger.container and d.state is State.CURRENT]
    )
    return Edit(stamp=stamp) if stamp != observed.stamp else None


def _note_of_rules(entry: Entry) -> Edit | None:
    """Its gates have changed since the last patch, and an undo could now take them away unnoticed."""
    stamp = entry.observed.stamp
    return Edit(stamp=stamp) if _takes_notes(entry) and stamp and not own_rules_are_noted(entry) else None


def _takes_notes(entry: Entry) -> bool:
    """Only with rules that can be read, and never while an undo is still to be dealt with."""
    rules = entry.asked.rules
    return rules is not None and not (rules.problem or entry.observed.ignored or entry.is_undone)
