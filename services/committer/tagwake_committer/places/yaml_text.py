"""Reads YAML as nodes, and changes its text by their offsets. Loading and dumping would lose comments and layout."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from tagwake.errors import BadInput, quoted
from tagwake.model.yaml_limits import MAX_DOCUMENT_CHARACTERS, OverLimit, check_limits

_NEEDS_NO_QUOTES = re.compile(r"(?!(?i:[yn]|yes|no|on|off|true|false|null)$)(?=[A-Za-z]|.*[@/])\w[\w./:@+-]*(?<!:)")
_UNSEEN = {"\t": "tab", "\xa0": "no-break space"}
_NULLS = ("", "~", "null", "Null", "NULL")


class Splice(NamedTuple):
    """Replaces the characters from `start` up to `end`."""

    start: int
    end: int
    text: str


def spliced(text: str, splices: Iterable[Splice]) -> str:
    parts, position = [], 0
    for each in sorted(set(splices)):
        if each.start >= position:  # aliases can give one place twice
            parts += [text[position : each.start], each.text]
            position = each.end
    return "".join(parts) + text[position:]


@lru_cache(maxsize=16)
def documents(text: str) -> Sequence[Node]:
    """Return each document's root, or raise BadInput."""
    if len(text) > MAX_DOCUMENT_CHARACTERS:
        raise BadInput(f"it is longer than {MAX_DOCUMENT_CHARACTERS} characters")
    if text.startswith("\ufeff"):  # libyaml does not count it in its offsets
        text = f"\n{text[1:]}"
    try:
        check_limits(text, MAX_DOCUMENT_CHARACTERS)
        return list(yaml.compose_all(text, yaml.CBaseLoader))
    except OverLimit as error:
        raise BadInput(str(error.problem)) from None
    except UnicodeError:
        raise BadInput("it is not UTF-8 text") from None
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        raise BadInput(f"it is not YAML{_near(text, mark.line) if mark else ''}") from None


def _near(text: str, line: int) -> str:
    """Say where, and name a character that cannot be seen. The text is left out, since it may be a secret."""
    lines = "".join(text.split("\n")[max(line - 1, 0) : line + 1])
    unseen = next((name for each, name in _UNSEEN.items() if each in lines), "")
    return f" at line {line + 1}" + (f"; replace the {unseen} there with a space" if unseen else "")


def entries(node: Node | None) -> dict[str, Node]:
    """Return a map's values by their keys, with those that `<<` merges in. Any other node has none."""
    found: dict[str, Node] = {}
    for key, value in node.value if isinstance(node, MappingNode) else ():
        if key.value == "<<":
            for merged in items(value) or [value]:
                found = entries(merged) | found
        elif isinstance(key, ScalarNode):
            found[key.value] = value
    return found


def items(node: Node | None) -> list[Node]:
    return node.value if isinstance(node, SequenceNode) else []


def child(node: Node | None, *keys: str) -> Node | None:
    for key in keys:
        node = entries(node).get(key)
    return node


def text_of(node: Node | None, *keys: str) -> str:
    """Return the scalar at these keys, or "" if there is none."""
    found = child(node, *keys)
    return found.value if isinstance(found, ScalarNode) and not _is_null(found) else ""


def as_data(node: Node, *, strict: bool = False) -> Any:
    """Return a node as maps, lists and texts, so that `1.10` stays what it is. `strict` refuses a repeated key."""
    if isinstance(node, ScalarNode):
        return None if _is_null(node) else node.value
    if isinstance(node, SequenceNode):
        return [as_data(each, strict=strict) for each in node.value]
    if strict and len(keys := [str(key.value) for key, _ in node.value]) > len(set(keys)):
        raise BadInput(f"the key {quoted(max(keys, key=keys.count))} is given twice")
    return {key: as_data(value, strict=strict) for key, value in entries(node).items()}


def scalars(node: Node, key: str = "") -> Iterator[tuple[str, ScalarNode]]:
    """Yield each scalar, with the key of the nearest map around it."""
    if isinstance(node, ScalarNode):
        yield key, node
    for each in items(node):
        yield from scalars(each, key)
    for name, value in entries(node).items():
        yield from scalars(value, name)


def replacement(text: str, node: ScalarNode, value: str) -> Splice:
    """Return the splice that gives a scalar another value. Its quotes, its anchor and its comment stay."""
    start, end = _span(node)
    if _is_null(node):
        return Splice(end - len(node.value), end, ("" if node.value else " ") + _written(value))
    if not node.value:
        return Splice(end - 1, end - 1, value)
    if (found := text.rfind(node.value, start, end)) < 0:  # it has escapes, as JSON may
        return Splice(start, end, json.dumps(value))
    return Splice(found, found + len(node.value), value if node.style else _written(value))


