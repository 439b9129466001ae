"""`approval: required`: a person has named this digest."""

from tagwake.errors import BadInput, quoted
from tagwake.model.labels import Verdict
from tagwake.rules.gates import Offer, approvals
from tagwake.rules.gates.keys import Key, folded
from tagwake.rules.reasons import GateReason, Hold


class Reasons(GateReason):
    """Why this gate holds a release."""

    NOT_APPROVED = "it needs approval; run: {approve}"


_YES, _NO = ("required", "true", "yes", "on", "manual"), ("none", "false", "no", "off", "notrequired")


def _parse(text: str) -> bool:
    if folded(text) not in (*_YES, *_NO):
        raise BadInput(f"{quoted(text)} is not required or none")
    return folded(text) in _YES


KEY = Key(
    "approval", _parse, False, "A release waits for tagwake approve.", {"enum": ["required", "none", True, False]}
)


def check(offer: Offer) -> Hold | None:
    if offer.verdict in (Verdict.APPROVED, Verdict.APPROVED_NOW) or approvals.KEY.of(offer.rules):  # that asks for more
        return None
    return Hold(Reasons.NOT_APPROVED.format(approve=offer.approve_command))
