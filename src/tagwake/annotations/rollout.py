"""`tagwake.dev/rollout` as an annotation's text. Entries carry the text, so a reader that does not know a key holds."""

import difflib
import re
import textwrap
from datetime import timedelta
from functools import lru_cache
from typing import Annotated, Literal

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainValidator, ValidationError, WithJsonSchema
from pydantic.alias_generators import to_camel

from tagwake.errors import BadInput, causes, quoted
from tagwake.model.durations import parse_duration
from tagwake.model.names import ROLLOUT
from tagwake.model.rollout import DEFAULT_SOAK, NO_NAMESPACE_RULES, NamespaceRules, RolloutRules, Upstream
from tagwake.model.text import stray_character
from tagwake.model.windows import Window
from tagwake.rules.gates.after import PLAIN_UPSTREAM, parse_upstream
from tagwake.rules.gates.window_syntax import PLAIN_WINDOW, parse_windows

MAX_CHARACTERS = 4096
_MAX_BRACKETS = 32  # the YAML scanner takes a second over a thousand that stay open
_SPACES = str.maketrans("\t\u00a0", "  ", "\u200b")
_NO_NAMES = "true|false|null"  # YAML and JSON mean something else by these
KEY_NAME = re.compile(rf"(?!(?:none|{_NO_NAMES})$)[A-Za-z0-9][A-Za-z0-9._-]{{0,62}}")
_TARGET_NAME = re.compile(rf"(?!(?:{_NO_NAMES})$)[A-Za-z0-9][A-Za-z0-9_-]{{0,62}}")
_MAX_ITEMS = 32
_LISTS = ("windows", "after")
_YES, _NO = ("required", "true", "yes", "on", "manual"), ("none", "false", "no", "off", "notrequired")
_ONE_A_LINE = "write one `key: value` a line, in a YAML block that starts with |"


def _duration(value: object) -> timedelta:
    return parse_duration(str(value))


def _deadline(value: object) -> timedelta:
    if (deadline := _duration(value)) < timedelta(seconds=1):
        raise BadInput("it must be at least 1s")
    return deadline


def _age(value: object) -> timedelta:
    if re.fullmatch(r"[0-9]+ ?M", str(value).strip()):
        raise BadInput(f"{quoted(value)} could be minutes or months; write m for minutes, or d for days")
    return _duration(value)


def _items(value: object) -> list[str]:
    items = [str(each) for each in value] if isinstance(value, list) else [str(value)]
    if len(items) > _MAX_ITEMS:
        raise BadInput(f"it has more than {_MAX_ITEMS} items")
    return items


def _windows(value: object) -> tuple[Window, ...]:
    return parse_windows(_items(value))


def _after(value: object) -> tuple[Upstream, ...]:
    names = _items([each.strip() for item in _items(value) for each in item.split(",")])
    for name in names:
        if re.fullmatch(f"none|{_NO_NAMES}", name.lower()):
            raise BadInput(f"{quoted(name)} does not name a workload; for none, write []")
    return tuple(map(parse_upstream, names))


def _approval(value: object) -> bool:
    word = _folded(str(value))
    if word not in (*_YES, *_NO):
        raise BadInput(f"{quoted(value)} is not required or none")
    return word in _YES


def _key_name(value: object) -> str | None:
    if value == "none":
        return None
    if not KEY_NAME.fullmatch(str(value)):
        raise BadInput(f"{quoted(value)} is not none, or the name that --signing-key NAME=FILE gave a key")
    return str(value)


def _target_name(value: object) -> str | None:
    """The message leaves the value out, since a URL would be a secret."""
    if not _TARGET_NAME.fullmatch(str(value)):
        raise BadInput(
            "it must be none, or one name of letters, digits, '-' and '_', and never a URL; "
            "for the name payments, the notifier has the URLs in TAGWAKE_NOTIFY_PAYMENTS"
        )
    return None if str(value).lower() == "none" else str(value).lower()


