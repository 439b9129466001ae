"""What people are told of a held release. Commands and Events both take it from here, so they cannot disagree."""

from collections.abc import Iterable

from tagwake.model.entry import Entry
from tagwake.model.reference import digest_of
from tagwake.rules.decisions import Decision
from tagwake.rules.gates.table import GATE_NAMES, SKIPPED_BY_NOW, GateName, gate_of
from tagwake.rules.reasons import Hold, Outlook
from tagwake.rules.releases.container import releases_of


def waiting_image(decision: Decision) -> str | None:
    if decision.reason not in GATE_NAMES:
        return None
    return decision.gated.image if decision.gated else decision.newest


def holds_of(decision: Decision) -> tuple[Hold, ...]:
    """Return the hold of every gate that is closed. A rejection stands alone, since no other gate is asked then."""
    if decision.reason not in GATE_NAMES:
        return ()
    return decision.gated.holds if decision.gated else (Hold(decision.why),)


def lacks_a_fact(decision: Decision) -> bool:
    """Whether one of a decision's gates holds for want of a fact."""
    return any(hold.why.reason.outlook is Outlook.A_FACT for hold in holds_of(decision))


def way_through(entry: Entry, decision: Decision) -> str | None:
    """Return the `approve --now` that gets a release past the gates whose own reasons name no command."""
    gates, image = [gate_of(hold) for hold in holds_of(decision)], waiting_image(decision)
    if not (image and (skipped := [gate for gate in gates if gate in SKIPPED_BY_NOW])):
        return None
    verb = "approve it and skip" if GateName.APPROVAL in gates else "skip"
    whom, digest = entry.workload, digest_of(image)
    if entry.group and decision.gated and decision.gated.release:
        whom, digest = entry.group, decision.gated.release.digest
    return f"To {verb} {in_words(dict.fromkeys(skipped))}, run: {whom.command('approve')} {digest} --now"


def runs_unprotected(entry: Entry, decision: Decision) -> bool:
    """Whether its first pin is held, so that its bare tag pulls whatever was pushed last."""
    container, image = decision.trigger.container, waiting_image(decision)
    return bool(container and image and releases_of(entry, container).is_first_pin(image))


def in_words(gates: Iterable[GateName]) -> str:
    *others, last = gates
    return f"{', '.join(others)} and {last}" if others else last
