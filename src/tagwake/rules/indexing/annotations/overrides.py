"""`tagwake.dev/overrides`, in the format of Karmada's overriders."""

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from tagwake.errors import causes
from tagwake.model.names import OVERRIDES
from tagwake.model.overrides import Override, Overrider
from tagwake.model.text import stray_character
from tagwake.rules.patching.overrides import render

MAX_KEYS = 64
_ANY_IMAGE = {"tag": "tag", "digest": "sha256:...", "image": "image@sha256:..."}


class OverridesAnnotation(BaseModel):
    """Changes to the workload's own labels and annotations, made in the same patch as an image change."""

    model_config = ConfigDict(extra="forbid", defer_build=True)
    labels: list[Overrider] = Field(default=[], alias="labelsOverrider")
    annotations: list[Overrider] = Field(default=[], alias="annotationsOverrider")


def parse_overrides(text: str) -> tuple[tuple[Override, ...], tuple[str, ...]]:
    """The overrides, and the problems that they have with any image."""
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
