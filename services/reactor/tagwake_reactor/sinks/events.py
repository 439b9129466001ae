"""Reports results as Kubernetes Events."""

from collections.abc import Iterable, Iterator
from datetime import datetime

from tagwake.kube.events import Notice
from tagwake.model.base import Value
from tagwake.model.entry import Entry
from tagwake.model.facts import MAX_MOVES
from tagwake.model.follower import Obstacle
from tagwake.model.health import ROLLING, Health, HealthState
from tagwake.model.labels import Verdict, fingerprint_of
from tagwake.model.names import EVENT_BEFORE, EVENT_CONTAINER, EVENT_RUNNING, EVENT_WAITING, STAMP
from tagwake.model.stamp import Intent
from tagwake.rules.deciding.members import approve_command
from tagwake.rules.deciding.step import Purpose, Update
from tagwake.rules.decisions import Decision
from tagwake.rules.events import ONLY_A_REACTOR_KNOWS, WAITS, EventReason, event_reason
from tagwake.rules.gates.holds import holds_of, lacks_a_fact, runs_unprotected, waiting_image, way_through
from tagwake.rules.gates.table import gate_of
from tagwake.rules.history.people import approvers_of, how_it_passed, with_reason
from tagwake.rules.reasons import Outlook, Reason
from tagwake.rules.recovery.on_failure import why_it_stays
from tagwake.rules.releases.container import releases_of
from tagwake.rules.releases.group import job_sentence, running_release
from tagwake.rules.releases.memory import as_remembered
from tagwake.rules.releases.proposals import arrivals
from tagwake.rules.releases.transitions import left_by_revert
from tagwake.runtime.clock import Clock, Timer
from tagwake_reactor.result import Attempt, Result
from tagwake_reactor.sinks.event_writer import EventWriter, ObstacleNote, obstacle_slot
from tagwake_reactor.sinks.reporter import LONG_WAIT_SECONDS, Report

FACT_DUE_SECONDS = 60  # until then, one that is missing may only be on its way


class EventSink:
    """Queues an Event for each patch, each turn of health, and each new reason why a trigger does not act."""

    def __init__(self, writer: EventWriter, clock: Clock) -> None:
        self._writer, self._clock = writer, clock
        self._waits: dict[str, Timer] = {}
        self._gated = GatedNotices()

    def __call__(self, report: Report) -> None:
        result, now = report.result, self._clock.now()
        if result.patched and result.applied:
            self._writer.put(
                (result.key, now, "patch"), list(_of_patch(result.patched, result.applied, result.skipped, now))
            )
        if result.entry and report.health and report.health != report.health_before:
            self._writer.put((result.key, "health"), _of_health(result.entry, report.health, report.health_before, now))
        if result.entry and (result.deleted_pods or result.undeleted_pod):
            self._writer.put((result.key, now, "pods"), list(_of_pods(result.entry, result, now)))
        if result.entry is None:
            self._gated.forget(result.key)
        if not report.is_changed:
            if Attempt.FAILED in result.attempts:  # its Follower may be new
                self._put_obstacle(result, now)
            return
        if timer := self._waits.pop(result.key, None):
            timer.cancel()
        if report.waited < LONG_WAIT_SECONDS and any(each.reason in WAITS for each in result.decisions):
            self._writer.put(result.key, [])
            self._writer.put(obstacle_slot(result.key), [])
            self._waits[result.key] = self._clock.call_later(
                LONG_WAIT_SECONDS - report.waited, lambda: self._put_decisions(result, now)
            )
        else:
            self._put_decisions(result, now)

    def _put_decisions(self, result: Result, time: datetime, *, facts_are_due: bool = False) -> None:
        """Queue the Events for a result's decisions. Those that only lack a fact wait until it is overdue."""
        self._waits.pop(result.key, None)
        due = [each for each in result.decisions if facts_are_due or not lacks_a_fact(each)]
        notices = _of_decisions(result.entry, due, self._gated, time) if result.entry else ()
        self._writer.put(result.key, list(notices))
        self._put_obstacle(result, time)
        if len(due) < len(result.decisions):
            self._waits[result.key] = self._clock.call_later(
                FACT_DUE_SECONDS, lambda: self._put_decisions(result, self._clock.now(), facts_are_due=True)
            )

    def _put_obstacle(self, result: Result, time: datetime) -> None:
        """Queue a note for the Follower, if its patch is kept back by something that the indexer cannot see."""
        decision = next((each for each in result.decisions if each.reason in ONLY_A_REACTOR_KNOWS), None)
        notes = []
        if decision and result.entry and result.entry.workload.namespace:
            notes = [ObstacleNote(result.entry.workload, Obstacle(decision.reason.name, decision.message), time)]
        self._writer.put(obstacle_slot(result.key), notes)


class _Waited(Value):
    images: tuple[str, ...] = ()  # the latest last
    returned: str = ""  # when the latest came back, if it had waited before


