"""Takes workloads back. `rollback` also pauses them, and `reject` keeps the bad digest out and goes on following."""

from collections.abc import Collection, Sequence
from contextlib import suppress

from tagwake.actions.digests import chosen_images, known_images
from tagwake.actions.runner import Results, Runner
from tagwake.actions.writer import Plan, Selection, Writer, Written
from tagwake.errors import BadInput
from tagwake.kube.revisions import revision_images
from tagwake.model.base import replace
from tagwake.model.entry import Entry, Trigger
from tagwake.model.labels import Verdict, fingerprint_of
from tagwake.model.reference import parse_reference
from tagwake.rules.events import EventReason
from tagwake.rules.recovery.destination import Basis, Destination, find_destination, written_by_others
from tagwake.rules.recovery.followers import containers_of, following, following_repository, newest_release
from tagwake.rules.releases.container import releases_of
from tagwake.rules.releases.edit import Edit, verdicts
from tagwake.rules.releases.workload import Images, ImageSet


async def rollback(runner: Runner, selection: Selection, to: str | None = None) -> Results[Written]:
    """Restore the last healthy images, or the image `to`, and pause, in one patch.

    Of a tag's followers, those that run the image which was applied last go back, and the others are only paused.
    """
    image, writer = selection.image, Writer(runner, selection, "rollback")
    has_digest = bool(image and parse_reference(image).digest)
    targets = await writer.targets(lambda entry: following(entry, image), "runs" if has_digest else "follows")
    newest = newest_release((entry for entry, _ in targets), image) if image and not (to or has_digest) else None

    async def planner(entry: Entry) -> Plan:
        _check_patchable(entry)
        triggers = following(entry, image) if image else entry.triggers
        if newest:
            triggers = [each for each in triggers if releases_of(entry, each.container).newest_fingerprint == newest]
        follow_again = f"To follow again: {writer.command(entry, 'resume')}"
        if not triggers:
            summary = "paused, and not rolled back, as it does not run the image that was applied last"
            return Plan(
                summary, EventReason.PAUSED, Edit(pauses=True), paused=True, advice=(follow_again,), restored={}
            )
        if to:
            plan = await _going_to(writer, entry, triggers, to)
        else:
            plan = _going_back(writer, entry, await _destination(writer, entry, triggers), (), pauses=True)
        return replace(plan, summary=f"paused and {plan.summary}", advice=(*plan.advice, follow_again))

    return await writer.carry_out(targets, planner, names_digest=bool(to or newest))


async def reject(runner: Runner, selection: Selection) -> Results[Written]:
    """Restore the last healthy images, and reject the digests that are left. A selection's image must have a digest."""
    bad = parse_reference(selection.image) if selection.image else None
    fingerprint, writer = fingerprint_of(selection.image), Writer(runner, selection, "reject")
    targets = await writer.targets(lambda entry: bad and following_repository(entry, bad))
    if bad and not any(_knows(entry, fingerprint) for entry, _ in targets):
        runner.on_warning("no follower has that digest now, or remembers it; it is kept out all the same")

    async def planner(entry: Entry) -> Plan:
        _check_patchable(entry)
        if bad:
            plan = await _rejecting(writer, entry, following_repository(entry, bad), fingerprint)
        else:
            destination = await _destination(writer, entry, entry.triggers)
            plan = _going_back(writer, entry, destination, destination.digests_left(entry), pauses=False)
        paused = f"It stays paused. To follow again: {writer.command(entry, 'resume')}"
        return replace(plan, advice=(*plan.advice, paused)) if entry.asked.paused else plan

    return await writer.carry_out(targets, planner, names_digest=bad is not None)


def _knows(entry: Entry, fingerprint: str) -> bool:
    """Whether a workload has had this digest, or has rejected it."""
    known = known_images(entry, containers_of(entry.triggers)).values()
    return entry.rejects(fingerprint) or any(fingerprint in map(fingerprint_of, images) for images in known)


