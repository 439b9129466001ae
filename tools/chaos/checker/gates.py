"""Promise 7: no gate is skipped. A release is a violation only if a gate was closed for all the time in which it can
have been decided, which is from its push until the watch saw it, by each clock that had a say."""

from collections.abc import Iterator
from datetime import UTC, datetime

from tools.chaos.checker.findings import Findings
from tools.chaos.checker.record import Record
from tools.chaos.checker.writes import Move, Write

_DAY = 24 * 3600


def judge_gates(write: Write, record: Record, found: Findings) -> None:
    for container, move in write.moves.items():
        image = write.after.images[container]
        if move is not Move.RELEASE or image not in record.pushes:
            continue
        if write.before.verdict_on(image) == "approved-now":
            found.counts["releases under approve --now"] += 1
            continue
        for gate, is_open in _gates(write, image, record):
            found.counts[f"releases judged by {gate}"] += 1
            if not is_open:
                found.violation(f"gate skipped: {gate}", write.after, f"{container} got {image}")


def _gates(write: Write, image: str, record: Record) -> Iterator[tuple[str, bool]]:
    state, pushed, seen = write.before, record.pushes[image].at, write.after.seen
    skews = record.skews_during(pushed, seen)
    reactors = [0, *(each.seconds for each in skews if each.is_reactor)]
    earliest, latest = pushed + min(reactors), seen + max(reactors)

    if age := state.rule("minAge"):
        born = pushed + min([0, *(each.seconds for each in skews if each.is_indexer)])
        yield "minAge", latest - born >= float(age.removesuffix("s"))
    if window := state.rule("windows"):
        yield "windows", _opens_between(window, earliest, latest)
    if upstream := state.rule("after"):
        yield "after", _has_proven(upstream.replace("/deploy/", "/"), image, write.after.version, record)
    if state.rule("approval") == "required":
        yield "approval", state.verdict_on(image) == "approved"
    # A freeze may be late, so it counts only from when it is known to have reached the reactors.
    known = [f for f in record.freezes if f.namespace == state.namespace and f.known_from < write.after.version]
    if known:
        yield "freezes", all(latest >= each.until for each in known)


def _opens_between(window: str, start: float, end: float) -> bool:
    """The suite's windows are daily and in UTC, such as 23:30-00:30."""
    opens, closes = (_seconds_into_day(each) for each in window.split("-"))
    since_opening = (start - opens) % _DAY
    return since_opening < (closes - opens) % _DAY or since_opening + (end - start) >= _DAY


def _seconds_into_day(text: str) -> float:
    return datetime.strptime(text, "%H:%M").replace(year=1970, tzinfo=UTC).timestamp()


def _has_proven(key: str, image: str, version: int, record: Record) -> bool:
    states = record.timelines[record.live[key].uid]
    return any(each.version < version and each.is_complete and image in each.images.values() for each in states)
