"""A moment as people type it: a date, a time of day or both, with or without a zone."""

import re
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo

from tagwake.errors import BadInput, quoted
from tagwake.wire.windows import parse_zone

_DATE = r"(?P<year>\d{4})[-/](?P<month>\d\d?)[-/](?P<day>\d\d?)|(?P<word>today|tomorrow)"
_TIME = r"(?P<hour>\d\d?)(?=:| ?[ap]m\b)(?::(?P<minute>\d\d)(?::(?P<second>\d\d)(?:\.\d+)?)?)? ?(?P<half>[ap]m\b)?"
_MOMENT = re.compile(rf"(?:{_DATE})?(?:[T ]?{_TIME})? ?(?P<zone>[a-z+-].*)?", re.ASCII | re.IGNORECASE)
_OFFSET = re.compile(r"(?:UTC|GMT)?([+-])(\d\d?)(?::?([0-5]\d))?", re.ASCII | re.IGNORECASE)
_EXAMPLES = '2030-01-07, "2030-01-07 09:00", "tomorrow 9:00 Europe/Berlin" or 2030-01-07T09:00:00Z'


def parse_time(text: str, now: datetime) -> tuple[datetime, str]:
    """The moment, and in words how it was read. Without a zone it is this machine's, and a date alone is its start."""
    found = _MOMENT.fullmatch(" ".join(text.split()))
    if not found or not (found["year"] or found["word"] or found["hour"]):
        raise BadInput(f"{quoted(text)} is not a time such as {_EXAMPLES}")
    try:
        zone = _zone(found["zone"]) if found["zone"] else None
        wall = datetime.combine(_day(found, now.astimezone(zone).date()), _time_of_day(found), zone)
        # When the clocks go back, an hour comes twice, and the later one ends nothing early.
        moment = max(wall.replace(fold=fold).astimezone(UTC) for fold in (0, 1))
        shown = moment.astimezone(zone)
    except BadInput:
        raise
    except (ValueError, OverflowError) as error:
        raise BadInput(f"{quoted(text)} is not a time: {error}") from None
    name = str(zone) if zone else f"{shown:%Z} ({shown:%z}), this machine's time zone"
    return moment, f"{shown:%a %F %T} {name}"


def _day(found: re.Match[str], today: date) -> date:
    if found["year"]:
        return date(int(found["year"]), int(found["month"]), int(found["day"]))
    return today + timedelta(days=1) if (found["word"] or "").lower() == "tomorrow" else today


def _time_of_day(found: re.Match[str]) -> time:
    hour, minute, second = (int(found[part] or 0) for part in ("hour", "minute", "second"))
    if half := found["half"]:
        if not 1 <= hour <= 12:
            raise ValueError(f"with {half}, the hour must be in 1..12")
        hour = hour % 12 + (12 if half.lower() == "pm" else 0)
    return time(hour, minute, second)


def _zone(text: str) -> tzinfo:
    if offset := _OFFSET.fullmatch(text):
        span = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        if span >= timedelta(days=1):
            raise ValueError("its offset is a day or more")
        return timezone(-span if offset[1] == "-" else span)
    return parse_zone(text)
