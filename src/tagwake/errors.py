"""Errors whose message a person can act on. The type says whether trying again can help."""

import json

from pydantic import ValidationError


class TagwakeError(Exception):
    """Printed as one line, never as a traceback."""


class BadInput(TagwakeError, ValueError):
    """Permanent: the same input will fail again."""


class Unavailable(TagwakeError):
    """Temporary: a server could not be reached, or could not answer."""


def quoted(text: object, limit: int = 120) -> str:
    """Return someone else's text, made safe to put in a message."""
    shown = str(text)
    return json.dumps(shown if len(shown) <= limit else shown[:limit] + "...")


def quoted_prose(text: str, limit: int) -> str:
    """Do as `quoted` for a person's sentence, which keeps its letters in any language. A name must show look-alikes."""
    shown = json.dumps(text if len(text) <= limit else text[:limit] + "...", ensure_ascii=False)
    return "".join(each if each.isprintable() else json.dumps(each)[1:-1] for each in shown)


def causes(error: ValidationError) -> str:
    """Return the first few faults with their places. Input values stay out, as they may be secret."""
    faults = []
    for fault in error.errors(include_input=False)[:3]:
        place = quoted(".".join(map(str, fault["loc"])))[1:-1]
        cause = fault["msg"].removeprefix("Value error, ")
        faults.append(f"{place}: {cause}" if place else cause)
    return "; ".join(faults)