def with_value(text: str, root: Node | None, keys: Sequence[str], value: str) -> str:
    """Return the text with a value at these keys of a map. Keys that are missing are added."""
    node, depth = root, 0
    while depth < len(keys) and (inner := child(node, keys[depth])) is not None:
        if depth < len(keys) - 1 and not isinstance(inner, MappingNode):
            break
        node, depth = inner, depth + 1
    if depth == len(keys) and isinstance(node, ScalarNode):
        return spliced(text, [replacement(text, node, value)])
    nested: Any = value
    for key in reversed(keys[depth + 1 :]):
        nested = {key: nested}
    return text if depth == len(keys) else _with_entry(text, node, keys[depth], nested)


def with_item(text: str, root: Node, key: str, item: dict[str, Any]) -> str:
    """Return the text with one more item in the list at this key of the root."""
    node = child(root, key)
    if not isinstance(node, SequenceNode):
        lists = (each for each in entries(root).values() if isinstance(each, SequenceNode) and not each.flow_style)
        indent = next((_column(each) - _column(root) for each in lists), 2)
        return _with_entry(text, root, key, [item], indent)
    if node.flow_style:
        inside = _span(node.value[-1])[1] if node.value else _span(node)[1] - 1
        return spliced(text, [Splice(inside, inside, (", " if node.value else "") + json.dumps(item))])
    return _with_lines(text, _last_offset(node), _column(node), _lines([item]))


def _with_entry(text: str, node: Node | None, key: str, value: object, list_indent: int = 2) -> str:
    """Add a key to a map, or fill in one that is null. Without a map, the text holds only comments."""
    if not isinstance(node, MappingNode):
        return _with_lines(text, len(text), 0, _lines({key: value}))
    empty = child(node, key)
    if isinstance(empty, ScalarNode):
        start, end = _span(empty)
        if node.flow_style or empty.value or empty.style:
            return spliced(text, [Splice(start, end, ("" if end > start else " ") + json.dumps(value))])
        return _with_lines(text, end, _column(node.value[0][0]), _lines({key: value}, list_indent)[1:])
    if node.flow_style:
        inside = _span(node.value[-1][1])[1] if node.value else _span(node)[1] - 1
        return spliced(text, [Splice(inside, inside, (", " if node.value else "") + json.dumps({key: value})[1:-1])])
    return _with_lines(text, _last_offset(node), _column(node.value[0][0]), _lines({key: value}, list_indent))


def _with_lines(text: str, after: int, indent: int, lines: Sequence[str]) -> str:
    """Insert lines after the one that holds this offset, with the text's own line ends."""
    end = "\r\n" if "\r\n" in text else "\n"
    position = after if text[after - 1 : after] in ("", "\n") else (text.find("\n", after) + 1 or len(text))
    start = "" if text[position - 1 : position] in ("", "\n") else end
    return spliced(text, [Splice(position, position, start + "".join(f"{' ' * indent}{e}{end}" for e in lines))])


def _lines(value: object, list_indent: int = 2) -> list[str]:
    """Write maps, lists and texts in block style."""
    lines = []
    if isinstance(value, list):
        for first, *rest in map(_lines, value):
            lines += [f"- {first}", *(f"  {each}" for each in rest)]
    for key, inner in value.items() if isinstance(value, dict) else ():
        if isinstance(inner, str) and "\n" in inner:
            lines += [f"{_written(key)}: |", *(f"  {each}" for each in inner.splitlines())]
        elif isinstance(inner, str):
            lines.append(f"{_written(key)}: {_written(inner)}")
        else:
            indent = " " * (list_indent if isinstance(inner, list) else 2)
            lines += [f"{_written(key)}:", *(indent + each for each in _lines(inner))]
    return lines


def as_block(value: dict[str, Any]) -> str:
    return "".join(f"{line}\n" for line in _lines(value))


def _written(value: str) -> str:
    return value if _NEEDS_NO_QUOTES.fullmatch(value) else json.dumps(value)


def _is_null(node: ScalarNode) -> bool:
    return not node.style and node.value in _NULLS


def _last_offset(node: Node) -> int:
    """Return where a block's last character is. Its own end lies past the comments that follow it."""
    if isinstance(node, ScalarNode) or getattr(node, "flow_style", False):
        return _span(node)[1]
    return max(map(_last_offset, items(node) or [part for pair in node.value for part in pair]))


def _span(node: Node) -> tuple[int, int]:
    return node.start_mark.index, node.end_mark.index


def _column(node: Node) -> int:
    return int(node.start_mark.column)


def offset_of(node: Node) -> int:
    return _span(node)[0]
