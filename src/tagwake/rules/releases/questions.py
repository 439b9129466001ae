"""Where a workload goes back to, and the edit that takes it there. The reactor and the commands share these."""

from collections.abc import Collection, Iterable, Mapping
from datetime import datetime

from tagwake.model.entry import Entry, Trigger
from tagwake.model.labels import Verdict, applied_label, fingerprint_of
from tagwake.model.reference import is_pinned, same_content, same_image, try_reference
from tagwake.model.workload import Container
from tagwake.rules.releases.edit import Edit, verdicts
from tagwake.rules.releases.transitions import ImageSet, after_way_back, healthy_sets
from tagwake.rules.releases.undo import tracks_undo

Images = Mapping[Container, str]


def usable_sets(entry: Entry, shunned: Collection[str] = ()) -> list[ImageSet]:
    """The healthy sets that hold no rejected digest, and none of these fingerprints. The newest first."""

    def is_out(image: str) -> bool:
        return entry.is_rejected(image) or fingerprint_of(image) in shunned

    return [each for each in healthy_sets(entry.observed.stamp) if not any(map(is_out, each.values()))]


def moves_to(entry: Entry, images: ImageSet) -> dict[Container, str]:
    """What must change for the followed containers to have that set."""
    moves = {}
    for trigger in entry.triggers:
        if trigger.container and not trigger.paused and (image := images.get(trigger.container.label)):
            running = entry.image(trigger.container)
            if not same_image(running, image) and (is_pinned(image) or _is_other_version(trigger, image, running)):
                moves[trigger.container] = image
    return moves


def is_of_source(trigger: Trigger, image: str) -> bool:
    """Whether the trigger, as it is written now, could have given this image."""
    source, reference = trigger.source, try_reference(image)
    if source is None or reference is None:
        return False
    if source.key.is_stream:
        return True
    return reference.repository == source.key.repository and (bool(source.policy) or reference.tag == source.key.tag)


def released_fingerprint(entry: Entry, container: Container) -> str:
    """The fingerprint of the release that a container has. A bare tag that was applied over it does not hide that."""
    applied = entry.applied(container)
    return fingerprint_of(next(filter(is_pinned, (entry.image(container), applied.image if applied else None)), None))


def fingerprint_before(entry: Entry, container: Container) -> str:
    """The fingerprint of the release before that one. It tells a return to a digest from having stayed on it."""
    applied = entry.applied(container)
    return (applied.left or fingerprint_of(applied.previous)) if applied else ""


def came_by_a_way_back(entry: Entry) -> bool:
    """Whether the last patch restored an image that a container still has."""
    stamped = ((entry.applied(container), image) for container, image in entry.observed.images.items())
    return any(
        applied
        and applied.left is not None
        and applied.revision == entry.revision
        and same_content(applied.image, image)
        for applied, image in stamped
    )


def way_back(entry: Entry, images: Images, rejected: Iterable[str], now: datetime) -> Edit:
    moves = {container: image for container, image in images.items() if not same_image(entry.image(container), image)}
    return Edit(moves, after_way_back(entry, moves) if moves else None, _new_rejections(entry, rejected, now))


def digests_left(entry: Entry, images: Images) -> set[str]:
    """The fingerprints that no followed container has any more, once these images are restored."""
    return no_longer_run(entry, (released_fingerprint(entry, container) for container in images), images)


def no_longer_run(entry: Entry, fingerprints: Iterable[str], restored: Images) -> set[str]:
    """Only those may be rejected, since a verdict holds for all of a workload's containers."""
    after = {**entry.observed.images, **restored}
    return set(fingerprints) - set(map(fingerprint_of, after.values()))


def undone(entry: Entry) -> dict[Container, str] | None:
    """The fingerprints that `kubectl rollout undo` has left. None unless its images are pinned and not rejected."""
    if not (entry.is_undone and tracks_undo(entry)):
        return None
    images, labels = entry.observed.images, entry.observed.labels
    had = {container: labels.get(applied_label(container), "") for container in images}
    left = {
        each: fingerprint
        for each, fingerprint in had.items()
        if fingerprint and fingerprint != fingerprint_of(images[each])
    }
    is_kept = all(is_pinned(images[each]) for each in left) and not any(map(entry.is_rejected, images.values()))
    return left if is_kept else None


def kept_undo(entry: Entry, now: datetime) -> Edit | None:
    if (left := undone(entry)) is None:
        return None
    restored = {each: str(entry.image(each)) for each in left}
    gone = no_longer_run(entry, left.values(), {})
    return Edit(stamp=after_way_back(entry, restored, left), verdicts=_new_rejections(entry, gone, now))


def _new_rejections(entry: Entry, fingerprints: Iterable[str], now: datetime) -> dict[str, str]:
    """Unlike a command, the reactor leaves a standing rejection as it is, with its time."""
    return verdicts(
        Verdict.REJECTED, (fingerprint for fingerprint in fingerprints if not entry.rejects(fingerprint)), now
    )


def _is_other_version(trigger: Trigger, image: str, running: str | None) -> bool:
    """A bare tag that is followed would pull the very image to get away from. An earlier version's would not."""
    has_policy = trigger.source is not None and bool(trigger.source.policy)
    return has_policy and not same_image(image, (running or "").partition("@")[0])
