"""`except`: days on which no release goes, such as `2027-12-23..2028-01-02`."""

import re
from datetime import UTC, date, datetime, time, timedelta, tzinfo

from tagwake.errors import BadInput, quoted
from tagwake.model.base import Value
from tagwake.rules.gates import Offer, window
from tagwake.rules.gates.keys import ListKey, items, one_or_a_list
from tagwake.rules.gates.window_syntax import PLAIN_ZONE, parse_zone
from tagwake.rules.reasons import GateReason, Hold, time_in_words

_DATE = "2[0-9]{3}-[0-9]{2}-[0-9]{2}"
_DAYS = re.compile(rf"({_DATE})(?:(?: ?(?:\.\.\.?|-|/) ?| to )({_DATE}))?(?: \(?([A-Za-z][\w/+ -]*)\)?)?", re.ASCII)


class Reasons(GateReason):
    """Why this gate holds a release."""

    EXCEPTED = "nothing rolls on {days}, and so not before {until}"


class Days(Value):
    """Whole days, the last one included."""

    text: str
    first: date
    last: date
    zone: tzinfo | None


def _days(text: str) -> Days:
    if not (found := _DAYS.fullmatch(text)):
        raise BadInput(f"{quoted(text)} is not a day or a range of days, such as 2027-12-23..2028-01-02; none is []")
    try:
        first, last = date.fromisoformat(found[1]), date.fromisoformat(found[2] or found[1])
    except ValueError:
        raise BadInput(f"{quoted(text)} has a day that does not exist; write YEAR-MONTH-DAY") from None
    if last < first:
        raise BadInput(f"{quoted(text)} ends before it starts; check the years")
    return Days(text, first, last, parse_zone(found[3]) if found[3] else None)


def _parse(texts: list[str]) -> tuple[Days, ...]:
    days = tuple(map(_days, items([" ".join(each.split()) for text in texts for each in text.split(",")])))
    if any(each.zone for each in days) and (unzoned := next((each for each in days if not each.zone), None)):
        raise BadInput(f"{quoted(unzoned.text)} has no zone, and other days have; give each its zone")
    return days


KEY: ListKey[tuple[Days, ...]] = ListKey(
    "except",
    _parse,
    (),
    "No release goes on these days, such as 2027-12-23..2028-01-02. By default they are in the zone of the windows.",
    one_or_a_list(rf"{_DATE}(\.\.{_DATE})?{PLAIN_ZONE}"),
)


def check(offer: Offer) -> Hold | None:
    """Hold until the days end. Those without a zone are in each zone that a window has, or else in UTC."""
    until, texts = offer.now, []
    while last := _last_to_end(offer, until):
        until = last[0]
        texts.append(last[1])
    if not texts:
        return None
    return Hold(Reasons.EXCEPTED.format(days=" and ".join(dict.fromkeys(texts)), until=time_in_words(until)), until)


def _last_to_end(offer: Offer, at: datetime) -> tuple[datetime, str] | None:
    """Return the end and the text of the days that hold longest, of those that hold at that time."""
    zones = {each.zone for each in window.KEY.of(offer.rules)} or {UTC}
    ends = [
        (datetime.combine(days.last + timedelta(days=1), time(), zone).astimezone(UTC), days.text)
        for days in KEY.of(offer.rules)
        for zone in ([days.zone] if days.zone else zones)
        if days.first <= at.astimezone(zone).date() <= days.last
    ]
    return max((each for each in ends if each[0] > at), default=None)
