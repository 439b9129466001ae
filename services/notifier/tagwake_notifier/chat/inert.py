"""Makes other people's words harmless on any chat service, whatever its markup, and leaves them readable."""

import re
import unicodedata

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


def inert(text: str, limit: int) -> str:
    """One line, with no mention, link or markup, of at most `limit` characters."""
    plain = unicodedata.normalize("NFKC", text[: 2 * limit]).translate(_LOOKALIKES)
    plain = "".join(each if each.isprintable() else " " for each in plain)
    for pattern, replacement in _DEFUSED:
        plain = pattern.sub(replacement, plain)
    plain = " ".join(plain.split())
    return plain if len(plain) <= limit else plain[: limit - 1] + "…"
