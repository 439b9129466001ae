"""The records of the images topic. The same documents are posted to `/v1/images`, and stand in recordings."""

from typing import Annotated

from pydantic import Field, TypeAdapter, ValidationError

from tagwake.errors import BadInput, causes, quoted
from tagwake.model.reference import parse_reference
from tagwake.model.release import ImageEvent, RegistryProblem
from tagwake.model.source import REGISTRY, STREAM, SourceKey
from tagwake.model.workload import Json
from tagwake.wire import v1

ImageRecord = ImageEvent | RegistryProblem
_Stored = v1.ImageEvent | v1.RegistryProblem
_STORED: TypeAdapter[_Stored] = TypeAdapter(Annotated[_Stored, Field(discriminator="kind")])
_PROBLEM_PREFIX = "RegistryProblem/"


def event_key(source: SourceKey) -> str:
    return str(source)


def problem_key(source: SourceKey) -> str:
    return _PROBLEM_PREFIX + source.name


def parse_image_key(key: str) -> tuple[SourceKey, bool]:
    """Return the source that a record's key names, and whether it is the key of that source's problem."""
    if key.startswith(_PROBLEM_PREFIX):
        return SourceKey.named(key.removeprefix(_PROBLEM_PREFIX)), True
    return SourceKey.parse(key), False


def encode_image_record(record: ImageRecord) -> bytes:
    return _stored(record).model_dump_json(exclude_none=True).encode()


def image_document(record: ImageRecord) -> Json:
    return _stored(record).model_dump(mode="json", exclude_none=True)


def decode_image_record(value: bytes) -> ImageRecord:
    try:
        stored = _STORED.validate_json(value)
    except ValidationError as error:
        raise BadInput(quoted(causes(error), 500)[1:-1]) from None  # pydantic repeats an unknown `kind` as it came
    return load_event(stored) if isinstance(stored, v1.ImageEvent) else load_problem(stored)


def read_image_event(document: object) -> ImageEvent:
    try:
        return load_event(v1.ImageEvent.model_validate(document))
    except ValidationError as error:
        raise BadInput(causes(error)) from None


def announced(text: str, origin: str | None = None) -> ImageEvent:
    reference = parse_reference(text.strip())
    if not (reference.tag and reference.digest):
        raise BadInput(f"{quoted(text)} needs both a tag and a digest: REPOSITORY:TAG@sha256:...")
    source = SourceKey(REGISTRY, reference.repository, reference.tag)
    return ImageEvent(source, f"{reference.spelling}@{reference.digest}", origin=origin)


def load_event(stored: v1.ImageEvent) -> ImageEvent:
    return ImageEvent(SourceKey.named(stored.name, stored.kind), stored.image, stored.time, stored.origin)


def load_problem(stored: v1.RegistryProblem) -> RegistryProblem:
    return RegistryProblem(
        SourceKey.named(stored.name), stored.message, stored.missing, stored.hinted, stored.announced
    )


def _stored(record: ImageRecord) -> _Stored:
    source = record.source
    if isinstance(record, RegistryProblem):
        return v1.RegistryProblem(
            name=source.name,
            message=record.message,
            missing=record.missing,
            hinted=record.hinted,
            announced=record.announced,
        )
    kind: v1.SourceKind = STREAM if source.is_stream else REGISTRY
    return v1.ImageEvent(kind=kind, name=source.name, image=record.image, time=record.time, origin=record.origin)
