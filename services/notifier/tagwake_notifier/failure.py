"""Why a delivery failed, in words that hold no part of the URL."""

from tagwake.errors import TagwakeError
from tagwake.runtime.backoff import retry_after

# These are about what was sent. Any other answer is about the target, which someone can mend.
_ABOUT_THE_BODY = (400, 413, 422)


class NotDelivered(TagwakeError):
    """The target does not have it. Unless that is final, it may take it later."""

    def __init__(self, cause: str, *, is_final: bool = False, retry_after: float | None = None) -> None:
        super().__init__(cause)
        self.is_final, self.retry_after = is_final, retry_after


def answered(status: int, retry_header: str | None) -> NotDelivered:
    advice = ", and redirects are not followed" if 300 <= status < 400 else ""
    return NotDelivered(
        f"it answered {status}{advice}", is_final=status in _ABOUT_THE_BODY, retry_after=retry_after(retry_header)
    )
