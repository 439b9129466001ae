"""Writes a group's message. A name or an image is shown as it is only if it is valid. All other text is sanitized."""

import re
import unicodedata
from collections.abc import Iterator
from typing import Literal

from tagwake.model.base import Value
from tagwake.model.entry import WorkloadId
from tagwake.model.kinds import watched
from tagwake.model.outcome import How, Outcome, OutcomeType
from tagwake.model.reference import DIGEST, Reference, try_reference
from tagwake_notifier.chat.grouping import Group, needs_approval

MAX_BODY = 1600  # Discord takes 2,000 characters, with the title
_MAX_CAUSE = 300
_APPROVED_ONE_BY_ONE = 3
_NAME = re.compile(r"[a-z0-9][a-z0-9.-]{0,252}")
_USUAL_RESOURCES = {each.name for each in watched()}
_DEFAULT_CLUSTER = "default"

Tone = Literal["info", "success", "warning", "failure"]

_HEADLINES: dict[OutcomeType, tuple[str, Tone]] = {
    OutcomeType.UPDATED: ("Updated", "info"),
    OutcomeType.HEALTHY: ("Healthy", "success"),
    OutcomeType.FAILED: ("Rollout failed", "failure"),
    OutcomeType.ROLLED_BACK: ("Rolled back", "warning"),
    OutcomeType.GATED: ("Release held", "info"),
    OutcomeType.APPROVED: ("Approved", "info"),
    OutcomeType.REJECTED: ("Rejected", "warning"),
    OutcomeType.PAUSED: ("Paused", "info"),
    OutcomeType.RESUMED: ("Resumed", "info"),
    OutcomeType.FROZEN: ("Frozen", "info"),
    OutcomeType.UNFROZEN: ("Unfrozen", "info"),
}
_OTHER_UPDATES: dict[str | None, str] = {How.SET_BACK: "Set back", How.EDIT: "Changed by someone else"}

_LOOKALIKES = str.maketrans(
    {"<": "(", ">": ")", "[": "(", "]": ")", "{": "(", "}": ")", "`": "'", "|": "/", "\\": "/", "&": "+", "。": "."}
    | dict.fromkeys("*~#^$", " ")
)
_DEFUSED = (
    (re.compile(r"(?<!\w)@|@(?!sha\d+:[0-9a-f]{12})"), "(at)"),
    (re.compile(r"(?<![^\W_])_+|_+(?![^\W_])|__+"), " "),  # one within a word is no emphasis
    (re.compile(r":(?=//)"), "[:]"),
    (re.compile(r"(?<=\S)\.(?=[^\W\d_]\w|[^\W\d_]\.\w)"), "[.]"),  # clients link whatever looks like a host
    (re.compile(r":(?=[a-z+][\w+-]*:)"), ": "),  # an emoji's name
)


class Message(Value):
    """A message in plain text. The title holds no dotted name, since services format titles in their own ways."""

    title: str
    lines: tuple[str, ...]
    tone: Tone


def message(group: Group) -> Message:
    first = group.first
    headline, tone = _HEADLINES[first.type]
    if needs_approval(first):
        headline, tone = "Approval needed", "warning"
    whom = f"{len(group.keys):,} workloads" if len(group.keys) > 1 else sanitize(first.workload.short, 60)
    if first.group:
        whom = sanitize(f"group/{first.group}", 70)
    cluster = "" if first.cluster in ("", _DEFAULT_CLUSTER) else f" in cluster {sanitize(first.cluster, 63)}"
    title = f"{_OTHER_UPDATES.get(first.how, headline)}: {whom}{cluster}"

    facts, steps = list(_facts(group)), list(_steps(group))
    # With very long names, whole lines give way, since half a command is worse than none.
    lines = [*facts, *steps]
    for line in (*reversed(steps[1:]), *sorted(facts, key=len, reverse=True), *steps[:1]):
        if len("\n".join(lines)) > MAX_BODY:
            lines.remove(line)
    return Message(title, tuple(lines), tone)


