"""`verify` names the checks that a rollout must pass. As a gate, it holds a release while one of them cannot run."""

import re

from tagwake.errors import BadInput, quoted
from tagwake.model.checks import CHECK_NAME, JOB_PREFIX
from tagwake.model.entry import Entry
from tagwake.model.facts import FactKey
from tagwake.model.job import CRON_JOB_NAME, parse_cron_job
from tagwake.rules.gates import Offer
from tagwake.rules.gates.keys import NO_NAMES, ListKey, items, one_or_a_list
from tagwake.rules.reasons import GateReason, Hold, Outlook


class Reasons(GateReason):
    """Why this gate holds a release."""

    CHECK_UNKNOWN = "it is not known whether the check {name} can run, as {cause}", Outlook.A_FACT
    CHECK_CANNOT_RUN = "the check {name} cannot run: {problem}", Outlook.MENDING


def _name(text: str) -> str:
    if "/" in text:
        return JOB_PREFIX + parse_cron_job(text)
    if re.fullmatch(f"none|{NO_NAMES}", text.lower()) or not re.fullmatch(CHECK_NAME, text.lower()):
        raise BadInput(f"{quoted(text)} is not alerts, the name of a check, or cronjob/NAME; for none, write []")
    return text.lower()


def _parse(texts: list[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(_name, items([each.strip() for text in texts for each in text.split(",")]))))


KEY: ListKey[tuple[str, ...]] = ListKey(
    "verify",
    _parse,
    (),
    "A release is healthy only once these checks pass: alerts, a name from --checks, or cronjob/NAME.",
    one_or_a_list(f"(?!(none|{NO_NAMES})$)({CHECK_NAME}|{JOB_PREFIX}{CRON_JOB_NAME})"),
)


def needs(entry: Entry) -> list[FactKey]:
    return [FactKey.check(entry.workload.namespace, name) for name in KEY.of(entry.asked.rules)]


def check(offer: Offer) -> Hold | None:
    for name in KEY.of(offer.rules):
        if (found := offer.facts.availability(offer.entry.workload.namespace, name)) is None:
            return Hold(Reasons.CHECK_UNKNOWN.format(name=name, cause=offer.facts.absence))
        if found.problem:
            return Hold(Reasons.CHECK_CANNOT_RUN.format(name=name, problem=found.problem))
    return None