def _check_patchable(entry: Entry) -> None:
    if entry.observed.ignored or not containers_of(entry.triggers):
        raise BadInput(entry.observed.ignored or "; ".join(entry.asked.problems) or "it has no followed container")


async def _destination(
    writer: Writer, entry: Entry, triggers: Sequence[Trigger], shunned: Collection[str] = ()
) -> Destination:
    """Find the images to go back to: by the stamp, or else by the workload's revisions."""
    containers = containers_of(triggers)
    if not written_by_others(entry, containers):
        with suppress(BadInput):  # the stamp is nearly always enough, and a thousand followers then cost no list
            return find_destination(entry, containers, (), shunned)
    history = await revision_images(writer.cluster, entry.workload)
    try:
        return find_destination(entry, containers, history, shunned)
    except BadInput as error:
        raise BadInput(f"{error}; name an image with: {writer.command(entry, 'rollback')} --to IMAGE") from None


async def _going_to(writer: Writer, entry: Entry, triggers: Sequence[Trigger], typed: str) -> Plan:
    """Plan a rollback to the image that a person has named."""
    with suppress(BadInput):  # its revisions are listed only if the stamp does not know the image
        images = chosen_images(entry, triggers, typed)
        if _has_had(entry, images, ()):
            return _going_back(writer, entry, Destination.of(entry, Basis.CHOSEN, images), (), pauses=True)
    history = await revision_images(writer.cluster, entry.workload)
    images = chosen_images(entry, triggers, typed, history)
    plan = _going_back(writer, entry, Destination.of(entry, Basis.CHOSEN, images), (), pauses=True)
    unknown = "it is not known to have run that image, and no registry was asked whether it exists"
    return plan if _has_had(entry, images, history) else replace(plan, warning=unknown)


def _has_had(entry: Entry, images: Images, history: Sequence[ImageSet]) -> bool:
    known = known_images(entry, images, history)
    return all(fingerprint_of(image) in map(fingerprint_of, known[each]) for each, image in images.items())


async def _rejecting(writer: Writer, entry: Entry, triggers: Sequence[Trigger], fingerprint: str) -> Plan:
    """Plan the rejection of one digest, with a way back for the triggers that run it."""
    edit = Edit(verdicts=verdicts(Verdict.REJECTED, [fingerprint], writer.clock.now()))
    kept_out = Plan(f"keeps {fingerprint[:12]} out", EventReason.IMAGE_REJECTED, edit)
    running = [each for each in triggers if releases_of(entry, each.container).fingerprint == fingerprint]
    if not running:
        return kept_out
    try:
        destination = await _destination(writer, entry, running, [fingerprint])
    except BadInput as error:
        summary = f"rejects {fingerprint[:12]}, and still runs it"
        return replace(kept_out, summary=summary, warning=str(error), is_partial=True)
    return _going_back(writer, entry, destination, [fingerprint], pauses=False)


def _going_back(
    writer: Writer, entry: Entry, destination: Destination, rejected: Collection[str], *, pauses: bool
) -> Plan:
    """Plan a way back to a destination."""
    edit = destination.edit(entry, rejected, writer.clock.now(), pauses=pauses)
    images = {container.label: image for container, image in destination.images.items()}
    summary = f"{'rolled back to' if edit.images else 'stays on'} {destination.basis.value}"
    further = (f"To go further back: {writer.command(entry, 'rollback')} --to DIGEST",)
    otherwise = EventReason.PAUSED if pauses else EventReason.IMAGE_REJECTED
    return Plan(
        summary,
        EventReason.ROLLED_BACK if edit.images else otherwise,
        edit,
        paused=pauses or None,
        advice=further if destination.basis is Basis.SAME else (),
        leaves=tuple(filter(None, destination.digests_left(entry))),
        restored=images,
        basis=destination.basis,
    )
