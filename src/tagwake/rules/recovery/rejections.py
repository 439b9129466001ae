"""A rejection sticks: what a trigger says of a rejected image, and what it sets a container back to instead."""

from tagwake.model.base import replace
from tagwake.model.entry import Entry, Trigger
from tagwake.model.labels import fingerprint_of
from tagwake.model.reference import is_pinned, same_image, without_digest
from tagwake.model.release import Change
from tagwake.rules.decisions import Decision
from tagwake.rules.reasons import Reason, State, Why
from tagwake.rules.releases.container import ContainerReleases, releases_of


def rejected(entry: Entry, image: str) -> Why:
    return Reason.REJECTED.format(image=image, approve=entry.workload.command("approve", fingerprint_of(image)))


def keep_rejected_out(entry: Entry, decision: Decision) -> Decision:
    """Set a container back if it runs a rejected image. It needs no known tag, so it holds when the log is lost."""
    trigger, container = decision.trigger, decision.trigger.container
    if container is None or decision.change or decision.state in (State.BROKEN, State.IGNORED):
        return decision
    releases = releases_of(entry, container)
    if decision.state is State.PAUSED:
        exposed = None if trigger.paused else _exposed_while_paused(entry, releases)
        return replace(decision, why=exposed) if exposed else decision
    running, is_rejected = releases.running, decision.reason is Reason.REJECTED
    names_it_bare = is_rejected and not is_pinned(running) and same_image(running, without_digest(decision.newest))
    is_back_on_it = releases.has_what_it_left and entry.rejects(releases.rolled_back_from)
    runs_it = entry.is_rejected(running) or names_it_bare or is_back_on_it
    # A digest that someone else wrote may be a release that the stamp never saw. After a way back there can be none.
    is_overwritten = is_rejected and (releases.was_rolled_back or not is_pinned(running))
    # An undo rewinds the stamp, which then gives the rejected release as the applied one.
    covers_it = entry.is_rejected(releases.applied) and releases.has_bare_tag
    if not (runs_it or is_overwritten or covers_it) or trigger.problem:
        return decision
    image = latest_unrejected(entry, trigger)
    if image and not same_image(running, image):
        change = Change(container, image, None, set_back=True)
        return Decision(trigger, Reason.KEEPS_OUT.format(image=image), decision.newest, change)
    if runs_it:
        bad = running if is_pinned(running) else decision.newest or running
        why = Reason.RUNS_REJECTED.format(image=bad, rollback=entry.workload.command("rollback"))
        return replace(decision, why=why)
    return decision


def _exposed_while_paused(entry: Entry, releases: ContainerReleases) -> Why | None:
    """Return why a paused container may run what its pause was meant to keep out. Nothing sets a paused one back."""
    if releases.has_what_it_left:
        return Reason.ROLLBACK_UNDONE.format(reject=entry.workload.command("reject", releases.rolled_back_from))
    if releases.has_bare_tag and is_pinned(releases.applied):
        to = fingerprint_of(releases.applied)[:12]
        return Reason.PAUSE_UNDONE.format(rollback=f"{entry.workload.command('rollback')} --to {to}")
    return None


def latest_unrejected(entry: Entry, trigger: Trigger) -> str | None:
    """Return the latest of a container's images that is not rejected, and is of the trigger's source."""
    releases = releases_of(entry, trigger.container)
    applied = releases.applied if is_pinned(releases.applied) or releases.was_rolled_back else None
    known = filter(None, (applied, *releases.earlier_images))
    return next((each for each in known if trigger.could_give(each) and not entry.is_rejected(each)), None)
