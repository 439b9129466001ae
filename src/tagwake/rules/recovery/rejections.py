"""A rejection sticks: what a trigger says of a rejected image, and what it sets a container back to instead."""

from tagwake.model.base import replace
from tagwake.model.entry import Entry, Trigger
from tagwake.model.labels import fingerprint_of
from tagwake.model.reference import is_pinned, same_image, try_reference
from tagwake.model.release import Change
from tagwake.model.stamp import Applied
from tagwake.rules.decisions import Decision
from tagwake.rules.reasons import Reason, State, Why
from tagwake.rules.releases.questions import is_of_source


def rejected(entry: Entry, image: str) -> Why:
    return Reason.REJECTED.format(image=image, approve=entry.workload.command("approve"))


def keep_rejected_out(entry: Entry, decision: Decision) -> Decision:
    """For a trigger that has no release to give. It needs no known tag, so it also holds when the log is lost."""
    trigger, container = decision.trigger, decision.trigger.container
    if container is None or decision.change or decision.state in (State.BROKEN, State.IGNORED):
        return decision
    running, applied = entry.image(container), entry.applied(container)
    is_back_on_it = applied is not None and _has_what_was_left(applied, running)
    if decision.state is State.PAUSED:
        undone = Reason.ROLLBACK_UNDONE.format(reject=entry.workload.command("reject"))
        return replace(decision, why=undone) if is_back_on_it and not trigger.paused else decision

    is_held = decision.reason is Reason.REJECTED
    names_it_bare = (
        is_held and not is_pinned(running) and same_image(running, (decision.newest or "").partition("@")[0])
    )
    left = applied.left if applied and is_back_on_it else None
    runs_it = entry.is_rejected(running) or names_it_bare or entry.rejects(left)
    # A digest that someone else wrote may be a release that the stamp never saw. After a way back there can be none.
    is_overwritten = is_held and applied is not None and (applied.left is not None or not is_pinned(running))
    # An undo rewinds the stamp, which then gives the rejected release as the applied one.
    covers_it = applied is not None and entry.is_rejected(applied.image) and _is_bare(applied, running)
    if not (runs_it or is_overwritten or covers_it) or trigger.problem:
        return decision
    image = image_to_keep(entry, trigger, applied) if applied else None
    if image and not same_image(running, image):
        change = Change(container, image, None, set_back=True)
        return Decision(trigger, Reason.KEEPS_OUT.format(image=image), decision.newest, change)
    if runs_it:
        bad = running if is_pinned(running) else decision.newest or running
        return replace(
            decision, why=Reason.RUNS_REJECTED.format(image=bad, rollback=entry.workload.command("rollback"))
        )
    return decision


def _has_what_was_left(applied: Applied, running: str | None) -> bool:
    """The digest that a way back left, or a bare tag or placeholder that stands for it."""
    if applied.left is None or same_image(running, applied.image):
        return False
    return fingerprint_of(running) == applied.left if is_pinned(running) else _is_bare(applied, running)


def _is_bare(applied: Applied, running: str | None) -> bool:
    """A placeholder, or the tag of that release with no digest."""
    reference = try_reference(running)
    return not is_pinned(running) and (reference is None or reference.tag in (None, applied.source.tag))


def image_to_keep(entry: Entry, trigger: Trigger, applied: Applied) -> str | None:
    """The latest in the stamp that is not rejected."""
    earlier = filter(is_pinned, (applied.image, applied.healthy, applied.healthy_before, applied.previous))
    known = (applied.image, *earlier) if applied.left is not None else earlier
    return next((each for each in known if each and is_of_source(trigger, each) and not entry.is_rejected(each)), None)
