"""What one container does over time: the sequences that a real kubelet reported, and a few made from them."""

import functools
import json
import math
from enum import Enum, auto
from pathlib import Path
from typing import Any

from tools.sandbox.pod_status import Step, Steps, followed_by

CASES = Path(__file__).parents[2] / "tests/data/cases/kubelet.json"
SPEED = 60  # a recorded minute takes a second
_THROTTLED = (
    'failed to pull and unpack image "R@sha256:…": failed to copy: httpReadSeeker: failed open: '
    "unexpected status code https://R/manifests/sha256:…: 429 Too Many Requests - Server message: "
    "toomanyrequests: You have reached your pull rate limit."
)


class Behaviour(Enum):
    """What the containers of an image do. Only those that name `seconds` use it."""

    READY = auto()
    NEVER_READY = auto()
    SLOW = auto()  # ready after `seconds`
    CRASH_LOOPING = auto()  # never ready
    CRASHES_LATER = auto()  # ready, and crash-looping after `seconds`
    CRASHES_TWICE = auto()  # and then runs
    EXITS_AT_ONCE = auto()  # has no probe, so it is ready for a moment between crashes
    EXITS_AFTER_A_WHILE = auto()
    FAILS_LIVENESS = auto()
    CANNOT_PULL = auto()
    PULL_THROTTLED = auto()
    LACKS_CONFIG = auto()
    RUNS_AS_ROOT = auto()
    COMPLETES = auto()  # exits with 0 after `seconds`, as a Job's does
    EVICTED = auto()  # ready, and over its own disk limit after `seconds`


def recorded(case_name: str, speed: float = 1) -> Steps:
    """Returns every step of a case in kubelet.json, `speed` times as fast as it happened."""
    if case_name not in _cases():
        raise ValueError(f"{CASES.name} has no case {case_name!r}; it has {', '.join(map(repr, _cases()))}")
    if not 0 < speed < math.inf:
        raise ValueError(f"the speed must be above 0 and finite, not {speed}")
    return tuple(
        Step(
            at=each["t"] / speed,
            state=each["state"],
            ready=each["ready"],
            restarts=each["restartCount"],
            reason=each.get("reason"),
            exit_code=each.get("exitCode"),
            message=each.get("message"),
            last=each.get("last"),
        )
        for each in _cases()[case_name]
    )


def steps_of(behaviour: Behaviour, seconds: float = 1) -> Steps:
    """Returns the steps of a behaviour, at a speed that suits tests."""
    ready = Step(ready=True)
    match behaviour:
        case Behaviour.READY:
            return (ready,)
        case Behaviour.NEVER_READY:
            return (Step(),)
        case Behaviour.SLOW:
            return Step(), Step(seconds, ready=True)
        case Behaviour.CRASH_LOOPING:
            return recorded("exits at once, with a probe", SPEED)
        case Behaviour.CRASHES_LATER:
            return followed_by((ready,), seconds, steps_of(Behaviour.CRASH_LOOPING))
        case Behaviour.CRASHES_TWICE:
            return recorded("exits twice while it waits for a database, then runs", SPEED)
        case Behaviour.EXITS_AT_ONCE:
            # Slower, to give a controller the time to count it as available.
            return recorded("exits at once, no probe, first run", SPEED / 3)
        case Behaviour.EXITS_AFTER_A_WHILE:
            return recorded("exits after 20 s, with a probe", SPEED)
        case Behaviour.FAILS_LIVENESS:
            return recorded("its liveness probe always fails", SPEED)
        case Behaviour.CANNOT_PULL:
            return recorded("its digest was deleted from the registry", SPEED)
        case Behaviour.PULL_THROTTLED:
            return tuple(map(_throttled, steps_of(Behaviour.CANNOT_PULL)))
        case Behaviour.LACKS_CONFIG:
            return (Step(0, "waiting", reason="CreateContainerConfigError", message='configmap "settings" not found'),)
        case Behaviour.RUNS_AS_ROOT:
            return recorded("runs as root, under runAsNonRoot", SPEED)
        case Behaviour.COMPLETES:
            return ready, Step(seconds, "terminated", reason="Completed", exit_code=0)
        case Behaviour.EVICTED:
            return ready, Step(seconds, "evicted")


def _throttled(step: Step) -> Step:
    if not step.message:
        return step
    back_off = step.message.partition("rpc error: ")[0]
    return step._replace(message=back_off + _THROTTLED)


@functools.cache
def _cases() -> dict[str, list[dict[str, Any]]]:
    return {case["name"]: case["steps"] for case in json.loads(CASES.read_bytes())["cases"]}
