"""`except`. A story starts at midnight UTC on Wednesday 2025-01-01."""

import pytest

from tagwake.annotations.rollout import parse_rollout
from tests.support import D1, D2, at
from tests.unit.rules.gated_story import HOUR, on_d1

DAY = 24 * HOUR


@pytest.mark.parametrize(
    ("rules", "rolls_at"),
    [
        ("except: 2025-01-01", DAY),
        ("except: [2024-12-23..2025-01-02]", 2 * DAY),
        ("except: 2024-12-23 to 2025-01-02, 2025-01-03", 3 * DAY),
        ("except:\n- 2024-12-23 - 2025-01-01\n- 2025-01-03", DAY),
        ("except: 2025-01-01 Asia/Tokyo", 15 * HOUR),
        ("except: 2024-12-31 (America/New_York)", 5 * HOUR),
        ("except: 2025-01-01\nwindows: daily Europe/Berlin", 23 * HOUR),
        ("except: 2025-01-01\nwindows: [daily Europe/Berlin, daily America/New_York]", 29 * HOUR),
        ("except: 2025-01-01..2025-01-02\nwindows: Mon-Thu 09:00-16:00", 5 * DAY + 9 * HOUR),
    ],
)
def test_nothing_rolls_until_the_days_are_over(rules, rolls_at):
    story = on_d1(rules).push(D2)
    assert (story.runs, story.decision.gated.rolls_at) == (D1, at(rolls_at))
    assert story.waits(rolls_at - story.now - 1).runs == D1
    assert story.waits(1).runs == D2


def test_days_that_follow_each_other_are_told_as_one_hold():
    message = on_d1("except: [2025-01-02, 2025-01-01]").push(D2).decision.message
    assert "on 2025-01-01 and 2025-01-02, and so not before 2025-01-03T00:00:00Z" in message


@pytest.mark.parametrize("rules", ["except: 2024-12-31", "except: 2025-01-02..2025-01-09", "except: []"])
def test_other_days_hold_nothing(rules):
    assert on_d1(rules).push(D2).runs == D2


def test_a_namespaces_days_hold_its_workloads_but_not_a_hot_fix():
    story = on_d1("soak: 0").in_namespace(rollout="except: 2025-01-01").push(D2)
    assert story.runs == D1
    assert story.rule(D2, "approved-now").runs == D2


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("12-25", "is not a day"),
        ("01/02/2028", "is not a day"),
        ("2027-12-23..01-02", "is not a day"),
        ("2027-12-24 12:00", "is not a day"),
        ("2027-02-30", "does not exist"),
        ("2027-12-23..2027-01-02", "ends before it starts"),
        ("2027-12-23\u20132028-01-02", "typographic dash"),
        ("2027-12-25 Christmas", "is not a time zone"),
        ("[2027-12-25, 2027-12-26 Europe/Berlin]", "give each its zone"),
    ],
)
def test_what_is_unclear_holds_and_says_why(text, cause):
    assert cause in parse_rollout(f"except: {text}").problem
