"""The limits on a YAML document. They are checked on libyaml's events, before anything recurses or is in memory."""

from typing import Any, NamedTuple

import yaml
from yaml import AliasEvent, MappingEndEvent, MappingStartEvent, ScalarEvent, SequenceEndEvent, SequenceStartEvent

MAX_DOCUMENT_CHARACTERS = 16 * 2**20
MAX_DEPTH = 100
MAX_VALUES = 1_000_000
TOO_DEEP = f"it is nested more than {MAX_DEPTH} deep"
_TOO_MANY = f"it holds more than {MAX_VALUES} values; split it into several documents"
_TOO_LONG = f"the file's aliases repeat more than {MAX_DOCUMENT_CHARACTERS} characters"
_NO_ANCHOR = "an alias names no finished anchor of its document; put text that starts with * in quotes"


class OverLimit(yaml.MarkedYAMLError):
    """The text may be valid YAML, but it is too large to read."""


class _Size(NamedTuple):
    """What each alias of an anchor adds to the document."""

    values: int
    characters: int
    height: int


def check_limits(text: str, spare: int) -> int:
    """Return how many characters the text's aliases repeat, and raise `OverLimit` if it is past a limit.

    An alias counts as a copy of its anchor's value. All of them together may repeat `spare` characters.
    """
    anchors: dict[str, _Size] = {}
    parents: list[tuple[Any, int, int, int, bool, bool]] = []  # each open list or map, with the state outside it
    values = repeated = deepest = 0
    in_map = is_key = False
    event: Any
    for event in iter(yaml.CSafeLoader(text).get_event, None):
        kind = type(event)
        if kind is ScalarEvent or kind is AliasEvent:
            is_key = in_map and not is_key
            values -= is_key  # a key is no value
            if kind is ScalarEvent:
                values += 1
                if event.anchor:
                    anchors[event.anchor] = _Size(1, event.end_mark.index - event.start_mark.index, 0)
            elif size := anchors.get(event.anchor):
                values, repeated = values + size.values, repeated + size.characters
                deepest = max(deepest, len(parents) + size.height)
            else:
                raise yaml.MarkedYAMLError(problem=_NO_ANCHOR, problem_mark=event.start_mark)
        elif kind is MappingStartEvent or kind is SequenceStartEvent:
            anchors.pop(event.anchor, None)
            parents.append((event, values, repeated, deepest, in_map, in_map and not is_key))
            values, deepest, in_map, is_key = values + 1, len(parents), kind is MappingStartEvent, False
        elif kind is MappingEndEvent or kind is SequenceEndEvent:
            start, values_before, repeated_before, deepest_before, in_map, is_key = parents.pop()
            if start.anchor and start.anchor not in anchors:  # a later anchor of that name wins
                characters = event.end_mark.index - start.start_mark.index + repeated - repeated_before
                anchors[start.anchor] = _Size(values - values_before, characters, deepest - len(parents))
            deepest = max(deepest, deepest_before)
        if deepest > MAX_DEPTH or values > MAX_VALUES or repeated > spare:
            cause = TOO_DEEP if deepest > MAX_DEPTH else _TOO_MANY if values > MAX_VALUES else _TOO_LONG
            raise OverLimit(problem=cause, problem_mark=event.start_mark)
    return repeated
