"""What tagwake keeps in a workload's labels: verdicts on digests, and the last release as an undo cannot rewind it."""

from collections.abc import Mapping
from datetime import UTC, datetime
from enum import StrEnum
from types import MappingProxyType
from typing import NamedTuple

from tagwake.model.names import APPLIED_LABELS, REVISION_LABEL, VERDICT_LABELS
from tagwake.model.reference import digest_of
from tagwake.model.workload import Container

Labels = Mapping[str, str]
NO_LABELS: Labels = MappingProxyType({})
MAX_VERDICTS = 16  # approvals, and as many rejections of digests that are no longer on offer
AFTERWARDS = ".afterwards"  # ends a rejection that came after the way back, and so does not date it
_FINGERPRINT_DIGITS = 40


class Verdict(StrEnum):
    """What was said of a digest, for one workload."""

    REJECTED = "rejected"
    APPROVED = "approved"
    APPROVED_NOW = "approved-now"


class Ruling(NamedTuple):
    """A verdict as its label holds it. Rulings sort by their time."""

    time: str
    fingerprint: str
    verdict: Verdict

    @property
    def moment(self) -> datetime | None:
        """Its time. None if that is not as a command writes it, or is marked `AFTERWARDS`."""
        try:
            return datetime.strptime(self.time, "%Y%m%dT%H%M%S.%f%z")
        except ValueError:
            return None


def own_labels(labels: Labels) -> Labels:
    prefixes = (VERDICT_LABELS, APPLIED_LABELS, REVISION_LABEL)
    return {key: value for key, value in labels.items() if key.startswith(prefixes)} or NO_LABELS


def fingerprint_of(image: str | None) -> str:
    """Return as much of an image's digest as a label has room for, or "" if it has none."""
    return digest_of(image).partition(":")[2][:_FINGERPRINT_DIGITS]


def verdict_text(verdict: Verdict, time: datetime) -> str:
    return f"{verdict}.{time.astimezone(UTC):%Y%m%dT%H%M%S.%f}Z"


def verdict_on(labels: Labels, fingerprint: str) -> Verdict | None:
    text = labels.get(VERDICT_LABELS + fingerprint)
    return None if text is None else _ruling(fingerprint, text).verdict


def rulings(labels: Labels) -> list[Ruling]:
    """Return the verdicts in these labels, the oldest first."""
    found = ((key, text) for key, text in labels.items() if key.startswith(VERDICT_LABELS))
    return sorted(_ruling(key.removeprefix(VERDICT_LABELS), text) for key, text in found)


def labelled_revision(labels: Labels) -> int:
    text = labels.get(REVISION_LABEL, "")
    return int(text) if text.isdecimal() else 0


def applied_label(container: Container) -> str:
    name = container.label.replace("/", ".")
    return APPLIED_LABELS + name[:63].rstrip(".-")


def _ruling(fingerprint: str, text: str) -> Ruling:
    word, _, time = text.partition(".")
    # Anything but a clear approval keeps the digest out.
    approvals = (Verdict.APPROVED, Verdict.APPROVED_NOW)
    return Ruling(time, fingerprint, Verdict(word.lower()) if word.lower() in approvals else Verdict.REJECTED)
