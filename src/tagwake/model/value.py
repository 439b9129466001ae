"""The base of plain, immutable data. A patch makes and copies dozens, and frozen dataclasses are slow at both."""

from typing import TYPE_CHECKING, dataclass_transform

from msgspec import Struct, field

if TYPE_CHECKING:  # mypy checks the names and types of the changes only for this one
    from dataclasses import replace
else:
    from msgspec.structs import replace

__all__ = ["Value", "field", "replace"]


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
class Value(Struct, frozen=True):
    """Declared, compared and hashed as a frozen dataclass is. `replace` gives a copy with some fields changed."""
