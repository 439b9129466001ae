"""What a patch is to do, before it is spelt out as operations."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from tagwake.model.stamp import Stamp
from tagwake.model.workload import Container


@dataclass(frozen=True, slots=True)
class Edit:
    """All of it lands together, or none."""

    images: Mapping[Container, str] = field(default_factory=dict)
    stamp: Stamp | None = None  # None leaves it as it is
    verdicts: Mapping[str, str] = field(default_factory=dict)  # each label's text, by a digest's fingerprint
    pauses: bool = False
    tag: str | None = None  # for overrides, where the image itself does not have it
