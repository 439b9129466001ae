"""How long to wait before trying again, and tenacity set up to do so.

A loop that repeats one call uses `retrying`. A schedule, which only notes when something is next due, uses `backoff`.
"""

import random
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import TypeVar

from tenacity import AsyncRetrying, RetryCallState, retry_if_exception_type

E = TypeVar("E", bound=Exception)
Sleep = Callable[[float], Awaitable[None]]
Wait = Callable[[RetryCallState], float]

_LONGEST_RETRY_AFTER = 3600.0


def doubling(failures: int, first: float, cap: float) -> float:
    """Return the seconds to wait, which double with each earlier failure up to the cap."""
    return min(cap, first * 2.0 ** min(failures, 30))


def backoff(failures: int, first: float, cap: float) -> float:
    """Return `doubling` with jitter, which keeps those that failed together from returning together."""
    return doubling(failures, first, cap) * random.uniform(0.5, 1)


def wait_backoff(first: float, cap: float) -> Wait:
    """Return `backoff` as a wait strategy for tenacity."""
    return lambda state: backoff(state.attempt_number - 1, first, cap)


def retrying(
    sleep: Sleep, errors: type[E], wait: Wait, on_failure: Callable[[E, int], None] | None = None
) -> AsyncRetrying:
    """Return an AsyncRetrying that repeats a call for as long as it raises one of `errors`.

    `sleep` is a Clock's, or a function that asks one. Before each sleep, `on_failure` gets the error and the number of
    its attempt, from 1.
    """

    def report(state: RetryCallState) -> None:
        if on_failure and state.outcome and isinstance(error := state.outcome.exception(), errors):
            on_failure(error, state.attempt_number)

    return AsyncRetrying(sleep, retry=retry_if_exception_type(errors), wait=wait, before_sleep=report)


def retry_after(header: str | None) -> float | None:
    """Return a Retry-After header, which holds seconds or a date, in seconds from now. None if it is unreadable."""
    if not header:
        return None
    try:
        seconds = (
            int(header) if header.isdigit() else (parsedate_to_datetime(header) - datetime.now(UTC)).total_seconds()
        )
    except (ValueError, TypeError, OverflowError):
        return None
    return max(0.0, min(seconds, _LONGEST_RETRY_AFTER))