def _facts(group: Group) -> Iterator[str]:
    """Yield the lines that say what happened: the image, the workloads and the cause."""
    first = group.first
    if first.group_version:
        yield f"{'Left' if first.type is OutcomeType.ROLLED_BACK else 'Version'}: {sanitize(first.group_version, 200)}"
    elif first.image:
        label = "Left" if first.type is OutcomeType.ROLLED_BACK else "Image"
        yield f"{label}: {first.image if try_reference(first.image) else sanitize(first.image, 200)}"
    elif first.fingerprint:
        yield f"Digest: {sanitize(first.fingerprint, 40)}"
    names, more = ", ".join(map(_name, group.named)), len(group.keys) - len(group.named)
    spread = f", in {len(group.namespaces):,} namespaces" if more and len(group.namespaces) > 1 else ""
    yield f"Workload{'s' if len(group.keys) > 1 else ''}: {names}" + (f" and {more:,} more{spread}" if more else "")
    if not needs_approval(first) and (cause := sanitize(first.cause, _MAX_CAUSE)):  # an approval's is its command
        yield f"Why, for the first: {cause}" if group.causes_differ else f"Why: {cause}"


def _steps(group: Group) -> Iterator[str]:
    """Yield the commands to run next. One that writes names the digest, so that it cannot hit a later push."""
    first, image = group.first, _pinned(group.first)
    if not all(map(_is_valid, group.named)) or not all(map(_NAME.fullmatch, group.resources)):
        yield "See: tagwake status -A"
        return
    if first.group:
        yield from _group_steps(first)
        return
    one = _arguments(first.workload)
    namespace = first.workload.namespace if len(group.namespaces) == 1 else ""
    scope = f"-n {namespace}" if namespace else "-A"
    kinds = "".join(f" --resource {each}" for each in sorted(group.resources - _USUAL_RESOURCES))
    followers = f"every follower of the repository in {namespace or 'the cluster'}"
    every = f"--image {image.spelling}@{image.digest} {scope}{kinds}" if image else ""
    explain = f"Look{' at the first' if len(group.keys) > 1 else ''}: tagwake explain {one}"

    if image and needs_approval(first):
        if len(group.keys) <= _APPROVED_ONE_BY_ONE:
            yield from (f"Approve: tagwake approve {_arguments(each)} {image.digest}" for each in group.named)
        else:
            yield f"Approve for {followers}: tagwake approve {every}"
    elif image and first.type is OutcomeType.UPDATED and first.how == How.RELEASE:
        yield f"Follow it: tagwake wait {first.image} {scope}{kinds}"
    elif first.type in (OutcomeType.FAILED, OutcomeType.GATED, OutcomeType.ROLLED_BACK):
        yield explain
        if image and first.type is OutcomeType.FAILED:
            yield f"Reject for {followers}: tagwake reject {every}"
    else:
        yield f"History: tagwake history {one if len(group.keys) == 1 else scope}"


def _group_steps(outcome: Outcome) -> Iterator[str]:
    digest = outcome.group_digest if DIGEST.fullmatch(outcome.group_digest or "") else None
    whom = f"group/{outcome.group} -n {outcome.workload.namespace}"
    if not _NAME.fullmatch(outcome.group or ""):
        yield "See: tagwake status -A"
    elif digest and needs_approval(outcome):
        yield f"Approve: tagwake approve {whom} {digest}"
    elif digest and outcome.type is OutcomeType.UPDATED:
        yield f"Follow it: tagwake wait {whom} {digest}"
    elif outcome.type in (OutcomeType.FAILED, OutcomeType.GATED, OutcomeType.ROLLED_BACK):
        yield f"Look: tagwake explain {whom}"
    else:
        yield f"History: tagwake history {whom}"


def _pinned(outcome: Outcome) -> Reference | None:
    image = try_reference(outcome.image)
    # A shell would read the brackets of an IPv6 host.
    return image if image and image.digest and "[" not in image.spelling else None


def _is_valid(workload: WorkloadId) -> bool:
    return all(map(_NAME.fullmatch, (workload.kind.resource, workload.name, workload.namespace or "none")))


def _name(workload: WorkloadId) -> str:
    text = f"{workload.namespace}/{workload.short}" if workload.namespace else workload.short
    return text if _is_valid(workload) else sanitize(text, 100)


def _arguments(workload: WorkloadId) -> str:
    return f"{workload.short} -n {workload.namespace}" if workload.namespace else workload.short


def sanitize(text: str, limit: int) -> str:
    """Return other people's text as one line of at most `limit` characters, with no mention, link or markup.

    It is then harmless on any chat service, and still readable.
    """
    plain = unicodedata.normalize("NFKC", text[: 2 * limit]).translate(_LOOKALIKES)
    plain = "".join(each if each.isprintable() else " " for each in plain)
    for pattern, replacement in _DEFUSED:
        plain = pattern.sub(replacement, plain)
    plain = " ".join(plain.split())
    return plain if len(plain) <= limit else plain[: limit - 1] + "…"
