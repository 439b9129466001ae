"""One rollout on trial, from new images until it is healthy.

    rolling --complete--> soaking --its pods have stayed ready for the soak--> healthy, until the images change
    soaking --a restart, or a loss of readiness--> rolling, or soaking from the start
    rolling or soaking --a third crash, or no progress for the deadline--> failed --its pods recover--> soaking

Under `verify` a soak ends only once its checks have passed, which `verification.py` weighs. A status event moves it
between rolling and soaking, through `after_status`. A verdict takes a look: when `next_look` is due, someone reads the
workload and its pods afresh and calls `after_look`. So a watch that has gone silent can neither fail a good release nor
prove a bad one.
"""

from datetime import datetime, timedelta

from tagwake.model.base import Value, replace
from tagwake.model.durations import LONGEST, format_duration
from tagwake.model.health import HEALTHY, ROLLING, SOAKING, Health, HealthState
from tagwake.model.rollout import DEFAULT_SOAK, RolloutRules
from tagwake.rules.health.deadline import Headway, after_counts, after_pods, after_stop, begun_again
from tagwake.rules.health.evidence import Evidence, are_failing, crash_loop, last_disturbed, ready_since, why_stalled
from tagwake.rules.health.kubelet import Finding
from tagwake.rules.health.pod_records import CLOCK_SLACK, PodRecord
from tagwake.rules.health.progress import Progress

# Counts do not show a StatefulSet's pod that needs deleting, or a DaemonSet's node that is lost.
_STUCK_POD_LOOK, _LOST_NODE_LOOK = timedelta(seconds=3), timedelta(minutes=1)
_LOOK_AGAIN = timedelta(seconds=5)  # where no event may come
_CHECKS_LOOK = timedelta(seconds=30)  # checks need the names of the pods, which may be replaced meanwhile
_OLD_PODS_FAILED = "over half of the old pods were failing before it too"
_CHANGED_NO_IMAGE = "its last revision changed no followed image"


class Trial(Value):
    """All that must be remembered of a rollout. Losing it starts the deadline again, which fails nothing early."""

    state: Health  # what it is while its clocks run
    progress: Progress
    began_at: datetime
    headway: Headway
    looked_at: datetime | None = None
    completed_at: datetime | None = None  # when the soak last began with every pod ready
    goes_back: bool = False  # to images whose pods may never have left
    has_older_pods: bool = False  # they may have been ready for long, and the next look counts that as soaked
    has_restarted: bool = False  # its soak has, or was stopped
    dipped_at: datetime | None = None  # when its status last showed too few pods available
    stopped_at: datetime | None = None  # since when there can be no evidence
    soaked: timedelta | None = None  # before it was stopped
    has_crashed: bool = False
    is_obstructed: bool = False  # it has passed its deadline for a cause that is not the image
    revision: str | None = None  # the first that it had
    changed_no_image: bool = False
    old_pods_failed: bool = False
    has_seen_old_pods: bool = False
    awaits_checks: bool = False  # so its soak may not end

    @property
    def health(self) -> Health:
        if self.progress.unproven:
            return Health(HealthState.UNPROVEN, self.progress.unproven)
        return HEALTHY if self.state == HEALTHY else replace(self.state, old_pods_failed=self.old_pods_failed)

    @property
    def has_failed(self) -> bool:
        return self.state.state is HealthState.FAILED


def begin(health: Health | None, progress: Progress, now: datetime, *, old_pods_failed: bool, goes_back: bool) -> Trial:
    """Opens a trial. `health` is what was last published of these images, perhaps by an earlier leader."""
    known = health if health and health.state is not HealthState.UNPROVEN else ROLLING
    trial = Trial(
        state=Health(known.state, known.reason, known.blames_image, known.since, blamed=known.blamed),
        progress=replace(progress, is_complete=False),
        began_at=now,
        headway=Headway(now),
        completed_at=known.since,
        has_older_pods=progress.is_complete and known.since is None,
        has_restarted=known.state is not HealthState.ROLLING and known.holds_until is None,
        dipped_at=now if known.since else None,  # nobody watched it meanwhile
        has_crashed=known.state is HealthState.FAILED and progress.deadline is not None,
        goes_back=goes_back,
        old_pods_failed=old_pods_failed or known.old_pods_failed,
        has_seen_old_pods=known.old_pods_failed,
    )
    return after_status(trial, progress, now)


