"""Reads JSON documents from a stream: one a line, or spread over lines as kubectl prints them."""

import io
import json
import re
from collections.abc import Iterator
from typing import IO, cast

from pydantic_core import from_json

from tagwake.errors import BadInput

MAX_DOCUMENT_CHARACTERS = 16 * 2**20
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"')


def as_text(stream: IO[bytes]) -> IO[str]:
    buffered = cast(io.BufferedReader, stream)
    return io.TextIOWrapper(buffered, json.detect_encoding(buffered.peek(4)[:4]), errors="replace")


def json_documents(text: IO[str]) -> Iterator[tuple[int, object]]:
    """Each document with the line it starts on. One that cannot be read comes as a BadInput, and the rest go on."""
    pending: list[str] = []
    start = depth = size = 0
    for number, line in enumerate(iter(lambda: text.readline(MAX_DOCUMENT_CHARACTERS + 1), ""), 1):
        line = line.lstrip("\ufeff")  # files that were joined keep their byte order marks
        if pending and line.startswith("{") and not pending[-1].rstrip().endswith((",", "[", ":")):
            yield start, _parse(pending, start)  # it never closed, and here is the next
            pending = []
        if not pending:
            if not line.strip():
                continue
            start, depth, size = number, 0, 0
        pending.append(line)
        if (size := size + len(line)) > MAX_DOCUMENT_CHARACTERS:
            yield start, BadInput(f"a document is longer than {MAX_DOCUMENT_CHARACTERS} characters; reading stops here")
            return
        bare = _STRING.sub("", line)
        depth += bare.count("{") + bare.count("[") - bare.count("}") - bare.count("]")
        # Only a line that is nothing but an opening bracket starts a document of several lines.
        if depth <= 0 or pending[0].strip() not in ("{", "["):
            yield start, _parse(pending, start)
            pending = []
    if pending:
        yield start, _parse(pending, start)


def _parse(lines: list[str], start: int) -> object:
    try:
        return from_json("".join(lines).rstrip(), allow_inf_nan=False)
    except ValueError as error:
        cause = re.sub(r"(?<=at line )\d+", lambda found: str(int(found[0]) + start - 1), str(error))
        return BadInput(f"invalid JSON: {cause}")
