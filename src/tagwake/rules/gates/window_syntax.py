"""Windows as people write them: `Mon-Thu 09:00-16:00 Europe/Berlin`, `weekdays 9am-5pm`, `Fri 18:00-Mon 06:00`."""

import re
import zoneinfo
from collections.abc import Sequence
from datetime import UTC, timedelta, tzinfo
from functools import cache
from typing import NamedTuple

from tagwake.errors import BadInput, quoted
from tagwake.model.windows import Window

_EXAMPLE = "Mon-Thu 09:00-16:00 Europe/Berlin"
_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_SPANS = {"daily": "mon-sun", "everyday": "mon-sun", "weekdays": "mon-fri", "weekend": "sat-sun", "weekends": "sat-sun"}
_DASH = re.compile(r" *- *| +to +", re.IGNORECASE)
_TIME = r"([0-9]{1,2})(?:[:.]([0-9]{2}))? ?([ap]m)?"
_HOURS = re.compile(rf"(?<![\w:.+/-]){_TIME}(?:{_DASH.pattern}){_TIME}(?![\w:.])", re.IGNORECASE | re.ASCII)
_ACROSS_DAYS = re.compile(rf"([a-z]+) {_TIME}(?:{_DASH.pattern})([a-z]+) {_TIME}(?![\w:.])", re.IGNORECASE | re.ASCII)
_DAY = timedelta(days=1)
# These ignore summer time, which those who write them rarely mean.
_MISLEADING_ZONES = {"EST": "America/New_York", "MST": "America/Denver"}

# For the schema: the plain spellings. Only the parser knows which zones exist.
_PLAIN_DAY, _PLAIN_TIME = "(Mon|Tue|Wed|Thu|Fri|Sat|Sun)", "([01][0-9]|2[0-3]):[0-5][0-9]"
_PLAIN_DAYS, _PLAIN_HOURS = f"{_PLAIN_DAY}(-{_PLAIN_DAY})?", f"{_PLAIN_TIME}-({_PLAIN_TIME}|24:00)"
PLAIN_ZONE = "( (UTC|[A-Za-z]+(/[A-Za-z0-9_+-]+)+))?"
PLAIN_WINDOW = (
    f"({_PLAIN_DAYS}(, ?{_PLAIN_DAYS})*( {_PLAIN_HOURS})?|{_PLAIN_HOURS}"
    f"|{_PLAIN_DAY} {_PLAIN_TIME}-{_PLAIN_DAY} ({_PLAIN_TIME}|24:00)){PLAIN_ZONE}"
)


class _Parts(NamedTuple):
    text: str
    days: frozenset[int] | None
    hours: tuple[timedelta, timedelta] | None
    zone: tzinfo | None


def parse_windows(texts: Sequence[str]) -> tuple[Window, ...]:
    parts = [_parts(" ".join(text.split())) for text in texts]
    # In [Mon,Wed 09:00-16:00] YAML ends the first window at the comma, and all of Monday was not meant.
    for what, given in (("days", [each.days for each in parts]), ("hours", [each.hours for each in parts])):
        if None in given and any(given):
            raise BadInput(
                f"{quoted(parts[given.index(None)].text)} has no {what}, and another window has; "
                "give each its days and hours, and put one that holds a comma in quotes"
            )
    # One without a zone could be in UTC or in its neighbour's zone, unless those are the same.
    if any(each.zone not in (None, UTC) for each in parts):
        if unzoned := next((each for each in parts if each.zone is None), None):
            raise BadInput(f"{quoted(unzoned.text)} has no zone, and another window has; give each its zone")
    return tuple(
        Window(each.text, each.days or frozenset(range(7)), *(each.hours or (timedelta(), _DAY)), each.zone or UTC)
        for each in parts
    )


