"""The notifier: one task and one consumer for each target, so that no target waits for another.

`started` starts those tasks, and gives their consumers a moment to be entered: a new one starts at the topic's end, and
would miss what an indexer in the same process wrote before that. A task that cannot use the topic tries again for ever.
Leaving `started` lets each finish what it has fetched, for a few seconds, and commit.
"""

import asyncio
import contextlib
import uuid
from collections.abc import AsyncIterator, Collection, Sequence
from datetime import datetime
from typing import Protocol, Self

import structlog
from aiohttp import web

from tagwake.errors import BadInput, TagwakeError, Unavailable
from tagwake.model.entry import WorkloadId
from tagwake.model.kinds import kind_of
from tagwake.model.outcome import How, Outcome, OutcomeType
from tagwake.runtime.backoff import retrying, wait_backoff
from tagwake.runtime.clock import Clock
from tagwake.runtime.metrics import MISSING_RIGHTS, NOTIFY_FAILING
from tagwake.runtime.service import together
from tagwake.topics import Journal
from tagwake_notifier.chat.channel import Channel
from tagwake_notifier.delivery import Deliverer, Stopping
from tagwake_notifier.feed import Feed, Warnings
from tagwake_notifier.receiver import Receiver
from tagwake_notifier.targets import VARIABLE, Target

START_SECONDS = 5
DRAIN_SECONDS = 5


log = structlog.get_logger()


class Outlet(Protocol):
    """Sends outcomes to one target: a `Receiver` for a program, or a `Channel` for people."""

    target: Target

    async def relay(self, feed: Feed, deliverer: Deliverer) -> None:
        """Deliver and commit the feed's outcomes, until it closes."""

    async def send_sample(self, sample: Outcome) -> None:
        """Try once to send a test outcome. Raises NotDelivered."""


async def outlets_for(
    targets: Sequence[Target], chat_types: Collection[str], clock: Clock, *, is_alone: bool = True
) -> list[Outlet]:
    """Return an outlet for each target, and send nothing.

    A target that cannot work raises BadInput if the notifier `is_alone` in its process. Otherwise it is reported and
    left out, since it must stop no rollout.
    """
    outlets: list[Outlet] = []
    for target in targets:
        try:
            if target.problem:
                raise BadInput(target.problem)
            outlets.append(await Channel.open(target, chat_types, clock) if target.is_chat else Receiver(target, clock))
        except BadInput as error:
            if is_alone:
                raise
            log.error("a target cannot work, and is told nothing", target=target.place, cause=str(error))
            NOTIFY_FAILING.labels(target.place).set(1)
    return outlets


class Idle:
    """The notifier with no target. It stays up, so that the manifests need not know whether there is one."""

    def routes(self) -> Sequence[web.RouteDef]:
        return ()

    def ready(self) -> bool:
        return True

    async def run(self) -> None:
        log.info(f"nobody is notified, because {VARIABLE} is not set")
        await asyncio.Future()


class Notifier:
    """The service that delivers outcomes, at least once."""

    def __init__(self, journal: Journal, outlets: Sequence[Outlet], clock: Clock, *, is_alone: bool) -> None:
        """Unless it `is_alone` in its process it is always ready, since the other services work without it."""
        self._journal, self._outlets, self._clock, self._is_alone = journal, outlets, clock, is_alone
        self._warnings = Warnings(each.target for each in outlets)
        self._stop, self._all_tried = asyncio.Event(), asyncio.Event()
        self._errors: dict[Target, TagwakeError | None] = {}  # of each one's last attempt to use the topic
        self._logged: set[bool] = set()  # one warning for a refusal (True), and one for an outage (False)
        self._missing = MISSING_RIGHTS.labels("outcomes topic (read)")
        self._work: asyncio.Task[None]

    def routes(self) -> Sequence[web.RouteDef]:
        return ()

    def ready(self) -> bool:
        return not self._is_alone or (self._all_tried.is_set() and not any(self._errors.values()))

    @contextlib.asynccontextmanager
    async def started(self) -> AsyncIterator[Self]:
        log.info("notifying", targets=[each.target.place for each in self._outlets])
        if all(each.target.routes for each in self._outlets):
            log.warning(f"{VARIABLE} is not set, so nobody hears of a workload whose rollout rules have no notify")
        self._work = asyncio.create_task(together(*map(self._serve, self._outlets)))
        try:
            await self._clock.wait(self._all_tried, START_SECONDS)
            yield self
        finally:
            self._stop.set()
            await asyncio.wait([self._work], timeout=DRAIN_SECONDS)
            self._work.cancel()
            await asyncio.wait([self._work])

    async def run(self) -> None:
        await asyncio.shield(self._work)

    async def _serve(self, outlet: Outlet) -> None:
        def failed(error: TagwakeError, _attempt: int) -> None:
            self._tried(outlet.target, error)

        with contextlib.suppress(Stopping):
            await retrying(self._sleep, TagwakeError, wait_backoff(0.5, 30), failed)(self._relay, outlet)

    async def _relay(self, outlet: Outlet) -> None:
        async with self._journal.consumer(outlet.target.consumer) as consumer:
            self._tried(outlet.target, None)
            feed = Feed(outlet.target, consumer, self._warnings, self._stop, self._clock)
            with contextlib.suppress(Stopping):
                await outlet.relay(feed, Deliverer(feed, self._stop, self._clock))

    async def _sleep(self, seconds: float) -> None:
        await self._clock.wait(self._stop, seconds)
        if self._stop.is_set():
            raise Stopping

    def _tried(self, target: Target, error: TagwakeError | None) -> None:
        """Note a target's latest attempt to use the topic, for readiness, the metric and the log."""
        self._errors[target] = error
        if len(self._errors) == len(self._outlets):
            self._all_tried.set()
        self._missing.set(any(map(_is_refusal, self._errors.values())))
        if error and _is_refusal(error) not in self._logged:
            self._logged.add(_is_refusal(error))
            log.warning("cannot read the outcomes topic", effect="nobody is notified", cause=str(error))


def _is_refusal(error: TagwakeError | None) -> bool:
    return error is not None and not isinstance(error, Unavailable)


def sample(cluster: str, now: datetime) -> Outcome:
    """Return the outcome that `tagwake notifier --test` sends.

    Its id is new each time, or a receiver would drop the second test as a duplicate.
    """
    before, after = (f"registry.example/tagwake/test:prod@sha256:{digit * 64}" for digit in "01")
    return Outcome(
        id=f"test-{uuid.uuid4()}",
        type=OutcomeType.UPDATED,
        workload=WorkloadId(kind_of("apps/v1", "Deployment"), "tagwake-test", "sample"),
        time=now,
        before={"sample": before},
        after={"sample": after},
        cause="this is a test of notifications, and nothing has changed",
        image=after,
        how=How.RELEASE,
        cluster=cluster,
    )
