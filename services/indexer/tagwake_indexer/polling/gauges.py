"""What the leader measures about its own polling: whether it keeps up, and how far its clock is from the broker's."""

import contextlib
import math
from collections import OrderedDict
from collections.abc import Iterator
from datetime import datetime

import structlog

from tagwake.model.release import ImageEvent, Release
from tagwake.model.source import SourceKey
from tagwake.runtime.clock import Clock
from tagwake.runtime.metrics import CLOCK_SKEW, POLL_DELAY

SKEW_WARNING_SECONDS = 2
REPEAT_SECONDS = 300

log = structlog.get_logger()


class Backlog:
    """Tracks the polls that are due and unanswered.

    One that stays so for a whole interval shows that a round does not fit.
    """

    def __init__(self, interval: float, clock: Clock) -> None:
        self._interval, self._clock = interval, clock
        self._due: OrderedDict[SourceKey, float] = OrderedDict()  # the oldest first
        self._warned = -math.inf

    @contextlib.contextmanager
    def polling(self, source: SourceKey) -> Iterator[None]:
        self._due[source] = self._clock.monotonic()
        try:
            yield
        finally:
            del self._due[source]

    async def run(self) -> None:
        try:
            while True:
                await self._clock.sleep(1)
                self._measure()
        finally:
            POLL_DELAY.set(0)

    def _measure(self) -> None:
        now = self._clock.monotonic()
        source, due = next(iter(self._due.items()), (None, now))
        POLL_DELAY.set(delay := max(0, now - due - self._interval))
        if source and delay and now - self._warned > REPEAT_SECONDS:
            self._warned = now
            log.warning(
                "a round of polls takes longer than --poll-interval; raise that, and use hooks for speed",
                oldest=source.name,
                seconds=round(now - due),
                waiting=len(self._due),
            )


class ClockSkew:
    """Compares the time at which a polled record was sent with the time that the broker gave it."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._sent: tuple[ImageEvent, datetime] | None = None
        self._measure_again = math.inf
        self._warned = False

    def needs_sample(self) -> bool:
        """Whether to publish a repeated event, only to measure the skew again.

        It is true now and then while the clocks differ. With no new events, the gauge would never show that they were
        put right.
        """
        if self._clock.monotonic() < self._measure_again:
            return False
        self._measure_again = self._clock.monotonic() + REPEAT_SECONDS
        return True

    def sending(self, event: ImageEvent) -> None:
        self._sent = event, self._clock.now()

    def came_back(self, release: Release) -> None:
        """Measure the skew, if this release is the event that was last sent."""
        if self._sent is None or self._sent[0] != release.event:
            return
        # It was appended between then and now, so a slow broker is not taken for a wrong clock.
        least, most = ((time - release.appended).total_seconds() for time in (self._sent[1], self._clock.now()))
        CLOCK_SKEW.set(skew := max(least, min(most, 0)))
        is_off = abs(skew) > SKEW_WARNING_SECONDS
        self._sent, self._measure_again = None, self._clock.monotonic() + REPEAT_SECONDS if is_off else math.inf
        if is_off and not self._warned:
            self._warned = True
            log.warning("this indexer's clock differs from the broker's; check NTP on both", seconds_ahead=round(skew))

    def close(self) -> None:
        CLOCK_SKEW.set(0)
