"""Windows, one a line: each is read again from its own text, and opens when it says that it will."""

import random
import re
from datetime import UTC, datetime, timedelta, tzinfo

from tagwake.model.windows import Window
from tagwake.rules.gates.window_syntax import parse_windows
from tools.fuzz.cases import strings_in
from tools.fuzz.messages import accepted, check_message

_MINUTE, _DAY = timedelta(minutes=1), timedelta(days=1)
_MOST = 32  # as many as rollout rules may have


def seeds() -> list[str]:
    texts = strings_in("model/test_windows.py", "annotations/test_gate_rules.py")
    zones = [f"Sat,Sun 23:30-02:30 {text}" for text in texts if re.fullmatch(r"[A-Z]\w+/\w+", text)]
    return [text.removeprefix("windows: ") for text in texts] + zones


def check(text: str) -> bool:
    windows = accepted(parse_windows, text.split("\n")[:_MOST])
    if windows is None:
        return False
    chance = random.Random(ascii(text))  # so that an input always meets the same moments
    for window in windows:
        check_message(window.text[:1000])  # a gate's reason shows it
        assert parse_windows([window.text]) == (window,)
        assert window.days
        assert window.days <= set(range(7))
        assert timedelta() <= window.start < _DAY
        assert window.start < window.end <= window.start + 7 * _DAY
        _check_opening(window, _awkward_moment(window.zone, chance), chance)
    return True


def _check_opening(window: Window, now: datetime, chance: random.Random) -> None:
    opening = window.next_opening(now)
    assert opening > now, now
    assert window.is_open(opening), now
    if not window.is_open(now):
        wait = opening - now
        earlier = [opening - min(wait, _MINUTE), *(now + wait * chance.random() for _ in range(8))]
        assert not any(map(window.is_open, earlier)), now


def _awkward_moment(zone: tzinfo, chance: random.Random) -> datetime:
    """Within two days of a change of the clocks, if the year has one."""
    new_year = datetime(chance.randint(2000, 2040), 1, 1, tzinfo=UTC)
    days = [new_year + _DAY * count for count in range(365)]
    changes = [day for day in days if day.astimezone(zone).utcoffset() != (day + _DAY).astimezone(zone).utcoffset()]
    return chance.choice(changes or days) + _DAY * chance.uniform(-1, 2)
