"""Reads JSON documents from a stream: one a line, back to back, or spread over lines as kubectl prints them."""

import io
import json
import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import IO, NoReturn

from tagwake.errors import BadInput
from tagwake.model.text import stray_character, was_utf_16
from tagwake.model.yaml_limits import MAX_DOCUMENT_CHARACTERS

IS_UTF_16 = "the file is UTF-16, as PowerShell's > writes it; save it as UTF-8"
NOT_UTF_8 = "it has a byte that is not UTF-8; save the file as UTF-8"
BAD_BYTE = re.compile("[\udc80-\udcff]")
_STRING = re.compile(r'"(?:[^"\\\n]++|\\.)*+"?')  # one that is left open ends with its line
_NOT_BLANK = re.compile(r"\S")

Document = tuple[int, object]  # with the line that it starts on; a BadInput stands for one that cannot be read


def as_text(stream: IO[bytes]) -> IO[str]:
    """Decode a stream as UTF-8. A byte that does not fit becomes a `BAD_BYTE`, so that only its document is refused."""
    return io.TextIOWrapper(stream, "utf-8-sig", errors="surrogateescape")


def json_documents(text: IO[str], max_depth: int) -> Iterator[Document]:
    """Yield each document, or its fault, as soon as its last line has come."""
    for start, lines in _chunks(iter(lambda: text.readline(MAX_DOCUMENT_CHARACTERS + 1), "")):
        if start == 1 and was_utf_16(lines[0]):
            yield start, BadInput(IS_UTF_16)
            return
        if sum(map(len, lines)) > MAX_DOCUMENT_CHARACTERS:
            yield start, BadInput(f"a document is longer than {MAX_DOCUMENT_CHARACTERS} characters; reading stops here")
            return
        yield from _parse(lines, start, max_depth)


def _chunks(lines: Iterable[str]) -> Iterator[tuple[int, list[str]]]:
    """Yield runs of lines whose brackets have closed, or never will, each with the number of its first line."""
    pending: list[str] = []
    start = depth = size = 0
    for number, line in enumerate(lines, 1):
        if pending and line.startswith("{") and not _expects_value(pending):
            yield start, pending
            pending = []
        if not pending:
            start, depth, size = number, 0, 0
        pending.append(line)
        bare = _STRING.sub("", line)
        depth += bare.count("{") + bare.count("[") - bare.count("}") - bare.count("]")
        size += len(line)
        if depth <= 0 or size > MAX_DOCUMENT_CHARACTERS:
            yield start, pending
            pending = []
    if pending:
        yield start, pending


def _expects_value(lines: list[str]) -> bool:
    last = next(line for line in reversed(lines) if line.strip())
    return last.rstrip().endswith((",", "[", ":"))


def _parse(lines: list[str], first: int, max_depth: int) -> Iterator[Document]:
    """Yield the documents of a run of lines. After invalid JSON, go on at the next line that starts with `{`."""
    chunk = "".join(lines).rstrip()
    line, start, end = first, 0, 0
    while found := _NOT_BLANK.search(chunk, end):
        line += chunk.count("\n", start, found.start())
        start = found.start()
        try:
            document, end = _DECODER.raw_decode(chunk, start)
        except (ValueError, RecursionError) as error:
            # A line that was cut short has taken the next ones for its own rest.
            starts = [at for at in range(line - first + 1, len(lines)) if lines[at].startswith("{")] + [len(lines)]
            skipped = f"skipped to the end of line {first + starts[0] - 1}"
            yield line, BadInput(f"invalid JSON: {_cause(error, first, max_depth)}; {skipped}")
            for at, until in pairwise(starts):
                yield from _parse(lines[at:until], first + at, max_depth)
            return
        if not chunk.isascii() and BAD_BYTE.search(chunk, start, end):
            yield line, BadInput(NOT_UTF_8)
        elif _is_deeper(document, max_depth):
            yield line, BadInput(f"invalid JSON: it is nested more than {max_depth} deep")
        else:
            yield line, document


def _cause(error: Exception, first: int, max_depth: int) -> str:
    if isinstance(error, RecursionError):
        return f"it is nested more than {max_depth} deep"
    if not isinstance(error, json.JSONDecodeError):
        return "it holds NaN, Infinity or an enormous number"
    place = f"at line {first + error.lineno - 1}, column {error.colno}"
    found = error.doc[error.pos : error.pos + 1]
    if cause := NOT_UTF_8 if BAD_BYTE.match(found) else stray_character(found):
        return f"{place}, {cause}"
    return f"{error.msg.removesuffix(' at')} {place}"


def _is_deeper(document: object, limit: int) -> bool:
    level = [document]
    for _ in range(limit + 1):
        containers = (
            each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list)
        )
        if not (level := [item for each in containers for item in each]):
            return False
    return True


def _refuse(constant: str) -> NoReturn:
    raise ValueError(constant)


_DECODER = json.JSONDecoder(parse_constant=_refuse)
