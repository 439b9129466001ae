"""`approvals: 2`: that many different people have each made an Approval. Also how any Approval becomes a verdict."""

from tagwake.errors import BadInput, quoted
from tagwake.model.approval import Approval
from tagwake.model.entry import Entry
from tagwake.model.labels import AFTERWARDS, Ruling, Verdict, verdict_on, verdict_text
from tagwake.model.names import VERDICT_LABELS
from tagwake.rules.gates import Offer
from tagwake.rules.gates.keys import Key
from tagwake.rules.reasons import GateReason, Hold

MOST_PEOPLE = 9


class Reasons(GateReason):
    """Why this gate holds a release."""

    TOO_FEW = "it needs {needed}, and has {had}; run: {approve}"


def _parse(text: str) -> int:
    if text.lower() == "none":
        return 0
    if text not in map(str, range(MOST_PEOPLE + 1)):
        raise BadInput(
            f"{quoted(text)} is not a number of people up to {MOST_PEOPLE}; for anyone, write approval: required"
        )
    return int(text)


KEY = Key(
    "approvals",
    _parse,
    0,
    "A release waits for Approvals by this many different people.",
    {
        "anyOf": [
            {"type": "integer", "minimum": 0, "maximum": MOST_PEOPLE},
            {"type": "string", "pattern": "^([0-9]|none)$"},
        ]
    },
)


def check(offer: Offer) -> Hold | None:
    needed, people = KEY.of(offer.rules), people_for(offer.entry, offer.fingerprint)
    if len(people) >= needed:
        return None
    return Hold(
        Reasons.TOO_FEW.format(
            needed="a person's Approval" if needed == 1 else f"the Approvals of {needed} people",
            had=f"that of {' and '.join(people)}" if people else "none",
            approve=offer.approve_command,
        )
    )


def why_it_is_no_persons(approval: Approval) -> str | None:
    """Return why an Approval does not count under `approvals`, if it does not."""
    if not approval.is_verified:
        return "the policy that checks its name was not bound before it was made"
    # Whoever has `edit` can act as any ServiceAccount there, and so would be many people.
    return f"{approval.by} is no person" if approval.by.startswith("system:") else None


def rejection_of(entry: Entry, fingerprint: str) -> str | None:
    """Return the text of a digest's rejection, as an Approval's `lifts` has it."""
    return (
        entry.observed.labels[VERDICT_LABELS + fingerprint].removesuffix(AFTERWARDS)
        if entry.rejects(fingerprint)
        else None
    )


def is_outdated(approval: Approval, entry: Entry) -> bool:
    """Whether one of its digests has been rejected since it was made. In doubt, it has."""
    for fingerprint in approval.fingerprints:
        if (rejection := rejection_of(entry, fingerprint)) is None:
            continue
        if approval.lifts is None:  # it was written by hand, so only the two clocks can say
            rejected_at = Ruling(rejection.partition(".")[2], fingerprint, Verdict.REJECTED).moment
            is_later = rejected_at is not None and approval.created > rejected_at
        else:
            is_later = rejection in approval.lifts
        if approval.is_applied or not is_later:
            return True
    return False


def approvals_of(entry: Entry, fingerprint: str) -> list[Approval]:
    """Return the Approvals that count for a digest."""
    named = [each for each in entry.observed.approvals if fingerprint in each.fingerprints]
    needs_people = bool(named and KEY.of(entry.asked.rules))
    return [each for each in named if not (is_outdated(each, entry) or (needs_people and why_it_is_no_persons(each)))]


def people_for(entry: Entry, fingerprint: str) -> list[str]:
    return list(dict.fromkeys(each.by for each in approvals_of(entry, fingerprint)))


def verdicts_due(entry: Entry) -> dict[str, str]:
    """Return the verdicts that new Approvals call for and the labels lack, by fingerprint."""
    due = {}
    for fingerprint in {one for each in entry.observed.approvals if not each.is_applied for one in each.fingerprints}:
        approvals = approvals_of(entry, fingerprint)
        is_enough = len(people_for(entry, fingerprint)) >= KEY.of(entry.asked.rules)
        if all(each.is_applied for each in approvals) or not is_enough:
            continue
        # A `now` that has been applied lasts only as long as its verdict.
        has_skipped = verdict_on(entry.observed.labels, fingerprint) is Verdict.APPROVED_NOW
        skips_gates = any(each.skips_gates and (has_skipped or not each.is_applied) for each in approvals)
        verdict = Verdict.APPROVED_NOW if skips_gates else Verdict.APPROVED
        text = verdict_text(verdict, max(each.created for each in approvals))
        if entry.observed.labels.get(VERDICT_LABELS + fingerprint) != text:
            due[fingerprint] = text
    return due
