"""`minAge`: a push that is taken back within that time never rolls."""

from datetime import timedelta

from tagwake.model.durations import format_duration, parse_duration
from tagwake.model.labels import fingerprint_of
from tagwake.rules.gates import Offer
from tagwake.rules.gates.keys import DURATION_OR_ZERO, Key
from tagwake.rules.reasons import GateReason, Hold, Outlook, time_in_words


class Reasons(GateReason):
    """Why this gate holds a release."""

    TOO_YOUNG = "it must be {age} old, which it is at {until}"
    PUSHED_TOO_FAST = (
        "it must be {age} old, which it is at {until}, and pushes keep coming faster: the one before it never rolled"
    )
    LOST_ITS_TAG = "it lost its tag before it was {age} old", Outlook.HOPELESS
    AGE_UNKNOWN = "it must be {age} old, and its age is not known, as {cause}", Outlook.A_FACT


KEY = Key(
    "minAge",
    parse_duration,
    timedelta(),
    "A release waits until its tag has pointed at it for this long.",
    DURATION_OR_ZERO,
)


def check(offer: Offer) -> Hold | None:
    least, move = KEY.of(offer.rules), offer.move
    age = format_duration(least)
    if move is None:
        return Hold(Reasons.AGE_UNKNOWN.format(age=age, cause=offer.facts.absence))
    old_enough_at = move.first_seen + least
    if move.lost_at and move.lost_at < old_enough_at:
        return Hold(Reasons.LOST_ITS_TAG.format(age=age))
    if offer.now >= old_enough_at:
        return None
    reason = Reasons.PUSHED_TOO_FAST if _follows_a_short_one(offer, least) else Reasons.TOO_YOUNG
    return Hold(reason.format(age=age, until=time_in_words(old_enough_at)), old_enough_at)


def _follows_a_short_one(offer: Offer, least: timedelta) -> bool:
    running = set(map(fingerprint_of, offer.entry.observed.images.values()))
    before = offer.facts.moves(offer.release.source)[-2:-1]
    return any(
        m.lost_at and m.lost_at - m.first_seen < least and fingerprint_of(m.image) not in running for m in before
    )
