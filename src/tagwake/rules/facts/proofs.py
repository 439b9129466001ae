"""On which digests an upstream has been healthy. A proof outlives its moving on, and a way back withdraws it."""

from tagwake.model.base import replace
from tagwake.model.entry import Entry
from tagwake.model.facts import MAX_PROVEN, Proof
from tagwake.model.health import HealthState
from tagwake.model.kinds import WorkloadKey
from tagwake.model.labels import Verdict, fingerprint_of, rulings
from tagwake.model.reference import is_pinned
from tagwake.rules.gates.after import upstreams_of
from tagwake.rules.releases.undo import left_by_undo
from tagwake.rules.releases.workload import followed_releases, healthy_sets, rolled_back_fingerprints

FOLLOWS_NOTHING = Proof(problem="it does not exist, follows no tag, or is not watched")


def after_entry(before: Proof | None, entry: Entry | None) -> Proof:
    """Return an upstream's proof after its next entry. Where entries were missed, only what the stamp says counts."""
    if entry is None:
        return FOLLOWS_NOTHING
    if not entry.observed.images:
        cause = next(iter(entry.asked.problems), "none of its triggers is active")
        return replace(before or Proof(), proven=(), problem=f"it follows no tag: {cause}")
    health = entry.observed.health
    proven = _carried_over(before, entry) or _in_stamp(entry)
    if health and health.state is HealthState.HEALTHY:
        proven += [fingerprint_of(image) for image in entry.observed.images.values() if is_pinned(image)]
    withdrawn = _withdrawn(entry)
    each_once = reversed(dict.fromkeys(reversed(proven)))  # in its latest place
    kept = [fingerprint for fingerprint in each_once if fingerprint not in withdrawn]
    is_unproven = health is not None and health.state is HealthState.UNPROVEN
    return Proof(
        proven=tuple(kept[-MAX_PROVEN:]),
        withdrawn=tuple(sorted(withdrawn)),
        after=tuple(upstreams_of(entry)),
        uid=entry.workload.uid,
        revision=entry.revision,
        problem=f"it can prove nothing, as {health.reason}" if health and is_unproven else None,
    )


def in_peer(proof: Proof, peer: str, own: str) -> Proof:
    """Return another cluster's proof, with its upstreams as the cluster `own` names them."""
    keys = (key._replace(peer=key.peer or peer) for key in map(WorkloadKey.parse, proof.after))
    return replace(proof, after=tuple(key.local if key.peer == own else str(key) for key in keys))


def _carried_over(before: Proof | None, entry: Entry) -> list[str]:
    """Return the digests proven so far. None count after a missed patch, or for a new object: one may be withdrawn."""
    follows_on = before and before.uid == entry.workload.uid and 0 <= entry.revision - before.revision <= 1
    return list(before.proven) if before and follows_on else []


def _in_stamp(entry: Entry) -> list[str]:
    stamped = (image for images in reversed(healthy_sets(entry)) for image in images.values())
    return [fingerprint_of(image) for image in stamped if is_pinned(image)]


def _withdrawn(entry: Entry) -> set[str]:
    followed = followed_releases(entry).values()
    left = {each.newest_fingerprint for each in followed} | rolled_back_fingerprints(entry)
    left.update((left_by_undo(entry) or {}).values())
    rejected = {each.fingerprint for each in rulings(entry.observed.labels) if each.verdict is Verdict.REJECTED}
    return (left - {each.fingerprint for each in followed}) | rejected
