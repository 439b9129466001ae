"""Reads YAML documents into what kubectl would send as JSON.

libyaml only parses. Values are built here from its events, because its composer recurses in C without a limit, and
because limits must hold before a document is in memory. As in kubectl, the text is first cut at each `---`, so a
document that cannot be read takes no other with it.
"""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import yaml
from yaml import AliasEvent, MappingEndEvent, MappingStartEvent, ScalarEvent, SequenceEndEvent

from tagwake.errors import BadInput, quoted
from tagwake.model.value import Value
from tagwake.model.workload import Json
from tagwake_cli.inputs.documents import MAX_DOCUMENT_CHARACTERS, Document
from tagwake_cli.inputs.scalars import as_key, tagged, unquoted

MAX_DEPTH = 100
MAX_VALUES = 1_000_000
_TOO_DEEP = f"it is nested more than {MAX_DEPTH} deep"
_TOO_MANY = f"it holds more than {MAX_VALUES} values; split it into several documents"

SEPARATOR = re.compile(r"^(?:%.*\n){0,8}---(?!\S)", re.MULTILINE)  # directives belong to the document that follows
_BARE_BRACES = re.compile(r"""[^"'#]*\{\{""")
_HELM_CODE = re.compile(r"\{\{[^{}]*(\.(Values|Release|Chart)\b|\binclude \")")
_Parser: Any = getattr(yaml, "CBaseLoader", yaml.BaseLoader)  # PyYAML can be built without libyaml


class Unrendered(BadInput):
    """It is not YAML yet, because it holds a template's `{{ }}`."""


class Remark(Value):
    """A warning, among the documents, about something that was read all the same."""

    text: str


class _Anchored(NamedTuple):
    """An anchor's value, and what each alias of it adds to the document."""

    value: object
    values: int
    characters: int
    height: int


def yaml_documents(text: str) -> Iterator[Document]:
    text = text.replace("\n\ufeff", "\n")  # files that were joined keep their byte order marks
    starts = [found.start() for found in SEPARATOR.finditer(text)]
    line, spare = 1, MAX_DOCUMENT_CHARACTERS
    for start, end in pairwise([0, *starts, len(text)]):
        reader = _Reader(text[start:end], line, spare)
        try:
            yield from reader.documents()
            spare -= reader.repeated
        except (yaml.YAMLError, BadInput, UnicodeError) as error:  # the last is from a tag's %-escapes
            yield reader.fault(error)
        line += text.count("\n", start, end)


class _Reader:
    """Builds the values of one piece of text. An alias shares its anchor's value, but counts as a copy."""

    def __init__(self, text: str, line: int, spare: int) -> None:
        self._text, self._line, self._spare = text, line, spare
        self._anchors: dict[str, _Anchored] = {}
        self._remarks: list[Document] = []
        self._values = self._deepest = self.repeated = 0
        self._last: Any = None  # the event being read, for the place of a fault

    def documents(self) -> Iterator[Document]:
        self._next = _Parser(self._text).get_event
        while event := self._next():
            if isinstance(event, yaml.NodeEvent):
                document = self._value(event, 0)
                yield from self._remarks
                self._remarks.clear()
                yield self._line_of(event), document

    def fault(self, error: Exception) -> Document:
        if isinstance(error, yaml.MarkedYAMLError):
            marks, cause = [error.problem_mark, error.context_mark], str(error.problem)
            if "nesting depth" in cause:  # some builds of libyaml have a limit, and reach it as they look ahead
                cause = _TOO_DEEP
            elif error.context == "while scanning an alias":
                cause = 'text that starts with * needs quotes, as in "*"'
        else:
            marks, cause = [self._last and self._last.start_mark], str(error).partition("\n")[0]
        numbers = [mark.line for mark in marks if mark] or [0]
        lines = self._text.splitlines()
        blamed = (lines[number] for number in numbers if number < len(lines))
        if any(map(_BARE_BRACES.match, blamed)) or _HELM_CODE.search(self._text):
            return self._line + numbers[0], Unrendered()
        return self._line + numbers[0], BadInput(cause if cause in (_TOO_DEEP, _TOO_MANY) else f"invalid YAML: {cause}")

    def _line_of(self, event: Any) -> int:
        return self._line + int(event.start_mark.line)

    def _value(self, event: Any, depth: int) -> object:
        self._last = event
        if event.anchor is None:
            return self._node(event, depth)
        return self._alias(event, depth) if type(event) is AliasEvent else self._anchor(event, depth)

    def _node(self, event: Any, depth: int) -> object:
        self._values += 1
        if self._values > MAX_VALUES:
            raise BadInput(_TOO_MANY)
        if type(event) is ScalarEvent:
            if event.tag:
                return tagged(event.tag, event.value)
            return event.value if event.style else unquoted(event.value)
        self._reach(depth + 1)
        if type(event) is MappingStartEvent:
            return self._mapping(depth + 1)
        items = []
        while type(event := self._next()) is not SequenceEndEvent:
            items.append(self._value(event, depth + 1))
        self._last = event
        return items

    def _mapping(self, depth: int) -> Json:
        found: Json = {}
        written = set()
        while type(event := self._next()) is not MappingEndEvent:
            key = self._value(event, depth)
            self._values -= 1  # a key is no value
            if key == "<<" and type(event) is ScalarEvent and not event.style:
                # Unlike the YAML specification, kubectl lets a merge replace the keys above it.
                found |= _merged(self._value(self._next(), depth))
                continue
            if not isinstance(key, str):
                key = as_key(key)
            if key in written:
                self._repeat(key, event, depth)
            written.add(key)
            found[key] = self._value(self._next(), depth)
        self._last = event
        return found

    def _repeat(self, key: str, event: Any, depth: int) -> None:
        if depth == 1:  # kubectl would lose the first of two objects without a word
            raise BadInput(f"the key {quoted(key)} is repeated; remove one, or put --- between two objects")
        remark = Remark(f"the key {quoted(key)} is repeated; as in kubectl, the last one counts")
        self._remarks.append((self._line_of(event), remark))

    def _anchor(self, event: Any, depth: int) -> object:
        values, repeated, deepest = self._values, self.repeated, self._deepest
        self._anchors.pop(event.anchor, None)
        self._deepest = depth
        value = self._node(event, depth)
        characters = self._last.end_mark.index - event.start_mark.index + self.repeated - repeated
        self._anchors[event.anchor] = _Anchored(value, self._values - values, characters, self._deepest - depth)
        self._reach(deepest)
        return value

    def _alias(self, event: Any, depth: int) -> object:
        if not (anchored := self._anchors.get(event.anchor)):
            raise BadInput("an alias names no finished anchor of its document; put text that starts with * in quotes")
        self._reach(depth + anchored.height)
        self._values += anchored.values
        self.repeated += anchored.characters
        if self._values > MAX_VALUES:
            raise BadInput(_TOO_MANY)
        if self.repeated > self._spare:
            raise BadInput(f"the file's aliases repeat more than {MAX_DOCUMENT_CHARACTERS} characters")
        return anchored.value

    def _reach(self, depth: int) -> None:
        if depth > self._deepest:
            self._deepest = depth
            if depth > MAX_DEPTH:
                raise BadInput(_TOO_DEEP)


def _merged(value: object) -> Json:
    """Of several maps, the first wins."""
    merged: Json = {}
    for each in reversed(value) if isinstance(value, list) else [value]:
        if not isinstance(each, dict):
            raise BadInput("<< needs a map or a list of maps")
        merged |= each
    return merged
