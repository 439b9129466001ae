"""What an image says of its build: when, by which `newest:` orders one poll's tags, and of which revision."""

import re
from datetime import datetime

from pydantic import AliasPath, AwareDatetime, BaseModel, Field, TypeAdapter, ValidationError

_CREATED = "org.opencontainers.image.created"
_REVISION = "org.opencontainers.image.revision"
_VERSION = re.compile(r"[\w][\w.+-]{0,127}", re.ASCII)  # safe in a table and in a command
_FIRST_REAL_YEAR = 2013  # reproducible builds write the year 1, 1970 or 1980
_TIME = TypeAdapter(AwareDatetime)


class _Platform(BaseModel, defer_build=True):
    digest: str
    os: str | None = Field(default=None, validation_alias=AliasPath("platform", "os"))


class Document(BaseModel, defer_build=True):
    """An index, a manifest or a config, as far as they tell of the build."""

    annotated: object = Field(default=None, validation_alias=AliasPath("annotations", _CREATED))
    labelled: object = Field(default=None, validation_alias=AliasPath("config", "Labels", _CREATED))
    created: object = None
    annotated_revision: object = Field(default=None, validation_alias=AliasPath("annotations", _REVISION))
    labelled_revision: object = Field(default=None, validation_alias=AliasPath("config", "Labels", _REVISION))
    config: str | None = Field(default=None, validation_alias=AliasPath("config", "digest"))
    manifests: list[_Platform] = []

    @property
    def platform(self) -> str | None:
        """The digest of an index's first image. Attestations have the platform `unknown`."""
        return next((each.digest for each in self.manifests if each.os != "unknown"), None)

    @property
    def revision(self) -> str | None:
        texts = (each.strip() for each in (self.annotated_revision, self.labelled_revision) if isinstance(each, str))
        return next(filter(_VERSION.fullmatch, texts), None)

    @property
    def time(self) -> datetime | None:
        """When it was built, if it says. A label may have come with the base image, so the later time counts."""
        if self.created is not None and _real_time(self.created) is None:
            return None  # the build hides its time, and its label may be the base image's alone
        return max(filter(None, map(_real_time, (self.annotated, self.labelled, self.created))), default=None)


def read_document(body: bytes) -> Document:
    try:
        return Document.model_validate_json(body)
    except ValidationError:
        return Document()


def _real_time(text: object) -> datetime | None:
    try:
        time = _TIME.validate_python(text) if isinstance(text, str) else None
    except ValidationError:
        return None
    return time if time and time.year >= _FIRST_REAL_YEAR else None
