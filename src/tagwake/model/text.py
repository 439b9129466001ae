"""Names what editors and word processors do to a text, for a message. tagwake repairs none of it."""

import re

_UTF_16 = re.compile("\udcff\udcfe|\udcfe\udcff|[^\0]\0[^\0]|\0[^\0]\0")
_STRAY = (
    (re.compile("\ufeff"), "it has a byte order mark ({}), which is invisible; remove it"),
    (re.compile("[\u2018-\u201f]"), "it has a typographic quote ({}); replace curly quotes with plain ones"),
    (re.compile("[\u2010-\u2015\u2212]"), "it has a typographic dash ({}); type a plain -"),
)


def was_utf_16(text: str) -> bool:
    """Return whether a text that was decoded as UTF-8, with `surrogateescape`, starts as UTF-16 does."""
    return bool(_UTF_16.match(text))


def stray_character(text: str) -> str | None:
    """Return a message for a byte order mark or a typographic quote or dash in the text, or None if it has none."""
    for pattern, message in _STRAY:
        if found := pattern.search(text):
            return message.format(f"U+{ord(found[0]):04X}")
    return None
