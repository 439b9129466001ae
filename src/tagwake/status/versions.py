"""Versions: what people call a release. That is its tag under a policy, and otherwise its image's revision label.

A version is only a name. Two digests may have the same one, so whatever acts on one first finds its digest.
"""

import re
from collections.abc import Iterable, Mapping

from tagwake.errors import BadInput, quoted
from tagwake.model.labels import fingerprint_of
from tagwake.model.reference import digest_of, try_reference

_HASH = re.compile(r"(?:^|(?<=[-_.+]))g?([0-9a-f]{7,64})(?=$|[-_.+])")
_HEX = re.compile(r"[0-9a-f]+")
_FEWEST_DIGITS = 4  # as for git
_DIGEST_DIGITS = 7
_SHOWN_DIGITS = 12


def tags_as_versions(images: Iterable[str]) -> dict[str, str]:
    """Return the version of each image that a policy has given."""
    return {image: named.tag for image in images if (named := try_reference(image)) and named.tag}


def short_version(version: str) -> str:
    """Return a version with only the start of a long hash."""
    return _HASH.sub(lambda found: found[0][: found.start(1) - found.start() + _SHOWN_DIGITS], version)


def start_of_hash(version: str) -> int | None:
    return found.start(1) if (found := _HASH.search(version)) else None


def is_abbreviation(typed: str, version: str) -> bool:
    """Whether a text names a version by a hash in it. Nothing else may be cut short, or 1.2 would mean 1.20."""
    for found in _HASH.finditer(version):
        if version.startswith(typed) and len(typed) >= found.start(1) + _FEWEST_DIGITS:
            return True
        is_hash = len(typed) >= _FEWEST_DIGITS and _HEX.fullmatch(typed)
        if is_hash and (found[1].startswith(typed) or typed.startswith(found[1])):  # a tag often has part of a commit
            return True
    return False


def images_named(typed: str, versions: Mapping[str, str]) -> list[str]:
    """Return the images that have this very version or, if none has, those whose version it abbreviates."""
    exact = [image for image, version in versions.items() if version == typed]
    return exact or [image for image, version in versions.items() if version and is_abbreviation(typed, version)]


def starts_digest(typed: str, image: str) -> bool:
    digits = typed.removeprefix("sha256:")
    return len(digits) >= _DIGEST_DIGITS and digest_of(image).partition(":")[2].startswith(digits)


def image_meant(typed: str, versions: Mapping[str, str], others: Iterable[str] = ()) -> str | None:
    """Return the pinned image that a version means, or None if it is no version of these.

    Raises BadInput if it could mean two digests, also as the start of one's own, or of one among `others`.
    """
    if not (named := list(filter(fingerprint_of, images_named(typed, versions)))):
        return None
    by_digest = [image for image in (*versions, *others) if starts_digest(typed, image)]
    found = {digest_of(image): image for image in (*by_digest, *named)}
    if len(found) > 1:
        choices = (
            f"{digest} ({versions[image]})" if versions.get(image) else digest for digest, image in found.items()
        )
        raise BadInput(f"{quoted(typed)} could mean several digests, so name one: {', '.join(sorted(choices))}")
    return named[0]
