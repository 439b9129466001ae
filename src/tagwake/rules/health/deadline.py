"""When a rollout last made progress, which is what its deadline counts from.

Only progress of these images counts. Scaling, a new annotation, a restart and a replacement for a pod are none.
"""

from datetime import datetime, timedelta

from tagwake.model.base import Value, replace
from tagwake.rules.health.evidence import Evidence
from tagwake.rules.health.progress import Progress


class Headway(Value):
    """The furthest that a rollout has come, so that readiness which comes and goes is no progress."""

    moved_at: datetime
    available: int = 0  # new pods
    desired: int | None = None  # None until its controller has seen it
    counts: tuple[int, int] | None = None  # the most updated and the fewest outdated pods; None since it was scaled
    awaited_pod: str | None = None  # the uid of the one pod whose steps count, until one more is available


def after_counts(headway: Headway, progress: Progress, now: datetime) -> Headway:
    """Count one more available pod as progress, and one more updated or one old one gone, unless by scaling."""
    if not progress.is_seen:
        return headway
    available = max(progress.new_available, headway.available)
    if headway.desired is None or available > headway.available:
        return Headway(now, available, progress.desired, (progress.updated, progress.outdated))
    if headway.counts is None or progress.desired != headway.desired:
        return replace(headway, counts=None)
    counts = max(headway.counts[0], progress.updated), min(headway.counts[1], progress.outdated)
    return headway if counts == headway.counts else replace(headway, moved_at=now, counts=counts)


def after_pods(headway: Headway, evidence: Evidence) -> Headway:
    """Add progress that counts cannot show: a pod was scheduled or started, or got ready while old ones are down."""
    ready = [pod.ready_since for pod in evidence.pods if pod.ready_since and not pod.is_disturbed]
    if len(ready) > headway.available:
        headway = replace(headway, moved_at=max(headway.moved_at, *ready), available=len(ready), awaited_pod=None)
    if (pod := evidence.first_unready) and headway.awaited_pod in (None, pod.uid):
        return replace(headway, moved_at=max(headway.moved_at, pod.last_step), awaited_pod=pod.uid)
    return headway


def after_stop(headway: Headway, length: timedelta) -> Headway:
    """Take a time with no replicas out of the deadline. That took the old pods away too, which is no progress."""
    return replace(headway, moved_at=headway.moved_at + length, counts=None)


def begun_again(headway: Headway, now: datetime) -> Headway:
    return replace(headway, moved_at=now, awaited_pod=None)
