"""From an entry and the one that was published before it, to what has happened in between."""

from datetime import datetime

from tagwake.model.entry import Entry, Told
from tagwake.model.health import HealthState
from tagwake.model.labels import Verdict, fingerprint, rulings, verdict_on
from tagwake.model.names import PAUSE_LABEL
from tagwake.model.outcome import Images, Outcome, OutcomeType
from tagwake.model.value import replace
from tagwake.model.workload import Container
from tagwake.rules.deciding.on_failure import why_it_stays
from tagwake.rules.outcomes.images import tell_images
from tagwake.rules.outcomes.telling import Telling, followed_images, is_frozen, mark, tell_freeze

_OPENINGS = (OutcomeType.APPROVED, OutcomeType.RESUMED, OutcomeType.UNFROZEN)
_VERDICTS = {
    Verdict.REJECTED: (OutcomeType.REJECTED, "the digest {digits} is kept out until someone approves it"),
    Verdict.APPROVED: (OutcomeType.APPROVED, "someone approved the digest {digits}"),
    Verdict.APPROVED_NOW: (OutcomeType.APPROVED, "someone approved the digest {digits} with --now"),
}


def tell_changes(old: Entry | None, new: Entry, now: datetime, *, relist: bool) -> tuple[Entry, list[Outcome]]:
    """The new entry with its bookmark, and the outcomes. What a workload has at first sight is no news."""
    if old is None or old.workload.uid != new.workload.uid:
        # One that is created while the leader watches has a rollout that is worth hearing of.
        return replace(new, told=_first_sight(new, now, rollouts=0 if relist else 1)), []
    if old.told.since is None:  # format version 1's entries have no health, verdicts or freeze to compare
        telling = Telling(new, _first_sight(new, now, rollouts=0), now, old.verbatim.generation)
        tell_images(telling, old)
        return telling.result()
    telling = Telling(new, old.told, now, old.told.since.timestamp())
    if old.triggers and new.triggers:  # an entry without them may lack everything else too
        has_new_images = tell_images(telling, old)
        _tell_verdicts(telling, old)
        _tell_pause(telling, old)
        tell_freeze(telling)
        _tell_health(telling, None if has_new_images else _health(old))
        if has_new_images:
            telling.outcomes = _openings_first(telling.outcomes, followed_images(old))
    return telling.result()


def _first_sight(entry: Entry, now: datetime, rollouts: int) -> Told:
    return Told(now.replace(microsecond=0), rollouts, freezes=int(is_frozen(entry, now)))


def _openings_first(outcomes: list[Outcome], images: Images) -> list[Outcome]:
    """What let a release through came before it, though both are seen at once."""
    openings = [replace(each, before=images, after=images) for each in outcomes if each.type in _OPENINGS]
    return openings + [each for each in outcomes if each.type not in _OPENINGS]


def _tell_verdicts(telling: Telling, old: Entry) -> None:
    new = telling.entry
    if new.observed.labels == old.observed.labels:
        return
    for ruling in rulings(new.observed.labels):
        if verdict_on(old.observed.labels, ruling.fingerprint) is ruling.verdict:  # a command dates it anew
            continue
        type, cause = _VERDICTS[ruling.verdict]
        outcome = telling.outcome(mark(new.workload.uid, *ruling), type, cause.format(digits=ruling.fingerprint[:12]))
        image = next((each for each in _known_images(old) if fingerprint(each) == ruling.fingerprint), None)
        telling.add(replace(outcome, image=image, fingerprint=ruling.fingerprint))


def _known_images(entry: Entry) -> list[str]:
    stamped = [image for a in entry.observed.stamp.values() for image in (a.image, a.previous, a.healthy)]
    return list(filter(None, (*entry.observed.images.values(), *stamped)))


def _tell_pause(telling: Telling, old: Entry) -> None:
    if (is_paused := telling.entry.asked.paused) == old.asked.paused:
        return
    telling.told = replace(telling.told, pauses=telling.told.pauses + 1)
    id = telling.id_of("pause", telling.told.pauses, is_paused)
    if is_paused:
        telling.add(telling.outcome(id, OutcomeType.PAUSED, f"the label {PAUSE_LABEL} was set"))
    else:
        telling.add(telling.outcome(id, OutcomeType.RESUMED, f"the label {PAUSE_LABEL} was lifted"))


def _health(entry: Entry) -> HealthState | None:
    return entry.observed.health.state if entry.observed.health else None


def _tell_health(telling: Telling, before: HealthState | None) -> None:
    entry, told, health = telling.entry, telling.told, telling.entry.observed.health
    # Images that a list found count as rollout 0, which may have ended, and have been told, long ago.
    if health is None or health.state is before or told.healthy == told.rollouts:
        return
    if health.state is HealthState.HEALTHY:
        telling.told = replace(told, healthy=told.rollouts)
        outcome = telling.outcome(telling.id_of("healthy", told.rollouts), OutcomeType.HEALTHY, health.reason)
    elif health.state is HealthState.FAILED:
        telling.told = replace(told, failures=told.failures + 1)
        cause = f"{health.reason}; {why_it_stays(entry) or 'it is to be rolled back'}"
        outcome = telling.outcome(telling.id_of("failed", told.rollouts, told.failures), OutcomeType.FAILED, cause)
    else:
        return
    telling.add(replace(outcome, image=_latest_image(entry)))


def _latest_image(entry: Entry) -> str | None:
    def revision(container: Container) -> int:
        return applied.revision if (applied := entry.applied(container)) else 0

    return entry.image(max(entry.observed.images, key=revision, default=None))
