"""Questions about a workload as the member of a group."""

from collections.abc import Iterable

from tagwake.model.entry import Entry, Trigger
from tagwake.model.group import GroupRelease, GroupState
from tagwake.model.reference import same_image
from tagwake.model.workload import Container


def main_triggers(entry: Entry) -> list[Trigger]:
    """Return the trigger of the first followed container that is no init container, and all others of its repository.

    Where several triggers set one container, the last counts.
    """
    if len(entry.triggers) == 1 and (only := entry.triggers[0]).source and only.container:
        return [] if only.container.group == "initContainers" else [only]
    by_container = {each.container: each for each in entry.triggers if each.container and each.source}
    order = sorted(by_container, key=lambda each: (each.group != "containers", each.group, each.position))
    if not order or order[0].group == "initContainers":
        return []
    repositories = [
        trigger.source and trigger.source.key.without_tag() for trigger in map(by_container.__getitem__, order)
    ]
    return [by_container[each] for each, own in zip(order, repositories, strict=True) if own == repositories[0]]


def group_triggers(entry: Entry) -> list[Trigger]:
    """Return the triggers that move with its group. Any other is a sidecar's, and goes by itself."""
    return main_triggers(entry) if entry.group else []


def group_containers(entry: Entry) -> list[Container]:
    return [each.container for each in group_triggers(entry) if each.container]


def stamped_state(entry: Entry) -> GroupState | None:
    """Return the state that its stamp has, of whichever group."""
    states = (each.group for each in entry.observed.stamp.values() if each.group)
    return max(states, key=lambda each: each.rank, default=None)


def group_state(entry: Entry) -> GroupState | None:
    """Return its stamp's copy of its group's state. A newcomer has none."""
    state = stamped_state(entry) if (group := entry.group) else None
    return state if state and group and state.name == group.short else None


def images_in(entry: Entry, release: GroupRelease) -> dict[Container, str]:
    """Return the images that a member has in a release, for those of its containers that the release knows."""
    return {
        each.container: image.as_written(each.source)
        for each in group_triggers(entry)
        if each.container and each.source and (image := release.image_for(each.source))
    }


def runs(entry: Entry, release: GroupRelease) -> bool:
    """Whether each of a member's containers in the group has this release's image."""
    images, containers = images_in(entry, release), group_containers(entry)
    return bool(containers) and all(
        each in images and same_image(entry.image(each), images[each]) for each in containers
    )


def running_release(entry: Entry) -> GroupRelease | None:
    state = group_state(entry)
    return state.release if state and runs(entry, state.release) else None


def job_note(entry: Entry) -> str:
    """Return a clause for a way back from the release that a member has, if a Job ran before that."""
    state = group_state(entry)
    return f"the Job {state.release.job} has run, and nothing undoes that" if state and state.release.job else ""


def job_sentence(entry: Entry, going_back: Iterable[Container]) -> str:
    """Return `job_note` as a sentence, if one of the containers that go back is in the group."""
    note = "" if set(going_back).isdisjoint(group_containers(entry)) else job_note(entry)
    return note and f"{note[0].upper()}{note[1:]}."
