"""`after`: each named workload has been healthy on this very digest, from whichever repository it pulled it."""

import re
from collections import deque
from datetime import datetime

from tagwake.errors import BadInput, quoted
from tagwake.model.entry import Entry
from tagwake.model.facts import Facts
from tagwake.model.kinds import BUILT_IN, parse_resource
from tagwake.model.rollout import Upstream
from tagwake.rules.gates import Offer
from tagwake.rules.reasons import Hold, Reason, Why

REASONS = (Reason.NOT_PROVEN, Reason.WITHDRAWN, Reason.PROOF_UNKNOWN, Reason.CANNOT_PROVE, Reason.CYCLE)


def in_force(entry: Entry, now: datetime) -> bool:
    return bool(entry.upstreams)


def check(offer: Offer) -> Hold | None:
    lacking = [why for upstream in offer.entry.upstreams if (why := _lack_of_proof(offer, upstream))]
    return Hold(Why(lacking[0].reason, "; ".join(why.message for why in lacking))) if lacking else None


def _lack_of_proof(offer: Offer, upstream: str) -> Why | None:
    proof, name = offer.facts.proof(upstream), upstream_text(upstream)
    if proof is None:
        return Reason.PROOF_UNKNOWN.format(upstream=name, cause=offer.facts.absence)
    if offer.fingerprint in proof.withdrawn:
        return Reason.WITHDRAWN.format(upstream=name)
    if offer.fingerprint and offer.fingerprint in proof.proven:
        return None
    if proof.problem:
        return Reason.CANNOT_PROVE.format(upstream=name, problem=proof.problem)
    if path := _path(offer.facts, upstream, offer.entry.key):
        return Reason.CYCLE.format(cycle=" after ".join(map(upstream_text, (offer.entry.key, *path))))
    return Reason.NOT_PROVEN.format(upstream=name)


def _path(facts: Facts, start: str, end: str) -> tuple[str, ...]:
    """From upstream to upstream. Empty if there is none."""
    paths, seen = deque[tuple[str, ...]]([(start,)]), {start}
    while paths:
        path = paths.popleft()
        if path[-1] == end:
            return path
        if proof := facts.proof(path[-1]):
            paths += [(*path, key) for key in proof.after if key not in seen]
            seen.update(proof.after)
    return ()


_LABEL = r"[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?"
_NAME = r"[a-z0-9][a-z0-9.-]{0,252}"
# For the schema: the plain spellings.
_KIND = "|".join([*BUILT_IN, *(alias for aliases in BUILT_IN.values() for alias in aliases)]).replace(".", r"\.")
PLAIN_UPSTREAM = rf"({_LABEL}:)?({_LABEL}|({_LABEL}/)?({_KIND}|{_LABEL}\.{_NAME})/{_NAME})"
_UPSTREAM = re.compile(rf"(?:({_LABEL}) ?: ?)?(?:({_LABEL})|(?:({_LABEL})/)?({_NAME})/({_NAME}))")


def parse_upstream(text: str) -> Upstream:
    forms = "write NAMESPACE, NAMESPACE/KIND/NAME or KIND/NAME, with CLUSTER: before it for another cluster"
    if not (found := _UPSTREAM.fullmatch(text.strip().lower())):
        raise BadInput(f"{quoted(text)} does not name a workload; {forms}")
    peer, alone, namespace, kind, name = found.groups("")
    resource = parse_resource(kind).name if kind else ""
    if resource and resource not in BUILT_IN and "." not in resource:
        raise BadInput(f"{quoted(kind)} in {quoted(text)} is not a kind, such as deploy; {forms}")
    return Upstream(peer, alone or namespace, resource, name)


def upstream_text(key: str) -> str:
    peer, colon, rest = key.rpartition(":")
    resource, _, place = rest.partition("/")
    namespace, _, name = place.rpartition("/")
    return peer + colon + "/".join(filter(None, (namespace, BUILT_IN.get(resource, (resource,))[0], name)))
