"""A moment as people type it: a date, a time of day or both, with or without a zone."""

import re
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo

from tagwake.errors import BadInput, quoted
from tagwake.model.durations import parse_duration
from tagwake.rules.gates.window_syntax import parse_zone

_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_DAYS_AHEAD = {"yesterday": -1, "today": 0, "tomorrow": 1}
_DATE = rf"(?P<year>\d{{4}})[-/](?P<month>\d\d?)[-/](?P<day>\d\d?)|(?P<word>{'|'.join(_DAYS_AHEAD)})"
_WEEKDAY = re.compile(rf"(?:last )?({'|'.join(f'{day}|{day[:3]}' for day in _WEEKDAYS)})\b,?", re.IGNORECASE)
_AGO = re.compile(r"-?([\d.]+ ?[a-z][a-z\d. ]*?)(?: ago)?", re.ASCII | re.IGNORECASE)
_TIME = (
    r"(?P<hour>\d\d?)(?=:| ?[ap]m\b)"
    r"(?::(?P<minute>\d\d)(?::(?P<second>\d\d)(?:\.(?P<part>\d+))?)?)? ?(?P<half>[ap]m\b)?"
)
_MOMENT = re.compile(rf"(?:{_DATE})?(?:[T ]?{_TIME})? ?(?P<zone>[a-z+-].*)?", re.ASCII | re.IGNORECASE)
_OFFSET = re.compile(r"(?:UTC|GMT)?([+-])(\d\d?)(?::?([0-5]\d))?", re.ASCII | re.IGNORECASE)
_EXAMPLES = '2030-01-07, "2030-01-07 09:00", "tomorrow 9:00 Europe/Berlin" or 2030-01-07T09:00:00Z'
_PAST_EXAMPLES = '7d, 90m, yesterday, "tuesday 14:00", "2026-01-07 09:00 Europe/Berlin" or 2026-01-07T09:00:00Z'
_UNCLEAR = (
    (r"^-?\d+(\.\d+)?$", "has no unit; write a duration such as 7d or 12h, or a date such as 2026-01-07"),
    (r"^\d\d?[-/.]\d\d?[-/.]\d", "may have its day or its month first; start with the year, as in 2026-01-07"),
    (
        r"(?i)(^|[\d ,-])(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\b",
        "names its month; write the date in digits, as in 2026-01-07",
    ),
)


def parse_time(text: str, now: datetime) -> tuple[datetime, str]:
    """Parse a moment, and return it with how it was read, in words.

    Without a zone it is this machine's, and a date alone is the start of that day.
    """
    # When the clocks go back, an hour comes twice, and the later one ends nothing early.
    moment, reading = max(_readings(text, now, _EXAMPLES))
    return moment.replace(microsecond=0), reading


def parse_past_time(text: str, now: datetime) -> tuple[datetime, str]:
    """Parse a past moment as `parse_time` does. It may also be a duration ago, or the last such weekday."""
    plain = " ".join(text.split())
    for pattern, cause in _UNCLEAR:
        if re.search(pattern, plain):
            raise BadInput(f"{quoted(text)} {cause}")
    if plain.lower() == "now":
        return now, f"{now.astimezone(UTC):%a %F %T} UTC"
    if (ago := _AGO.fullmatch(plain)) and not re.match(r"\d+ ?[ap]m\b", plain, re.IGNORECASE):
        moment = now - parse_duration(ago[1])
        return moment, f"{moment.astimezone(UTC):%a %F %T} UTC"
    (moment, reading), *others = _readings(_with_date(plain, now), now, _PAST_EXAMPLES)
    if others:
        raise BadInput(f"{quoted(text)} comes twice or never, as the clocks change then; add an offset such as +01:00")
    if moment > now:
        raise BadInput(f"{quoted(text)} has not come yet: it is {reading}")
    return moment, reading


def _with_date(text: str, now: datetime) -> str:
    """Replace a leading weekday with the date of the last such day before today. Before a date, just drop it."""
    if not (weekday := _WEEKDAY.match(text)):
        return text
    rest = text[weekday.end() :].strip()
    found = _MOMENT.fullmatch(rest)
    if found and found["year"]:
        return rest
    if not found or found["word"]:
        return text
    try:
        today = now.astimezone(_zone(found["zone"]) if found["zone"] else None).date()
    except ValueError:
        today = now.date()  # the zone is refused when the whole is read
    wanted = [day[:3] for day in _WEEKDAYS].index(weekday[1][:3].lower())
    return f"{today - timedelta(days=(today.weekday() - wanted) % 7 or 7)} {rest}"


def _readings(text: str, now: datetime, examples: str) -> list[tuple[datetime, str]]:
    """Return the moments that a text can mean, each in words too. There are two where the clocks change."""
    found = _MOMENT.fullmatch(" ".join(text.split()))
    if not found or not (found["year"] or found["word"] or found["hour"]):
        raise BadInput(f"{quoted(text)} is not a time such as {examples}")
    try:
        zone = _zone(found["zone"]) if found["zone"] else None
        wall = datetime.combine(_day(found, now.astimezone(zone).date()), _time_of_day(found), zone)
        moments = {wall.replace(fold=fold).astimezone(UTC) for fold in (0, 1)}
        return [(moment, _in_words(moment, zone)) for moment in moments]
    except BadInput:
        raise
    except (ValueError, OverflowError) as error:
        raise BadInput(f"{quoted(text)} is not a time: {error}") from None


def _in_words(moment: datetime, zone: tzinfo | None) -> str:
    shown = moment.astimezone(zone)
    name = str(zone) if zone else f"{shown:%Z} ({shown:%z}), this machine's time zone"
    return f"{shown:%a %F %T} {name}"


def _day(found: re.Match[str], today: date) -> date:
    if found["year"]:
        return date(int(found["year"]), int(found["month"]), int(found["day"]))
    return today + timedelta(days=_DAYS_AHEAD[(found["word"] or "today").lower()])


def _time_of_day(found: re.Match[str]) -> time:
    hour, minute, second = (int(found[part] or 0) for part in ("hour", "minute", "second"))
    if half := found["half"]:
        if not 1 <= hour <= 12:
            raise ValueError(f"with {half}, the hour must be in 1..12")
        hour = hour % 12 + (12 if half.lower() == "pm" else 0)
    return time(hour, minute, second, int((found["part"] or "")[:6].ljust(6, "0")))


def _zone(text: str) -> tzinfo:
    if offset := _OFFSET.fullmatch(text):
        span = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        if span >= timedelta(days=1):
            raise ValueError("its offset is a day or more")
        return timezone(-span if offset[1] == "-" else span)
    return parse_zone(text)
