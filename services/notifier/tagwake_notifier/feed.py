"""One target's view of the outcomes topic: what is routed to it, without the duplicates that can be seen."""

import asyncio
from collections import OrderedDict
from collections.abc import Iterable, Sequence

import structlog

from tagwake.errors import BadInput, quoted
from tagwake.model.outcome import Outcome
from tagwake.runtime.clock import Clock
from tagwake.runtime.metrics import NOTIFY_BACKLOG, UNREADABLE
from tagwake.topics import Consumer, Stored, Topic
from tagwake.wire.outcomes import decode_outcome
from tagwake_notifier.targets import VARIABLE, Target, variable_for

BATCH = 200  # the most that a receiver gets again after a crash
REMEMBERED_IDS = 20_000
MAX_WARNINGS = 100

log = structlog.get_logger()


class Warnings:
    """Logs each warning once, which every target's feed would otherwise repeat."""

    def __init__(self, targets: Iterable[Target]) -> None:
        self._variables = {variable for target in targets for variable in target.variables}
        self._logged: set[tuple[str, str]] = set()

    def check_route(self, notify: str | None) -> None:
        """Warn of a workload's `notify` name for which no variable is set."""
        if notify and (variable := variable_for(notify)) not in self._variables:
            effect = f"its outcomes go only to {VARIABLE}" if VARIABLE in self._variables else "nobody is told"
            self._once("a notify name has no URL", f"{quoted(variable)} is not set, so {effect}")

    def unreadable(self, error: BadInput) -> None:
        UNREADABLE.labels(Topic.OUTCOMES).inc()
        self._once("skipped an outcome that cannot be read", str(error))

    def _once(self, event: str, cause: str) -> None:
        if (event, cause) not in self._logged and len(self._logged) < MAX_WARNINGS:
            self._logged.add((event, cause))
            log.warning(event, cause=cause)


class Feed:
    """Fetches, filters and commits one target's outcomes. It lasts as long as its consumer."""

    def __init__(
        self, target: Target, consumer: Consumer, warnings: Warnings, stop: asyncio.Event, clock: Clock
    ) -> None:
        self.target = target
        self._consumer, self._warnings, self._stop, self._clock = consumer, warnings, stop, clock
        self._seen: OrderedDict[str, None] = OrderedDict()
        self._backlog = NOTIFY_BACKLOG.labels(target.place)

    @property
    def is_open(self) -> bool:
        return not self._stop.is_set()

    async def fetch(self, seconds: float | None = None) -> Sequence[Stored]:
        """Return the next records, or none if the time passes first or the process is ending."""
        fetching = asyncio.create_task(self._consumer.fetch(BATCH))
        waiting = asyncio.create_task(self._stop.wait() if seconds is None else self._clock.wait(self._stop, seconds))
        try:
            await asyncio.wait([fetching, waiting], return_when=asyncio.FIRST_COMPLETED)
        finally:
            fetching.cancel()
            waiting.cancel()
            await asyncio.wait([fetching, waiting])
        return () if fetching.cancelled() else fetching.result()

    def outcome(self, record: Stored) -> Outcome | None:
        """Return a record's outcome, or None if it is unreadable, a duplicate, or not for this target."""
        try:
            outcome = decode_outcome(record.value or b"")
        except BadInput as error:
            self._warnings.unreadable(error)
            return None
        self._warnings.check_route(outcome.notify)
        if not self.target.gets(outcome.notify) or outcome.id in self._seen:
            return None
        self._seen[outcome.id] = None
        if len(self._seen) > REMEMBERED_IDS:
            self._seen.popitem(last=False)
        return outcome

    async def commit(self, records: Sequence[Stored]) -> None:
        if records:
            await self._consumer.commit(records)
        await self.measure()

    async def measure(self) -> None:
        """Update the target's backlog metric."""
        self._backlog.set(await self._consumer.behind())
