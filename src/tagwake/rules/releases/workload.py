"""Questions about the releases of all of a workload's containers."""

from collections.abc import Collection, Iterable, Mapping
from datetime import datetime
from typing import NamedTuple

from tagwake.model.entry import Entry, Trigger
from tagwake.model.labels import fingerprint_of
from tagwake.model.reference import is_mirror_of, is_pinned, same_content
from tagwake.model.stamp import Applied, Stamp
from tagwake.model.workload import Container
from tagwake.rules.releases.container import ContainerReleases, releases_of
from tagwake.rules.releases.group import group_state, images_in
from tagwake.rules.releases.proposals import with_arrivals
from tagwake.rules.releases.undo import is_undone

Images = Mapping[Container, str]
ImageSet = Mapping[str, str]  # by the container's label, as the stamp and a workload's revisions have them


def followed_releases(entry: Entry) -> dict[Container, ContainerReleases]:
    return {container: releases_of(entry, container) for container in entry.observed.images}


def sets_in(stamp: Stamp) -> list[ImageSet]:
    """Return the last two sets of images that were healthy together, the newest first."""
    last = {label: applied.healthy for label, applied in stamp.items() if applied.healthy}
    before = {label: applied.healthy_before for label, applied in stamp.items() if applied.healthy_before}
    return [each for each in (last, before) if each]


def healthy_sets(entry: Entry) -> list[ImageSet]:
    """Return the sets to go back to, the best first. For a member, only what its whole group has proven counts."""
    own = sets_in(entry.observed.stamp)
    if (state := group_state(entry)) is None:
        return own
    proven = ({c.label: image for c, image in images_in(entry, each).items()} for each in state.proven)
    return [{**sidecars, **images} for images in proven if images for sidecars in own or [{}]] or own


def usable_sets(entry: Entry, shunned: Collection[str] = ()) -> list[ImageSet]:
    """Return the healthy sets that hold no rejected digest, and no fingerprint in `shunned`."""

    def is_out(image: str) -> bool:
        return entry.is_rejected(image) or fingerprint_of(image) in shunned

    return [each for each in healthy_sets(entry) if not any(map(is_out, each.values()))]


def on_trial(entry: Entry) -> set[Container]:
    """Return the containers whose release a failure may take back."""
    if is_undone(entry):
        return set()
    return {container for container, releases in followed_releases(entry).items() if releases.is_on_trial}


def is_proven(entry: Entry) -> bool:
    """Whether the stamp says that the workload has been healthy on all the images that it has."""
    followed = followed_releases(entry).values()
    return bool(followed) and all(each.is_proven for each in followed) and not is_undone(entry)


def came_by_a_way_back(entry: Entry) -> bool:
    """Whether the last patch restored an image that a container still has."""
    return any(
        each.was_rolled_back and each.revision == entry.revision and same_content(each.applied, each.running)
        for each in followed_releases(entry).values()
    )


def has_gone_back_since(entry: Entry, revision: int) -> bool:
    return any(each.rolled_back_from is not None and each.revision > revision for each in _records(entry))


def replaced_healthy_images(entry: Entry) -> bool:
    """Whether each image that the last patch replaced was its container's last healthy one."""
    last = [each for each in _records(entry) if each.revision == entry.revision]
    return bool(last) and all(each.healthy and each.previous == each.healthy for each in last)


def rolled_back_fingerprints(entry: Entry) -> set[str]:
    """Return the digests that its containers have gone back from, and have had no release since."""
    return {each.rolled_back_from for each in _records(entry) if each.rolled_back_from}


def no_longer_run(entry: Entry, fingerprints: Iterable[str], restored: Images) -> set[str]:
    """Return those of the fingerprints that no followed container has, once `restored` is written.

    Only those may be rejected, since a verdict holds for all of a workload's containers.
    """
    after = {**entry.observed.images, **restored}
    return set(fingerprints) - set(map(fingerprint_of, after.values()))


def last_release_time(entry: Entry) -> datetime | None:
    return max((each.time for each in _records(entry)), default=None)


def _records(entry: Entry) -> Iterable[Applied]:
    return entry.observed.stamp.values()


class SortedImages(NamedTuple):
    """The images of the containers that triggers name, as an entry holds them."""

    followed: dict[Container, str | None]
    paused: dict[Container, str | None]  # only paused triggers name these
    rewritten: dict[Container, str | None]  # as they are stored, where the other two have them as they were written


def sort_images(triggers: Collection[Trigger], stored: Mapping[Container, str | None], stamp: Stamp) -> SortedImages:
    """Sort a workload's images for its entry. One that a webhook has pointed at a mirror counts as it was written."""
    images = SortedImages({}, {}, {})
    active = {trigger.container for trigger in triggers if not trigger.paused}
    for trigger in triggers:
        if container := trigger.container:
            group = images.followed if container in active else images.paused
            applied, image = stamp.get(container.label), stored[container]
            group.setdefault(container, image)
            if applied and image != applied.image and _is_mirrored(trigger, image, applied):
                group[container], images.rewritten[container] = applied.image, image
    return images


def _is_mirrored(trigger: Trigger, image: str | None, applied: Applied) -> bool:
    """Whether it has the applied digest in another repository, and still follows the applied source."""
    is_same_source = trigger.source is not None and trigger.source.key.without_tag() == applied.source.without_tag()
    return is_same_source and is_mirror_of(image, applied.image)


def by_container(triggers: Collection[Trigger], images: Mapping[Container, str | None], stamp: Stamp) -> Stamp:
    """Return a stored stamp as it holds for these containers: by their present names, and with what has arrived."""
    return with_arrivals(_by_present_name(triggers, images, stamp), images) if stamp else stamp


def _by_present_name(triggers: Collection[Trigger], images: Mapping[Container, str | None], stamp: Stamp) -> Stamp:
    """Give a renamed container the record of its old name, so that its source is not new to the workload.

    A container that is added with a bare tag shares the record of one that follows the same tag.
    """
    lacking = [each for each in triggers if each.label not in stamp]
    if not lacking:
        return stamp
    found, present = dict(stamp), {container.label for container in images}
    for trigger in lacking:
        if (container := trigger.container) and (source := trigger.source):
            alike = [label for label, each in found.items() if source.key in (each.source, each.source.without_tag())]
            if old_name := next((label for label in alike if label not in present), None):
                found[container.label] = found.pop(old_name)
            elif alike and not (source.policy or is_pinned(images[container])):
                found[container.label] = found[alike[0]]
    return found
