"""The operator's file of checks, which `--checks` names."""

import re
from datetime import timedelta
from typing import Annotated, Self

import yaml
from pydantic import AfterValidator, BaseModel, BeforeValidator, FiniteFloat, ValidationError, model_validator

from tagwake.errors import BadInput, causes, quoted
from tagwake.model.checks import ALERTS, CHECK_NAME, DEFAULT_INTERVAL, Checks, Query
from tagwake.model.durations import parse_duration
from tagwake.rules.checks.query import VARIABLE, VARIABLES

MAX_CHARACTERS = 200_000


def _interval(text: object) -> timedelta:
    if (interval := parse_duration(str(text))) < timedelta(seconds=1):
        raise BadInput("it must be at least 1s")
    return interval


def _query(text: str) -> str:
    if not text.strip():
        raise BadInput("it is empty")
    for found in VARIABLE.finditer(text):
        if (found[1] or found[2]) not in VARIABLES:
            raise BadInput(f"{quoted(found[0])} is not one of {', '.join(f'${name}' for name in VARIABLES)}")
    return text.strip()


class _Timed(BaseModel, extra="forbid"):
    interval: Annotated[timedelta, BeforeValidator(_interval)] = DEFAULT_INTERVAL


class _Check(_Timed):
    query: Annotated[str, AfterValidator(_query)]
    below: FiniteFloat | None = None
    above: FiniteFloat | None = None

    @model_validator(mode="after")
    def _has_bounds(self) -> Self:
        if self.below is None and self.above is None:
            raise BadInput("it needs below or above")
        if self.below is not None and self.above is not None and self.above >= self.below:
            raise BadInput(f"no value is above {self.above:g} and below {self.below:g}")
        return self


def parse_checks(text: str) -> Checks:
    """Read the file. Under the name `alerts` it may give that check another interval."""
    queries, alerts = {}, _Timed()
    for name, node in _by_name(_compose(text), "the file").items():
        if not re.fullmatch(CHECK_NAME, name):
            raise BadInput(
                f"{quoted(name)} is not a name of up to 63 letters, digits, '.', '_' and '-', with a letter first"
            )
        try:
            given = {key: _text(value, f"{name}: {key}") for key, value in _by_name(node, name).items()}
            if name == ALERTS:
                alerts = _Timed.model_validate(given)
            else:
                check = _Check.model_validate(given)
                queries[name] = Query(check.query, check.below, check.above, check.interval)
        except ValidationError as error:
            raise BadInput(f"{name}: {causes(error)}") from None
    return Checks(True, queries, alerts.interval)


def _compose(text: str) -> yaml.Node | None:
    """Return nodes and not values, since YAML would keep only the last of two checks with one name."""
    if len(text) > MAX_CHARACTERS:
        raise BadInput(f"it has more than {MAX_CHARACTERS:,} characters")
    try:
        root: yaml.Node | None = yaml.compose(text, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError) as error:
        mark = getattr(error, "problem_mark", None)
        line = f" at line {mark.line + 1}" if mark else ""
        raise BadInput(f"it is not YAML{line}; indent with spaces, and start a query with |") from None
    return root


def _by_name(node: yaml.Node | None, what: str) -> dict[str, yaml.Node]:
    if node is None:
        return {}
    if not isinstance(node, yaml.MappingNode):
        raise BadInput(f"{what} must be a map, with one `key: value` a line")
    found: dict[str, yaml.Node] = {}
    for key, value in node.value:
        if (name := _text(key, f"a key of {what}").lower()) in found:
            raise BadInput(f"{what} has {quoted(name)} twice")
        found[name] = value
    return found


def _text(node: yaml.Node, what: str) -> str:
    if not isinstance(node, yaml.ScalarNode):
        raise BadInput(f"{what} must be one value, not a list or a map")
    return str(node.value)
