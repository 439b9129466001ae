"""What `tagwake rollback` writes: the earlier images and the pause label, in one guarded patch."""

from collections.abc import Sequence

from tagwake.errors import BadInput, quoted
from tagwake.model.entry import Entry, Trigger
from tagwake.model.names import PAUSE_LABEL
from tagwake.model.reference import DIGEST, is_pinned, parse_reference, same_image, try_reference
from tagwake.model.workload import Container, Json
from tagwake.rules.patching.edit import Edit
from tagwake.rules.patching.patch import add, guards, metadata_pointer


def following(entry: Entry, image: str) -> list[Trigger]:
    """The triggers that follow a repository, a tag or a stream tag. A digest keeps those that run it."""
    wanted = parse_reference(image)

    def follows(trigger: Trigger) -> bool:
        if not (source := trigger.source):
            return False
        running = try_reference(entry.image(trigger.container))
        repository = wanted.spelling if source.key.is_stream else wanted.repository
        tag = (running and running.tag) if source.policy else source.key.tag
        digest = running and running.digest
        return source.key.repository == repository and wanted.tag in (None, tag) and wanted.digest in (None, digest)

    return list(filter(follows, entry.triggers))


def previous_images(entry: Entry, triggers: Sequence[Trigger]) -> dict[Container, str]:
    """For the containers that the last patch changed. The stamp stays, so a second rollback finds the same images."""
    stamped = {t.container: applied for t in triggers if t.container and (applied := entry.applied(t.container))}
    last = max((applied.revision for applied in stamped.values()), default=0)
    images = {}
    for container, applied in stamped.items():
        # A digest that CI wrote before tagwake could was a release too, and the stamp's image came before it.
        image = entry.image(container)
        ahead = is_pinned(image) and image not in (applied.image, applied.previous)
        previous = applied.image if ahead else applied.previous
        if applied.revision == last:
            if not (previous and is_pinned(previous)):
                before = f"it had {quoted(previous)}"
                raise BadInput(f"{quoted(container.label)} has no previous digest ({before}); name an image with --to")
            images[container] = previous
    if not images:
        raise BadInput("there is no previous digest, as tagwake has not changed its images; name an image with --to")
    return images


def chosen_images(entry: Entry, triggers: Sequence[Trigger], image: str) -> dict[Container, str]:
    containers = list(dict.fromkeys(trigger.container for trigger in triggers if trigger.container))
    running = {each: reference for each in containers if (reference := try_reference(entry.image(each)))}
    if DIGEST.fullmatch(image):
        if len({reference.repository for reference in running.values()}) != 1:
            raise BadInput("a digest alone does not say which repository is meant: use --to REPOSITORY@DIGEST")
        return {each: f"{str(entry.image(each)).partition('@')[0]}@{image}" for each in running}
    repository = parse_reference(image).repository
    matching = [each for each, reference in running.items() if reference.repository == repository]
    if not matching and len(containers) != 1:
        raise BadInput(f"no followed container runs {repository}, so it is not clear which one to change")
    return dict.fromkeys(matching or containers, image)


def rollback_patch(entry: Entry, images: dict[Container, str]) -> list[Json]:
    pointer = metadata_pointer("labels", PAUSE_LABEL)
    pause = add(pointer, "true") if entry.verbatim.has_labels else add("/metadata/labels", {PAUSE_LABEL: "true"})
    moves = {each: image for each, image in images.items() if not same_image(entry.image(each), image)}
    pod_spec = entry.workload.kind.pod_spec
    return [*guards(entry, Edit(images)), *(add(each.image_pointer(pod_spec), to) for each, to in moves.items()), pause]
