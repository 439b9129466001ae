"""Reads JSON documents from a stream: one a line, back to back, or spread over lines as kubectl prints them."""

import io
import json
import re
from collections.abc import Iterable, Iterator
from typing import IO, NoReturn, cast

from tagwake.errors import BadInput

MAX_DOCUMENT_CHARACTERS = 16 * 2**20
# For each fault, json counts lines from the start of its text, so faults without end would take quadratic time.
_MAX_FAULTS_PER_CHUNK = 100
_STRING = re.compile(r'"(?:[^"\\\n]++|\\.)*+"?')  # one that is left open ends with its line
_NOT_BLANK = re.compile(r"\S")
_NEXT_RECORD = re.compile(r"\n(?=\{.*[^,\s]\s*$)", re.MULTILINE)
_LANDMARK = re.compile(rf"{_STRING.pattern}|[][{{}}]|{_NEXT_RECORD.pattern}", re.MULTILINE)

Document = tuple[int, object]  # with the line that it starts on; a BadInput stands for one that cannot be read


def as_text(stream: IO[bytes]) -> IO[str]:
    buffered = cast(io.BufferedReader, stream)
    return io.TextIOWrapper(buffered, json.detect_encoding(buffered.peek(4)[:4]), errors="replace")


def json_documents(text: IO[str], max_depth: int) -> Iterator[Document]:
    """Each is yielded as soon as its last line has come. After one that cannot be read, the rest go on."""
    lines = iter(lambda: text.readline(MAX_DOCUMENT_CHARACTERS + 1), "")
    for start, chunk in _chunks(lines, max_depth):
        if len(chunk) > MAX_DOCUMENT_CHARACTERS:
            yield start, BadInput(f"a document is longer than {MAX_DOCUMENT_CHARACTERS} characters; reading stops here")
            return
        yield from _parse(chunk, start, max_depth)


def _chunks(lines: Iterable[str], max_depth: int) -> Iterator[tuple[int, str]]:
    """Runs of lines whose brackets have closed, or never will."""
    pending: list[str] = []
    start = depth = size = 0
    for number, line in enumerate(lines, 1):
        line = line.lstrip("\ufeff")  # files that were joined keep their byte order marks
        if pending and line.startswith("{") and (depth > max_depth or not _expects_value(pending)):
            yield start, "".join(pending)
            pending = []
        if not pending:
            start, depth, size = number, 0, 0
        pending.append(line)
        bare = _STRING.sub("", line)
        depth += bare.count("{") + bare.count("[") - bare.count("}") - bare.count("]")
        size += len(line)
        if depth <= 0 or size > MAX_DOCUMENT_CHARACTERS:
            yield start, "".join(pending)
            pending = []
    if pending:
        yield start, "".join(pending)


def _expects_value(lines: list[str]) -> bool:
    last = next(line for line in reversed(lines) if line.strip())
    return last.rstrip().endswith((",", "[", ":"))


def _parse(chunk: str, line: int, max_depth: int) -> Iterator[Document]:
    chunk = chunk.rstrip()
    start = position = faults = 0
    while found := _NOT_BLANK.search(chunk, position):
        line += chunk.count("\n", start, found.start())
        start = found.start()
        if faults == _MAX_FAULTS_PER_CHUNK:
            last = line + chunk.count("\n", start)
            yield line, BadInput(f"invalid JSON: after {faults} faults, the rest is skipped, to the end of line {last}")
            return
        try:
            document, position = _DECODER.raw_decode(chunk, start)
            yield line, _too_deep(max_depth) if _is_deeper(document, max_depth) else document
            continue
        except json.JSONDecodeError as error:
            place = line + chunk.count("\n", start, error.pos)
            fault = BadInput(f"invalid JSON: {error.msg.removesuffix(' at')} at line {place}, column {error.colno}")
        except RecursionError:
            fault = _too_deep(max_depth)
        except ValueError:
            fault = BadInput("invalid JSON: it holds NaN, Infinity or an enormous number")
        yield line, fault
        faults += 1
        position = _after_bad_document(chunk, start)


def _after_bad_document(chunk: str, start: int) -> int:
    """Where its brackets close before another object, or the next line that looks like a whole one."""
    depth = 0
    for found in _LANDMARK.finditer(chunk, start):
        if found[0] == "\n":  # a line that was cut short may have taken the next ones for its own rest
            return found.end()
        depth += (found[0] in ("{", "[")) - (found[0] in ("}", "]"))
        if depth == 0 and found[0] in ("}", "]"):
            if (following := _NOT_BLANK.search(chunk, found.end())) and following[0] == "{":
                return found.end()
    return len(chunk)


def _is_deeper(document: object, limit: int) -> bool:
    level = [document]
    for _ in range(limit + 1):
        containers = (
            each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list)
        )
        if not (level := [item for each in containers for item in each]):
            return False
    return True


def _too_deep(limit: int) -> BadInput:
    return BadInput(f"invalid JSON: it is nested more than {limit} deep")


def _refuse(constant: str) -> NoReturn:
    raise ValueError(constant)


_DECODER = json.JSONDecoder(parse_constant=_refuse)
