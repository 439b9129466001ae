"""Which images `tagwake rollback --to` means, when a person types an image, a digest or the start of one."""

from collections.abc import Sequence

from tagwake.errors import BadInput, quoted
from tagwake.model.entry import Entry, Trigger
from tagwake.model.labels import fingerprint
from tagwake.model.reference import DIGEST, Reference, parse_reference, try_reference
from tagwake.model.workload import Container
from tagwake.rules.patching.followers import containers_of
from tagwake.rules.patching.known import KnownImages, known_images, only_match, short_digest
from tagwake.rules.patching.stamps import ImageSet


def chosen_images(
    entry: Entry, triggers: Sequence[Trigger], typed: str, history: Sequence[ImageSet] = ()
) -> dict[Container, str]:
    """`history` has the images of its earlier revisions."""
    text, known = typed.strip(), known_images(entry, containers_of(triggers), history)
    if DIGEST.fullmatch(text):
        images = _by_digest(entry, known, text)
    elif digits := short_digest(text):
        images = _by_short_digest(entry, known, digits)
    else:
        images = _by_name(entry, triggers, known, text)
    if image := next(filter(entry.is_rejected, images.values()), None):
        approve = f"{entry.workload.command('approve')} {fingerprint(image)[:12]}"
        raise BadInput(f"{image} is rejected for this workload; to lift that, run: {approve}")
    return images


def _known_as(images: Sequence[str], digest: str) -> str | None:
    """With the tag that the digest had, so that a policy goes on from that version."""
    return next((image for image in images if image.endswith(f"@{digest}")), None)


def _by_short_digest(entry: Entry, known: KnownImages, digits: str) -> dict[Container, str]:
    digests = {image.partition("@")[2] for images in known.values() for image in images}
    matching = {digest for digest in digests if digest.partition(":")[2].startswith(digits)}
    return _by_digest(entry, known, only_match(matching, digits))


def _by_digest(entry: Entry, known: KnownImages, digest: str) -> dict[Container, str]:
    had_it = {each: image for each, images in known.items() if (image := _known_as(images, digest))}
    running = {each: reference for each in known if (reference := try_reference(entry.image(each)))}
    if len({reference.repository for reference in running.values()}) == 1:
        return {each: _with_digest(reference, digest) for each, reference in running.items()} | had_it
    if not had_it:
        raise BadInput("a digest alone does not say which repository is meant: use --to REPOSITORY@DIGEST")
    return had_it


def _by_name(entry: Entry, triggers: Sequence[Trigger], known: KnownImages, text: str) -> dict[Container, str]:
    wanted, containers = parse_reference(text), containers_of(triggers)
    if not (wanted.tag or wanted.digest):
        raise BadInput(f"{quoted(text)} has no tag and no digest; write REPOSITORY@DIGEST, or a digest alone")

    def is_its_repository(trigger: Trigger) -> bool:
        running = try_reference(entry.image(trigger.container))
        return wanted.repository in (running and running.repository, trigger.source and trigger.source.key.repository)

    matching = containers_of(filter(is_its_repository, triggers))
    if not matching and len(containers) != 1:
        raise BadInput(f"no followed container runs {wanted.repository}, so it is not clear which one to change")
    if not matching and "/" not in wanted.spelling:
        raise BadInput(f"{quoted(text)} means {wanted.repository}, which it does not run; write the name in full")
    return {each: _with_its_tag(entry.image(each), known[each], wanted) or text for each in matching or containers}


def _with_its_tag(running: str | None, known: Sequence[str], wanted: Reference) -> str | None:
    """Under `follow: "*"`, a container without a tag would follow nothing."""
    if wanted.tag or not wanted.digest:
        return None
    tagged = try_reference(_known_as(known, wanted.digest) or running)
    is_same = tagged is not None and tagged.repository == wanted.repository
    return _with_digest(tagged, wanted.digest) if tagged and is_same else None


def _with_digest(reference: Reference, digest: str) -> str:
    return f"{reference.spelling}:{reference.tag}@{digest}" if reference.tag else f"{reference.spelling}@{digest}"
