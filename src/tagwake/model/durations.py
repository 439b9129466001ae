"""Durations as people write them: 30s, 1h30m, 2d."""

import re
from datetime import timedelta

from tagwake.errors import BadInput, quoted

LONGEST = timedelta(days=3650)
_SECONDS = {"w": 604_800, "d": 86_400, "h": 3600, "m": 60, "s": 1}
_PART = r" *([0-9]{1,9}(?:\.[0-9]{1,9})?) *(weeks?|w|days?|d|hours?|hrs?|h|minutes?|mins?|m|seconds?|secs?|s)"


def parse_duration(text: str) -> timedelta:
    """Parse a duration. Units may have any case, but for a lone M, which elsewhere means months."""
    if re.search(r"[0-9] *M(?![A-Za-z])", text):
        raise BadInput(f"{quoted(text)} could be minutes or months; write m for minutes, or d for days")
    plain = text.strip().lower()
    if plain == "0":
        return timedelta()
    if not re.fullmatch(f"(?:{_PART}){{1,5}}", plain):
        raise BadInput(f"{quoted(text)} is not a duration with a unit, such as 30s, 10m, 1h30m or 2d")
    seconds = sum(float(number) * _SECONDS[unit[0]] for number, unit in re.findall(_PART, plain))
    if seconds > LONGEST.total_seconds():
        raise BadInput(f"{quoted(text)} is longer than {format_duration(LONGEST)}")
    return timedelta(seconds=seconds)


def format_duration(duration: timedelta) -> str:
    rest, text = round(duration.total_seconds()), ""
    for unit in "dhms":
        count, rest = divmod(rest, _SECONDS[unit])
        text += f"{count}{unit}" if count else ""
    return text or "0s"
