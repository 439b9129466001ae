"""Who approved a digest and why, and whether its release was a hot fix. History, Events and chat all say it so."""

from datetime import datetime

from tagwake.errors import quoted_prose
from tagwake.model.base import Value, replace
from tagwake.model.entry import Entry
from tagwake.model.labels import Verdict, fingerprint_of, verdict_on
from tagwake.model.outcome import Outcome
from tagwake.rules.gates import frozen
from tagwake.rules.gates.approvals import approvals_of

_MOST_SHOWN = 400  # characters of the reasons


class Approvers(Value):
    """Those whose Approvals stand behind a verdict."""

    names: tuple[str, ...]
    is_verified: bool
    reason: str
    skipping_gates: tuple[str, ...]  # those of them who gave --now

    def __str__(self) -> str:
        return " and ".join(self.names) + ("" if self.is_verified else " (the name is unchecked)")

    def credit(self, outcome: Outcome, cause: str) -> Outcome:
        """Return an outcome that has this cause, and their names and reasons."""
        cause, reason = with_reason(cause, self.reason), self.reason or None
        return replace(outcome, cause=cause, by=self.names, is_verified=self.is_verified, reason=reason)


def approvers_of(entry: Entry, fingerprint: str) -> Approvers | None:
    if not (approvals := approvals_of(entry, fingerprint)):
        return None
    names = tuple(dict.fromkeys(each.by for each in approvals))
    needs_names = len(names) > 1 and len({each.reason for each in approvals}) > 1
    reasons = (f"{each.by}: {each.reason}" if needs_names else each.reason for each in approvals if each.reason)
    return Approvers(
        names,
        all(each.is_verified for each in approvals),
        "; ".join(dict.fromkeys(reasons)),
        tuple(dict.fromkeys(each.by for each in approvals if each.skips_gates)),
    )


def how_it_passed(entry: Entry, image: str, now: datetime) -> str | None:
    """Return a clause on the approval that let a release through. None where there is nothing to add."""
    fingerprint = fingerprint_of(image)
    approvers, verdict = approvers_of(entry, fingerprint), verdict_on(entry.observed.labels, fingerprint)
    if verdict is Verdict.APPROVED_NOW:
        what = "a hot fix through the freeze" if frozen.in_force(entry, now) else "a hot fix"
        return f"{what}, which {approvers or 'someone'} approved{with_now(approvers)}"
    return f"{approvers} approved it" if approvers else None


def with_now(approvers: Approvers | None) -> str:
    """Return the end of "they approved it" for a hot fix. It says who gave --now, if not all did."""
    if approvers and 0 < len(approvers.skipping_gates) < len(approvers.names):
        return f", {' and '.join(approvers.skipping_gates)} with --now"
    return " with --now"


def with_reason(text: str, reason: str) -> str:
    return f"{text}: {quoted_prose(reason, _MOST_SHOWN)}" if reason else text
