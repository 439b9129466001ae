"""`tagwake.dev/rollout` as an annotation's text. Entries carry the text, so a reader that does not know a key holds."""

import difflib
import re
import textwrap
from datetime import timedelta
from functools import lru_cache
from typing import Annotated, Literal

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, WithJsonSchema
from pydantic.alias_generators import to_camel

from tagwake.errors import BadInput, causes, quoted
from tagwake.model.durations import parse_duration
from tagwake.model.names import ROLLOUT
from tagwake.model.rollout import RolloutRules

MAX_CHARACTERS = 4096
_MAX_BRACKETS = 32  # the YAML scanner takes a second over a thousand that stay open
_AS_TYPED = str.maketrans("\t\u00a0\u2018\u2019\u201c\u201d", "  ''\"\"", "\ufeff\u200b")
_ONE_A_LINE = "write one `key: value` a line, in a YAML block that starts with |"


def _duration(value: object) -> timedelta:
    return parse_duration(str(value))


def _deadline(value: object) -> timedelta:
    if (deadline := _duration(value)) < timedelta(seconds=1):
        raise BadInput("it must be at least 1s")
    return deadline


# The schema has the plain spellings. The parser also reads `10 minutes`, and keys in any case.
_PARTS = r"([0-9]{1,9}(\.[0-9]{1,9})?[wdhms]){1,5}"
_DURATION = {"type": "string", "examples": ["30s", "10m", "1h30m", "2d"]}
_DEADLINE = WithJsonSchema({**_DURATION, "pattern": f"^(?=.*[1-9]){_PARTS}$"})
_SOAK = WithJsonSchema({"anyOf": [{**_DURATION, "pattern": f"^(0|{_PARTS})$"}, {"const": 0}]})
_Word = BeforeValidator(lambda value: _folded(str(value)))


class RolloutAnnotation(BaseModel):
    """How a workload's rollouts are judged, and what follows a failure."""

    model_config = ConfigDict(alias_generator=to_camel, extra="forbid", defer_build=True)

    on_failure: Annotated[Literal["stay", "rollback"], _Word] = "stay"
    deadline: Annotated[timedelta | None, BeforeValidator(_deadline), _DEADLINE] = Field(
        default_factory=lambda: None,  # so that the schema names no default
        description="No progress for this long, from 1s to 3650d, is a failure. "
        "By default progressDeadlineSeconds, or 10m.",
    )
    soak: Annotated[timedelta, BeforeValidator(_duration), _SOAK] = Field(
        default_factory=timedelta,
        description="Complete and not failing for this long, up to 3650d, is healthy. By default 0.",
    )


_KEYS = [to_camel(name) for name in RolloutAnnotation.model_fields]


@lru_cache(maxsize=1024)
def parse_rollout(text: str) -> RolloutRules:
    try:
        given = RolloutAnnotation.model_validate(_read(text))
    except (BadInput, ValidationError) as error:
        return RolloutRules(problem=f"{ROLLOUT}: {causes(error) if isinstance(error, ValidationError) else error}")
    return RolloutRules(given.on_failure == "rollback", given.deadline, given.soak)


def _read(text: str) -> dict[str, object]:
    if len(text) > MAX_CHARACTERS:
        raise BadInput(f"it has more than {MAX_CHARACTERS} characters")
    if text.count("[") + text.count("{") > _MAX_BRACKETS:
        raise BadInput(f"it has more than {_MAX_BRACKETS} opening brackets")
    plain = textwrap.dedent("\n".join(text.translate(_AS_TYPED).splitlines()))
    try:
        # Nodes, not values: YAML would read 9:00 as a number, and keep only the last of two equal keys.
        root = yaml.compose(plain, yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        line = f" at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise BadInput(f"it is not YAML{line}; {_ONE_A_LINE}") from None
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError):  # the last two for an escape beyond Unicode
        raise BadInput(f"it is not YAML; {_ONE_A_LINE}") from None
    if root is None:
        return {}
    if not isinstance(root, yaml.MappingNode):
        raise BadInput(f"{quoted(plain.strip())} has no keys; {_ONE_A_LINE}, with a space after the colon")
    given: dict[str, object] = {}
    for name, value in root.value:
        key = _known_key(_text(name, "a key"))
        if key in given:
            raise BadInput(f"{key} is given twice")
        given[key] = _text(value, key)
    return given


def _text(node: yaml.Node, what: str) -> str:
    if not isinstance(node, yaml.ScalarNode):
        raise BadInput(f"{what} must be one value, not a list or a map")
    return str(node.value)


def _known_key(typed: str) -> str:
    by_letters = {_folded(key): key for key in _KEYS}
    if key := by_letters.get(_folded(typed)):
        return key
    near = difflib.get_close_matches(_folded(typed), by_letters, 1)
    advice = f"did you mean {by_letters[near[0]]}?" if near else f"the keys are {', '.join(_KEYS)}"
    raise BadInput(f"the key {quoted(typed)} is unknown; {advice}")


def _folded(word: str) -> str:
    return re.sub(r"[-_ ]", "", word.lower())
