"""`windows`: releases go only while somebody is there to watch."""

from datetime import datetime

from tagwake.model.entry import Entry
from tagwake.rules.gates import Offer
from tagwake.rules.reasons import Hold, Reason, time_in_words

REASONS = (Reason.OUTSIDE_WINDOWS,)


def in_force(entry: Entry, now: datetime) -> bool:
    return bool(entry.rules_or_default.windows)


def check(offer: Offer) -> Hold | None:
    windows = offer.rules.windows
    if not windows or any(each.is_open(offer.now) for each in windows):
        return None
    opens, text = min((each.next_opening(offer.now), each.text) for each in windows)
    return Hold(Reason.OUTSIDE_WINDOWS.format(window=text, until=time_in_words(opens)), opens)
