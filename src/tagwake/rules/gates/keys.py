"""How a gate declares its key in `tagwake.dev/rollout`."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from tagwake.errors import BadInput
from tagwake.model.rollout import RolloutRules
from tagwake.model.workload import Json

T = TypeVar("T")

NO_NAMES = "true|false|null"  # YAML and JSON mean something else by these
# The schema has the plain spellings. The parser also reads `10 minutes`, and keys in any case.
DURATION_PARTS = r"([0-9]{1,9}(\.[0-9]{1,9})?[wdhms]){1,5}"
DURATION = {"type": "string", "examples": ["30s", "10m", "1h30m", "2d"]}
DURATION_OR_ZERO = {"anyOf": [{**DURATION, "pattern": f"^(0|{DURATION_PARTS})$"}, {"const": 0}]}
_MAX_ITEMS = 32


@dataclass(frozen=True)
class Key(Generic[T]):
    """A key with one value. Where `parse` returns a false or empty one, the gate is off, whatever a Namespace says."""

    name: str  # in camelCase
    parse: Callable[[Any], T]  # from the text as it was typed, to something hashable. It raises BadInput
    default: T  # a false or empty one
    description: str  # for the JSON schema, which editors show
    schema: Json = field(default_factory=dict)  # by default it allows anything

    def of(self, rules: RolloutRules | None) -> T:
        value: T = dict(rules.gates).get(self.name, self.default) if rules else self.default
        return value

    def read(self, value: object) -> T:
        return self.parse(str(value))


class ListKey(Key[T]):
    """A key with one value or a list. `parse` is given a list of texts."""

    def read(self, value: object) -> T:
        return self.parse(items(value))


def items(value: object) -> list[str]:
    texts = [str(each) for each in value] if isinstance(value, list) else [str(value)]
    if len(texts) > _MAX_ITEMS:
        raise BadInput(f"it has more than {_MAX_ITEMS} items")
    return texts


def one_or_a_list(pattern: str) -> Json:
    """Return the schema of a `ListKey`."""
    one = {"type": "string", "pattern": f"^{pattern}$"}
    return {"anyOf": [one, {"type": "array", "items": one, "maxItems": _MAX_ITEMS}]}


def folded(word: str) -> str:
    """Return a word without its case and separators, so that `min-age` and `minAge` compare equal."""
    return re.sub(r"[-_ ]", "", word.lower())
