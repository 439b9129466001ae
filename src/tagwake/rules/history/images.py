"""`updated` and `rolledback`: the followed images have changed, and the stamp says by whose hand."""

from collections.abc import Sequence

from tagwake.model.base import replace
from tagwake.model.entry import Entry
from tagwake.model.group import GroupRelease
from tagwake.model.labels import fingerprint_of
from tagwake.model.outcome import How, Images, OutcomeType, Span
from tagwake.model.reference import same_image, try_reference
from tagwake.model.workload import Container, Write
from tagwake.rules.history.builder import OutcomeBuilder, followed_images
from tagwake.rules.history.people import approvers_of, how_it_passed
from tagwake.rules.history.timing import span_of_change
from tagwake.rules.recovery.on_failure import rollback_images
from tagwake.rules.releases.container import releases_of
from tagwake.rules.releases.group import group_containers, job_note, running_release
from tagwake.rules.releases.proposals import arrivals
from tagwake.rules.releases.transitions import left_by_revert
from tagwake.rules.releases.undo import is_undone

_TELLS_MOST = (How.UNDO, How.WAY_BACK, How.RELEASE, How.SET_BACK, How.EDIT)
_CAME_BACK = "it had other images while no indexer ran, and has these again"


def add_images(builder: OutcomeBuilder, old: Entry, writes: Sequence[Write], *, relist: bool) -> bool:
    """Add an outcome if the followed images have changed, and return whether they have."""
    new, before = builder.entry, followed_images(old)
    if missed := _missed_releases(old, new):
        # Any before it are unknown. They are counted, as the last leader may have told some.
        builder.cursor = replace(builder.cursor, rollouts=builder.cursor.rollouts + new.revision - old.revision - 2)
        container = next(iter(missed))
        between = before | {each.label: image for each, image in missed.items()}
        cause = _why_released(new, container, missed[container])
        _add(builder, before, between, How.RELEASE, container, cause, Span(None, builder.now))
        before = between
    after = followed_images(new)
    changed = [each for each in new.observed.images if before.get(each.label) not in (None, after.get(each.label))]
    if changed:
        hows = {each: _how(old, new, each) for each in changed}
        container = min(changed, key=lambda each: _TELLS_MOST.index(hows[each]))
        how, cause = hows[container], _cause(old, new, container, hows[container])
    elif relist and (returned := _left_and_came_back(old, new)):
        container, how, cause = returned, How.UNSEEN, _CAME_BACK
    else:
        return False
    goes_back = how in (How.WAY_BACK, How.UNDO)
    if goes_back and container in group_containers(old) and (job := job_note(old)):
        cause += f"; {job}"
    happened = span_of_change(old, new, writes, builder.now, relist=relist)
    _add(builder, before, after, how, container, cause, happened, running_release(old if goes_back else new))
    return True


def _left_and_came_back(old: Entry, new: Entry) -> Container | None:
    """Return a container that was at rest on its applied image, and that a later patch has given the same again."""
    if is_undone(old) or old.observed.undone:  # the patch that keeps an undo counts, though it moves no image
        return None
    for container in new.observed.images:
        was, now = releases_of(old, container), releases_of(new, container)
        if was.applied and was.applied == was.running == now.running and now.revision > old.revision:
            return container
    return None


def _add(
    builder: OutcomeBuilder,
    before: Images,
    after: Images,
    how: How,
    container: Container,
    cause: str,
    happened: Span | None,
    release: GroupRelease | None = None,
) -> None:
    builder.cursor = replace(builder.cursor, rollouts=builder.cursor.rollouts + 1)
    id = builder.id_of("images", builder.cursor.rollouts, *sorted(after.items()))
    goes_back = how in (How.WAY_BACK, How.UNDO)
    outcome = builder.outcome(id, OutcomeType.ROLLED_BACK if goes_back else OutcomeType.UPDATED, cause)
    image = (before if goes_back else after).get(container.label)
    if how is How.RELEASE and image and (passed := how_it_passed(builder.entry, image, builder.now)):
        approvers, cause = approvers_of(builder.entry, fingerprint_of(image)), f"{cause}; {passed}"
        outcome = approvers.credit(outcome, cause) if approvers else replace(outcome, cause=cause)
    builder.add(replace(outcome, before=before, after=after, how=how, image=image, happened=happened), release)


def _missed_releases(old: Entry, new: Entry) -> dict[Container, str]:
    """Return the last but one of the releases that came while nobody watched. The stamp still names that one."""
    missed: dict[Container, str] = {}
    if new.revision < old.revision + 2:
        return missed
    had = followed_images(old)
    for container in new.observed.images:
        was, now = releases_of(old, container), releases_of(new, container)
        if now.previous and container.label in had and was.applied != now.applied:
            if not any(same_image(now.previous, image) for image in (had[container.label], was.applied, now.applied)):
                missed[container] = now.previous
    return missed


def _how(old: Entry, new: Entry, container: Container) -> How:
    was, now = releases_of(old, container), releases_of(new, container)
    is_stamped = now.applied is not None and same_image(now.applied, now.running)
    if (
        (is_undone(new) and not is_undone(old))
        or container.label in new.observed.undone
        or (is_stamped and new.revision < old.revision)
    ):
        return How.UNDO
    if container in left_by_revert(new):
        return How.UNDO
    if not is_stamped:
        return How.WAY_BACK if new.asked.paused and now.has_previous_image else How.EDIT
    if same_image(was.applied, now.applied):
        return How.SET_BACK
    if now.was_rolled_back:
        return How.WAY_BACK
    return How.RELEASE if now.event or container.label in arrivals(new) else How.EDIT


def _cause(old: Entry, new: Entry, container: Container, how: How) -> str:
    if how is How.RELEASE:
        image, before = new.image(container) or "", releases_of(old, container)
        if before.is_first_pin(image):
            return "the tag that it names was pinned to its digest"
        if new.rules_or_default.group and container in group_containers(new) and (release := running_release(new)):
            return f"its group moved to {release.name}" + (f", after the Job {release.job}" if release.job else "")
        return _why_released(new, container, image) if before.applied else "it got its first image from tagwake"
    if how is How.SET_BACK:
        return "it was set back to what tagwake had applied"
    if how is How.EDIT:
        return "someone other than tagwake changed it"
    if how is How.UNDO and container in left_by_revert(new):
        return "someone reverted its release"
    if how is How.UNDO:
        return "kubectl rollout undo, or an earlier manifest, brought these images back"
    if old.observed.health and rollback_images(old):
        return f"its rollout failed: {old.observed.health.reason}"
    if new.rules_or_default.group and not new.asked.paused and not new.is_rejected(old.image(container)):
        return "its group went back"
    is_rollback = new.asked.paused and (not old.asked.paused or container.label in arrivals(new))
    return f"someone ran tagwake {'rollback' if is_rollback else 'reject'}"


def _why_released(entry: Entry, container: Container, image: str) -> str:
    source = next((each.source for each in reversed(entry.triggers) if each.container == container), None)
    if source is None:
        return "it follows a tag that has this image"
    reference = try_reference(image)
    if source.policy and reference:
        return f"its policy picked {reference.tag}"
    return f"it follows {source.key.name}"  # which need not have moved: a resume or an undo leads here too
