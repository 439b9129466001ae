"""The outcomes that no change of a workload shows: a gate or Git holds an image back, or a freeze has run out."""

from collections.abc import Iterable
from datetime import datetime

from tagwake.model.base import replace
from tagwake.model.entry import Entry
from tagwake.model.outcome import Outcome, OutcomeType
from tagwake.rules.decisions import Decision
from tagwake.rules.gates import before
from tagwake.rules.gates.table import gate_of
from tagwake.rules.history.builder import OutcomeBuilder, add_freeze, mark
from tagwake.rules.reasons import Outlook, Reason
from tagwake.rules.releases.container import releases_of

_EARLIER_MARKS = 6  # so that a window which closes again each night is told once
_MARK_DIGITS = 10


def outcomes_of_holds(entry: Entry, decisions: Iterable[Decision], now: datetime) -> tuple[Entry, list[Outcome]]:
    """Return the entry with its cursor, and a `gated` outcome for each gate that has come to hold a release first."""
    builder = OutcomeBuilder(entry, entry.cursor, now, entry.cursor.since and entry.cursor.since.timestamp())
    if entry.cursor.since:
        add_freeze(builder)
    marks = []
    for decision in decisions:
        gated, container = decision.gated, decision.trigger.container
        if container and decision.reason is Reason.BAD_IMAGE_STAYS:
            id = mark(entry.workload.uid, container.label, entry.image(container), entry.revision, "stays")
            marks.append(id[:_MARK_DIGITS])
            if marks[-1] not in entry.cursor.holds:
                outcome = builder.outcome(id, OutcomeType.FAILED, decision.message)
                builder.add(replace(outcome, image=entry.image(container)))
        # A missing fact is about to come, and may open the gate.
        if gated is None or container is None or decision.reason.outlook is Outlook.A_FACT:
            continue
        gate = gate_of(gated.holds[0])
        # A Job's failure is one of the release, and each attempt's has its own words.
        has_failed = decision.reason is before.Reasons.JOB_FAILED
        parts = (gated.image, decision.message if has_failed else gate)
        id = mark(entry.workload.uid, container.label, releases_of(entry, container).fingerprint, *parts)
        marks.append(id[:_MARK_DIGITS])
        if marks[-1] not in entry.cursor.holds:
            holds = "; ".join(each.why.message for each in gated.holds)
            cause = (
                f"{gated.release.name} is held: {holds}"
                if gated.release and entry.rules_or_default.group
                else decision.message
            )
            outcome = builder.outcome(id, OutcomeType.FAILED if has_failed else OutcomeType.GATED, cause)
            builder.add(replace(outcome, image=gated.image, gate=gate, until=gated.rolls_at), gated.release)
    if builder.outcomes:
        earlier = [each for each in entry.cursor.holds if each not in marks]
        builder.cursor = replace(builder.cursor, holds=(*earlier[-_EARLIER_MARKS:], *marks))
    return builder.result()
