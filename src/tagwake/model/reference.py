"""Image references, read by the grammar of the distribution project."""

import re
from functools import lru_cache

from tagwake.errors import BadInput, quoted
from tagwake.model.base import Value

DOCKER_HUB = "docker.io"
TAG = re.compile(r"\w[\w.-]{0,127}", re.ASCII)
DIGEST = re.compile(r"sha256:[0-9a-f]{64}|sha384:[0-9a-f]{96}|sha512:[0-9a-f]{128}")

_LABEL = r"[a-zA-Z0-9](?:[a-zA-Z0-9-]*[a-zA-Z0-9])?"
_HOST = re.compile(rf"(?:{_LABEL}(?:\.{_LABEL})*|\[[0-9a-fA-F:]+\])(?::[0-9]+)?")
_COMPONENT = r"[a-z0-9]++(?:(?:__|[._]|-++)[a-z0-9]++)*+"
_PATH = re.compile(rf"{_COMPONENT}(?:/{_COMPONENT})*+")
_ATTACHMENT = re.compile(r"sha256-[0-9a-f]{64}(?:\.\w+)?")
_MAX_PATH = 255
_MAX_LENGTH = 800


class Reference(Value):
    """An image's name in its parts."""

    spelling: str  # the repository as its author wrote it
    registry: str
    path: str
    tag: str | None
    digest: str | None

    @property
    def repository(self) -> str:
        """The one name that all spellings of a repository share."""
        # Only its capitals make `Acme` a host. In lower case it would be someone's name on Docker Hub.
        is_bare = "." not in self.registry and ":" not in self.registry
        return f"{self.registry if is_bare else self.registry.lower()}/{self.path}"


@lru_cache(maxsize=4096)
def parse_reference(text: str) -> Reference:
    def invalid(cause: str) -> BadInput:
        return BadInput(f"{quoted(text)} is not an image reference: {cause}")

    if len(text) > _MAX_LENGTH:
        raise invalid("it is too long")
    if "://" in text:
        raise invalid("leave out the URL scheme")
    name, at, digest = text.partition("@")
    if at and not DIGEST.fullmatch(digest):
        raise invalid("a digest is sha256: and 64 lower-case hex digits")
    spelling, colon, tag = name.rpartition(":")
    if not colon or "/" in tag:
        spelling, tag = name, ""
    elif not TAG.fullmatch(tag):
        raise invalid("a tag is 1 to 128 letters, digits, '_', '.' or '-'")
    if re.fullmatch(r"[0-9a-f]{64}", text):
        raise invalid("it is an image ID")

    registry, slash, path = spelling.partition("/")
    if not slash or not (registry == "localhost" or "." in registry or ":" in registry or registry != registry.lower()):
        registry, path = DOCKER_HUB, spelling
    if registry.lower() in ("index.docker.io", DOCKER_HUB):
        registry = DOCKER_HUB
    if registry == DOCKER_HUB and "/" not in path:
        path = f"library/{path}"
    if not _HOST.fullmatch(registry):
        raise invalid(f"{quoted(registry)} is not a host")
    if len(path) > _MAX_PATH or not _PATH.fullmatch(path):
        raise invalid(f"a repository is up to {_MAX_PATH} lower-case letters, digits and single separators")
    return Reference(spelling, registry, path, tag or None, digest or None)


def try_reference(text: str | None) -> Reference | None:
    """Parse a container's image, or return None: it may be a blank, or a chart's placeholder."""
    try:
        return parse_reference(text or "")
    except BadInput:
        return None


def without_digest(image: str | None) -> str:
    return (image or "").partition("@")[0]


def digest_of(image: str | None) -> str:
    """Return an image's digest, or "" if it has none. Unlike `parse_reference`, it takes any text."""
    return (image or "").partition("@")[2]


def is_pinned(image: str | None) -> bool:
    reference = try_reference(image)
    return reference is not None and reference.digest is not None


def same_image(one: str | None, other: str | None) -> bool:
    """Whether both pull the same thing, so that spelling alone never causes a rollout."""
    if one == other:
        return True
    a, b = try_reference(one), try_reference(other)
    if a is None or b is None:
        return False
    return a.repository == b.repository and (a.digest or a.tag or "latest") == (b.digest or b.tag or "latest")


def same_content(one: str | None, other: str | None) -> bool:
    """Whether both are the same image, wherever a webhook has pointed one of them."""
    return same_image(one, other) or is_mirror_of(one, other)


def is_mirror_of(one: str | None, other: str | None) -> bool:
    """Whether both are in different repositories, with one digest. Without a digest, the last name and tag decide."""
    a, b = try_reference(one), try_reference(other)
    if a is None or b is None or a.repository == b.repository or a.digest != b.digest:
        return False
    return a.digest is not None or (a.path.rpartition("/")[2], a.tag) == (b.path.rpartition("/")[2], b.tag)


def is_image_tag(tag: str) -> bool:
    """Whether a tag can name an image. A digest in a tag's place cannot, nor can a tag that holds signatures."""
    return bool(TAG.fullmatch(tag)) and not _ATTACHMENT.fullmatch(tag)


def split_tag(name: str) -> tuple[str, str]:
    """Split a name into its repository and its tag, or "". A colon before the last slash belongs to a port."""
    repository, colon, tag = name.rpartition(":")
    return (repository, tag) if colon and "/" not in tag else (name, "")


def path_and_name(image: str | None) -> tuple[str, str]:
    """Split an image before the last part of its name. `parse_reference` would refuse a placeholder."""
    path, _, name = without_digest(image).rpartition("/")
    return path, name


def split_repository(repository: str) -> tuple[str, str]:
    """Return the host and the path of a normalised repository, such as `ghcr.io` and `acme/web`."""
    host, _, path = repository.partition("/")
    return host, path
