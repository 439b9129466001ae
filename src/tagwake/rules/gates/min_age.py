"""`minAge`: a push that is taken back within that time never rolls."""

from datetime import datetime, timedelta

from tagwake.model.durations import format_duration
from tagwake.model.entry import Entry
from tagwake.model.labels import fingerprint_of
from tagwake.rules.gates import Offer
from tagwake.rules.reasons import Hold, Reason, time_in_words

REASONS = (Reason.TOO_YOUNG, Reason.PUSHED_TOO_FAST, Reason.LOST_ITS_TAG, Reason.AGE_UNKNOWN)


def in_force(entry: Entry, now: datetime) -> bool:
    return bool(entry.rules_or_default.min_age)


def check(offer: Offer) -> Hold | None:
    least, move = offer.rules.min_age, offer.move
    if not least:
        return None
    age = format_duration(least)
    if move is None:
        return Hold(Reason.AGE_UNKNOWN.format(age=age, cause=offer.facts.absence))
    old_enough_at = move.first_seen + least
    if move.lost_at and move.lost_at < old_enough_at:
        return Hold(Reason.LOST_ITS_TAG.format(age=age))
    if offer.now >= old_enough_at:
        return None
    reason = Reason.PUSHED_TOO_FAST if _follows_a_short_one(offer, least) else Reason.TOO_YOUNG
    return Hold(reason.format(age=age, until=time_in_words(old_enough_at)), old_enough_at)


def _follows_a_short_one(offer: Offer, least: timedelta) -> bool:
    running = set(map(fingerprint_of, offer.entry.observed.images.values()))
    before = offer.facts.moves(offer.release.source)[-2:-1]
    return any(
        m.lost_at and m.lost_at - m.first_seen < least and fingerprint_of(m.image) not in running for m in before
    )
