"""Reads YAML documents into what kubectl would send as JSON.

As in kubectl, the text is first cut at each `---`, so a document that cannot be read takes no other with it.
"""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, ClassVar

import yaml
from yaml.composer import Composer
from yaml.constructor import ConstructorError
from yaml.parser import ParserError
from yaml.scanner import ScannerError

from tagwake.errors import BadInput, quoted
from tagwake.model.base import Value
from tagwake.model.yaml_limits import MAX_DOCUMENT_CHARACTERS, TOO_DEEP, OverLimit, check_limits
from tagwake_cli.manifests.json_documents import BAD_BYTE, NOT_UTF_8, Document
from tagwake_cli.manifests.yaml_scalars import MERGE, RESOLVERS, as_key, scalar

SEPARATOR = re.compile(r"^(?:%.*\n){0,8}---(?!\S)", re.MULTILINE)  # directives belong to the document that follows
_BARE_BRACES = re.compile(r"""[^"'#]*\{\{""")
_HELM_CODE = re.compile(r"\{\{[^{}]*(\.(Values|Release|Chart)\b|\binclude \")")
_UNREADABLE = (
    (BAD_BYTE, NOT_UTF_8),
    # libyaml would read it as a part of the key, or of the `---`, that follows it.
    (re.compile("^\ufeff", re.MULTILINE), "it has a byte order mark (U+FEFF), as where files were joined; remove it"),
)
_INVISIBLE = (
    (re.compile(r"^ *\t", re.MULTILINE), "indent with spaces, not tabs"),
    (re.compile("\u00a0"), "this line or the one above has a no-break space (U+00A0); type a plain one"),
)


class Unrendered(BadInput):
    """It is not YAML yet, because it holds a template's `{{ }}`."""


class Remark(Value):
    """A warning, among the documents, about something that was read all the same."""

    text: str


class _KubectlLoader(Composer, yaml.CSafeLoader):
    """Loads YAML with kubectl's scalars, keys and merges. Its text must have passed `check_limits`.

    libyaml parses, and PyYAML's Python `Composer` makes the nodes. The one in C refuses an anchor's name that is used
    twice, which kubectl allows, and cannot be overridden.
    """

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]
    yaml_constructors: ClassVar[dict[Any, Any]] = {}

    def __init__(self, text: str) -> None:
        yaml.CSafeLoader.__init__(self, text)
        Composer.__init__(self)

    def documents(self, line: int) -> Iterator[Document]:
        """Yield each document after the remarks about it, counting the text's lines from `line`."""
        while self.check_node():
            root: Any = self.get_node()
            self._root, self._remarks = root, list[tuple[int, Remark]]()
            document = self.construct_document(root)
            yield from ((line + offset, remark) for offset, remark in self._remarks)
            yield line + root.start_mark.line, document

    def compose_node(self, parent: Any, index: Any) -> Any:
        event: Any = self.peek_event()
        if type(event) is not yaml.AliasEvent:
            self.anchors.pop(event.anchor, None)
            if event.tag == "!":  # PyYAML would read `! 1` as a number
                event.tag = self.DEFAULT_SCALAR_TAG
        return super().compose_node(parent, index)

    def construct_value(self, node: Any) -> object:
        """Return a node's value. A tag on a list or a map means nothing to kubectl."""
        if type(node) is not yaml.ScalarNode:
            return self.construct_mapping(node) if type(node) is yaml.MappingNode else self.construct_sequence(node)
        try:
            return scalar(node.tag, node.value)
        except BadInput as error:
            raise _refusal(node, str(error)) from None

    def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
        found: dict[str, object] = {}
        written = set()
        for key_node, value_node in node.value:
            if key_node.tag == MERGE:
                # Unlike the YAML specification, kubectl lets a merge replace the keys above it.
                found |= self._merged(value_node)
                continue
            if (key := as_key(self.construct_object(key_node))) is None:
                raise _refusal(key_node, "a key is empty, a list or a map")
            if key in written:
                repeated = f"the key {quoted(key)} is repeated"
                if node is self._root:  # kubectl would lose the first of two objects without a word
                    raise _refusal(key_node, f"{repeated}; remove one, or put --- between two objects")
                remark = Remark(f"{repeated}; as in kubectl, the last one counts")
                self._remarks.append((key_node.start_mark.line, remark))
            written.add(key)
            found[key] = self.construct_object(value_node)
        return found

    def _merged(self, node: Any) -> dict[str, object]:
        """Return the keys that a `<<` adds. Of several maps, the first wins."""
        value = self.construct_object(node)
        merged: dict[str, object] = {}
        for each in reversed(value) if isinstance(value, list) else [value]:
            if not isinstance(each, dict):
                raise _refusal(node, "<< needs a map or a list of maps")
            merged |= each
        return merged


_KubectlLoader.yaml_constructors[None] = _KubectlLoader.construct_value  # for every tag
for _resolver in RESOLVERS:
    _KubectlLoader.add_implicit_resolver(*_resolver)


def yaml_documents(text: str) -> Iterator[Document]:
    """Yield each document of the text, or its fault, with its line."""
    starts = [found.start() for found in SEPARATOR.finditer(text)]
    line, spare = 1, MAX_DOCUMENT_CHARACTERS
    for start, end in pairwise([0, *starts, len(text)]):
        piece = text[start:end]
        try:
            if unreadable := _unreadable(piece, line):
                yield unreadable
            else:
                spare -= check_limits(piece, spare)
                yield from _KubectlLoader(piece).documents(line)
        except (yaml.YAMLError, UnicodeError) as error:  # the last is from a tag's %-escapes
            offset, fault = _fault(error, piece)
            yield line + offset, fault
        line += piece.count("\n")


def _unreadable(text: str, line: int) -> Document | None:
    """Return the fault of a text that has a byte that is not UTF-8, or a line that starts with a byte order mark."""
    for pattern, cause in () if text.isascii() else _UNREADABLE:
        if found := pattern.search(text):
            return line + text.count("\n", 0, found.start()), BadInput(cause)
    return None


def _refusal(node: Any, cause: str) -> ConstructorError:
    return ConstructorError(problem=cause, problem_mark=node.start_mark)


def _fault(error: Exception, text: str) -> tuple[int, BadInput]:
    """Return the line of the text that an error is about, counted from 0, and what to say of it."""
    numbers, cause = [], "invalid YAML: " + str(error).partition("\n")[0]
    if isinstance(error, yaml.MarkedYAMLError):
        numbers = [mark.line for mark in (error.problem_mark, error.context_mark) if mark]
        cause = str(error.problem) if isinstance(error, OverLimit) else f"invalid YAML: {error.problem}"
        if "nesting depth" in cause:  # some builds of libyaml have a limit, and reach it as they look ahead
            cause = TOO_DEEP
        elif error.context == "while scanning an alias":
            cause = 'invalid YAML: text that starts with * needs quotes, as in "*"'
    numbers, lines = numbers or [0], text.splitlines()
    nearby = "\n".join(lines[max(numbers[0] - 1, 0) : numbers[0] + 1])  # libyaml may notice a line late
    if isinstance(error, ScannerError | ParserError):
        cause += next((f"; {advice}" for pattern, advice in _INVISIBLE if pattern.search(nearby)), "")
    blamed = (lines[number] for number in numbers if number < len(lines))
    is_template = any(map(_BARE_BRACES.match, blamed)) or _HELM_CODE.search(text)
    return numbers[0], Unrendered() if is_template else BadInput(cause)
