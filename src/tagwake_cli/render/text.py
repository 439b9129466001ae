"""Lays text out for a terminal: widths, wrapping and ages. The text has been through `printable` by then."""

import re
import unicodedata
from collections.abc import Iterator
from datetime import timedelta

WIDTH = 120
COMMAND = re.compile(r"(?<=: )((?:tagwake|kubectl) [^;]*;?)")
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "y": 365 * 86_400}
# Below so many of a unit, an age is written in these units.
_STEPS = (
    (2, "m", "s"),
    (10, "m", "ms"),
    (3, "h", "m"),
    (8, "h", "hm"),
    (2, "d", "h"),
    (8, "d", "dh"),
    (2, "y", "d"),
    (8, "y", "yd"),
)


def width_of(text: str) -> int:
    return len(text) if text.isascii() else sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)


def pieces(text: str, width: int) -> list[str]:
    """Break a text wherever a line is full."""
    if width_of(text) <= width:
        return [text]
    lines, used = [""], 0
    for character in text:
        if used + width_of(character) > width:
            lines.append("")
            used = 0
        lines[-1] += character
        used += width_of(character)
    return lines


def wrapped(text: str, indent: str = "    ") -> list[str]:
    """Wrap a text at 120 columns. A word or a command is broken only if no line could hold it."""
    if width_of(text) <= WIDTH:
        return [text]
    room = WIDTH - len(indent)
    lines = [text[: len(text) - len(text.lstrip())]]
    for word in _words(text, room):
        joined = f"{lines[-1]} {word}" if lines[-1].strip() else lines[-1] + word
        if width_of(joined) <= WIDTH:
            lines[-1] = joined
        else:
            lines += [indent + piece for piece in pieces(word, room)]
    return [line for line in lines if line.strip()]


def _words(text: str, room: int) -> Iterator[str]:
    """Yield the words of a text. A command that fits a line counts as one, so that it can be copied."""
    start = 0
    for command in COMMAND.finditer(text):
        if width_of(command[0]) <= room:
            yield from text[start : command.start()].split()
            yield command[0]
            start = command.end()
    yield from text[start:].split()


def age_in_words(age: timedelta) -> str:
    """Return an age as kubectl writes it. A time that another clock puts in the future is 0s."""
    rest, text = max(0, int(age.total_seconds())), ""
    for unit in next((units for limit, of, units in _STEPS if rest < limit * _SECONDS[of]), "y"):
        count, rest = divmod(rest, _SECONDS[unit])
        text += f"{count}{unit}" if count else ""
    return text or "0s"
