"""Durations: one that is read is within its limits, survives being written, and is the sum of its parts."""

import re
from datetime import timedelta

from tagwake.model.durations import LONGEST, format_duration, parse_duration
from tools.fuzz.cases import strings_in
from tools.fuzz.messages import accepted


def seeds() -> list[str]:
    rules = strings_in("annotations/test_rollout.py", "annotations/test_gate_rules.py")
    return sorted({value for text in rules for value in re.findall(r"(?i)(?:soak|deadline|minAge): *(.+)", text)})


def check(text: str) -> bool:
    duration = accepted(parse_duration, text)
    if duration is None:
        return False
    assert timedelta() <= duration <= LONGEST
    assert parse_duration(f" {text.upper().replace('M', 'm')}\n") == duration  # M could be months

    written = format_duration(duration)
    assert abs(parse_duration(written) - duration) <= timedelta(seconds=0.5)
    assert format_duration(parse_duration(written)) == written

    parts = re.findall(r"[0-9.]+ *[a-z]+", text.lower())
    assert abs(sum(map(parse_duration, parts), timedelta()) - duration) < timedelta(milliseconds=1)
    return True
