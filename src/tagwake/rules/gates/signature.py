"""`signedBy`: the indexer has found a cosign signature of this digest, by that key."""

import re

from tagwake.errors import BadInput, quoted
from tagwake.model.entry import Entry
from tagwake.model.facts import FactKey
from tagwake.rules.gates import Offer
from tagwake.rules.gates.keys import NO_NAMES, Key
from tagwake.rules.reasons import GateReason, Hold, Outlook


class Reasons(GateReason):
    """Why this gate holds a release."""

    NOT_SIGNED = "it has no cosign signature by the key {key}"
    SIGNATURE_UNKNOWN = "it is not known whether the key {key} has signed it, as {cause}", Outlook.A_FACT
    SIGNATURE_UNCHECKED = "it cannot be checked whether the key {key} has signed it: {problem}", Outlook.MENDING
    NO_SUCH_KEY = "it must be signed by {key}, and the indexer has no --signing-key {key}=FILE", Outlook.MENDING


KEY_NAME = re.compile(rf"(?!(?:none|{NO_NAMES})$)[A-Za-z0-9][A-Za-z0-9._-]{{0,62}}")


def _parse(text: str) -> str:
    if text != "none" and not KEY_NAME.fullmatch(text):
        raise BadInput(f"{quoted(text)} is not none, or the name that --signing-key NAME=FILE gave a key")
    return "" if text == "none" else text


KEY = Key(
    "signedBy",
    _parse,
    "",
    "A release needs a cosign signature by the key of this name. none lifts a Namespace's default.",
    {"type": "string", "pattern": f"^(none|{KEY_NAME.pattern})$"},
)


def needs(entry: Entry) -> list[FactKey]:
    """Return the signatures of any digest in each of its repositories."""
    return [FactKey.signature(trigger.source.key) for trigger in entry.triggers if trigger.source]


def check(offer: Offer) -> Hold | None:
    key = KEY.of(offer.rules)
    found = offer.facts.signature(offer.release.source, offer.release.digest)
    if found is None:
        return Hold(Reasons.SIGNATURE_UNKNOWN.format(key=key, cause=offer.facts.absence))
    if key in found.signed_by:
        return None
    if key not in found.keys:
        return Hold(Reasons.NO_SUCH_KEY.format(key=key))
    if found.problem:
        return Hold(Reasons.SIGNATURE_UNCHECKED.format(key=key, problem=found.problem))
    return Hold(Reasons.NOT_SIGNED.format(key=key))
