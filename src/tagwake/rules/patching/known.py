"""The images that a workload is known to have had, which give meaning to a digest as short as `status` prints it."""

import re
from collections.abc import Iterable, Sequence

from tagwake.errors import BadInput
from tagwake.model.entry import Entry
from tagwake.model.reference import is_pinned
from tagwake.model.workload import Container
from tagwake.rules.patching.stamps import ImageSet

KnownImages = dict[Container, list[str]]
_SHORT_DIGEST = re.compile(r"(?:[^@]*@)?(?:sha256:)?([0-9a-f]{7,64})")


def known_images(entry: Entry, containers: Iterable[Container], history: Sequence[ImageSet] = ()) -> KnownImages:
    """The pinned images that each container has had, by its stamp and by `history`, its earlier revisions."""

    def images_of(container: Container) -> list[str]:
        applied = entry.applied(container)
        stamped = (applied.healthy, applied.healthy_before, applied.previous, applied.image) if applied else ()
        earlier = (revision.get(container.label) for revision in history)
        return [image for image in (*stamped, entry.image(container), *earlier) if image and is_pinned(image)]

    return {each: images_of(each) for each in containers}


def short_digest(text: str) -> str | None:
    """The digits in 8168c15df460, sha256:8168c15df460 or web:prod@8168c15df460. None for a pinned image."""
    found = None if is_pinned(text) else _SHORT_DIGEST.fullmatch(text)
    return found[1] if found else None


def only_match(found: set[str], digits: str) -> str:
    """`found` has the digests that start with these digits."""
    if len(found) != 1:
        cause = "more than one digest starts" if found else "no digest that is remembered for it starts"
        raise BadInput(f"{cause} with {digits}; give the whole digest, as sha256:...")
    return found.pop()
