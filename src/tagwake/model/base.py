"""The two bases of data: `Value` for what tagwake makes, and `ApiModel` for what it reads of an API object."""

from typing import TYPE_CHECKING, dataclass_transform

from msgspec import Struct, field
from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

if TYPE_CHECKING:  # mypy checks the names and types of the changes only for this one
    from dataclasses import replace
else:
    from msgspec.structs import replace

__all__ = ["Value", "field", "replace"]


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
class Value(Struct, frozen=True):
    """Declared, compared and hashed as a frozen dataclass is. `replace` gives a copy with some fields changed."""


class ApiModel(BaseModel):
    """A part of an API object, with camelCase keys. Fields that it does not name are skipped."""

    model_config = ConfigDict(alias_generator=to_camel, defer_build=True)
