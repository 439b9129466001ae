"""`tagwake freeze`: no release goes in a Namespace."""

from datetime import datetime

from tagwake.model.entry import Entry
from tagwake.rules.gates import Offer
from tagwake.rules.reasons import GateReason, Hold, time_in_words


class Reasons(GateReason):
    """Why this gate holds a release."""

    FROZEN = "the namespace is frozen{details}; to lift that, run: tagwake unfreeze -n {namespace}"


def in_force(entry: Entry, now: datetime) -> bool:
    return entry.asked.freeze is not None and entry.asked.freeze.holds_at(now)


def check(offer: Offer) -> Hold | None:
    freeze = offer.entry.asked.freeze
    if freeze is None or not freeze.holds_at(offer.now):
        return None
    details = f" until {time_in_words(freeze.until)}" if freeze.until else ""
    details += f" ({freeze.reason})" if freeze.reason else ""
    return Hold(Reasons.FROZEN.format(details=details, namespace=offer.entry.workload.namespace), freeze.until)