def after_status(trial: Trial, progress: Progress, now: datetime) -> Trial:
    """Move a trial between rolling and soaking, by its workload's status."""
    before, trial = trial.progress, replace(trial, progress=progress)
    if progress.unproven:
        return _stopped(trial, now)
    if trial.stopped_at:
        trial = replace(trial, headway=after_stop(trial.headway, now - trial.stopped_at), stopped_at=None)
    headway = after_counts(trial.headway, progress, now)
    has_moved = headway.moved_at != trial.headway.moved_at
    if before.is_complete or (before.obstacle and progress.is_seen and not progress.obstacle):
        headway = begun_again(headway, now)
    trial = replace(trial, headway=headway)

    if trial.state.since:
        return replace(trial, dipped_at=now) if progress.is_down or before.is_down else trial
    if trial.has_failed and (trial.has_crashed or progress.failure or not progress.is_seen):
        return trial
    if progress.is_complete:
        return replace(_soaking(trial, now), has_older_pods=trial.has_older_pods or trial.goes_back)
    if trial.has_failed and (has_moved or progress.deadline is None):
        return replace(trial, state=ROLLING, is_obstructed=False)
    return trial


def after_look(trial: Trial, evidence: Evidence | None, rules: RolloutRules, now: datetime) -> Trial:
    """Gives the verdict that is due, if one is. `evidence` is None where pods cannot be read."""
    progress, trial = trial.progress, replace(trial, looked_at=now)
    if progress.unproven:
        return trial
    if evidence:
        trial = _with_evidence(trial, evidence, now)
    if progress.failure:
        return _failed(trial, Finding(progress.failure, not progress.obstacle))
    if evidence and (crash := _crash(trial, evidence, rules, now)):
        return replace(_failed(trial, crash), has_crashed=True)

    is_complete = progress.is_complete or (evidence is not None and evidence.is_complete)
    if trial.has_failed and trial.has_crashed and is_complete:
        trial = replace(trial, state=ROLLING, has_older_pods=True)
    if is_complete and trial.state.since is None:
        trial = _soaking(trial, now)
    if trial.state.since:
        trial = _after_soak_look(trial, evidence, rules, now) if evidence else _after_blind_look(trial, rules, now)
    if is_complete or trial.state == HEALTHY or (trial.state.since and progress.is_seen and not progress.is_down):
        return replace(trial, headway=begun_again(trial.headway, now))
    return _stalled(trial, evidence, rules, now)


def next_look(trial: Trial, rules: RolloutRules) -> datetime | None:
    """Return when a verdict may be due, without any further event."""
    progress, looked_at = trial.progress, trial.looked_at
    if progress.unproven:
        return None
    if trial.has_failed:
        return _look_after_failure(trial, rules)
    if progress.failure or trial.has_older_pods:
        return looked_at or trial.began_at
    once, again = [trial.dipped_at], []
    if trial.state.since and trial.awaits_checks:
        once.append(trial.completed_at)
        again.append((looked_at or trial.began_at) + _CHECKS_LOOK)
    elif trial.state.since:
        once.append(trial.state.since + _soak(rules))
    if progress.is_seen and not progress.is_complete:
        once.append(trial.headway.moved_at + _STUCK_POD_LOOK if progress.replaces_in_order else None)
        once.append(trial.headway.moved_at + _LOST_NODE_LOOK if progress.runs_on_each_node else None)
    due = [time for time in once if time and (looked_at is None or looked_at < time)]
    if looked_at and (progress.run_by or (not (due or again) and (progress.is_complete or trial.state.since))):
        again.append(looked_at + _LOOK_AGAIN)
    if not progress.is_complete and (deadline := _deadline(progress, rules)):
        again.append(trial.headway.moved_at + deadline)
    return min(due + again, default=None)


