"""One rollout on trial, from new images until it is healthy.

    rolling --complete--> soaking --soak has passed--> healthy, until the images change
    rolling or soaking --a crash loop, or no progress for the deadline--> failed --complete--> soaking

A status event moves it on through `after_status`. Time alone never does: when `next_look` is due, someone must read the
workload and its pods afresh and call `after_look`. So a watch that has gone silent cannot fail a good release.
"""

from datetime import datetime, timedelta

from tagwake.model.durations import LONGEST, format_duration
from tagwake.model.health import HEALTHY, ROLLING, Health, HealthState
from tagwake.model.rollout import RolloutRules
from tagwake.model.value import Value, replace
from tagwake.rules.health.pods import Signs
from tagwake.rules.health.progress import Progress

# A crashing container without a probe is ready for a moment each time.
SOAK_AFTER_CRASH = timedelta(seconds=30)
# Counts do not show a StatefulSet's pod that needs deleting, or a DaemonSet's node that is lost.
_STUCK_POD_LOOK, _LOST_NODE_LOOK = timedelta(seconds=3), timedelta(minutes=1)
_NO_SIGNS = Signs()


class Trial(Value):
    """All that must be remembered of a rollout. Losing it starts the deadline again, which fails nothing early."""

    health: Health
    progress: Progress
    best: tuple[int, ...]  # the highest marks so far, so that readiness which comes and goes is no progress
    moved_at: datetime
    looked_at: datetime | None = None
    has_crashed: bool = False
    is_obstructed: bool = False


def begin(health: Health | None, progress: Progress, rules: RolloutRules, now: datetime) -> Trial:
    """`health` is what was last published of these images."""
    known = health if health and health.state is not HealthState.UNPROVEN else ROLLING
    may_have_crashed = known.blames_image and progress.deadline is not None
    trial = Trial(known, progress, progress.marks, now, has_crashed=may_have_crashed)
    return _judged(trial, rules, now, was_complete=False)


def after_status(trial: Trial, progress: Progress, rules: RolloutRules, now: datetime) -> Trial:
    before = trial.progress
    if _basis(progress) != _basis(before):
        best, has_moved = progress.marks, True
    else:
        best = tuple(map(max, trial.best, progress.marks))
        has_moved = best != trial.best
    trial = replace(trial, progress=progress, best=best)
    if has_moved:
        health = ROLLING if trial.health.state is HealthState.FAILED and not trial.has_crashed else trial.health
        trial = replace(trial, health=health, moved_at=now)
    return _judged(trial, rules, now, was_complete=before.is_complete)


def after_look(trial: Trial, signs: Signs | None, rules: RolloutRules, now: datetime) -> Trial:
    """`signs` is None where pods cannot be read."""
    progress, seen = trial.progress, signs or _NO_SIGNS
    trial = replace(trial, looked_at=now)
    if progress.failure:
        return trial
    if seen.crash:
        health = Health(HealthState.FAILED, seen.crash, seen.crash_is_the_images)
        return replace(trial, health=health, has_crashed=True)
    if progress.is_complete or seen.is_complete:
        trial, soak_ends = replace(trial, moved_at=now), _soak_ends(trial, rules)
        return replace(trial, health=HEALTHY) if soak_ends and now >= soak_ends else _completed(trial, rules, now)
    return _stalled(trial, signs, rules, now)


def next_look(trial: Trial, rules: RolloutRules) -> datetime | None:
    progress, looked_at = trial.progress, trial.looked_at
    if trial.health.state is HealthState.FAILED:
        # The crash may have been the last, with nothing more to come from the controller.
        return looked_at + SOAK_AFTER_CRASH if looked_at and progress.is_complete else None
    soak_ends = _soak_ends(trial, rules)
    if progress.is_complete:
        return soak_ends
    if not (deadline := _deadline(progress, rules)):
        return None
    once = [soak_ends] if soak_ends else []
    if progress.is_seen and progress.replaces_in_order:
        once.append(trial.moved_at + _STUCK_POD_LOOK)
    if progress.is_seen and progress.runs_on_each_node:
        once.append(trial.moved_at + _LOST_NODE_LOOK)
    return min([trial.moved_at + deadline, *(time for time in once if looked_at is None or looked_at < time)])


def _basis(progress: Progress) -> tuple[object, ...]:
    """When any of this changes, as by scaling, the counts start from somewhere else and the deadline starts again."""
    return progress.generation, progress.is_seen, progress.desired, progress.is_complete, progress.obstacle


def _judged(trial: Trial, rules: RolloutRules, now: datetime, *, was_complete: bool) -> Trial:
    progress, has_failed = trial.progress, trial.health.state is HealthState.FAILED
    if progress.failure:
        return replace(trial, health=Health(HealthState.FAILED, progress.failure, not progress.obstacle))
    if progress.is_complete and not (has_failed and was_complete):
        return _completed(trial, rules, now)
    return replace(trial, health=ROLLING) if has_failed and progress.deadline is None else trial


def _completed(trial: Trial, rules: RolloutRules, now: datetime) -> Trial:
    if trial.health.state is HealthState.SOAKING:
        return trial
    if not _soak(trial, rules):
        return replace(trial, health=HEALTHY)
    return replace(
        trial, health=Health(HealthState.SOAKING, "all pods run these images, and the soak lasts", since=now)
    )


def _stalled(trial: Trial, signs: Signs | None, rules: RolloutRules, now: datetime) -> Trial:
    progress, seen, deadline = trial.progress, signs or _NO_SIGNS, _deadline(trial.progress, rules)
    obstacle = progress.obstacle or seen.obstacle or seen.to_delete
    if trial.is_obstructed and not obstacle:  # only now has the image had its chance
        moved_at = now
    else:
        moved_at = max(trial.moved_at, min(seen.last_change or trial.moved_at, now))
    trial = replace(trial, moved_at=moved_at, is_obstructed=bool(obstacle))

    if deadline is None or now < moved_at + deadline:
        has_failed_by_crash = trial.has_crashed and trial.health.state is HealthState.FAILED
        if has_failed_by_crash or trial.health.state is HealthState.SOAKING:
            return trial
        return replace(trial, health=Health(HealthState.ROLLING, seen.to_delete) if seen.to_delete else ROLLING)

    if not progress.is_seen:
        cause, blames_image = "its controller has not seen this generation", False
    elif obstacle:
        cause, blames_image = obstacle, False
    elif signs:
        cause, blames_image = signs.not_ready or "no pod of these images is at fault", signs.not_ready is not None
    else:
        cause, blames_image = "its pods cannot be read, so the cause is not known", progress.updated > 0
    reason = f"no progress for {format_duration(deadline)}: {cause}"
    return replace(trial, health=Health(HealthState.FAILED, reason, blames_image))


def _deadline(progress: Progress, rules: RolloutRules) -> timedelta | None:
    return progress.deadline and (rules.deadline or progress.deadline)


def _soak(trial: Trial, rules: RolloutRules) -> timedelta:
    if rules.problem:  # they may ask for any soak, and `healthy` opens other workloads' gates
        return LONGEST
    return max(rules.soak, SOAK_AFTER_CRASH) if trial.has_crashed else rules.soak


def _soak_ends(trial: Trial, rules: RolloutRules) -> datetime | None:
    return trial.health.since + _soak(trial, rules) if trial.health.since else None
