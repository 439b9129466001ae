"""Why a registry gave no answer. The message becomes the trigger's reason, so it is the same on every try."""

from typing import Literal

from tagwake.errors import Unavailable

Cause = Literal["missing", "unauthorized", "throttled", "timeout", "refused", "error", "flapping"]


class RegistryError(Unavailable):
    """A request to a registry failed. The cause labels the metric."""

    def __init__(self, cause: Cause, message: str, status: int | None = None) -> None:
        super().__init__(message[:900])
        self.cause, self.status = cause, status

    @property
    def is_outage(self) -> bool:
        """Whether the registry gave no answer. One that turns tagwake away, or lacks the tag, has answered."""
        return self.cause in ("timeout", "throttled", "error")