def _look_after_failure(trial: Trial, rules: RolloutRules) -> datetime | None:
    progress, looked_at = trial.progress, trial.looked_at or trial.began_at
    if progress.is_complete or progress.run_by:  # the last crash may have been the last, with no status to follow
        return looked_at + DEFAULT_SOAK
    deadline = _deadline(progress, rules)
    # An obstacle may clear where no pods are watched.
    return looked_at + max(deadline, DEFAULT_SOAK) if deadline and trial.is_obstructed and rules.rolls_back else None


def _stopped(trial: Trial, now: datetime) -> Trial:
    """Stop the soak and the deadline while there are no pods to judge. Neither is reset."""
    if trial.stopped_at:
        return trial
    if since := trial.state.since:
        trial = replace(trial, state=ROLLING, soaked=now - max(since, trial.dipped_at or since), has_restarted=True)
    return replace(trial, stopped_at=now)


def _soaking(trial: Trial, now: datetime) -> Trial:
    state = replace(SOAKING, since=now - (trial.soaked or timedelta()))
    return replace(trial, state=state, completed_at=now, dipped_at=None, is_obstructed=False)


def _with_evidence(trial: Trial, evidence: Evidence, now: datetime) -> Trial:
    revision = trial.revision or evidence.revision
    changed_no_image = evidence.changed_no_image
    if changed_no_image is None:
        changed_no_image = evidence.revision not in (None, revision)
    # Only the first look can tell of the time before the patch. With no old pod left, their last status counts.
    is_first = not trial.has_seen_old_pods and bool(evidence.old_pods)
    return replace(
        trial,
        headway=after_pods(trial.headway, evidence),
        revision=revision,
        changed_no_image=changed_no_image,
        old_pods_failed=are_failing(evidence.old_pods, now) if is_first else trial.old_pods_failed,
        has_seen_old_pods=True,
    )


def _crash(trial: Trial, evidence: Evidence, rules: RolloutRules, now: datetime) -> Finding | None:
    """Find a crash loop. A failed rollout stays so until its pods have been ready for a soak, and 30 s at least."""
    if trial.has_crashed:
        return crash_loop(evidence.pods, calm_before=now - max(_soak(rules), DEFAULT_SOAK), made_after=None)
    return crash_loop(evidence.pods, calm_before=now - DEFAULT_SOAK, made_after=trial.began_at)


def excused(trial: Trial, finding: Finding) -> Finding:
    """Return a finding without its blame, where the rollout shows that the image is not at fault."""
    excuse = _OLD_PODS_FAILED if trial.old_pods_failed else _CHANGED_NO_IMAGE if trial.changed_no_image else None
    return Finding(f"{finding.text}, but {excuse}") if finding.blames_image and excuse else finding


def soak_ends_at(trial: Trial, rules: RolloutRules) -> datetime | None:
    return trial.state.since and trial.state.since + _soak(rules)


def _failed(trial: Trial, finding: Finding) -> Trial:
    """Fail the trial. Its first reason stands for as long as the blame does, so that a failure is reported once."""
    finding = excused(trial, finding)
    if not (trial.has_failed and trial.state.blames_image == finding.blames_image):
        trial = replace(
            trial, state=Health(HealthState.FAILED, finding.text, finding.blames_image, blamed=finding.containers)
        )
    return replace(trial, has_older_pods=False, has_restarted=True, soaked=None, dipped_at=None)


