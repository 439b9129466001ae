"""A release waits while the one before it ends its soak, where the indexer says that its verdict is needed."""

from tagwake.rules.gates import Offer
from tagwake.rules.reasons import Hold, Reason, time_in_words


def soak(offer: Offer) -> Hold | None:
    entry, until = offer.entry, offer.entry.soak_holds_until
    if until is None or offer.now >= until or any(map(entry.is_rejected, entry.observed.images.values())):
        return None
    return Hold(Reason.STILL_SOAKING.told(until=time_in_words(until)), until)
