"""What each tag of an OpenShift ImageStream points at."""

from collections.abc import Iterable, Iterator

from pydantic import AliasPath, Field, OnErrorOmit

from tagwake.model.base import ApiModel
from tagwake.model.kinds import Kind
from tagwake.model.reference import try_reference
from tagwake.model.release import ImageEvent
from tagwake.model.source import STREAM, STREAM_TAG, SourceKey
from tagwake.model.workload import Object

STREAMS = Kind("imagestreams.image.openshift.io", "image.openshift.io/v1", "ImageStream")
STREAM_ORIGIN = "stream"


class _SpecTag(ApiModel):
    name: str
    policy: str = Field(default="Source", validation_alias=AliasPath("referencePolicy", "type"))


class _StatusTag(ApiModel):
    tag: str
    reference: str = Field(default="", validation_alias=AliasPath("items", 0, "dockerImageReference"))
    digest: str = Field(default="", validation_alias=AliasPath("items", 0, "image"))


class ImageStream(Object):
    """The parts of an ImageStream that say where its tags point."""

    spec_tags: list[OnErrorOmit[_SpecTag]] | None = Field(default=None, validation_alias=AliasPath("spec", "tags"))
    status_tags: list[OnErrorOmit[_StatusTag]] | None = Field(
        default=None, validation_alias=AliasPath("status", "tags")
    )
    repository: str | None = Field(default=None, validation_alias=AliasPath("status", "dockerImageRepository"))


def stream_events(stream: ImageStream) -> list[ImageEvent]:
    """Return an event for each tag, with no time: an item's own `created` goes back when the top image is pruned."""
    local = {tag.name for tag in stream.spec_tags or () if tag.policy == "Local"}
    events = []
    for tag in stream.status_tags or ():
        name = f"{stream.metadata.namespace}/{stream.metadata.name}:{tag.tag}"
        mirrored = f"{stream.repository or ''}@{tag.digest}"
        image = mirrored if tag.tag in local and try_reference(mirrored) else tag.reference
        if STREAM_TAG.fullmatch(name) and try_reference(image):
            events.append(ImageEvent(SourceKey.named(name, STREAM), image, origin=STREAM_ORIGIN))
    return events


def stream_key(source: SourceKey) -> str:
    """Return the key of the ImageStream that a tag belongs to."""
    return f"{STREAMS.resource}/{source.repository}"


class StreamTags:
    """What each ImageStream said last, so that a tag which it no longer has is noticed."""

    def __init__(self) -> None:
        self._streams: dict[str, dict[SourceKey, ImageEvent]] = {}

    def __contains__(self, key: str) -> bool:
        return key in self._streams

    def __iter__(self) -> Iterator[str]:
        return iter(self._streams)

    def event(self, source: SourceKey) -> ImageEvent | None:
        return self._streams.get(stream_key(source), {}).get(source) if source.is_stream else None

    def update(self, key: str, events: Iterable[ImageEvent]) -> tuple[list[ImageEvent], list[SourceKey]]:
        """Take all that a stream says now. Return the events that are new, and the tags that have gone."""
        before, after = self._streams.pop(key, {}), {event.source: event for event in events}
        if after:
            self._streams[key] = after
        new = [event for source, event in after.items() if event != before.get(source)]
        return new, [source for source in before if source not in after]
