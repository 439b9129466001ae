"""What each tag of an OpenShift ImageStream points at."""

from pydantic import AliasPath, Field, OnErrorOmit

from tagwake.model.kinds import Kind
from tagwake.model.reference import try_reference
from tagwake.model.release import STREAM_TAG, ImageEvent
from tagwake.model.workload import Object, Slim

STREAMS = Kind("imagestreams.image.openshift.io", "image.openshift.io/v1", "ImageStream")
STREAM_ORIGIN = "stream"


class _SpecTag(Slim):
    name: str
    policy: str = Field(default="Source", validation_alias=AliasPath("referencePolicy", "type"))


class _StatusTag(Slim):
    tag: str
    reference: str = Field(default="", validation_alias=AliasPath("items", 0, "dockerImageReference"))
    digest: str = Field(default="", validation_alias=AliasPath("items", 0, "image"))


class ImageStream(Object):
    spec_tags: list[OnErrorOmit[_SpecTag]] | None = Field(default=None, validation_alias=AliasPath("spec", "tags"))
    status_tags: list[OnErrorOmit[_StatusTag]] | None = Field(
        default=None, validation_alias=AliasPath("status", "tags")
    )
    repository: str | None = Field(default=None, validation_alias=AliasPath("status", "dockerImageRepository"))


def stream_events(stream: ImageStream) -> list[ImageEvent]:
    """The watcher dates these: an item's own `created` goes back when the top image is pruned."""
    local = {tag.name for tag in stream.spec_tags or () if tag.policy == "Local"}
    events = []
    for tag in stream.status_tags or ():
        name = f"{stream.metadata.namespace}/{stream.metadata.name}:{tag.tag}"
        mirrored = f"{stream.repository or ''}@{tag.digest}"
        image = mirrored if tag.tag in local and try_reference(mirrored) else tag.reference
        if STREAM_TAG.fullmatch(name) and try_reference(image):
            events.append(ImageEvent(kind="ImageStreamTag", name=name, image=image, origin=STREAM_ORIGIN))
    return events
