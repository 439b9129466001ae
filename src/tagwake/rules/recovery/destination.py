"""Where `tagwake rollback` and `tagwake reject` take a workload. In doubt they refuse, and ask for `--to`."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from enum import Enum

from tagwake.errors import BadInput, quoted
from tagwake.model.base import Value
from tagwake.model.entry import Entry
from tagwake.model.labels import Verdict, fingerprint_of
from tagwake.model.reference import is_pinned, same_image
from tagwake.model.stamp import Applied
from tagwake.model.workload import Container
from tagwake.rules.deciding.followers import has_previous_image, last_release
from tagwake.rules.releases.edit import Edit, verdicts
from tagwake.rules.releases.questions import Images, moves_to, no_longer_run, released_fingerprint, undone, usable_sets
from tagwake.rules.releases.transitions import ImageSet, after_way_back


class Basis(Enum):
    """Why these images. Each value completes "rolled back to" or "stays on"."""

    HEALTHY = "its last healthy images"
    PREVIOUS = "its previous images, which are not known to have been healthy"
    SAME = "the images that it has already gone back to"
    CHOSEN = "the chosen image"


class Destination(Value):
    """The images to restore, and the fingerprint of the digest that each of those containers gets away from."""

    basis: Basis
    images: Images
    left: Mapping[Container, str]

    @classmethod
    def of(cls, entry: Entry, basis: Basis, images: Images) -> "Destination":
        return cls(basis, images, {container: released_fingerprint(entry, container) for container in images})

    def digests_left(self, entry: Entry) -> set[str]:
        """Those that no followed container keeps."""
        return no_longer_run(entry, self.left.values(), self.images)

    def edit(self, entry: Entry, rejected: Collection[str], now: datetime, *, pauses: bool) -> Edit:
        moves = {each: image for each, image in self.images.items() if not same_image(entry.image(each), image)}
        stamp = after_way_back(entry, self.images, self.left)
        is_same = stamp == entry.observed.stamp and not (moves or entry.is_undone)
        if self.basis is Basis.SAME and entry.is_undone:  # this patch keeps the undo, as the reactor would have
            rejected = {*rejected, *self.digests_left(entry)}
        return Edit(moves, None if is_same else stamp, verdicts(Verdict.REJECTED, rejected, now), pauses)


def find_destination(
    entry: Entry, containers: Collection[Container], history: Sequence[ImageSet] = (), shunned: Collection[str] = ()
) -> Destination:
    """`history` has the images of its earlier revisions, newest first. No image has a fingerprint in `shunned`."""
    stamped = {each: applied for each in containers if (applied := entry.applied(each))}
    # Never an image that it was rolled back from.
    shunned = {*shunned, *(applied.left for applied in entry.observed.stamp.values() if applied.left)}

    def is_usable(image: str | None) -> bool:
        return not entry.is_rejected(image) and fingerprint_of(image) not in shunned

    if (same := _gone_back_already(entry, stamped)) and all(map(is_usable, same.images.values())):
        return same
    ahead = written_by_others(entry, containers)
    # With rules, the stamp learns of each healthy rollout. Without, it has missed those that others wrote.
    if entry.asked.rules or not ahead:
        for images in usable_sets(entry, shunned):
            if not (moves := moves_to(entry, images)).keys().isdisjoint(containers):
                return Destination.of(entry, Basis.HEALTHY, _not_forward(entry, ahead, moves))
    previous = _from_history(entry, ahead, history) if ahead else _from_stamp(entry, stamped, history)
    for container, image in previous.items():
        if not is_usable(image):
            raise _no_previous(container, f"it had {quoted(image, 300)}, which it must keep away from")
    return Destination.of(entry, Basis.PREVIOUS, _not_forward(entry, ahead, previous))


def written_by_others(entry: Entry, containers: Collection[Container]) -> list[Container]:
    """Those with a digest that the stamp does not know of, as when CI was quicker than tagwake."""

    def is_unknown(container: Container) -> bool:
        running, applied = entry.image(container), entry.applied(container)
        if applied is None or applied.revision == 0:  # tagwake has given it nothing
            return is_pinned(running) and entry.revision == 0
        known = (fingerprint_of(applied.image), fingerprint_of(applied.previous), applied.left)
        return is_pinned(running) and fingerprint_of(running) not in known

    return list(filter(is_unknown, containers))


def _gone_back_already(entry: Entry, stamped: Mapping[Container, Applied]) -> Destination | None:
    """A second rollback, from a script's retry or a colleague, must not go further."""
    if left := undone(entry):
        return Destination(Basis.SAME, {each: str(entry.image(each)) for each in left}, left)
    if written_by_others(entry, stamped):
        return None
    images = {}
    for container, applied in _of_last_patch(stamped).items():
        if applied.left is not None:
            images[container] = applied.image
        elif applied.previous and has_previous_image(entry, container):
            images[container] = applied.previous
    left = {each: stamped[each].left or last_release(entry, each) for each in images}
    return Destination(Basis.SAME, images, left) if images else None


def _not_forward(entry: Entry, ahead: Collection[Container], images: Images) -> Images:
    """Format version 1's `rollback --to` left no trace: it looks like a release that someone wrote during a pause."""
    for container in ahead if entry.asked.paused else ():
        applied = entry.applied(container)
        if applied and applied.revision and applied.left is None and same_image(images.get(container), applied.image):
            raise BadInput(
                f"it is paused and someone else wrote the image of {quoted(container.label)}, "
                f"so it may have been rolled back from {quoted(applied.image, 300)}"
            )
    return images


def _of_last_patch(stamped: Mapping[Container, Applied]) -> dict[Container, Applied]:
    last = max((applied.revision for applied in stamped.values()), default=0)
    return {container: applied for container, applied in stamped.items() if applied.revision == last}


def _from_stamp(entry: Entry, stamped: Mapping[Container, Applied], history: Sequence[ImageSet]) -> Images:
    images = {}
    for container, applied in _of_last_patch(stamped).items():
        if not applied.previous:
            raise _no_previous(container, "none is noted")
        # After `kubectl replace` the stamp begins anew, with a first pin.
        image = (
            applied.previous if is_pinned(applied.previous) else _earlier(entry, [container], history).get(container)
        )
        if not (image and is_pinned(image)):
            raise _no_previous(container, f"it had {quoted(applied.previous)}")
        images[container] = image
    if not images:
        raise BadInput("there is no previous digest, as tagwake has not changed its images")
    return images


def _from_history(entry: Entry, ahead: Sequence[Container], history: Sequence[ImageSet]) -> Images:
    if images := _earlier(entry, ahead, history):
        for container, image in images.items():
            if not is_pinned(image):
                raise _no_previous(container, f"it had {quoted(image)}")
        return images
    applied = entry.applied(ahead[0])
    last = f"; the last that tagwake wrote is {quoted(applied.image, 300)}" if applied and applied.revision else ""
    raise _no_previous(ahead[0], f"someone else wrote its image, and no earlier revision can be read{last}")


def _earlier(entry: Entry, containers: Sequence[Container], history: Sequence[ImageSet]) -> Images:
    """What differs in the newest revision that has other images. An apply of the bare tag was no release."""

    def is_other(container: Container, image: str) -> bool:
        running = entry.image(container) or ""
        return not (same_image(image, running) or same_image(image, running.partition("@")[0]))

    for revision in history:
        had = {each: revision[each.label] for each in containers if each.label in revision}
        if images := {each: image for each, image in had.items() if is_other(each, image)}:
            return images
    return {}


def _no_previous(container: Container, cause: str) -> BadInput:
    return BadInput(f"{quoted(container.label)} has no previous digest ({cause})")