class GatedNotices:
    """Builds a held release's Event: one for each release and set of gates, whichever reactor writes it.

    A release that waits again, after another did, gets a new one, so that the latest Event is the true one.
    """

    def __init__(self) -> None:
        self._waited: dict[str, dict[str, _Waited]] = {}  # by workload and container

    def forget(self, key: str) -> None:
        self._waited.pop(key, None)

    def notice(self, entry: Entry, decision: Decision, now: datetime) -> Notice | None:
        """Return the Event for a decision that holds a release, or None for any other."""
        container, image = decision.trigger.container, waiting_image(decision)
        if container is None or image is None:
            return None
        holds, releases = holds_of(decision), releases_of(entry, container)
        reasons, is_bare = [hold.why.reason for hold in holds], runs_unprotected(entry, decision)
        running, before = releases.fingerprint, releases.fingerprint_before
        # Not by its words, which have times in them that move.
        identity = [container.label, image, running, before, *map(gate_of, holds), "bare" if is_bare else ""]
        identity += [reason.name for reason in reasons if reason.outlook in (Outlook.MENDING, Outlook.A_FACT)]
        identity.append(self._returned(entry.key, container.label, image, now))
        # A rejected image may have been let through, and have failed again.
        if releases.applied and decision.reason is Reason.REJECTED:
            identity.append(str(releases.revision))
        return Notice(
            entry.workload,
            EventReason.RELEASE_GATED,
            ". ".join(filter(None, (f"{container.label}: {decision.message}", way_through(entry, decision)))),
            now,
            why=decision.why,
            identity=" ".join(identity),
            is_warning=is_bare or any(reason.outlook is Outlook.MENDING for reason in reasons),
            annotations={
                EVENT_CONTAINER: container.label,
                EVENT_WAITING: image,
                EVENT_RUNNING: running,
                EVENT_BEFORE: before,
            },
        )

    def _returned(self, key: str, label: str, image: str, now: datetime) -> str:
        """Note the image that waits, and return when it came back, or "" if it had not waited before."""
        by_container = self._waited.setdefault(key, {})
        waited = by_container.get(label, _Waited())
        if waited.images[-1:] != (image,):
            others = [each for each in waited.images if each != image][-MAX_MOVES:]
            by_container[label] = waited = _Waited((*others, image), now.isoformat() if image in waited.images else "")
        return waited.returned


def _rejection(entry: Entry, update: Update) -> str:
    """Return the command that rejects a patch's first image. An Event is read later, so it must name the digest."""
    return entry.workload.command("reject", fingerprint_of(update.changes[0].image))


def _of_patch(entry: Entry, update: Update, skipped: Iterable[str], now: datetime) -> Iterator[Notice]:
    """Yield the Events for a patch that has landed. `entry` is the workload before it."""
    workload, occasion, health = entry.workload, now.isoformat(), entry.observed.health
    listed = ", ".join(f"{change.container.label} to {change.image}" for change in update.changes)
    rejected = ", ".join(fingerprint[:12] for fingerprint in update.edit.verdicts) or "nothing more"
    approvals = "; ".join(workload.command("approve", each) for each in update.edit.verdicts)
    if (
        approvals
        and entry.group
        and (left := running_release(entry))
        and not left.fingerprints.isdisjoint(update.edit.verdicts)
    ):
        approvals = approve_command(entry, left.digest)
    again = f" To let it through again: {approvals}" if approvals else ""
    if entry.group and (job := job_sentence(entry, (each.container for each in update.changes))):
        again = f" {job}{again}"
    if update.proposes or update.purpose in (Purpose.ARRIVAL, Purpose.DECLINED, Purpose.UNSTICK):
        reason, note = _through_git(entry, update, listed, rejected)
        yield Notice(workload, reason, note + again, now, occasion)
    elif update.purpose is Purpose.SET_BACK:
        ways = f"{_rejection(entry, update)} or {workload.command('pause')}"
        note = f"Someone changed a followed image. To keep another image, use {ways}. Set {listed}"
        yield Notice(workload, EventReason.IMAGE_SET_BACK, note, now, occasion)
    elif update.purpose is Purpose.RELEASE and all(
        releases_of(as_remembered(entry), c.container).is_first_pin(c.image) for c in update.changes
    ):
        ungated = ", which waits for no gate but the signature" if entry.is_gated else ""
        note = f"Set {listed}. That is the first pin of the bare tag that it named{ungated}"
        yield Notice(workload, EventReason.IMAGE_UPDATED, note, now, occasion)
    elif update.purpose is Purpose.RELEASE:
        passed = how_it_passed(entry, update.changes[0].image, now)
        note = f"Set {listed}" + (f"; {passed}" if passed else "")
        note += f". To take {update.changes[0].container.label} back: {_rejection(entry, update)}"
        yield Notice(workload, EventReason.IMAGE_UPDATED, note, now, occasion)
    elif update.purpose is Purpose.APPROVAL:
        for fingerprint, verdict in update.edit.verdicts.items():
            if approvers := approvers_of(entry, fingerprint):
                skips = " with --now" if verdict.startswith(Verdict.APPROVED_NOW) else ""
                note = with_reason(f"{approvers} approved the digest {fingerprint[:12]}{skips}", approvers.reason)
                yield Notice(workload, EventReason.IMAGE_APPROVED, note, now, occasion)
    elif update.purpose is Purpose.ROLLBACK:
        note = f"The rollout failed: {health and health.reason}. Rejected {rejected}, and set {listed}.{again}"
        yield Notice(workload, EventReason.ROLLED_BACK, note, now, occasion)
    elif update.purpose is Purpose.GROUP_ROLLBACK:
        note = f"{(entry.group or workload).short} goes back. Set {listed}.{again}"
        yield Notice(workload, EventReason.ROLLED_BACK, note, now, occasion)
    elif update.purpose is Purpose.UNDO and update.edit.verdicts:
        what = "a revert" if left_by_revert(entry) else "kubectl rollout undo"
        note = f"Kept the images of {what}, and rejected {rejected}.{again}"
        yield Notice(workload, EventReason.UNDO_KEPT, note, now, occasion)
    has_lost_stamp = entry.observed.remembered and not entry.observed.stamp
    if has_lost_stamp and (update.purpose is Purpose.RESTORE or update.edit.verdicts or update.edit.pauses):
        kept = "its stamp, its verdicts and its pause" if update.edit.pauses else "its stamp and its verdicts"
        note = f"It was replaced or created again, so tagwake put back {kept}" + (
            f", and set {listed}" if listed else ""
        )
        yield Notice(workload, EventReason.RESTORED, note, now, occasion)
    for problem in skipped:
        yield Notice(workload, EventReason.OVERRIDE_SKIPPED, problem, now)