def _one_or_a_list(pattern: str) -> WithJsonSchema:
    one = {"type": "string", "pattern": f"^{pattern}$"}
    return WithJsonSchema({"anyOf": [one, {"type": "array", "items": one, "maxItems": _MAX_ITEMS}]})


# The schema has the plain spellings. The parser also reads `10 minutes`, and keys in any case.
_PARTS = r"([0-9]{1,9}(\.[0-9]{1,9})?[wdhms]){1,5}"
_DURATION = {"type": "string", "examples": ["30s", "10m", "1h30m", "2d"]}
_DEADLINE = WithJsonSchema({**_DURATION, "pattern": f"^(?=.*[1-9]){_PARTS}$"})
_SOAK = WithJsonSchema({"anyOf": [{**_DURATION, "pattern": f"^(0|{_PARTS})$"}, {"const": 0}]})
_Word = BeforeValidator(lambda value: _folded(str(value)))
_WINDOWS = _one_or_a_list(PLAIN_WINDOW)
_UPSTREAMS = _one_or_a_list(f"(?!(none|{_NO_NAMES})$){PLAIN_UPSTREAM}")
_APPROVAL = WithJsonSchema({"enum": ["required", "none", True, False]})
_KEY_NAME = WithJsonSchema({"type": "string", "pattern": f"^(none|{KEY_NAME.pattern})$"})
_NOTIFY = WithJsonSchema({"type": "string", "pattern": f"^{_TARGET_NAME.pattern}$"})


class RolloutAnnotation(BaseModel):
    """Which releases a workload takes, how their rollouts are judged, and what follows a failure."""

    model_config = ConfigDict(alias_generator=to_camel, extra="forbid", defer_build=True, arbitrary_types_allowed=True)

    on_failure: Annotated[Literal["stay", "rollback"], _Word] = "stay"
    deadline: Annotated[timedelta | None, BeforeValidator(_deadline), _DEADLINE] = Field(
        default_factory=lambda: None,  # so that the schema names no default
        description="No progress for this long, from 1s to 3650d, is a failure. "
        "By default progressDeadlineSeconds, or 10m.",
    )
    soak: Annotated[timedelta, BeforeValidator(_duration), _SOAK] = Field(
        default_factory=lambda: DEFAULT_SOAK,
        description="A release is healthy once its pods have stayed ready for this long, up to 3650d. By default 30s.",
    )
    min_age: Annotated[timedelta, BeforeValidator(_age), _SOAK] = Field(
        default_factory=timedelta, description="A release waits until its tag has pointed at it for this long."
    )
    windows: Annotated[tuple[Window, ...], PlainValidator(_windows), _WINDOWS] = Field(
        default_factory=tuple, description="Releases go only at these times, such as Mon-Thu 09:00-16:00 Europe/Berlin."
    )
    after: Annotated[tuple[Upstream, ...], PlainValidator(_after), _UPSTREAMS] = Field(
        default_factory=tuple,
        description="These workloads must have been healthy on a digest: staging, staging/deploy/web or eu:staging.",
    )
    approval: Annotated[bool, BeforeValidator(_approval), _APPROVAL] = Field(
        default_factory=bool, description="A release waits for tagwake approve."
    )
    signed_by: Annotated[str | None, BeforeValidator(_key_name), _KEY_NAME] = Field(
        default_factory=lambda: None,
        description="A release needs a cosign signature by the key of this name. none lifts a Namespace's default.",
    )
    notify: Annotated[str | None, BeforeValidator(_target_name), _NOTIFY] = Field(
        default_factory=lambda: None,
        description="Its outcomes also go to the URLs in TAGWAKE_NOTIFY_NAME. none lifts a Namespace's default.",
    )


_KEYS = [to_camel(name) for name in RolloutAnnotation.model_fields]


def rules_of(own: str | None, namespace: NamespaceRules = NO_NAMESPACE_RULES) -> RolloutRules | None:
    """A workload's keys replace its Namespace's, one by one. None if neither has rules."""
    if namespace.problem:
        return RolloutRules(problem=namespace.problem)
    return None if own is None and namespace.rollout is None else parse_rollout(own or "", namespace.rollout or "")


