"""`tagwake.dev/last-order`: who last ran a command on a workload or a Namespace, and why. History reads it."""

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, ValidationError

MAX_REASON = 200
MAX_CHARACTERS = 4096


class LastOrder(BaseModel):
    """A command writes this with its change. Whoever may patch the object can write any name here."""

    model_config = ConfigDict(defer_build=True, frozen=True)

    verb: str
    time: AwareDatetime
    by: str = Field(default="", max_length=512)
    reason: str = Field(default="", max_length=MAX_REASON)

    @property
    def text(self) -> str:
        return self.model_dump_json(exclude_defaults=True)


def parse_order(text: str | None) -> LastOrder | None:
    try:
        return LastOrder.model_validate_json(text) if text else None
    except ValidationError:
        return None
