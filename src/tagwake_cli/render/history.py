"""History as tables."""

import textwrap
from collections.abc import Iterator, Sequence
from datetime import UTC, timedelta

from tagwake.model.outcome import Images, Outcome
from tagwake.status.versions import short_version
from tagwake.status.wording import short_image, span_in_words
from tagwake.wire.history import Ran
from tagwake_cli.render.terminal import printable, say, say_table
from tagwake_cli.render.text import COMMAND, WIDTH

_TOGETHER = timedelta(seconds=10)  # for the verdicts and pauses of members, which name no release
_NARROWEST = 30  # of the last column, beside very long names


def say_outcomes(outcomes: Sequence[Outcome], *, with_namespace: bool, with_workload: bool) -> None:
    """Print outcomes as a table. Its last column has what changed and the cause, on as many lines as they need."""
    shown = (True, with_namespace, with_workload, True)
    header = _only(shown, ("TIME (UTC)", "NAMESPACE", "WORKLOAD", "OUTCOME"))
    happenings = _by_happening(outcomes)
    starts = [
        _only(shown, (f"{last.time.astimezone(UTC):%F %T}", last.workload.namespace, _whom(last, others), last.type))
        for *others, last in happenings
    ]
    widths = [max(map(len, column)) for column in zip(header, *starts, strict=True)]
    room = max(WIDTH - sum(widths) - 3 * len(widths), _NARROWEST)
    rows = []
    for start, alike in zip(starts, happenings, strict=True):
        parts = _of_members(alike) if len(alike) > 1 else (*_changes(alike[0]), *_why(alike[0]))
        lines = [line for part in parts for line in _lines(printable(part), room)]
        first, *others = lines or [""]
        blanks = [" "] * len(start)  # an empty cell would show as -
        rows += [[*start, first], *([*blanks, line] for line in others)]
    say_table([*header, "WHAT AND WHY"], rows)


def _by_happening(outcomes: Sequence[Outcome]) -> list[list[Outcome]]:
    """Put together the outcomes of a group's members that are one thing, in the order of their last."""
    open_: dict[tuple[object, ...], list[Outcome]] = {}
    found: list[list[Outcome]] = []
    for each in outcomes:
        key = each.workload.namespace, each.group, each.type, each.group_digest, each.gate
        alike = open_.get(key) if each.group else None
        is_repeat = alike and any((e.workload, e.fingerprint) == (each.workload, each.fingerprint) for e in alike)
        if not alike or is_repeat or (not each.group_digest and each.time - alike[-1].time > _TOGETHER):
            open_[key] = alike = []
            found.append(alike)
        alike.append(each)
    return sorted(found, key=lambda alike: alike[-1].time) if len(found) < len(outcomes) else found


def _whom(outcome: Outcome, others: Sequence[Outcome]) -> str:
    return (
        f"group/{outcome.group}"
        if any(each.workload != outcome.workload for each in others)
        else outcome.workload.short
    )


def _why(outcome: Outcome) -> list[str]:
    late = [f"it was seen late, and happened {span_in_words(outcome.happened)}"] if outcome.happened else []
    return [outcome.cause, *late]


def _of_members(alike: Sequence[Outcome]) -> Iterator[str]:
    """Yield the version and the members, and then each cause once, with whose it is unless it is everyone's."""
    names = sorted({each.workload.short for each in alike})
    yield ": ".join(filter(None, (short_version(alike[0].group_version or ""), ", ".join(names))))
    by_cause: dict[str, dict[str, None]] = {}
    for each in alike:
        for cause in _why(each):
            by_cause.setdefault(cause, {})[each.workload.short] = None
    for cause, whose in by_cause.items():
        yield cause if len(whose) == len(names) else f"{', '.join(sorted(whose))}: {cause}"


def say_what_ran(workloads: Sequence[Ran]) -> None:
    rows = [
        (each.namespace, each.workload, container, image)
        for each in workloads
        for container, image in (_shortened(each.images or {}) or {"": "unknown"}).items()
    ]
    say_table(("NAMESPACE", "WORKLOAD", "CONTAINER", "IMAGE"), rows)
    if unknown := [each for each in workloads if each.reason]:
        say()
    for each in unknown:
        last = ", ".join(f"{container}={image}" for container, image in _shortened(each.last_known or {}).items())
        say(f"{each.namespace} {each.workload}: {each.reason}" + (f"; it was last known to run {last}" if last else ""))


def _lines(text: str, room: int) -> list[str]:
    """Wrap a text. A command keeps a line of its own, however long, so that it can be copied."""
    parts = COMMAND.split(text)
    return [
        line
        for position, part in enumerate(parts)
        for line in ([part] if position % 2 else textwrap.wrap(part.strip(), room, break_on_hyphens=False))
    ]


def _only(shown: Sequence[bool], cells: Sequence[str]) -> list[str]:
    return [printable(cell) for is_shown, cell in zip(shown, cells, strict=True) if is_shown]


def _shortened(images: Images) -> dict[str, str]:
    return {container: short_image(image) for container, image in images.items()}


def _changes(outcome: Outcome) -> Iterator[str]:
    before, after = outcome.before, outcome.after
    changed = [container for container in {**before, **after} if before.get(container) != after.get(container)]
    for container in changed:
        old, new = before.get(container), after.get(container)
        shown = short_image(old), short_image(new)
        left, right = (old, new) if shown[0] == shown[1] else shown
        yield f"{container}: {left or 'none'} -> {right or 'none'}"
    if outcome.image and not changed:
        yield short_image(outcome.image)
