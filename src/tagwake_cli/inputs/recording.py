"""The lines of a recording: watch events as kubectl prints them, and image events."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import IO

from tagwake.errors import BadInput, quoted
from tagwake.model.kinds import Kind, Resource
from tagwake.model.release import ImageEvent
from tagwake.model.workload import Json, Workload, read_workload
from tagwake.rules.indexing.streams import STREAMS, ImageStream
from tagwake.wire.images import read_image_event
from tagwake_cli.inputs.documents import as_text, json_documents
from tagwake_cli.inputs.objects import kind_in, read_stream

MAX_DEPTH = 200


@dataclass(frozen=True)
class WorkloadEvent:
    """A workload was added, changed or deleted."""

    present: bool
    kind: Kind
    workload: Workload
    document: Json


@dataclass(frozen=True)
class StreamEvent:
    """An ImageStream was added, changed or deleted."""

    present: bool
    stream: ImageStream


Event = WorkloadEvent | StreamEvent | ImageEvent


def read_recording(file: IO[bytes], resources: Sequence[Resource]) -> Iterator[tuple[int, Event | BadInput]]:
    for line, document in json_documents(as_text(file), MAX_DEPTH):
        # `jq -s` and editors make one array of the lines.
        for item in document if isinstance(document, list) else [document]:
            try:
                if event := _event(item, resources):
                    yield line, event
            except BadInput as error:
                yield line, error


def _event(item: object, resources: Sequence[Resource]) -> Event | None:
    if isinstance(item, BadInput):
        raise item
    if not isinstance(item, dict):
        raise BadInput("an event must be a JSON object")
    if "metadata" in item:
        raise BadInput("this is an object, not a watch event; give kubectl --watch --output-watch-events")
    if "type" not in item and "object" not in item:
        return read_image_event(item)
    verb, document = item.get("type"), item.get("object")
    if verb in ("BOOKMARK", "ERROR"):
        return None
    if verb not in ("ADDED", "MODIFIED", "DELETED"):
        raise BadInput(f"type {quoted(verb)} is not ADDED, MODIFIED or DELETED")
    kind = kind_in(document, resources)
    assert isinstance(document, dict)
    if kind.resource == STREAMS.resource:
        return StreamEvent(verb != "DELETED", read_stream(document))
    return WorkloadEvent(verb != "DELETED", kind, read_workload(document, kind.pod_spec), document)
