"""Retries each delivery to one target until it is taken or refused for good, and reports how that target is doing."""

import asyncio
from collections.abc import Awaitable, Callable

import structlog

from tagwake.errors import TagwakeError
from tagwake.runtime.backoff import retry_after, retrying, wait_backoff
from tagwake.runtime.clock import Clock
from tagwake.runtime.metrics import NOTIFICATIONS, NOTIFY_FAILING
from tagwake_notifier.feed import Feed

# These are about what was sent. Any other answer is about the target, which someone can fix.
_ABOUT_THE_BODY = (400, 413, 422)

LONGEST_BACKOFF = 60

log = structlog.get_logger()


class NotDelivered(TagwakeError):
    """A delivery failed, and may work later unless it `is_final`. The message holds no part of the URL."""

    def __init__(self, cause: str, *, is_final: bool = False, retry_after: float | None = None) -> None:
        super().__init__(cause)
        self.is_final, self.retry_after = is_final, retry_after


def error_for_status(status: int, retry_header: str | None) -> NotDelivered:
    """Return the failure that an HTTP status stands for."""
    advice = ", and redirects are not followed" if 300 <= status < 400 else ""
    return NotDelivered(
        f"it answered {status}{advice}", is_final=status in _ABOUT_THE_BODY, retry_after=retry_after(retry_header)
    )


class Stopping(Exception):
    """Raised in place of waiting to try again, once the process is ending."""


class Deliverer:
    """Runs one target's deliveries. Several may be under way, and when one must wait, so do all."""

    def __init__(self, feed: Feed, stop: asyncio.Event, clock: Clock) -> None:
        self._feed, self._place, self._stop, self._clock = feed, feed.target.place, stop, clock
        self._not_before = 0.0
        self._retrying: set[object] = set()  # deliveries that have failed, and are still under way
        self._logged_cause: str | None = None
        self._counts = {each: NOTIFICATIONS.labels(self._place, each) for each in ("delivered", "failed", "dropped")}
        self._failing = NOTIFY_FAILING.labels(self._place)

    async def deliver(self, send: Callable[[], Awaitable[None]], about: str) -> None:
        """Call `send` until the target takes it or refuses it for good. `about` names it in the log."""
        delivery = object()

        def failed(failure: NotDelivered, _attempt: int) -> None:
            self._retrying.add(delivery)
            self._note_failure(failure)

        try:
            wait = wait_backoff(1, LONGEST_BACKOFF)
            await retrying(self._back_off, NotDelivered, wait, failed)(self._attempt, send, about)
        finally:
            self._retrying.discard(delivery)
            self._failing.set(bool(self._retrying))
        if self._logged_cause and not self._retrying:
            self._logged_cause = None
            log.info("a target answers again", target=self._place)

    async def _attempt(self, send: Callable[[], Awaitable[None]], about: str) -> None:
        """Wait out the target's pause, and send once. Raises NotDelivered if it is worth another try."""
        while (seconds := self._not_before - self._clock.monotonic()) > 0:
            if self._stop.is_set():
                raise Stopping
            await self._clock.wait(self._stop, seconds)
        try:
            await send()
        except NotDelivered as failure:
            if not failure.is_final:
                raise
            self._counts["dropped"].inc()
            log.warning("a notification was refused, and dropped", target=self._place, about=about, cause=str(failure))
        else:
            self._counts["delivered"].inc()

    async def _back_off(self, seconds: float) -> None:
        """Pause the whole target in place of sleeping, so that its other deliveries wait too."""
        self._pause(seconds)
        await self._feed.measure()

    def _pause(self, seconds: float) -> None:
        self._not_before = max(self._not_before, self._clock.monotonic() + seconds)

    def _note_failure(self, failure: NotDelivered) -> None:
        self._pause(failure.retry_after or 0)
        self._counts["failed"].inc()
        self._failing.set(1)
        if self._logged_cause != str(failure):
            self._logged_cause = str(failure)
            log.warning("cannot notify a target; trying again", target=self._place, cause=self._logged_cause)
