"""`tagwake rollback`, which goes back and pauses, and `tagwake reject`, which goes back and keeps following."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Annotated

from tagwake.actions.digests import chosen_images, known_images
from tagwake.errors import BadInput, quoted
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
from tagwake.runtime.clock import SYSTEM_CLOCK
from tagwake.status.reading.workloads import Found
from tagwake_cli.command import command, option
from tagwake_cli.render.terminal import warn
from tagwake_cli.writing.order import Order
from tagwake_cli.writing.writer import WriteFlags, Writer


class RollbackFlags(WriteFlags):
    """The flags of `tagwake rollback`."""

    to: Annotated[
        str | None, option(metavar="IMAGE", help="This image or digest, instead of the last healthy ones.")
    ] = None


class RejectFlags(WriteFlags):
    """The flags of `tagwake reject`."""

    image: Annotated[
        str | None,
        option(metavar="REPO@DIGEST", help="For every follower of this repository, in all namespaces unless -n."),
    ] = None


@command(RollbackFlags)
async def rollback(flags: RollbackFlags) -> int:
    """Restore the last healthy images and pause, in one patch.

    With --image, those that run the image which was applied last go back, and the other followers are only paused.

    \b
    Examples:
      tagwake rollback deploy/web -n shop --dry-run
      tagwake rollback deploy/web -n shop --to 8168c15df460
      tagwake rollback --image ghcr.io/acme/web:prod
    """
    flags.check_target("rollback")
    if flags.to is not None and not flags.to.strip():  # as from a script's unset variable
        raise BadInput("--to is empty; name an image, or leave the flag out")
    image = flags.image or ""
    names_digest = bool(image and parse_reference(image).digest)
    async with flags.connect() as cluster:
        writer = Writer(cluster, flags, "rollback")
        targets = await writer.targets(lambda entry: following(entry, image), "runs" if names_digest else "follows")
        newest = newest_release((e for e, _ in targets), image) if image and not (flags.to or names_digest) else None

        async def plan(found: Found) -> Order:
            entry = _patchable(found.entry)
            triggers = following(entry, image) if image else entry.triggers
            follow_again = f"To follow again: {writer.command(entry, 'resume')}"
            if newest:
                triggers = [
                    t for t in triggers if t.container and releases_of(entry, t.container).newest_fingerprint == newest
                ]
            if not triggers:
                done = "paused, and not rolled back, as it does not run the image that was applied last"
                return Order(
                    done,
                    EventReason.PAUSED,
                    Edit(pauses=True),
                    paused=True,
                    advice=(follow_again,),
                    json={"images": {}},
                )
            if flags.to:
                order = await _going_to(writer, found, triggers, flags.to)
            else:
                order = _going_back(writer, found, await _destination(writer, entry, triggers), (), pauses=True)
            return replace(order, done=f"paused and {order.done}", advice=(*order.advice, follow_again))

        return await writer.carry_out(targets, plan, names_digest=bool(flags.to or newest))


@command(RejectFlags)
async def reject(flags: RejectFlags) -> int:
    """Restore the last healthy images, and keep the bad digest out. The next push rolls.

    \b
    Examples:
      tagwake reject deploy/web -n shop
      tagwake reject --image ghcr.io/acme/web@sha256:... --dry-run
    """
    flags.check_target("reject")
    bad = parse_reference(flags.image) if flags.image else None
    if bad and not bad.digest:
        raise BadInput(f"--image: {quoted(flags.image)} has no digest; a rejection is of one, as in REPOSITORY@DIGEST")
    async with flags.connect() as cluster:
        writer = Writer(cluster, flags, "reject")

        async def plan(found: Found) -> Order:
            entry = _patchable(found.entry)
            if bad:
                order = await _rejecting(writer, found, following_repository(entry, bad), fingerprint_of(flags.image))
            else:
                destination = await _destination(writer, entry, entry.triggers)
                order = _going_back(writer, found, destination, destination.digests_left(entry), pauses=False)
            paused = (f"It stays paused. To follow again: {writer.command(entry, 'resume')}",)
            return replace(order, advice=order.advice + paused) if entry.asked.paused else order

        targets = await writer.targets(lambda entry: bad and following_repository(entry, bad))
        if bad and not any(_knows(entry, fingerprint_of(flags.image)) for entry, _ in targets):
            warn("warning: no follower has that digest now, or remembers it; it is kept out all the same")
        return await writer.carry_out(targets, plan, names_digest=bad is not None)


def _knows(entry: Entry, fingerprint: str) -> bool:
    known = known_images(entry, containers_of(entry.triggers)).values()
    return entry.rejects(fingerprint) or any(fingerprint in map(fingerprint_of, images) for images in known)


def _patchable(entry: Entry) -> Entry:
    if entry.observed.ignored or not containers_of(entry.triggers):
        raise BadInput(entry.observed.ignored or "; ".join(entry.asked.problems) or "it has no followed container")
    return entry


async def _destination(
    writer: Writer, entry: Entry, triggers: Sequence[Trigger], shunned: Collection[str] = ()
) -> Destination:
    containers = containers_of(triggers)
    if not written_by_others(entry, containers):
        with suppress(BadInput):  # the stamp is nearly always enough, and a thousand followers then cost no list
            return find_destination(entry, containers, (), shunned)
    history = await revision_images(writer.cluster, entry.workload)
    try:
        return find_destination(entry, containers, history, shunned)
    except BadInput as error:
        raise BadInput(f"{error}; name an image with: {writer.command(entry, 'rollback')} --to IMAGE") from None


async def _going_to(writer: Writer, found: Found, triggers: Sequence[Trigger], typed: str) -> Order:
    entry = found.entry
    with suppress(BadInput):  # its revisions are listed only if the stamp does not know the image
        images = chosen_images(entry, triggers, typed)
        if _has_had(entry, images, ()):
            return _going_back(writer, found, Destination.of(entry, Basis.CHOSEN, images), (), pauses=True)
    history = await revision_images(writer.cluster, entry.workload)
    images = chosen_images(entry, triggers, typed, history)
    order = _going_back(writer, found, Destination.of(entry, Basis.CHOSEN, images), (), pauses=True)
    unknown = "it is not known to have run that image, and no registry was asked whether it exists"
    return order if _has_had(entry, images, history) else replace(order, warning=unknown)


def _has_had(entry: Entry, images: Images, history: Sequence[ImageSet]) -> bool:
    known = known_images(entry, images, history)
    return all(fingerprint_of(image) in map(fingerprint_of, known[each]) for each, image in images.items())


async def _rejecting(writer: Writer, found: Found, triggers: Sequence[Trigger], fingerprint: str) -> Order:
    entry = found.entry
    edit = Edit(verdicts=verdicts(Verdict.REJECTED, [fingerprint], SYSTEM_CLOCK.now()))
    kept_out = Order(f"keeps {fingerprint[:12]} out", EventReason.IMAGE_REJECTED, edit)
    if not (
        running := [t for t in triggers if t.container and releases_of(entry, t.container).fingerprint == fingerprint]
    ):
        return kept_out
    try:
        destination = await _destination(writer, entry, running, [fingerprint])
    except BadInput as error:
        done = f"rejects {fingerprint[:12]}, and still runs it"
        return replace(kept_out, done=done, warning=str(error), is_partial=True)
    return _going_back(writer, found, destination, [fingerprint], pauses=False)


def _going_back(
    writer: Writer, found: Found, destination: Destination, rejected: Collection[str], *, pauses: bool
) -> Order:
    edit = destination.edit(found.entry, rejected, SYSTEM_CLOCK.now(), pauses=pauses)
    images = {container.label: image for container, image in destination.images.items()}
    done = f"{'rolled back to' if edit.images else 'stays on'} {destination.basis.value}"
    further = (f"To go further back: {writer.command(found.entry, 'rollback')} --to DIGEST",)
    otherwise = EventReason.PAUSED if pauses else EventReason.IMAGE_REJECTED
    return Order(
        done,
        EventReason.ROLLED_BACK if edit.images else otherwise,
        edit,
        paused=pauses or None,
        advice=further if destination.basis is Basis.SAME else (),
        leaves=tuple(filter(None, destination.digests_left(found.entry))),
        json={"images": images, "basis": destination.basis.name.lower()},
    )
