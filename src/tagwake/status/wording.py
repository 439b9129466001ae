"""Short names of workloads, images and times, for people. Commands print them, and Events hold them."""

from tagwake.model.entry import WorkloadId
from tagwake.model.labels import fingerprint_of
from tagwake.model.outcome import Span
from tagwake.model.reference import digest_of, path_and_name
from tagwake.rules.reasons import time_in_words


def name_of(workload: WorkloadId) -> str:
    return f"{workload.short} in {workload.namespace}"


def short_image(image: str | None) -> str:
    """Return the last part of an image's name, and 12 digits of its digest. It takes any text."""
    text = (image or "").strip()
    _, name = path_and_name(text)
    return f"{name}@{fingerprint_of(text)[:12]}" if digest_of(text) else name


def image_change(old: str | None, new: str | None) -> str:
    """Return `old -> new`, with short names unless the two differ in their registry or path."""
    if path_and_name(old)[0] == path_and_name(new)[0]:
        return f"{short_image(old)} -> {short_image(new)}"
    return f"{old} -> {new}"


def span_in_words(span: Span) -> str:
    start, end = span.start and time_in_words(span.start), time_in_words(span.end)
    if start is None:
        return f"at some time up to {end}"
    return f"at {end}" if start == end else f"between {start} and {end}"
