"""`signedBy`: the indexer has found a cosign signature of this digest, by that key."""

from datetime import datetime

from tagwake.model.entry import Entry
from tagwake.rules.gates import Offer
from tagwake.rules.reasons import Hold, Reason

REASONS = (Reason.NOT_SIGNED, Reason.SIGNATURE_UNKNOWN, Reason.SIGNATURE_UNCHECKED, Reason.NO_SUCH_KEY)


def in_force(entry: Entry, now: datetime) -> bool:
    return bool(entry.rules_or_default.signed_by)


def check(offer: Offer) -> Hold | None:
    if (key := offer.rules.signed_by) is None:
        return None
    found = offer.facts.signature(offer.release.source, offer.release.digest)
    if found is None:
        return Hold(Reason.SIGNATURE_UNKNOWN.format(key=key, cause=offer.facts.absence))
    if key in found.signed_by:
        return None
    if key not in found.keys:
        return Hold(Reason.NO_SUCH_KEY.format(key=key))
    if found.problem:
        return Hold(Reason.SIGNATURE_UNCHECKED.format(key=key, problem=found.problem))
    return Hold(Reason.NOT_SIGNED.format(key=key))
