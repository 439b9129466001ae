import pytest

from tests.support import D2, at
from tests.unit.rules.gated_story import HOUR, on_d1


@pytest.mark.parametrize(
    ("rules", "hours"),
    [
        ("minAge: 1h\nwindows: 09:00-16:00", 9),
        ("minAge: 20h\nwindows: 09:00-16:00", 24 + 9),
        ("minAge: 2h\nwindows: 00:00-01:00", 24),
    ],
)
def test_a_release_is_held_until_a_window_is_open_and_the_other_gates_are_too(rules, hours):
    story = on_d1(rules).push(D2)
    assert story.decision.gated.rolls_at == at(hours * HOUR)
