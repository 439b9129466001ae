"""Retries for the leader's writes of entries, facts and outcomes: each is tried until it works, within the term."""

from collections.abc import Awaitable, Callable

import structlog

from tagwake.errors import TagwakeError, Unavailable
from tagwake.runtime.backoff import Sleep, retrying, wait_backoff

log = structlog.get_logger()


async def write_until_done(
    write: Callable[[], Awaitable[None]], sleep: Sleep, warning: str, errors: type[TagwakeError] = Unavailable
) -> None:
    """Repeat `write` for as long as it raises one of `errors`, and log `warning` if the first failure is an outage."""

    def warn_once(error: TagwakeError, attempt: int) -> None:
        if attempt == 1 and isinstance(error, Unavailable):
            log.warning(f"{warning}; trying until it works", cause=str(error))

    await retrying(sleep, errors, wait_backoff(0.2, 3), warn_once)(write)


def require_leading(leading: Callable[[], bool]) -> None:
    """Raise Unavailable once the term is over, so that a write only waits until the leader's work is cancelled."""
    if not leading():
        raise Unavailable("this indexer's term as leader is over")