@lru_cache(maxsize=1024)
def parse_rollout(text: str, defaults: str = "") -> RolloutRules:
    keys: dict[str, object] = {}
    for place, each in ((f"its Namespace's {ROLLOUT}", defaults), (ROLLOUT, text)):
        try:
            keys |= _read(each) if each else {}
            given = RolloutAnnotation.model_validate(keys)
        except (BadInput, ValidationError) as error:
            return RolloutRules(problem=f"{place}: {causes(error) if isinstance(error, ValidationError) else error}")
    return RolloutRules(
        rolls_back=given.on_failure == "rollback",
        deadline=given.deadline,
        soak=given.soak,
        min_age=given.min_age,
        windows=given.windows,
        after=given.after,
        needs_approval=given.approval,
        signed_by=given.signed_by,
        notify=given.notify,
    )


def _read(text: str) -> dict[str, object]:
    if len(text) > MAX_CHARACTERS:
        raise BadInput(f"it has more than {MAX_CHARACTERS} characters")
    if text.count("[") + text.count("{") > _MAX_BRACKETS:
        raise BadInput(f"it has more than {_MAX_BRACKETS} opening brackets")
    plain = textwrap.dedent("\n".join(text.translate(_SPACES).splitlines()))
    try:
        # Nodes, not values: YAML would read 9:00 as a number, and keep only the last of two equal keys.
        root = yaml.compose(plain, yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        line = f" at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        stray = stray_character(re.sub(r"(?m)(^| )#.*", "", plain))  # a comment may hold anything
        raise BadInput(f"it is not YAML{line}; {stray or _ONE_A_LINE}") from None
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError):  # the last two for an escape beyond Unicode
        raise BadInput(f"it is not YAML; {_ONE_A_LINE}") from None
    if root is None:
        return {}
    if not isinstance(root, yaml.MappingNode):
        advice = stray_character(plain) or f"{_ONE_A_LINE}, with a space after the colon"
        raise BadInput(f"{quoted(plain.strip())} has no keys; {advice}")
    given: dict[str, object] = {}
    for name, value in root.value:
        key = _known_key(_text(name, "a key"))
        if key in given:
            raise BadInput(f"{key} is given twice")
        if key in _LISTS and isinstance(value, yaml.SequenceNode):
            given[key] = [_item(each, key) for each in value.value]
        else:
            given[key] = _item(value, key) if key in _LISTS else _text(value, key)
        # A template whose variable is unset leaves this, and a gate must not vanish with it.
        if given[key] == "":
            raise BadInput(f"{key} has no value" + ("; for none, write []" if key in _LISTS else ""))
    return given


def _text(node: yaml.Node, what: str) -> str:
    if not isinstance(node, yaml.ScalarNode):
        raise BadInput(f"{what} must be one value, not a list or a map")
    start = node.start_mark
    if str(start.buffer).startswith("!", start.pointer):  # YAML would read `!Fri 9-17` as every day
        raise BadInput(f"{what} must not start with !")
    if stray := stray_character(node.value):
        raise BadInput(f"{what}: {stray}")
    return str(node.value)


def _item(node: yaml.Node, key: str) -> str:
    """YAML reads `- eu: staging` as a map."""
    if key == "after" and isinstance(node, yaml.MappingNode) and len(node.value) == 1:
        return ":".join(_text(part, f"each of {key}") for part in node.value[0])
    return _text(node, f"each of {key}")


def _known_key(typed: str) -> str:
    by_letters = {_folded(key): key for key in _KEYS}
    if key := by_letters.get(_folded(typed)):
        return key
    near = difflib.get_close_matches(_folded(typed), by_letters, 1)
    advice = f"did you mean {by_letters[near[0]]}?" if near else f"the keys are {', '.join(_KEYS)}"
    raise BadInput(f"the key {quoted(typed)} is unknown; {advice}")


def _folded(word: str) -> str:
    return re.sub(r"[-_ ]", "", word.lower())
