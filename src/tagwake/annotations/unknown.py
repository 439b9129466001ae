"""Finds misspelt names. One may have been meant as a gate, a freeze or a pause, so it holds releases."""

import difflib
from collections.abc import Collection
from functools import lru_cache

from tagwake.errors import quoted
from tagwake.model.names import FOLLOW, FREEZE, OVERRIDES, PAUSE_LABEL, PREFIX, ROLLOUT
from tagwake.model.workload import Metadata

_PLACES = {FOLLOW: "an annotation of a workload", OVERRIDES: "an annotation of a workload"} | {
    ROLLOUT: "an annotation",
    FREEZE: "an annotation of a Namespace",
    PAUSE_LABEL: "a label of a workload",
}


def misspelt_name(meta: Metadata, annotations: Collection[str], labels: Collection[str] = ()) -> str | None:
    """Return the problem of the first name that looks like one of ours, and is not among those that are read there."""
    for noun, present, known in (("annotation", meta.annotations, annotations), ("label", meta.labels, labels)):
        for name in present or ():
            if name[:7].lower() == "tagwake" and name not in known and (problem := _problem(noun, name)):
                return problem
    return None


@lru_cache(maxsize=64)
def _problem(noun: str, name: str) -> str | None:
    """Return None for a name in another domain that is like none of ours, since that is someone else's."""
    near = difflib.get_close_matches(PREFIX + name.lower().partition("/")[2], _PLACES, 1, cutoff=0.87)
    if near == [name]:
        return f"the {noun} {quoted(name)} is not read here; it must be {_PLACES[name]}"
    if not (near or name.lower().startswith(PREFIX)):
        return None
    advice = f"did you mean {near[0]}?" if near else f"remove it, or write the rule inside {ROLLOUT}"
    return f"the {noun} {quoted(name)} is unknown; {advice}"
