"""Label and annotation changes that go with an image change."""

from dataclasses import dataclass
from typing import Literal

from tagwake.model.base import Value

Target = Literal["labels", "annotations"]


@dataclass(frozen=True, slots=True)
class Overrider:
    """One operation on some keys of a map: add, replace or remove."""

    operator: str
    value: dict[str, str]


class Override(Value):
    """All the overriders of one map, in order."""

    target: Target
    overriders: tuple[Overrider, ...]

    def named(self) -> list[str]:
        return list(dict.fromkeys(key for overrider in self.overriders for key in overrider.value))
