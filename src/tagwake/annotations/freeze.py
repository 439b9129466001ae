"""`tagwake.dev/freeze` as a Namespace's annotation."""

from functools import lru_cache

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, ValidationError

from tagwake.annotations.order import MAX_REASON
from tagwake.errors import quoted, quoted_prose
from tagwake.model.entry import means_paused
from tagwake.model.rollout import Freeze

_YEARS = range(1990, 9999)  # 20301224 would be read as seconds since 1970


class FreezeAnnotation(BaseModel):
    """No release goes in this Namespace."""

    model_config = ConfigDict(defer_build=True)

    until: AwareDatetime | None = Field(default=None, description="Without it, the freeze lasts until it is lifted.")
    reason: str | None = None


@lru_cache(maxsize=256)
def parse_freeze(text: str | None) -> Freeze | None:
    """Read a freeze. Anything but a clear no is one, and one whose end cannot be read has no end."""
    if text is None or not means_paused(text.strip()):
        return None
    try:
        given = FreezeAnnotation.model_validate_json(text)
    except ValidationError:
        given = None
    if given is None or (given.until and given.until.year not in _YEARS):
        return Freeze(reason=f"its annotation says {quoted(text)}")
    return Freeze(given.until, quoted_prose(given.reason, MAX_REASON) if given.reason else None)


def written_reason(text: str) -> str | None:
    """Return a freeze's reason as it was given. `parse_freeze` quotes it for a message."""
    try:
        return FreezeAnnotation.model_validate_json(text).reason
    except ValidationError:
        return None


def format_freeze(freeze: Freeze) -> str:
    return FreezeAnnotation(until=freeze.until, reason=freeze.reason).model_dump_json(exclude_none=True)
