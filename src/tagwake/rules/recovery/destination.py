"""Where a workload goes back to. In doubt, `rollback` and `reject` refuse and ask for `--to`."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from enum import Enum

from tagwake.errors import BadInput, quoted
from tagwake.model.base import Value, replace
from tagwake.model.entry import Entry
from tagwake.model.labels import Verdict, fingerprint_of
from tagwake.model.reference import is_pinned, same_image, without_digest
from tagwake.model.workload import Container
from tagwake.rules.releases.container import ContainerReleases, releases_of
from tagwake.rules.releases.edit import Edit, verdicts
from tagwake.rules.releases.transitions import go_back
from tagwake.rules.releases.undo import is_undone, left_by_undo
from tagwake.rules.releases.workload import (
    Images,
    ImageSet,
    followed_releases,
    no_longer_run,
    rolled_back_fingerprints,
    usable_sets,
)


class Basis(Enum):
    """Why these images. Each value completes "stays on", and the like."""

    HEALTHY = "its last healthy images"
    PREVIOUS = "its previous images, which are not known to have been healthy"
    SAME = "the images that it has already gone back to"
    CHOSEN = "the chosen image"


class Destination(Value):
    """The images to restore, and the fingerprint of the digest that each of those containers gets away from."""

    basis: Basis
    images: Images
    rolled_back_from: Mapping[Container, str]

    @classmethod
    def of(cls, entry: Entry, basis: Basis, images: Images) -> "Destination":
        return cls(basis, images, {container: releases_of(entry, container).fingerprint for container in images})

    def digests_left(self, entry: Entry) -> set[str]:
        """Return the fingerprints that it gets away from, and that no other container keeps."""
        return no_longer_run(entry, self.rolled_back_from.values(), self.images)

    def edit(self, entry: Entry, rejected: Collection[str], now: datetime, *, pauses: bool) -> Edit:
        keeps_undo = is_undone(entry) or bool(entry.observed.undone)
        if self.basis is Basis.SAME and keeps_undo:  # this edit keeps the undo, as the reactor would have
            rejected = {*rejected, *self.digests_left(entry)}
        edit = go_back(
            entry, self.images, verdicts(Verdict.REJECTED, rejected, now), self.rolled_back_from, ends_trials=keeps_undo
        )
        return replace(edit, pauses=pauses)


def find_destination(
    entry: Entry, containers: Collection[Container], history: Sequence[ImageSet] = (), shunned: Collection[str] = ()
) -> Destination:
    """Find the images that these containers go back to, or raise BadInput.

    `history` has the images of the workload's earlier revisions, newest first. No digest in `shunned` is chosen.
    """
    shunned = {*shunned, *rolled_back_fingerprints(entry)}

    def is_usable(image: str | None) -> bool:
        return not entry.is_rejected(image) and fingerprint_of(image) not in shunned

    if (same := _gone_back_already(entry, containers)) and all(map(is_usable, same.images.values())):
        return same
    ahead = written_by_others(entry, containers)
    # With rules, the stamp learns of each healthy rollout. Without, it has missed those that others wrote.
    if entry.asked.rules or not ahead:
        for images in usable_sets(entry, shunned):
            if moves := {each: image for each, image in moves_to(entry, images).items() if each in containers}:
                return Destination.of(entry, Basis.HEALTHY, _not_forward(entry, ahead, moves))
    previous = _from_history(entry, ahead, history) if ahead else _from_stamp(entry, containers, history)
    for container, image in previous.items():
        if not is_usable(image):
            raise _no_previous(container, f"it had {quoted(image, 300)}, which it must keep away from")
    return Destination.of(entry, Basis.PREVIOUS, _not_forward(entry, ahead, previous))


def released_apart(entry: Entry) -> list[Container]:
    """Return the containers that could go back, if their last releases were different patches. Else return none.

    A way back that names no container could then mean any of them. After a way back it can only be a retry.
    """
    if _gone_back_already(entry, entry.observed.images):
        return []
    released = {c: each.revision for c, each in followed_releases(entry).items() if is_pinned(each.previous)}
    return list(released) if len(set(released.values())) > 1 else []


def moves_to(entry: Entry, images: ImageSet) -> dict[Container, str]:
    """Return what must change for the followed containers to have this set of images."""
    moves = {}
    for trigger in entry.triggers:
        if trigger.container and not trigger.paused and (image := images.get(trigger.container.label)):
            running, has_policy = entry.image(trigger.container), trigger.source and trigger.source.policy
            # A bare tag that is followed would pull the very image to get away from. An earlier version's would not.
            is_safe = is_pinned(image) or (has_policy and not same_image(image, without_digest(running)))
            if is_safe and not same_image(running, image):
                moves[trigger.container] = image
    return moves


def digests_left(entry: Entry, images: Images) -> set[str]:
    """Return the fingerprints that no followed container has any more, once these images are restored."""
    return Destination.of(entry, Basis.HEALTHY, images).digests_left(entry)


def written_by_others(entry: Entry, containers: Collection[Container]) -> list[Container]:
    """Return the containers whose digest tagwake did not write, and the stamp does not know."""

    def is_unknown(releases: ContainerReleases) -> bool:
        if releases.revision == 0:  # tagwake has given it nothing
            return is_pinned(releases.running) and entry.revision == 0
        return releases.has_unknown_digest

    return [container for container in containers if is_unknown(releases_of(entry, container))]


def _gone_back_already(entry: Entry, containers: Collection[Container]) -> Destination | None:
    """Return where it has gone back to, if it has: a script's retry or a colleague must not take it further."""
    if (left := left_by_undo(entry)) and not left.keys().isdisjoint(containers):
        return Destination(Basis.SAME, {each: str(entry.image(each)) for each in left}, left)
    if written_by_others(entry, _stamped(entry, containers)):
        return None
    images, left = {}, {}
    for container, releases in _of_last_patch(entry, containers).items():
        if releases.was_rolled_back or releases.has_previous_image:
            images[container] = str(releases.applied if releases.was_rolled_back else releases.previous)
            left[container] = releases.rolled_back_from or releases.newest_fingerprint
    return Destination(Basis.SAME, images, left) if images else None


