"""`tagwake.dev/overrides`, in the format of Karmada's overriders."""

import re
from collections.abc import Mapping

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from tagwake.errors import BadInput, causes, quoted
from tagwake.model.names import OVERRIDES, TRIGGERS, is_own_key
from tagwake.model.overrides import Override, Overrider, Target
from tagwake.model.text import stray_character

MAX_KEYS = 64
_ANY_IMAGE = {"tag": "tag", "digest": "sha256:...", "image": "image@sha256:..."}


class OverridesAnnotation(BaseModel):
    """Changes to the workload's own labels and annotations, made in the same patch as an image change."""

    model_config = ConfigDict(extra="forbid", defer_build=True)
    labels: list[Overrider] = Field(default=[], alias="labelsOverrider")
    annotations: list[Overrider] = Field(default=[], alias="annotationsOverrider")


def parse_overrides(text: str) -> tuple[tuple[Override, ...], tuple[str, ...]]:
    """Return the overrides, and the problems that they would have with any image."""
    try:
        parsed = OverridesAnnotation.model_validate_json(text)
    except ValidationError as error:
        stray = error.errors()[0]["type"] == "json_invalid" and stray_character(text)
        return (), (f"{OVERRIDES} is skipped: {causes(error)}" + (f"; {stray}" if stray else ""),)
    if sum(len(overrider.value) for overrider in (*parsed.labels, *parsed.annotations)) > MAX_KEYS:
        return (), (f"{OVERRIDES} is skipped: it has more than {MAX_KEYS} keys",)
    both = Override("labels", tuple(parsed.labels)), Override("annotations", tuple(parsed.annotations))
    overrides = tuple(override for override in both if override.overriders)
    return overrides, tuple(problem for override in overrides for problem in render(override, {}, _ANY_IMAGE)[1])


_NAME = r"[A-Za-z0-9](?:[A-Za-z0-9._-]{0,61}[A-Za-z0-9])?"
_DNS_LABEL = r"[a-z0-9](?:[a-z0-9-]*[a-z0-9])?"
_KEY = re.compile(rf"(?:(?=[^/]{{1,253}}/){_DNS_LABEL}(?:\.{_DNS_LABEL})*/)?{_NAME}")
_LABEL_VALUE = re.compile(f"(?:{_NAME})?")
_PLACEHOLDER = re.compile(r"\{(tag|digest|image)\}")


def apply_overrider(target: Target, present: Mapping[str, str] | None, overrider: Overrider) -> dict[str, str] | None:
    result = dict(present or {})
    if not all(isinstance(value, str) for value in result.values()):
        raise BadInput(f"the {target} hold a value that is not a string")
    for key, value in overrider.value.items():
        if not _KEY.fullmatch(key):
            raise BadInput(f"{quoted(key)} is not a valid key")
        if key == TRIGGERS or is_own_key(key):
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


def render(
    override: Override, present: Mapping[str, str], values: Mapping[str, str]
) -> tuple[Mapping[str, str], list[str]]:
    """Return a map after its overriders, with `values` in their placeholders, and why any of them was skipped."""
    skipped = []
    for number, overrider in enumerate(override.overriders, 1):
        filled = {key: _PLACEHOLDER.sub(lambda m: values[m[1]], text) for key, text in overrider.value.items()}
        try:
            present = apply_overrider(override.target, present, Overrider(overrider.operator, filled)) or {}
        except BadInput as error:
            skipped.append(f"{OVERRIDES}: {override.target}Overrider {number} is skipped: {error}")
    return present, skipped
