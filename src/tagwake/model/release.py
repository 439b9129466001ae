"""The records of the images topic."""

import re
from typing import Annotated, Literal, Self

from pydantic import AwareDatetime, BaseModel, Field, TypeAdapter, ValidationError, model_validator

from tagwake.errors import BadInput, causes, quoted
from tagwake.model.reference import TAG, parse_reference

SourceKind = Literal["DockerImage", "ImageStreamTag"]
STREAM_TAG = re.compile(rf"([a-z0-9-]{{1,63}})/([a-z0-9._-]{{1,253}}):({TAG.pattern})", re.ASCII)


class ImageEvent(BaseModel):
    """A tag points at this image."""

    version: Literal[1] = 1
    kind: SourceKind = "DockerImage"
    name: str = Field(description="REPOSITORY:TAG, or NAMESPACE/STREAM:TAG for an ImageStreamTag.")
    image: str = Field(description="An image reference. Of a DockerImage's, only the digest is used.")
    time: AwareDatetime | None = Field(
        default=None, description="If missing or in the future, the broker's append time."
    )
    origin: str | None = Field(default=None, max_length=64, description="What saw the move, such as poll or harbor.")

    @model_validator(mode="after")
    def _normalise(self) -> Self:
        digest = parse_reference(self.image).digest
        if self.kind == "ImageStreamTag":
            if not STREAM_TAG.fullmatch(self.name):
                raise BadInput(f"name {quoted(self.name)} is not NAMESPACE/STREAM:TAG")
            return self
        name = parse_reference(self.name)
        if name.tag is None or name.digest:
            raise BadInput(f"name {quoted(self.name)} is not REPOSITORY:TAG")
        if digest is None:
            raise BadInput(f"image {quoted(self.image)} is not REPOSITORY@DIGEST")
        self.name = f"{name.repository}:{name.tag}"
        return self

    @property
    def key(self) -> str:
        return f"{self.kind}/{self.name}"


class RegistryProblem(BaseModel):
    """Why a registry gave no answer for a tag or a repository. A tombstone clears it."""

    version: Literal[1] = 1
    kind: Literal["RegistryProblem"] = "RegistryProblem"
    name: str = Field(max_length=1000)
    message: str = Field(max_length=1000)
    missing: bool = Field(default=False, description="The registry says that the tag does not exist.")

    @property
    def key(self) -> str:
        return f"{self.kind}/{self.name}"


ImageRecord = ImageEvent | RegistryProblem
IMAGE_RECORD: TypeAdapter[ImageRecord] = TypeAdapter(Annotated[ImageRecord, Field(discriminator="kind")])


def encode_image_record(record: ImageRecord) -> bytes:
    return record.model_dump_json(exclude_none=True).encode()


def decode_image_record(value: bytes) -> ImageRecord:
    try:
        return IMAGE_RECORD.validate_json(value)
    except ValidationError as error:
        raise BadInput(quoted(causes(error), 500)[1:-1]) from None


def read_image_event(document: object) -> ImageEvent:
    try:
        return ImageEvent.model_validate(document)
    except ValidationError as error:
        raise BadInput(causes(error)) from None


def announced(text: str) -> ImageEvent:
    reference = parse_reference(text.strip())
    if not (reference.tag and reference.digest):
        raise BadInput(f"{quoted(text)} needs both a tag and a digest: REPOSITORY:TAG@sha256:...")
    return ImageEvent(name=f"{reference.spelling}:{reference.tag}", image=f"{reference.spelling}@{reference.digest}")
