"""Which digest a person means: by the whole of it, by its first characters, by its version, or by naming none."""

import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta

from tagwake.errors import BadInput, quoted
from tagwake.model.entry import Entry, Trigger
from tagwake.model.labels import Verdict, fingerprint_of, rulings, verdict_on, verdict_text
from tagwake.model.reference import DIGEST, Reference, digest_of, is_pinned, parse_reference, try_reference
from tagwake.model.workload import Container
from tagwake.rules.gates.table import promotes
from tagwake.rules.recovery.followers import containers_of
from tagwake.rules.releases.container import releases_of
from tagwake.rules.releases.workload import ImageSet, rolled_back_fingerprints
from tagwake.status.versions import image_meant

KnownImages = dict[Container, list[str]]
_PREFIX = re.compile(r"(?:[^@]*@)?(?:sha256:)?([0-9a-f]{7,64})")


def known_images(entry: Entry, containers: Iterable[Container], history: Sequence[ImageSet] = ()) -> KnownImages:
    """Return the pinned images that each container has had, by its stamp and by `history`, its earlier revisions."""

    def images_of(container: Container) -> list[str]:
        releases, earlier = releases_of(entry, container), (revision.get(container.label) for revision in history)
        images = (*releases.earlier_images, releases.applied, releases.running, *earlier)
        return [image for image in images if image and is_pinned(image)]

    return {each: images_of(each) for each in containers}


def digest_prefix(text: str) -> str | None:
    """Return the hex digits of 8168c15df460, sha256:8168c15df460 or web:prod@8168c15df460. None for a pinned image."""
    found = None if is_pinned(text) else _PREFIX.fullmatch(text)
    return found[1] if found else None


def only_match(found: set[str], prefix: str) -> str:
    """Return the one digest in `found`, which has those that start with the prefix, or raise BadInput."""
    if len(found) != 1:
        cause = (
            "more than one digest starts" if found else "no digest that is remembered for it, and no version, starts"
        )
        raise BadInput(f"{cause} with {prefix}; give the whole digest, as sha256:...")
    return found.pop()


def chosen_images(
    entry: Entry, triggers: Sequence[Trigger], typed: str, history: Sequence[ImageSet] = ()
) -> dict[Container, str]:
    """Return the image that `rollback --to` means for each container. `history` has its earlier revisions' images."""
    text, known = typed.strip(), known_images(entry, containers_of(triggers), history)
    if DIGEST.fullmatch(text):
        images = _by_digest(entry, known, text)
    elif prefix := digest_prefix(text):
        images = _by_prefix(entry, known, prefix)
    else:
        images = _by_name(entry, triggers, known, text)
    if image := next(filter(entry.is_rejected, images.values()), None):
        approve = entry.workload.command("approve", fingerprint_of(image))
        raise BadInput(f"{image} is rejected for this workload; to lift that, run: {approve}")
    return images


def _known_as(images: Sequence[str], digest: str) -> str | None:
    """Return the known image with this digest. It has the tag of that time, so a policy goes on from that version."""
    return next((image for image in images if digest_of(image) == digest), None)


def _by_prefix(entry: Entry, known: KnownImages, prefix: str) -> dict[Container, str]:
    digests = {digest_of(image) for images in known.values() for image in images}
    matching = {digest for digest in digests if f":{prefix}" in digest}
    return _by_digest(entry, known, only_match(matching, prefix))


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
    """Add a tag to a wanted REPOSITORY@DIGEST: the one that it had, or else the running one. None for other names.

    Under `follow: "*"`, a container without a tag would follow nothing.
    """
    if wanted.tag or not wanted.digest:
        return None
    tagged = try_reference(_known_as(known, wanted.digest) or running)
    is_same = tagged is not None and tagged.repository == wanted.repository
    return _with_digest(tagged, wanted.digest) if tagged and is_same else None


def _with_digest(reference: Reference, digest: str) -> str:
    return f"{reference.spelling}:{reference.tag}@{digest}" if reference.tag else f"{reference.spelling}@{digest}"


_JUST_NOW = timedelta(minutes=10)
_WHOLE_DIGEST = 64  # digits


