"""`after`: each named workload has been healthy on this very digest, from whichever repository it pulled it."""

import re
from collections import deque

from tagwake.errors import BadInput, quoted
from tagwake.model.entry import Entry
from tagwake.model.facts import FactKey, Facts
from tagwake.model.group import GROUP
from tagwake.model.kinds import BUILT_IN, WorkloadKey, parse_resource
from tagwake.rules.gates import Offer
from tagwake.rules.gates.keys import NO_NAMES, ListKey, items, one_or_a_list
from tagwake.rules.reasons import GateReason, Hold, Outlook, Why


class Reasons(GateReason):
    """Why this gate holds a release."""

    NOT_PROVEN = "{upstream} has not been healthy on it"
    WITHDRAWN = "{upstream} has gone back from it, or rejects it", Outlook.HOPELESS
    PROOF_UNKNOWN = "it is not known whether {upstream} has been healthy on it, as {cause}", Outlook.A_FACT
    CANNOT_PROVE = "it comes after {upstream}, but {problem}", Outlook.MENDING
    CYCLE = "after goes round in a cycle, {cycle}, so none of them can go first", Outlook.MENDING


_LABEL = r"[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?"
_NAME = r"[a-z0-9][a-z0-9.-]{0,252}"
# For the schema: the plain spellings.
_KIND = "|".join([*BUILT_IN, *(alias for aliases in BUILT_IN.values() for alias in aliases)]).replace(".", r"\.")
PLAIN_UPSTREAM = rf"({_LABEL}:)?({_LABEL}|({_LABEL}/)?({_KIND}|{_LABEL}\.{_NAME})/{_NAME})"
_UPSTREAM = re.compile(rf"(?:({_LABEL}) ?: ?)?(?:({_LABEL})|(?:({_LABEL})/)?({_NAME})/({_NAME}))")


def parse_upstream(text: str) -> WorkloadKey:
    forms = "write NAMESPACE, NAMESPACE/KIND/NAME or KIND/NAME, with CLUSTER: before it for another cluster"
    if not (found := _UPSTREAM.fullmatch(text.strip().lower())):
        raise BadInput(f"{quoted(text)} does not name a workload; {forms}")
    peer, alone, namespace, kind, name = found.groups("")
    resource = parse_resource(kind).name if kind else ""
    if resource and resource not in BUILT_IN and "." not in resource:
        raise BadInput(f"{quoted(kind)} in {quoted(text)} is not a kind, such as deploy; {forms}")
    return WorkloadKey(peer, alone or namespace, resource, name)


def _parse(texts: list[str]) -> tuple[WorkloadKey, ...]:
    """Return the workloads that are named. An empty part stands for that of the workload which names them."""
    names = items([each.strip() for text in texts for each in text.split(",")])
    for name in names:
        if re.fullmatch(f"none|{NO_NAMES}", name.lower()):
            raise BadInput(f"{quoted(name)} does not name a workload; for none, write []")
    return tuple(map(parse_upstream, names))


KEY: ListKey[tuple[WorkloadKey, ...]] = ListKey(
    "after",
    _parse,
    (),
    "These workloads must have been healthy on a digest: staging, staging/deploy/web or eu:staging.",
    one_or_a_list(f"(?!(none|{NO_NAMES})$){PLAIN_UPSTREAM}"),
)


def upstreams_of(entry: Entry) -> list[str]:
    """Return the keys of the workloads that its `after` names, other than its own."""
    own = entry.workload
    keys = (
        WorkloadKey(
            each.peer, each.namespace or own.namespace, each.resource or own.kind.resource, each.name or own.name
        )
        for each in KEY.of(entry.asked.rules)
    )
    return [key for key in dict.fromkeys(map(str, keys)) if key != own.key]


def needs(entry: Entry) -> list[FactKey]:
    return list(map(FactKey.proof, upstreams_of(entry)))


def check(offer: Offer) -> Hold | None:
    lacking = [why for upstream in upstreams_of(offer.entry) if (why := _lack_of_proof(offer, upstream))]
    return Hold(Why(lacking[0].reason, "; ".join(dict.fromkeys(why.message for why in lacking)))) if lacking else None


def _lack_of_proof(offer: Offer, upstream: str) -> Why | None:
    proof, name = offer.facts.proof(upstream), WorkloadKey.parse(upstream).as_typed
    if proof is None:
        return Reasons.PROOF_UNKNOWN.format(upstream=name, cause=offer.facts.absence)
    if proof.group:
        name = WorkloadKey.parse(upstream)._replace(resource=GROUP.resource, name=proof.group).as_typed
    if offer.fingerprint in proof.withdrawn:
        return Reasons.WITHDRAWN.format(upstream=name)
    if offer.fingerprint and offer.fingerprint in proof.proven:
        return None
    if proof.problem:
        return Reasons.CANNOT_PROVE.format(upstream=name, problem=proof.problem)
    if offer.facts.may_come_after(upstream, offer.entry.key) and (
        path := _path(offer.facts, upstream, offer.entry.key)
    ):
        return Reasons.CYCLE.format(
            cycle=" after ".join(WorkloadKey.parse(key).as_typed for key in (offer.entry.key, *path))
        )
    return Reasons.NOT_PROVEN.format(upstream=name)


def _path(facts: Facts, start: str, end: str) -> tuple[str, ...]:
    """Return the shortest chain of `after` from one workload to another. It is empty if there is none."""
    paths, seen = deque[tuple[str, ...]]([(start,)]), {start}
    while paths:
        path = paths.popleft()
        if path[-1] == end:
            return path
        if proof := facts.proof(path[-1]):
            paths += [(*path, key) for key in proof.after if key not in seen]
            seen.update(proof.after)
    return ()
