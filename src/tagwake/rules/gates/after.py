"""`after`: each named workload has been healthy on this very digest, from whichever repository it pulled it."""

from collections import deque
from datetime import datetime

from tagwake.model.entry import Entry
from tagwake.model.facts import Facts
from tagwake.rules.gates import Offer
from tagwake.rules.reasons import Hold, Reason, Why
from tagwake.wire.upstreams import upstream_text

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
    if offer.digits in proof.withdrawn:
        return Reason.WITHDRAWN.format(upstream=name)
    if offer.digits and offer.digits in proof.proven:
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
