"""What a patch is to do, before it is spelt out as operations."""

from collections.abc import Iterable, Mapping
from datetime import datetime

from tagwake.model.base import Value, field
from tagwake.model.labels import Verdict, verdict_text
from tagwake.model.stamp import Stamp
from tagwake.model.workload import Container


class Edit(Value):
    """All of it lands together, or none."""

    images: Mapping[Container, str] = field(default_factory=dict)
    stamp: Stamp | None = None  # None leaves it as it is
    verdicts: Mapping[str, str] = field(default_factory=dict)  # each label's text, by a digest's fingerprint
    pauses: bool = False
    tag: str | None = None  # for overrides, where the image itself does not have it


def verdicts(verdict: Verdict, fingerprints: Iterable[str], now: datetime) -> dict[str, str]:
    """One that is so already is written anew, which makes its label ours: Flux removes one that only kubectl owns."""
    return {fingerprint: verdict_text(verdict, now) for fingerprint in sorted(fingerprints) if fingerprint}