def chosen_fingerprint(entry: Entry, typed: str, waiting: Iterable[str] = ()) -> str:
    """Return the fingerprint of a typed digest. A prefix must match an image that waits, or that it has had."""
    text = typed.strip()
    if DIGEST.fullmatch(text) or is_pinned(text):
        return fingerprint_of(text if is_pinned(text) else f"@{text}")
    if not (prefix := digest_prefix(text)):
        raise BadInput(f"{quoted(typed)} is not a digest, such as 8168c15df460, nor a version that is known for it")
    if len(prefix) == _WHOLE_DIGEST:
        return fingerprint_of(f"@sha256:{prefix}")
    prefix = _within_fingerprint(prefix)
    known = _fingerprints(entry) | set(map(fingerprint_of, waiting))
    return only_match({each for each in known if each.startswith(prefix)}, prefix)


def meant_by(entry: Entry, typed: str, versions: Mapping[str, str]) -> str:
    """Return the fingerprint of a typed version or digest. `versions` has the images that are known, with theirs."""
    return chosen_fingerprint(entry, image_meant(typed.strip(), versions) or typed, versions)


def meant_without_a_digest(
    entry: Entry, waiting: Sequence[str], verdict: Verdict, now: datetime, *, is_complete: bool
) -> list[str]:
    """Return the fingerprints that a bare `approve` means: the images that wait, or else the last rejection.

    `is_complete` says that no other image can be waiting. A first run may bring the next release to the gate, and a
    second run must not approve that one unseen.
    """
    labels, recent = entry.observed.labels, just_approved(entry, now)
    approve = entry.workload.command("approve") + (" --now" if verdict is Verdict.APPROVED_NOW else "")
    if fingerprints := list(dict.fromkeys(filter(None, map(fingerprint_of, waiting)))):
        if len(fingerprints) > 1:
            choices = (f"for {image}, run: {approve} {digest_of(image)}" for image in dict.fromkeys(waiting))
            raise BadInput(f"several images are waiting, so name one; {'; '.join(choices)}")
        new = [image for image in waiting if verdict_on(labels, fingerprint_of(image)) is not verdict]
        if new and (others := [each for each in recent if each not in fingerprints]):
            raise BadInput(
                f"{others[-1][:12]} has just been approved, and now {new[0]} waits; "
                f"to approve that too, name it: {approve} {digest_of(new[0])}"
            )
        return fingerprints
    if not entry.is_gated:
        return ruled_last(entry)
    last = ruled_last(entry) if rulings(labels) else []
    is_rejection = bool(last) and all(map(entry.rejects, last))
    if is_complete:
        is_repeat = bool(last) and all(each in recent and verdict_on(labels, each) is verdict for each in last)
        if is_rejection or is_repeat:
            return last
        raise BadInput(f"no release is waiting; to approve one all the same, name it: {approve} DIGEST")
    # Where an earlier digest can still roll, lifting a rejection by mistake would bring a bad image back.
    if is_rejection and verdict is Verdict.APPROVED and not promotes(entry.asked.rules):
        return last
    raise BadInput(f"it is not known what is waiting; pass --server, or name the digest: {approve} DIGEST")


def ruled_last(entry: Entry) -> list[str]:
    """Return the fingerprint that got the latest verdict, so that a second run lifts no older rejection."""
    known = rulings(entry.observed.labels)
    if not known:
        raise BadInput("it has rejected no digest; to approve one all the same, name it")
    last = [each.fingerprint for each in known if each.time == known[-1].time]
    if len(last) > 1:
        choices = "; ".join(entry.workload.command("approve", each) for each in last)
        raise BadInput(f"several digests got its last verdict, so name one: {choices}")
    return last


def _within_fingerprint(prefix: str) -> str:
    """Cut a prefix that is longer than a fingerprint."""
    return fingerprint_of(f"@sha256:{prefix}")


def just_approved(entry: Entry, now: datetime) -> list[str]:
    """Return the fingerprints approved within ten minutes of now, on either side, since clocks differ."""
    first, last = (verdict_text(Verdict.APPROVED, now + each).partition(".")[2] for each in (-_JUST_NOW, _JUST_NOW))
    approvals = (each for each in rulings(entry.observed.labels) if each.verdict is not Verdict.REJECTED)
    return [each.fingerprint for each in approvals if first <= each.time <= last]


def _fingerprints(entry: Entry) -> set[str]:
    """Return the fingerprints that a workload has had, or has a verdict on."""
    had = {fingerprint_of(image) for images in known_images(entry, entry.observed.images).values() for image in images}
    return had | rolled_back_fingerprints(entry) | {each.fingerprint for each in rulings(entry.observed.labels)}
