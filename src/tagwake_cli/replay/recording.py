"""The lines of a recording: watch events as kubectl prints them, image events, and what `record` adds.

Any line may have `seen`, the time at which it was recorded. A `PODS` line has changes to the pods and revisions of
rolling workloads, and the `END` line has nothing but its time.
"""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import IO, Annotated, TypeVar

from pydantic import AwareDatetime, Field, ValidationError

from tagwake.errors import BadInput, causes, quoted
from tagwake.indexing.namespaces import namespace_rules
from tagwake.indexing.streams import STREAMS, ImageStream
from tagwake.kube.namespaces import NAMESPACES
from tagwake.model.base import ApiModel, Value
from tagwake.model.kinds import Kind, Resource
from tagwake.model.pod import Pod
from tagwake.model.release import ImageEvent
from tagwake.model.rollout import NO_NAMESPACE_RULES, NamespaceRules
from tagwake.model.workload import Json, Workload, read_workload
from tagwake.wire.images import read_image_event
from tagwake_cli.manifests.json_documents import as_text, json_documents
from tagwake_cli.manifests.objects import kind_in, read_stream

MAX_DEPTH = 200
PODS_LINE, END_LINE = "PODS", "END"
# The recorder may have heard of a rollout's last progress later than the indexer did, and so have a later deadline.
RECORDERS_LAG = timedelta(seconds=3)
_MAX_SKEW = timedelta(minutes=5)

M = TypeVar("M", bound=ApiModel)


class WorkloadEvent(Value):
    """A workload was added, changed or deleted."""

    present: bool
    kind: Kind
    workload: Workload
    document: Json


class StreamEvent(Value):
    """An ImageStream was added, changed or deleted."""

    present: bool
    stream: ImageStream


class NamespaceEvent(Value):
    """A Namespace has these rules from now on."""

    name: str
    rules: NamespaceRules


class RecordedRevision(ApiModel):
    """A ReplicaSet or a ControllerRevision, as far as it says whose a pod is."""

    id: str
    owner: str
    number: int
    images: dict[str, str]


class PodsEvent(ApiModel):
    """Pods of one namespace have changed or gone. The first such event also says that its pods can be read."""

    namespace: str
    changed: list[Pod] = Field(default_factory=list)
    gone: list[str] = Field(default_factory=list)
    revisions: list[RecordedRevision] = Field(default_factory=list)  # those that are new or have changed
    lost_nodes: list[str] = Field(default_factory=list)  # all that are so now


class TimeMark(ApiModel):
    """The recording has reached this time."""

    # Bounded, so that adding a deadline to it cannot overflow.
    seen: Annotated[AwareDatetime, Field(gt=datetime(2000, 1, 1, tzinfo=UTC), lt=datetime(3000, 1, 1, tzinfo=UTC))]


Event = WorkloadEvent | StreamEvent | NamespaceEvent | ImageEvent | PodsEvent | TimeMark


def read_recording(file: IO[bytes], resources: Sequence[Resource]) -> Iterator[tuple[int, Event | BadInput]]:
    for line, document in json_documents(as_text(file), MAX_DEPTH):
        # `jq -s` and editors make one array of the lines.
        for item in document if isinstance(document, list) else [document]:
            try:
                if isinstance(item, dict) and ("seen" in item or item.get("type") == END_LINE):
                    yield line, _read(TimeMark, item)
                if event := _event(item, resources):
                    yield line, event
            except BadInput as error:
                yield line, error


def logged_at(event: ImageEvent, seen: datetime) -> datetime:
    """Return when the log took an event, as far as a recording shows.

    The recorder's clock may be behind the log's, and stamps have the log's time.
    """
    return event.time if event.time and seen < event.time < seen + _MAX_SKEW else seen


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
    if verb in ("BOOKMARK", "ERROR", END_LINE):
        return None
    if verb == PODS_LINE:
        return _read(PodsEvent, item)
    if verb not in ("ADDED", "MODIFIED", "DELETED"):
        raise BadInput(f"type {quoted(verb)} is not ADDED, MODIFIED or DELETED")
    kind = kind_in(document, resources)
    assert isinstance(document, dict)
    if kind.resource == STREAMS.resource:
        return StreamEvent(verb != "DELETED", read_stream(document))
    if document["metadata"].get("labels") == {}:  # an API server leaves that out, and a patch's guards rely on it
        del document["metadata"]["labels"]
    workload = read_workload(document, kind.pod_spec)
    if kind.resource == NAMESPACES.resource:
        rules = NO_NAMESPACE_RULES if verb == "DELETED" else namespace_rules(workload.metadata)
        return NamespaceEvent(workload.metadata.name, rules)
    return WorkloadEvent(verb != "DELETED", kind, workload, document)


def _read(model: type[M], item: object) -> M:
    try:
        return model.model_validate(item)
    except ValidationError as error:
        raise BadInput(causes(error)) from None
