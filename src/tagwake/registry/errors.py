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
    def is_busy(self) -> bool:
        """Whether the registry is there, and will probably answer soon."""
        return self.cause in ("timeout", "throttled") or self.status in (502, 503, 504)
