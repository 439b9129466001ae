"""What a YAML scalar means to kubectl, whose YAML 1.1 is not PyYAML's: `y` is true, `1e3` a number and `1:30` text."""

import base64
import json
import math
import re
from functools import lru_cache

from tagwake.errors import BadInput

Scalar = str | int | float | bool | None

_STANDARD = "tag:yaml.org,2002:"
_WORDS: dict[str, Scalar] = {
    spelling: value
    for value, words in (
        (True, ("y", "yes", "true", "on")),
        (False, ("n", "no", "false", "off")),
        (None, ("null", "~", "")),
    )
    for word in words
    for spelling in (word, word.title(), word.upper())
}
_NOT_FINITE = re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")
_OCTAL = re.compile(r"[-+]?0[0-7]{1,22}")
_INTEGER = re.compile(r"[-+]?(0[xX][0-9a-fA-F]{1,16}|0[oO][0-7]{1,22}|0[bB][01]{1,64}|[1-9][0-9]{0,18})")
_FLOAT = re.compile(r"[-+]?(\.[0-9]++|[0-9]++(\.[0-9]*+)?)([eE][-+]?[0-9]++)?")
_TAGGED = {"null": (type(None),), "bool": (bool,), "int": (int,), "float": (int, float)}

MERGE = f"{_STANDARD}merge"
_UNQUOTED = "tag:tagwake.dev,2025:unquoted"
# For PyYAML: a tag, the scalars without quotes that get it, and their first characters. All others are text.
RESOLVERS = (
    (MERGE, re.compile(r"<<\Z"), ["<"]),
    (_UNQUOTED, re.compile(rf"({'|'.join(_WORDS)})\Z"), {word[:1] for word in _WORDS}),
    (_UNQUOTED, re.compile(r"[-+.\w]+\Z"), list("+-.0123456789")),
)


@lru_cache(maxsize=4096)
def _unquoted(text: str) -> Scalar:
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "+-.0123456789":
        return text
    if _NOT_FINITE.fullmatch(text):
        raise BadInput(f"JSON has no number {text}; put it in quotes")
    digits = text.replace("_", "")
    if _OCTAL.fullmatch(digits):
        return int(digits, 8)
    if _INTEGER.fullmatch(digits):
        return int(digits, 0)
    if _FLOAT.fullmatch(digits) and math.isfinite(number := float(digits)):
        return int(number) if number.is_integer() and abs(number) < 2**63 else number
    return text


def scalar(tag: str, text: str) -> Scalar:
    """Return a scalar's value. A tag that kubectl does not know leaves the text as it is."""
    if tag == _UNQUOTED:
        return _unquoted(text)
    name = tag.removeprefix(_STANDARD)
    if name == "binary":
        try:
            return base64.b64decode(text).decode(errors="replace")
        except ValueError:
            raise BadInput("a !!binary value is not base64") from None
    if name not in _TAGGED:
        return text
    if type(value := _unquoted(text)) not in _TAGGED[name]:
        raise BadInput(f"a value does not fit its tag !!{name}")
    return value


def as_key(value: object) -> str | None:
    """Return a key as JSON has it, or None if it cannot be one."""
    if isinstance(value, str):
        return value
    return json.dumps(value) if isinstance(value, int | float) else None
