"""What promise 7 allows, worked out from what happened. It imports nothing of tagwake's."""

from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import NamedTuple

AGE = timedelta(hours=1)
FOR_EVER = datetime.fromisoformat("2999-01-01T00:00Z")
# Each key as it is written when it is on, and when it lifts a Namespace's default.
KEYS = {
    "minAge": ("1h", "0"),
    "windows": ("[21:00-03:00 Asia/Tokyo, 00:00-06:00 UTC]", "[]"),
    "after": ("staging", "[]"),
    "approval": ("required", "none"),
    "signedBy": ("release", "none"),
    "unreadable": ("x", "x"),
}


def rules_text(keys):
    return "".join(f"{key}: {KEYS[key][not is_on]}\n" for key, is_on in keys.items())


class Stint(NamedTuple):
    """The tag pointed at a digest."""

    content: str
    start: datetime
    end: datetime = FOR_EVER
    pushed: datetime | None = None  # for one that is counted from a later start


def after_push(stints, content, now):
    contents = [each.content for each in stints]
    if contents[-1:] == [content]:
        return stints
    kept = stints[: contents.index(content)] if content in contents else stints
    return (*(each._replace(end=min(each.end, now)) for each in kept), Stint(content, now, pushed=now))


@dataclass(frozen=True)
class Truth:
    """All that a patch cannot guard, at one moment."""

    stints: tuple = ()
    proven: frozenset = frozenset()
    signed: frozenset = frozenset()
    defaults: dict = field(default_factory=dict)
    frozen_until: datetime | None = None

    def but(self, **changes):
        return replace(self, **changes)


def gates_on(own, truth):
    """An unknown key cannot be lifted."""
    keys = truth.defaults | own
    return {key for key, is_on in keys.items() if is_on or key == "unreadable"}


def stints_on_offer(gates, truth):
    return truth.stints[-10:] if gates & {"after", "approval"} else truth.stints[-1:]


def closed_gates(gates, verdict, content, truths, now):
    """Those that were closed in every one of these truths, since each part of one may be heard of at another time."""
    stints = [each for truth in truths for each in truth.stints if each.content == content]
    is_open = {
        "minAge": any(min(now, each.end) - each.start >= AGE for each in stints),
        "windows": now.hour % 12 < 6,
        "after": any(content in truth.proven for truth in truths),
        "approval": verdict in ("approved", "approved-now"),
        "signedBy": any(content in truth.signed for truth in truths),
        "unreadable": False,
        "freeze": any(truth.frozen_until is None or now >= truth.frozen_until for truth in truths),
    }
    closed = {gate for gate in (*gates, "freeze") if not is_open[gate]}
    return never_skipped(closed) if verdict == "approved-now" else closed


def never_skipped(gates):
    return gates & {"signedBy", "unreadable"}
