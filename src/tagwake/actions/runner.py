"""Acts on many targets, a few at once. One that fails does not stop the others."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Generic, Protocol, TypeVar

from tagwake.annotations.order import LastOrder
from tagwake.errors import TagwakeError
from tagwake.kube.client import DRY_RUN, Cluster
from tagwake.kube.events import EVENTS, Notice
from tagwake.kube.user import who_am_i
from tagwake.model.base import Value
from tagwake.model.entry import WorkloadId
from tagwake.model.names import COMMAND_MANAGER
from tagwake.model.workload import Json
from tagwake.rules.events import EventReason
from tagwake.rules.history.people import with_reason
from tagwake.runtime.clock import SYSTEM_CLOCK, Clock
from tagwake.status.reading import OnWarning

JUST_CHANGED = "nothing was written, as it has just changed; look, and run this again"
_AT_ONCE = 16
_MAX_NOTE = 600  # characters, which leaves room in an Event for who and why


class Target(Protocol):
    """A workload or a Namespace to act on."""

    @property
    def id(self) -> WorkloadId: ...


class Done(Value, kw_only=True):
    """What an action did to one target. Each action adds fields of its own."""

    target: WorkloadId
    summary: str  # completes "deploy/web in shop ..."
    changes: tuple[str, ...]  # in words. There are none if it was so already
    event: EventReason
    event_note: str  # empty where tagwake itself leaves the Event
    advice: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    is_partial: bool = False  # it did less than was asked


class Failure(Value):
    """Why an action could not be done to one target."""

    target: WorkloadId
    error: str


T = TypeVar("T", bound=Target)
D = TypeVar("D", bound=Done)
Item = TypeVar("Item")
Answer = TypeVar("Answer")


class Results(Value, Generic[D]):
    """What came of one order, in the order of its targets."""

    items: Sequence[D | Failure]
    is_complete: bool = True  # False if a kind could not be listed, so that targets may have been missed


class Runner:
    """Carries out actions on one cluster. `on_result` hears of each target as soon as it is done."""

    def __init__(
        self,
        cluster: Cluster,
        on_result: Callable[[Done | Failure], None],
        on_warning: OnWarning,
        *,
        dry_run: bool = False,
        reason: str = "",
        clock: Clock = SYSTEM_CLOCK,
    ) -> None:
        self.cluster, self.on_warning, self.dry_run, self.clock = cluster, on_warning, dry_run, clock
        self.reason, self._on_result = reason, on_result
        self._user: asyncio.Task[str] | None = None
        self._has_warned_of_events = False

    async def user(self) -> str:
        """Return the caller's name as the API server knows it, or "" if it does not say."""
        self._user = self._user or asyncio.create_task(who_am_i(self.cluster))
        return await self._user

    async def order(self, verb: str) -> str:
        """Return the note of who ran a command and why, which goes with its change."""
        return LastOrder(verb=verb, time=self.clock.now(), by=(await self.user())[:512], reason=self.reason).text

    async def run(self, targets: Iterable[T], act: Callable[[T], Awaitable[D]]) -> list[D | Failure]:
        """Act on each target, and report its result."""

        async def act_and_report(target: T) -> D | Failure:
            result = await attempt(act, target)
            await self.report(result)
            return result

        return await few_at_once(act_and_report, targets)

    async def report(self, result: Done | Failure) -> None:
        """Hand a result to `on_result`, and leave an Event if something has changed."""
        self._on_result(result)
        if isinstance(result, Done) and result.changes and result.event_note and not self.dry_run:
            await self._leave_event(result)

    async def merge(self, path: str, body: Json, *, form: str = "merge-patch+json", only_try: bool = False) -> bytes:
        """Send a patch that looks like the object, and return the object that results."""
        query = {"fieldManager": COMMAND_MANAGER} | (DRY_RUN if self.dry_run or only_try else {})
        return await self.cluster.call("PATCH", path, query, body, {"Content-Type": f"application/{form}"})

    async def _leave_event(self, done: Done) -> None:
        """Write a change's Event. The change stands without it, so a failure is only a warning, and only once."""
        now = self.clock.now()
        note = f"{done.event_note[:_MAX_NOTE]}. By {await self.user() or 'someone'}"
        event = Notice(done.target, done.event, with_reason(note, self.reason), now, now.isoformat()).as_event()
        try:
            await self.cluster.create(EVENTS.path(done.target.namespace or "default"), event)
        except TagwakeError as error:
            if not self._has_warned_of_events:
                self._has_warned_of_events = True
                self.on_warning(f"the change is made, but it has no Event: {error}")


async def attempt(act: Callable[[T], Awaitable[D]], target: T) -> D | Failure:
    """Act on one target, and return an error as its result."""
    try:
        return await act(target)
    except TagwakeError as error:
        return Failure(target.id, str(error))


async def few_at_once(call: Callable[[Item], Awaitable[Answer]], items: Iterable[Item]) -> list[Answer]:
    """Call a function for each item, and return the answers in the items' order."""
    slots = asyncio.Semaphore(_AT_ONCE)

    async def in_a_slot(item: Item) -> Answer:
        async with slots:
            return await call(item)

    return await asyncio.gather(*map(in_a_slot, items))


def cluster_in_words(cluster: Cluster) -> str:
    return f"context {cluster.context}" if cluster.context else "this pod's cluster"
