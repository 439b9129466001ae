"""From an entry and the one that was published before it, to what has happened in between."""

from collections.abc import Sequence
from datetime import datetime

from tagwake.model.base import replace
from tagwake.model.entry import Entry, HistoryCursor
from tagwake.model.health import HealthState
from tagwake.model.labels import Verdict, fingerprint_of, rulings, verdict_on
from tagwake.model.names import PAUSE_LABEL
from tagwake.model.outcome import Images, Outcome, OutcomeType
from tagwake.model.workload import Write
from tagwake.rules.gates.approvals import verdicts_due
from tagwake.rules.history.builder import OutcomeBuilder, add_freeze, followed_images, is_frozen, mark
from tagwake.rules.history.images import add_images
from tagwake.rules.history.people import approvers_of, with_now
from tagwake.rules.recovery.on_failure import why_it_stays
from tagwake.rules.releases.container import releases_of
from tagwake.rules.releases.group import running_release

_OPENINGS = (OutcomeType.APPROVED, OutcomeType.RESUMED, OutcomeType.UNFROZEN)
_VERDICTS = {
    Verdict.REJECTED: (OutcomeType.REJECTED, "the digest {fingerprint} is kept out until someone approves it"),
    Verdict.APPROVED: (OutcomeType.APPROVED, "{who} approved the digest {fingerprint}"),
    Verdict.APPROVED_NOW: (OutcomeType.APPROVED, "{who} approved the digest {fingerprint}{with_now}"),
}


def outcomes_of_change(
    old: Entry | None, new: Entry, now: datetime, *, relist: bool, writes: Sequence[Write] = ()
) -> tuple[Entry, list[Outcome]]:
    """Return the new entry with its cursor, and the outcomes since the old one. A first sight has none."""
    if old is None or old.workload.uid != new.workload.uid:
        # One that is created while the leader watches has a rollout that is worth hearing of.
        return replace(new, cursor=_first_sight(new, now, rollouts=0 if relist else 1)), []
    if old.cursor.since is None:  # format version 1's entries have no health, verdicts or freeze to compare
        builder = OutcomeBuilder(new, _first_sight(new, now, rollouts=0), now, old.guard_values.generation)
        add_images(builder, old, writes, relist=relist)
        return builder.result()
    builder = OutcomeBuilder(new, old.cursor, now, old.cursor.since.timestamp())
    if old.triggers and new.triggers:  # an entry without them may lack everything else too
        has_new_images = add_images(builder, old, writes, relist=relist)
        _add_verdicts(builder, old)
        _add_pause(builder, old)
        add_freeze(builder)
        _add_health(builder, None if has_new_images else _health(old))
        if has_new_images:
            builder.outcomes = _openings_first(builder.outcomes, followed_images(old))
    return builder.result()


def _first_sight(entry: Entry, now: datetime, rollouts: int) -> HistoryCursor:
    return HistoryCursor(now.replace(microsecond=0), rollouts, freezes=int(is_frozen(entry, now)))


def _openings_first(outcomes: list[Outcome], images: Images) -> list[Outcome]:
    """Put approvals, resumptions and thaws before the release that they let through, which is seen with them."""
    openings = [replace(each, before=images, after=images) for each in outcomes if each.type in _OPENINGS]
    return openings + [each for each in outcomes if each.type not in _OPENINGS]


def _add_verdicts(builder: OutcomeBuilder, old: Entry) -> None:
    new = builder.entry
    if new.observed.labels == old.observed.labels:
        return
    by_approvals = verdicts_due(old.with_approvals(new.observed.approvals))
    for ruling in rulings(new.observed.labels):
        has_approvals = by_approvals.get(ruling.fingerprint) == f"{ruling.verdict}.{ruling.time}"
        if verdict_on(old.observed.labels, ruling.fingerprint) is ruling.verdict and not has_approvals:
            continue  # a command dates it anew
        type, sentence = _VERDICTS[ruling.verdict]
        approvers = approvers_of(new, ruling.fingerprint) if has_approvals else None
        cause = sentence.format(
            who=approvers or "someone", fingerprint=ruling.fingerprint[:12], with_now=with_now(approvers)
        )
        outcome = builder.outcome(mark(new.workload.uid, *ruling), type, cause)
        outcome = approvers.credit(outcome, cause) if approvers else outcome
        image = next((each for each in _known_images(old) if fingerprint_of(each) == ruling.fingerprint), None)
        builder.add(replace(outcome, image=image, fingerprint=ruling.fingerprint))


def _known_images(entry: Entry) -> list[str]:
    had = (releases_of(entry, trigger.container) for trigger in entry.triggers)
    return [image for each in had for image in (each.running, each.applied, *each.earlier_images) if image]


def _add_pause(builder: OutcomeBuilder, old: Entry) -> None:
    if (is_paused := builder.entry.asked.paused) == old.asked.paused:
        return
    builder.cursor = replace(builder.cursor, pauses=builder.cursor.pauses + 1)
    id = builder.id_of("pause", builder.cursor.pauses, is_paused)
    if is_paused:
        builder.add(builder.outcome(id, OutcomeType.PAUSED, f"the label {PAUSE_LABEL} was set"))
    else:
        builder.add(builder.outcome(id, OutcomeType.RESUMED, f"the label {PAUSE_LABEL} was lifted"))


def _health(entry: Entry) -> HealthState | None:
    return entry.observed.health.state if entry.observed.health else None


def _add_health(builder: OutcomeBuilder, before: HealthState | None) -> None:
    entry, cursor, health = builder.entry, builder.cursor, builder.entry.observed.health
    # Images that a list found count as rollout 0, which may have ended, and have been told, long ago.
    if health is None or health.state is before or cursor.healthy == cursor.rollouts:
        return
    if health.state is HealthState.HEALTHY:
        builder.cursor = replace(cursor, healthy=cursor.rollouts)
        outcome = builder.outcome(builder.id_of("healthy", cursor.rollouts), OutcomeType.HEALTHY, health.reason)
    elif health.state is HealthState.FAILED:
        builder.cursor = replace(cursor, failures=cursor.failures + 1)
        cause = f"{health.reason}; {why_it_stays(entry) or 'it is to be rolled back'}"
        outcome = builder.outcome(builder.id_of("failed", cursor.rollouts, cursor.failures), OutcomeType.FAILED, cause)
    else:
        return
    builder.add(replace(outcome, image=_latest_image(entry)), running_release(entry))


def _latest_image(entry: Entry) -> str | None:
    return entry.image(max(entry.observed.images, key=lambda each: releases_of(entry, each).revision, default=None))
