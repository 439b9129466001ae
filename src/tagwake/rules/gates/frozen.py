"""`tagwake freeze`: no release goes in a Namespace."""

from tagwake.rules.gates import Offer
from tagwake.rules.reasons import Hold, Reason, time_in_words


def frozen(offer: Offer) -> Hold | None:
    freeze = offer.entry.asked.freeze
    if freeze is None or not freeze.holds_at(offer.now):
        return None
    details = f" until {time_in_words(freeze.until)}" if freeze.until else ""
    details += f" ({freeze.reason})" if freeze.reason else ""
    return Hold(Reason.FROZEN.told(details=details, namespace=offer.entry.workload.namespace), freeze.until)