def _after_soak_look(trial: Trial, evidence: Evidence, rules: RolloutRules, now: datetime) -> Trial:
    """Judge a soak by the pods: start it again if they were disturbed, or end it if it is over."""
    pods, all_ready = evidence.pods, ready_since(evidence.pods)
    trial, since = _backdated(trial, all_ready and all_ready + trial.progress.min_ready, now)
    if pod := last_disturbed(pods, trial.completed_at or since):
        if pod.ready_since is None or pod.ready_since > since:
            trial = restarted(trial, pod.ready_since, _disturbance(pod))
    # Pods that only replaced others may be too young to have shown a crash.
    young = now - (timedelta() if trial.soaked else min(_soak(rules), DEFAULT_SOAK))
    has_witness = any(each.ready_since and each.ready_since <= young for each in pods)
    return _ended_if_due(trial, rules, now) if all_ready and has_witness else trial


def _after_blind_look(trial: Trial, rules: RolloutRules, now: datetime) -> Trial:
    """Judge a soak where pods cannot be read: the status must have shown them available for the whole of it."""
    progress = trial.progress
    trial, since = _backdated(trial, progress.ready_since, now)
    if progress.is_down:
        return restarted(trial, None, "too few pods are available")
    if trial.dipped_at and trial.dipped_at > since:
        trial = restarted(trial, trial.dipped_at, "its pods were not seen to stay available")
    return _ended_if_due(trial, rules, now) if progress.is_seen else trial


def _backdated(trial: Trial, available_since: datetime | None, now: datetime) -> tuple[Trial, datetime]:
    """Count the time for which older pods were available as soaked. Return the trial, and when its soak began."""
    since = trial.state.since or now
    if not trial.has_older_pods:
        return trial, since
    # No earlier than a judge that had watched would have seen the rollout complete.
    since = min(since, available_since + CLOCK_SLACK) if available_since else since
    return replace(trial, state=replace(trial.state, since=since), has_older_pods=False), since


def restarted(trial: Trial, since: datetime | None, cause: str) -> Trial:
    """Start the soak again. With no `since`, it waits for the rollout to be complete again."""
    state = HealthState.SOAKING if since else HealthState.ROLLING
    health = Health(state, f"{cause}, so the soak starts again", since=since)
    return replace(trial, state=health, has_restarted=True, soaked=None, dipped_at=None)


def _ended_if_due(trial: Trial, rules: RolloutRules, now: datetime) -> Trial:
    ends = soak_ends_at(trial, rules)
    return replace(trial, state=HEALTHY) if ends and now >= ends and not trial.awaits_checks else trial


def _disturbance(pod: PodRecord) -> str:
    return f"pod {pod.name} has {'crashed' if pod.crashes else 'lost its readiness'}"


def _stalled(trial: Trial, evidence: Evidence | None, rules: RolloutRules, now: datetime) -> Trial:
    progress, deadline = trial.progress, _deadline(trial.progress, rules)
    cause = _cause(progress, evidence)
    if trial.is_obstructed and cause.blames_image:  # only now has the image had its chance
        trial = replace(trial, headway=begun_again(trial.headway, now), is_obstructed=False)
    if deadline and now >= trial.headway.moved_at + deadline:
        finding = replace(cause, text=f"no progress for {format_duration(deadline)}: {cause.text}")
        return replace(_failed(trial, finding), is_obstructed=not cause.blames_image)
    if trial.has_failed and not trial.has_crashed:
        return replace(trial, state=ROLLING, has_older_pods=False)
    return replace(trial, has_older_pods=False)


def _cause(progress: Progress, evidence: Evidence | None) -> Finding:
    if not progress.is_seen:
        return Finding("its controller has not seen this generation")
    if progress.obstacle:
        return Finding(progress.obstacle)
    if evidence is None:
        return Finding("its pods cannot be read, so the cause is not known")
    return why_stalled(evidence.pods) or Finding("no pod of these images is at fault")


def _deadline(progress: Progress, rules: RolloutRules) -> timedelta | None:
    return progress.deadline and (rules.deadline or progress.deadline)


def _soak(rules: RolloutRules) -> timedelta:
    """Return the soak. Rules that cannot be read may ask for any, and `healthy` opens other workloads' gates."""
    return LONGEST if rules.problem else rules.soak
