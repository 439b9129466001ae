"""`approval: required`: a person has named this digest."""

from datetime import datetime

from tagwake.model.entry import Entry
from tagwake.model.labels import Verdict
from tagwake.rules.gates import Offer
from tagwake.rules.reasons import Hold, Reason

REASONS = (Reason.NOT_APPROVED,)


def in_force(entry: Entry, now: datetime) -> bool:
    return entry.rules_or_default.needs_approval


def check(offer: Offer) -> Hold | None:
    if not offer.rules.needs_approval or offer.verdict in (Verdict.APPROVED, Verdict.APPROVED_NOW):
        return None
    # In full, so that it approves what the reader saw, whatever has been pushed since.
    return Hold(Reason.NOT_APPROVED.format(approve=f"{offer.entry.workload.command('approve')} {offer.release.digest}"))