def _parts(text: str) -> _Parts:
    hours: tuple[timedelta, timedelta] | None
    if found := _ACROSS_DAYS.match(text):
        days, hours, zone = _DAYS[_day(found[1].lower())], _across_days(found), text[found.end() :].strip(" ,()")
    elif found := _HOURS.search(text):
        days, hours, zone = text[: found.start()], _hours(found), text[found.end() :].strip(" ,()")
    else:
        days, _, zone = text.rpartition(" ")
        if zone.lower() not in _zones() and "/" not in zone:
            days, zone = text, ""
        if not days.strip(" ,") or any(map(str.isdigit, days)):
            raise BadInput(f"{quoted(text)} is not a window, such as {_EXAMPLE} or Fri 18:00-Mon 06:00")
        hours = None
    return _Parts(text, _days(days), hours, parse_zone(zone) if zone else None)


def _days(text: str) -> frozenset[int] | None:
    days: set[int] = set()
    for word in re.findall(r"[^ ,]+", _DASH.sub("-", text.lower().replace("every day", "daily"))):
        first, dash, last = _SPANS.get(word, word).partition("-")
        start = _day(first)
        length = (_day(last) - start) % 7 if dash else 0
        days.update((start + count) % 7 for count in range(length + 1))
    return frozenset(days) or None


def _day(word: str) -> int:
    for number, name in enumerate(_DAYS):
        if len(word) >= 2 and f"{name}s".startswith(word):
            return number
    raise BadInput(f"{quoted(word)} is not a day; write a window as {_EXAMPLE}")


def _hours(found: re.Match[str]) -> tuple[timedelta, timedelta]:
    start, end = _time(*found.group(1, 2, 3)), _time(*found.group(4, 5, 6))
    if start is None or end is None or start == _DAY:
        raise BadInput(f"{quoted(found[0])} is not a range of times from 00:00 to 24:00")
    if start == end:
        raise BadInput(f"{quoted(found[0])} ends when it starts; a whole day is 00:00-24:00")
    is_half_said = bool(found[3]) != bool(found[6])
    could_be_afternoon = not found[6] and len(found[4]) == 1 and timedelta() < end < start <= _DAY / 2
    if is_half_said or could_be_afternoon:
        raise BadInput(f"{quoted(found[0])} could be read in two ways; use the 24-hour clock, as in 09:00-17:00")
    return start, end if end > start else end + _DAY


def _across_days(found: re.Match[str]) -> tuple[timedelta, timedelta]:
    """Return the start and the end of `Fri 18:00-Mon 06:00`, each counted from the first day's midnight."""
    first, last = found.group(2, 3, 4), found.group(6, 7, 8)
    start, end = _time(*first), _time(*last)
    if start is None or end is None or start == _DAY:
        raise BadInput(f"{quoted(found[0])} has a time that is not from 00:00 to 24:00")
    if bool(first[2]) != bool(last[2]) or any(len(hour) == 1 and not half for hour, _, half in (first, last)):
        raise BadInput(
            f"{quoted(found[0])} could be read in two ways; use the 24-hour clock, as in Fri 18:00-Mon 06:00"
        )
    end += _DAY * ((_day(found[5].lower()) - _day(found[1].lower())) % 7)
    if start == end:
        raise BadInput(f"{quoted(found[0])} ends when it starts; to be always open, have no windows")
    return start, end if end > start else end + 7 * _DAY


def _time(hour: str, minute: str | None, half: str | None) -> timedelta | None:
    hours, minutes = int(hour), int(minute or 0)
    if half:
        if not 1 <= hours <= 12:
            return None
        hours = hours % 12 + (12 if half.lower() == "pm" else 0)
    time = timedelta(hours=hours, minutes=minutes)
    return time if minutes < 60 and time <= _DAY else None


def parse_zone(text: str) -> tzinfo:
    if text.lower() in ("utc", "z"):
        return UTC
    if (name := _zones().get(text.lower().replace(" ", "_"))) is None:
        raise BadInput(f"{quoted(text)} is not a time zone, such as Europe/Berlin or UTC")
    if name in _MISLEADING_ZONES:
        raise BadInput(f"{name} has no summer time; name a place, such as {_MISLEADING_ZONES[name]}")
    return zoneinfo.ZoneInfo(name)


@cache
def _zones() -> dict[str, str]:
    # localtime would differ from one machine to the next.
    return {name.lower(): name for name in zoneinfo.available_timezones() - {"localtime"}}
