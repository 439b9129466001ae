"""Label and annotation changes that go with an image change, after Karmada's overriders."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from tagwake.errors import BadInput, causes, quoted
from tagwake.model.names import OVERRIDES, PREFIX, TRIGGERS

Target = Literal["labels", "annotations"]
_NAME = r"[A-Za-z0-9](?:[A-Za-z0-9._-]{0,61}[A-Za-z0-9])?"
_DNS_LABEL = r"[a-z0-9](?:[a-z0-9-]*[a-z0-9])?"
_KEY = re.compile(rf"(?:(?=[^/]{{1,253}}/){_DNS_LABEL}(?:\.{_DNS_LABEL})*/)?{_NAME}")
_LABEL_VALUE = re.compile(f"(?:{_NAME})?")
_PLACEHOLDER = re.compile(r"\{(tag|digest|image)\}")
MAX_KEYS = 64


@dataclass(frozen=True, slots=True)
class Overrider:
    operator: str
    value: dict[str, str]


class OverridesAnnotation(BaseModel):
    """Changes to the workload's own labels and annotations, made in the same patch as an image change."""

    model_config = ConfigDict(extra="forbid", defer_build=True)
    labels: list[Overrider] = Field(default=[], alias="labelsOverrider")
    annotations: list[Overrider] = Field(default=[], alias="annotationsOverrider")


@dataclass(frozen=True, slots=True)
class Override:
    """The overriders of one map, and the present values of the keys that they name."""

    target: Target
    overriders: tuple[Overrider, ...]
    present: dict[str, str] = field(default_factory=dict)

    def named(self) -> list[str]:
        return list(dict.fromkeys(key for overrider in self.overriders for key in overrider.value))


def apply_overrider(target: Target, present: Mapping[str, str] | None, overrider: Overrider) -> dict[str, str] | None:
    result = dict(present or {})
    if not all(isinstance(value, str) for value in result.values()):
        raise BadInput(f"the {target} hold a value that is not a string")
    for key, value in overrider.value.items():
        if not _KEY.fullmatch(key):
            raise BadInput(f"{quoted(key)} is not a valid key")
        if key == TRIGGERS or key.startswith(PREFIX):
            raise BadInput(f"{quoted(key)} cannot be overridden")
        if overrider.operator == "remove":
            result.pop(key, None)
        elif overrider.operator not in ("add", "replace"):
            raise BadInput(f"operator {quoted(overrider.operator)} is not add, replace or remove")
        elif target == "labels" and not _LABEL_VALUE.fullmatch(value):
            raise BadInput(f"{quoted(value)} is not a valid label value: up to 63 letters, digits, '_', '.' or '-'")
        elif overrider.operator == "add" or key in result:
            result[key] = value
    return result if result or present is not None else None


def render(override: Override, values: Mapping[str, str]) -> tuple[Override, list[str]]:
    """The map after its overriders, and why any of them was skipped."""
    present, skipped = override.present, []
    for number, overrider in enumerate(override.overriders, 1):
        filled = {key: _PLACEHOLDER.sub(lambda m: values[m[1]], text) for key, text in overrider.value.items()}
        try:
            present = apply_overrider(override.target, present, Overrider(overrider.operator, filled)) or {}
        except BadInput as error:
            skipped.append(f"{OVERRIDES}: {override.target}Overrider {number} is skipped: {error}")
    return replace(override, present=present), skipped


def parse_overrides(
    text: str, labels: Mapping[str, str], annotations: Mapping[str, str]
) -> tuple[tuple[Override, ...], Iterable[str]]:
    """The overrides, and the problems that they have with any image."""
    try:
        parsed = OverridesAnnotation.model_validate_json(text.lstrip("\ufeff"))
    except ValidationError as error:
        return (), [f"{OVERRIDES} is skipped: {causes(error)}"]
    if sum(len(overrider.value) for overrider in (*parsed.labels, *parsed.annotations)) > MAX_KEYS:
        return (), [f"{OVERRIDES} is skipped: it has more than {MAX_KEYS} keys"]
    overrides = tuple(
        replace(override, present={key: present[key] for key in override.named() if key in present})
        for override, present in (
            (Override("labels", tuple(parsed.labels)), labels),
            (Override("annotations", tuple(parsed.annotations)), annotations),
        )
        if override.overriders
    )
    sample = {"tag": "tag", "digest": "sha256:...", "image": "image@sha256:..."}
    return overrides, [problem for override in overrides for problem in render(override, sample)[1]]
