"""A release waits while the one before it ends its soak, where the indexer says that its verdict is needed."""

from datetime import datetime

from tagwake.model.entry import Entry
from tagwake.rules.gates import Offer
from tagwake.rules.reasons import Hold, Reason, time_in_words

REASONS = (Reason.STILL_SOAKING,)


def in_force(entry: Entry, now: datetime) -> bool:
    return False  # no rule asks for it, and it opens by itself within one soak


def check(offer: Offer) -> Hold | None:
    entry, until = offer.entry, offer.entry.soak_holds_until
    if until is None or offer.now >= until or any(map(entry.is_rejected, entry.observed.images.values())):
        return None
    return Hold(Reason.STILL_SOAKING.format(until=time_in_words(until)), until)
