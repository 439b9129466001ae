"""Which triggers follow an image, a repository or a tag."""

from collections.abc import Iterable

from tagwake.model.entry import Entry, Trigger
from tagwake.model.labels import fingerprint_of
from tagwake.model.reference import Reference, is_pinned, parse_reference, try_reference
from tagwake.model.source import Source
from tagwake.model.workload import Container
from tagwake.rules.releases.container import ContainerReleases, releases_of


def following(entry: Entry, image: str) -> list[Trigger]:
    """Return the triggers that follow a repository, a tag or a stream tag. A digest keeps only those that run it."""
    wanted = parse_reference(image)
    return [each for each in entry.triggers if follows(each.source, entry.image(each.container), wanted)]


def follows(source: Source | None, image: str | None, wanted: Reference) -> bool:
    """Whether a container with this source and this image is among those that `following` returns."""
    if source is None:
        return False
    running = try_reference(image)
    repository = wanted.spelling if source.key.is_stream else wanted.repository
    tag = (running and running.tag) if source.policy else source.key.tag
    digest = running and running.digest
    return source.key.repository == repository and wanted.tag in (None, tag) and wanted.digest in (None, digest)


def following_repository(entry: Entry, wanted: Reference) -> list[Trigger]:
    """Return the triggers that follow any tag of a repository. A stream's is that of the image which it gave."""

    def is_of_it(trigger: Trigger) -> bool:
        if not (source := trigger.source):
            return False
        if not source.key.is_stream:
            return source.key.repository == wanted.repository
        running = try_reference(entry.image(trigger.container))
        return source.key.repository == wanted.spelling or bool(running and running.repository == wanted.repository)

    return list(filter(is_of_it, entry.triggers))


def containers_of(triggers: Iterable[Trigger]) -> list[Container]:
    return list(dict.fromkeys(trigger.container for trigger in triggers if trigger.container))


def newest_release(entries: Iterable[Entry], image: str) -> str | None:
    """Return the fingerprint of the image that tagwake applied last among an image's followers, if it applied any."""
    followers = (releases_of(entry, each) for entry in entries for each in containers_of(following(entry, image)))

    def recency(releases: ContainerReleases) -> tuple[object, ...]:
        has_another = releases.newest_fingerprint != fingerprint_of(releases.applied)
        # A first pin is as recent as its workload, and says nothing of when its image was pushed.
        return is_pinned(releases.previous) or releases.was_rolled_back or has_another, releases.order, has_another

    newest = max((each for each in followers if each.applied is not None), key=recency, default=None)
    return newest.newest_fingerprint if newest else None
