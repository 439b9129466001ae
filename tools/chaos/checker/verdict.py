"""The checker's two questions: has anything gone wrong, and what is still owed."""

from collections.abc import Mapping

from tools.chaos.checker.findings import Findings
from tools.chaos.checker.gates import judge_gates
from tools.chaos.checker.going_back import judge_rejections, judge_way_back
from tools.chaos.checker.history import judge_history, missing_outcomes
from tools.chaos.checker.patches import judge_patch
from tools.chaos.checker.record import Author, Record
from tools.chaos.checker.rest import not_at_rest
from tools.chaos.checker.writes import Life


def judge(record: Record, lives: Mapping[str, Life]) -> Findings:
    """The whole run so far. No later write can mend one of these violations."""
    found = Findings(list(record.violations))
    for life in lives.values():
        for write in life.writes:
            if write.author in (Author.SERVICE, Author.COMMAND):
                judge_rejections(write, found)
            if write.author is Author.SERVICE:
                judge_patch(write, record, found)
                judge_gates(write, record, found)
                judge_way_back(write, record, found)
    judge_history(record, lives, found)
    return found


def owed(record: Record, lives: Mapping[str, Life]) -> Findings:
    """What must still happen before the last round is over."""
    images, outcomes = not_at_rest(record, lives), missing_outcomes(record, lives)
    return Findings(images.violations + outcomes.violations, images.counts + outcomes.counts)
