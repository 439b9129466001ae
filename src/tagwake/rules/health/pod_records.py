"""What a trial remembers of each pod, since a pod's status shows only its present and an evicted one may be deleted.

A change that is seen is dated by this process's clock. The cluster's clocks date only what came before a first sight.
"""

from collections import deque
from collections.abc import Iterable
from datetime import datetime, timedelta

from tagwake.model.base import Value, replace
from tagwake.model.entry import Entry
from tagwake.model.pod import Pod
from tagwake.rules.health.kubelet import Finding, cannot_start, crash, crash_count, eviction, why_not_ready

CLOCK_SLACK = timedelta(seconds=2)  # the cluster's times are cut to whole seconds


class PodRecord(Value):
    """One pod, as of its latest status."""

    uid: str
    name: str
    revision: str
    node: str | None
    version: int  # its resourceVersion
    created_at: datetime
    last_step: datetime  # when it was scheduled, or a container first started
    ready_mark: datetime | None  # the time on its Ready condition
    ready_since: datetime | None = None  # None while it is not ready
    was_ready: bool = False
    is_disturbed: bool = False  # it has crashed, or lost its readiness
    crashes: int = 0
    crash: Finding | None = None
    is_hopeless: bool = False  # `crash` is a fault that no retry mends
    trouble: Finding | None = None  # why it is not ready
    has_ended: bool = False
    evicted_at: datetime | None = None  # for its own limit, during this trial

    @property
    def is_down(self) -> bool:
        return self.is_disturbed and self.ready_since is None

    @property
    def alarms(self) -> tuple[int, bool, bool]:
        """What must change for a pod's event to be worth a look."""
        return self.crashes, self.is_hopeless, self.is_down


QUIET = (0, False, False)  # the alarms of a pod that has had no trouble


def record_pod(old: PodRecord | None, entry: Entry, pod: Pod, began: datetime, now: datetime) -> PodRecord:
    """Return the record after one more status of the pod. `began` is when the trial did."""
    meta, mark = pod.metadata, pod.condition("Ready").last_transition_time
    if old and (meta.version < old.version or old.evicted_at):  # a watch may be behind a list
        return old
    created = min(meta.creation_timestamp or began, now)
    step = min(max(_steps(pod), default=created), now)
    new = PodRecord(meta.uid, meta.name, pod.revision_id, pod.spec.node_name, meta.version, created, step, mark)
    if pod.has_ended:
        return _ended(old or new, pod, began, was_seen_alive=old is not None and not old.has_ended)

    crashes, hopeless = max(crash_count(pod), old.crashes if old else 0), cannot_start(entry, pod)
    has_crashed = old is not None and crashes > old.crashes
    has_flapped = old is not None and old.ready_since is not None and (not pod.is_ready or mark != old.ready_mark)
    if not pod.is_ready:
        ready_since = None
    elif old and (has_crashed or has_flapped or old.is_down):
        ready_since = now
    elif old and old.ready_since:
        ready_since = old.ready_since
    else:
        ready_since = min(max(filter(None, (mark, created, *_restarts(pod)))), now)
    return replace(
        new,
        ready_since=ready_since,
        was_ready=pod.is_ready or (old is not None and old.was_ready),
        is_disturbed=crashes > 0 or has_flapped or (old is not None and old.is_disturbed),
        crashes=crashes,
        crash=hopeless or crash(entry, pod),
        is_hopeless=hopeless is not None,
        trouble=None if pod.is_ready else why_not_ready(entry, pod, old.trouble if old else None),
    )


def with_evictions(records: Iterable[PodRecord], desired: int) -> list[PodRecord]:
    """Return the pods that count, the oldest first. Each replacement has the crashes of the evicted pod before it.

    An evicted pod counts by itself until it is replaced.
    """
    live, unreplaced = [], deque[PodRecord]()
    for record in sorted(records, key=lambda each: (each.created_at, each.evicted_at is None)):
        if record.has_ended and not record.evicted_at:
            continue
        if before := next(
            (each for each in unreplaced if (each.evicted_at or each.created_at) <= record.created_at), None
        ):
            unreplaced.remove(before)
            crashes = record.crashes + before.crashes
            record = replace(record, crashes=crashes, crash=record.crash or before.crash, is_disturbed=True)
        if record.evicted_at:
            unreplaced.append(record)
        else:
            live.append(record)
    return live + list(unreplaced)[: max(desired - len(live), 0)]


def _ended(record: PodRecord, pod: Pod, began: datetime, *, was_seen_alive: bool) -> PodRecord:
    """Record a pod's end. Only an eviction counts as a crash: the kubelet also stops a pod that is being deleted."""
    ended = replace(record, has_ended=True, ready_since=None)
    if (found := eviction(pod)) is None:
        return ended
    changes = (each.last_transition_time for each in pod.status.conditions or ())
    exits = (each.state.terminated.finished_at for each in pod.statuses if each.state.terminated)
    time = max(filter(None, (*changes, *exits, record.created_at)))
    if not was_seen_alive and time < began - CLOCK_SLACK:  # a ReplicaSet that is used again keeps its evicted pods
        return ended
    crashes = max((each.restart_count for each in pod.statuses), default=0) + 1
    return replace(ended, evicted_at=time, crashes=crashes, crash=found, trouble=found, is_disturbed=True)


def _steps(pod: Pod) -> list[datetime]:
    """Return when the pod was scheduled, and when each container first started. A restart is no step."""
    runs = (each.state.running or each.state.terminated for each in pod.statuses if each.restart_count == 0)
    times = (pod.condition("PodScheduled").last_transition_time, *(run.started_at for run in runs if run))
    return list(filter(None, times))


def _restarts(pod: Pod) -> list[datetime | None]:
    """Return when each restarted container came up. It may be ready again between two statuses."""
    return [each.state.running.started_at for each in pod.statuses if each.restart_count and each.state.running]