def _not_forward(entry: Entry, ahead: Collection[Container], images: Images) -> Images:
    """Return the images, unless they may be what someone has rolled back from.

    Format version 1's `rollback --to` left no trace: it looks like a release that someone wrote during a pause.
    """
    for container in ahead if entry.asked.paused else ():
        releases = releases_of(entry, container)
        if releases.revision and not releases.was_rolled_back and same_image(images.get(container), releases.applied):
            raise BadInput(
                f"it is paused and someone else wrote the image of {quoted(container.label)}, "
                f"so it may have been rolled back from {quoted(releases.applied, 300)}"
            )
    return images


def _stamped(entry: Entry, containers: Collection[Container]) -> dict[Container, ContainerReleases]:
    return {each: releases for each in containers if (releases := releases_of(entry, each)).applied is not None}


def _of_last_patch(entry: Entry, containers: Collection[Container]) -> dict[Container, ContainerReleases]:
    stamped = _stamped(entry, containers)
    last = max((each.revision for each in stamped.values()), default=0)
    return {container: each for container, each in stamped.items() if each.revision == last}


def _from_stamp(entry: Entry, containers: Collection[Container], history: Sequence[ImageSet]) -> Images:
    images = {}
    for container, releases in _of_last_patch(entry, containers).items():
        if not (previous := releases.previous):
            raise _no_previous(container, "none is noted")
        # After `kubectl replace` the stamp begins anew, with a first pin.
        image = previous if is_pinned(previous) else _earlier(entry, [container], history).get(container)
        if not (image and is_pinned(image)):
            raise _no_previous(container, f"it had {quoted(previous)}")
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
    releases = releases_of(entry, ahead[0])
    last = f"; the last that tagwake wrote is {quoted(releases.applied, 300)}" if releases.revision else ""
    raise _no_previous(ahead[0], f"someone else wrote its image, and no earlier revision can be read{last}")


def _earlier(entry: Entry, containers: Sequence[Container], history: Sequence[ImageSet]) -> Images:
    """Return what differs in the newest revision that has other images. An apply of the bare tag was no release."""

    def is_other(container: Container, image: str) -> bool:
        running = entry.image(container)
        return not (same_image(image, running) or same_image(image, without_digest(running)))

    for revision in history:
        had = {each: revision[each.label] for each in containers if each.label in revision}
        if images := {each: image for each, image in had.items() if is_other(each, image)}:
            return images
    return {}


def _no_previous(container: Container, cause: str) -> BadInput:
    return BadInput(f"{quoted(container.label)} has no previous digest ({cause})")
