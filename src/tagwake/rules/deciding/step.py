"""The one step from what is known about a workload to what should happen to it.

    each trigger: candidate -> ordering -> a change, or why not      (decide.py)
    all of them:  workload gates -> one guarded patch                (gates/, patching/patch.py)

The reactor, `replay`, `plan`, `status`, `explain` and the webhook all call it, so they cannot disagree.
"""

from dataclasses import dataclass
from datetime import datetime

from tagwake.model.entry import Entry
from tagwake.model.release import Change
from tagwake.rules.deciding.decide import decide
from tagwake.rules.deciding.decision import Decision, instead
from tagwake.rules.deciding.gates import Context, Gate
from tagwake.rules.deciding.gates.broken_sibling import broken_sibling
from tagwake.rules.deciding.gates.contention import contention
from tagwake.rules.deciding.gates.first_answers import first_answers
from tagwake.rules.deciding.memory import Memory
from tagwake.rules.patching.patch import Write, build_write
from tagwake.rules.tables.tags import TagTable

GATES: tuple[Gate, ...] = (broken_sibling, first_answers, contention)  # the first that holds gives the reason


@dataclass(frozen=True, slots=True)
class Patch:
    """Send this write."""

    decisions: list[Decision]
    changes: list[Change]
    write: Write
    set_back: bool  # it only restores images that someone else changed


@dataclass(frozen=True, slots=True)
class Wait:
    """Take another step at that time, or sooner if the entry or the facts change."""

    decisions: list[Decision]
    until: datetime


@dataclass(frozen=True, slots=True)
class Nothing:
    """There is nothing to do until the entry or the facts change."""

    decisions: list[Decision]


Action = Patch | Wait | Nothing


def step(entry: Entry, facts: TagTable, memory: Memory, now: datetime) -> Action:
    decisions = decide(entry, facts, now)
    if changes := [decision.change for decision in decisions if decision.change]:
        context = Context(entry, decisions, changes, memory, now)
        hold = next(filter(None, (gate(context) for gate in GATES)), None)
        if hold is None:
            return Patch(decisions, changes, build_write(entry, changes), memory.is_set_back(changes))
        decisions = instead(decisions, hold.why, hold.until)
    times = [decision.until for decision in decisions if decision.until]
    return Wait(decisions, min(times)) if times else Nothing(decisions)
