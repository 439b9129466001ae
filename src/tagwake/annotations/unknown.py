"""Finds misspelt annotation names, which would silently leave a workload without its rules."""

import difflib
from collections.abc import Collection, Iterable
from functools import lru_cache

from tagwake.errors import quoted
from tagwake.model.names import FOLLOW, FREEZE, OVERRIDES, PREFIX, ROLLOUT


def unknown_annotations(names: Iterable[str], read: Collection[str]) -> tuple[str, ...]:
    """Return a warning for each name that looks like one of ours, and is not among those that are `read` there."""
    return tuple(_warning(name) for name in names if name not in read and name.lower().startswith("tagwake"))


@lru_cache(maxsize=64)
def _warning(name: str) -> str:
    meant = PREFIX + name.lower().partition("/")[2]
    near = difflib.get_close_matches(meant, (FOLLOW, OVERRIDES, ROLLOUT, FREEZE), 1, cutoff=0.87)
    if near == [name]:
        return f"the annotation {quoted(name)} is not read on this kind of object"
    advice = f"did you mean {near[0]}?" if near else f"rollout rules go inside {ROLLOUT}"
    return f"the annotation {quoted(name)} is unknown, and is not read; {advice}"
