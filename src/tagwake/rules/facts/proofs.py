"""On which digests an upstream has been healthy. A proof outlives its moving on, and a way back withdraws it."""

from tagwake.model.base import replace
from tagwake.model.entry import Entry
from tagwake.model.facts import MAX_PROVEN, Proof
from tagwake.model.health import HealthState
from tagwake.model.kinds import WorkloadKey
from tagwake.model.labels import Verdict, fingerprint_of, rulings
from tagwake.model.reference import is_pinned
from tagwake.rules.gates.after import upstreams_of
from tagwake.rules.history.builder import followed_images
from tagwake.rules.releases.group import group_containers, group_state, stamped_state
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
    if entry.rules_or_default.problem and stamped_state(entry):  # it may be a member, whose own health proves nothing
        return replace(
            before or Proof(), withdrawn=tuple(sorted(_withdrawn(entry))), problem="its rollout rules cannot be read"
        )
    health = entry.observed.health
    sets = [] if (proven := _carried_over(before, entry)) else list(reversed(healthy_sets(entry)))
    if health and health.state is HealthState.HEALTHY:
        sets.append(followed_images(entry))
    # A member speaks for its whole group, and so its own health proves only its sidecars.
    in_group, state = {each.label for each in group_containers(entry)}, group_state(entry)
    own = (image for images in sets for label, image in images.items() if label not in in_group)
    proven += [fingerprint_of(image) for image in own if is_pinned(image)]
    proven += [image.fingerprint for each in reversed(state.proven if state else ()) for image in each.images]
    withdrawn = _withdrawn(entry)
    each_once = reversed(dict.fromkeys(reversed(proven)))  # in its latest place
    kept = [fingerprint for fingerprint in each_once if fingerprint not in withdrawn]
    is_unproven = health is not None and health.state is HealthState.UNPROVEN and not entry.rules_or_default.group
    return Proof(
        proven=tuple(kept[-MAX_PROVEN:]),
        withdrawn=tuple(sorted(withdrawn)),
        after=tuple(upstreams_of(entry)),
        uid=entry.workload.uid,
        revision=entry.revision,
        problem=f"it can prove nothing, as {health.reason}" if health and is_unproven else None,
        group=entry.rules_or_default.group,
    )


def in_peer(proof: Proof, peer: str, own: str) -> Proof:
    """Return another cluster's proof, with its upstreams as the cluster `own` names them."""
    keys = (key._replace(peer=key.peer or peer) for key in map(WorkloadKey.parse, proof.after))
    return replace(proof, after=tuple(key.local if key.peer == own else str(key) for key in keys))


def _carried_over(before: Proof | None, entry: Entry) -> list[str]:
    """Return the digests proven so far. None count after a missed patch, or for a new object: one may be withdrawn."""
    follows_on = before and before.uid == entry.workload.uid and 0 <= entry.revision - before.revision <= 1
    return list(before.proven) if before and follows_on else []


def _withdrawn(entry: Entry) -> set[str]:
    followed = followed_releases(entry).values()
    left = {each.newest_fingerprint for each in followed} | rolled_back_fingerprints(entry)
    left.update((left_by_undo(entry) or {}).values(), state.left if (state := group_state(entry)) else ())
    rejected = {each.fingerprint for each in rulings(entry.observed.labels) if each.verdict is Verdict.REJECTED}
    return (left - {each.fingerprint for each in followed}) | rejected
