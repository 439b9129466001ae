"""How far an applier has come with a commit."""

from collections.abc import Collection

from tagwake.model.git import Stage
from tagwake_committer.appliers import Applier

STUCK_SECONDS = 3  # for a sync of an earlier commit to end by itself
NO_EFFECT_SECONDS = 10  # for the workload's own change to be heard of
_NO_APPLIER = "waits to be applied; no Argo CD or Flux in this cluster is known to apply it, so none is woken"


def has_seen(applier: Applier, commits: Collection[str]) -> bool:
    """`commits` are those that have the image: the one that brought it, and all that came after."""
    return not applier.sync.seen.isdisjoint(commits)


def stage_of(applier: Applier | None, commits: Collection[str]) -> tuple[Stage, str]:
    """Return the stage of an image that Git has and the workload lacks. The last two count only once they last."""
    if applier is None:
        return Stage.COMMITTED, _NO_APPLIER
    sync, name = applier.sync, applier.name
    if not has_seen(applier, commits):
        return Stage.COMMITTED, f"{name} has yet to see it"
    if sync.busy_with is not None and sync.busy_with.isdisjoint(commits):
        return Stage.STUCK, f"{name} has seen it, and is still busy with an earlier commit"
    if sync.busy_with is None and not sync.applied.isdisjoint(commits):
        causes = "look for ignoreDifferences, a value from a Secret, or a webhook"
        return Stage.NO_EFFECT, f"{name} has applied that commit, and the workload has not changed; {causes}"
    return Stage.COMMITTED, f"{name} {sync.obstacle or 'is applying it'}"


def settled(stage: Stage, detail: str, seconds: float) -> tuple[Stage, str]:
    """Return a stage as it is reported, once it has lasted this long."""
    is_early = seconds < {Stage.STUCK: STUCK_SECONDS, Stage.NO_EFFECT: NO_EFFECT_SECONDS}.get(stage, 0)
    return (Stage.COMMITTED, "it is being applied") if is_early else (stage, detail)
