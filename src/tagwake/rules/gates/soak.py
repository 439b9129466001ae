"""A release waits while the one before it ends its soak, where the indexer says that its verdict is needed."""

from tagwake.rules.gates import Offer
from tagwake.rules.reasons import GateReason, Hold, time_in_words


class Reasons(GateReason):
    """Why this gate holds a release."""

    STILL_SOAKING = "the running release must first end its soak, which it does by {until}"


def check(offer: Offer) -> Hold | None:
    entry, until = offer.entry, offer.entry.soak_holds_until
    if until is None or offer.now >= until or any(map(entry.is_rejected, entry.observed.images.values())):
        return None
    return Hold(Reasons.STILL_SOAKING.format(until=time_in_words(until)), until)