def _through_git(entry: Entry, update: Update, listed: str, rejected: str) -> tuple[EventReason, str]:
    """Return the Event of a step on a release's way through Git."""
    if update.purpose is Purpose.ARRIVAL:
        arrived = arrivals(entry)
        images = ", ".join(f"{label} to {entry.images_by_label.get(label)}" for label in arrived)
        is_way_back = Intent.WAY_BACK in arrived.values()
        return EventReason.ROLLED_BACK if is_way_back else EventReason.IMAGE_UPDATED, f"Git has set {images}."
    if update.purpose is Purpose.UNSTICK:
        return EventReason.ROLLED_BACK, f"Its sync is stuck on an earlier commit, so tagwake set {listed}, as Git says."
    if update.purpose is Purpose.DECLINED:
        return (
            EventReason.IMAGE_REJECTED,
            f"Someone closed its pull request or took it out of Git. Rejected {rejected}.",
        )
    health = entry.observed.health
    failed = f"The rollout failed: {health and health.reason}. Rejected {rejected}. "
    return EventReason.IMAGE_PROPOSED, f"{failed if update.purpose is Purpose.ROLLBACK else ''}Git is to set {listed}."


def _of_pods(entry: Entry, result: Result, now: datetime) -> Iterator[Notice]:
    for name in result.deleted_pods:
        note = f"Deleted pod {name}, which was not ready on rejected images and kept the StatefulSet from going on"
        yield Notice(entry.workload, EventReason.POD_DELETED, note, now, now.isoformat())
    if result.undeleted_pod:
        yield Notice(entry.workload, EventReason.ROLLOUT_BLOCKED, result.undeleted_pod, now, str(entry.revision))


def _of_health(entry: Entry, health: Health, before: Health | None, now: datetime) -> list[Notice]:
    if health.state is HealthState.FAILED:
        stays = why_it_stays(entry)
        reason, note = EventReason.ROLLOUT_FAILED, f"{health.reason}; {stays}" if stays else health.reason
    elif health.state is HealthState.ROLLING and health.reason != ROLLING.reason and not health.stuck_pods:
        reason, note = EventReason.ROLLOUT_BLOCKED, health.reason
    elif health.state is HealthState.HEALTHY and before and (entry.asked.rules or before.state is HealthState.FAILED):
        # Without rules it would double the Events of every push, and with no `before` it is only a restart.
        reason, note = EventReason.ROLLOUT_HEALTHY, health.reason
    else:
        return []
    occasion = str(sorted(entry.observed.images.items())) + str(entry.revision)
    return [Notice(entry.workload, reason, note, now, occasion)]


def _of_decisions(entry: Entry, decisions: Iterable[Decision], gated: GatedNotices, now: datetime) -> Iterator[Notice]:
    for decision in decisions:
        if notice := gated.notice(entry, decision, now):
            yield notice
        elif reason := event_reason(decision.reason):
            # Most are said once between two patches, or a registry that flaps would fill the cluster with them.
            is_about_a_patch = decision.reason in ONLY_A_REACTOR_KNOWS
            occasion = now.isoformat() if is_about_a_patch else entry.guard_values.annotations.get(STAMP, "")
            label = decision.trigger.label
            note = f"{label}: {decision.message}" if label else decision.message
            yield Notice(entry.workload, reason, note, now, occasion, decision.why)
    if not entry.observed.ignored:
        for warning in entry.asked.warnings:
            yield Notice(entry.workload, EventReason.TRIGGER_SPELLING, warning, now)
