"""Writes Kubernetes Events, and obstacles to Followers, without ever delaying a patch.

`put` only notes what is to be said, in a slot that a later `put` replaces. One task, `run`, takes the oldest slots once
they are a second old, waits until no prompt namespace is being patched, and posts their Events. While the API
server is away or throttles, they are kept; past a limit the oldest are dropped. So are those of a namespace in which a
webhook has just held one up. `flush` sends what is left at shutdown.
"""

import asyncio
import itertools
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from datetime import datetime
from functools import partial

import structlog
from msgspec.structs import asdict

from tagwake.errors import Unavailable
from tagwake.kube.client import ApiError, Cluster
from tagwake.kube.events import EVENTS, Notice
from tagwake.model.base import Value, replace
from tagwake.model.entry import WorkloadId
from tagwake.model.follower import Obstacle, follower_path
from tagwake.runtime.clock import Clock, Timer
from tagwake.runtime.metrics import KUBERNETES_EVENTS

MAX_PENDING = 20_000
_AT_ONCE = 16
_MIN_AGE_SECONDS = 1  # a problem that passes sooner is not worth an Event
_LONGEST_DELAY_SECONDS = 60  # on a reactor that always has a patch in flight
_RETRY_SECONDS = 2
_SKIP_SECONDS = 60
_OBSTACLE_TRIES = 4

log = structlog.get_logger()


class ObstacleNote(Value):
    """What keeps a workload's patch from landing, for its Follower."""

    workload: WorkloadId
    obstacle: Obstacle
    time: datetime
    tries: int = 0


Note = Notice | ObstacleNote


def obstacle_slot(key: str) -> Hashable:
    return key, "obstacle"


class EventWriter:
    """The queue of unwritten Events, and the task that empties it."""

    def __init__(
        self, cluster: Cluster, slots_empty: asyncio.Event, quiet_for: Callable[[], float], clock: Clock
    ) -> None:
        """`slots_empty` is set while an Event would delay no patch. `quiet_for` gives the rest of a Retry-After."""
        self._cluster, self._slots_empty, self._quiet_for, self._clock = cluster, slots_empty, quiet_for, clock
        self._pending: OrderedDict[Hashable, Sequence[Note]] = OrderedDict()
        self._later: dict[Hashable, Timer] = {}
        self._more = asyncio.Event()
        self._not_before = clock.monotonic()
        self._last_status, self._last_was_written = 0, False
        self._skipped: set[str] = set()  # namespaces

    def put(self, slot: Hashable, notices: Sequence[Note]) -> None:
        """Queue notices in place of those still unsent in that slot, so a problem that has passed is never reported."""
        self._pending.pop(slot, None)
        if timer := self._later.pop(slot, None):
            timer.cancel()
        if notices:
            if len(self._pending) >= MAX_PENDING:
                KUBERNETES_EVENTS.labels("dropped").inc(len(self._pending.popitem(last=False)[1]))
            self._pending[slot] = notices
            self._more.set()

    async def run(self) -> None:
        while True:
            if not self._pending:
                self._more.clear()
                await self._more.wait()
                continue
            age = self._age(next(iter(self._pending.values())))
            if (wait := max(_MIN_AGE_SECONDS - age, self._held_for())) > 0:
                await self._clock.sleep(wait)
            elif self._slots_empty.is_set() or age >= _LONGEST_DELAY_SECONDS:
                await self._send_oldest()
            else:
                await self._clock.wait(self._slots_empty, _LONGEST_DELAY_SECONDS - age)

    async def flush(self) -> None:
        while self._pending and not self._held_for():
            await self._send_oldest()

    def _held_for(self) -> float:
        """Return the seconds until an Event may be sent."""
        return max(self._quiet_for(), self._not_before - self._clock.monotonic())

    def _age(self, notices: Sequence[Note]) -> float:
        return abs(self._clock.now() - notices[0].time).total_seconds()

    async def _send_oldest(self) -> None:
        """Send the oldest slots, several at once since that costs fewer wake-ups.

        One goes alone unless the last was written and no patch is under way.
        """
        count = _AT_ONCE if self._last_was_written and self._slots_empty.is_set() else 1
        oldest, *others = itertools.islice(self._pending.items(), count)
        old_enough = (each for each in others if self._age(each[1]) >= _MIN_AGE_SECONDS)
        await asyncio.gather(*itertools.starmap(self._send_slot, (oldest, *old_enough)))

    async def _send_slot(self, slot: Hashable, notices: Sequence[Note]) -> None:
        for notice in notices:
            if (wait := await self._send(notice)) is not None:
                self._not_before = max(self._not_before, self._clock.monotonic() + wait)
                if slot in self._pending:
                    self._pending.move_to_end(slot)  # in case the fault is its namespace's alone
                return
        if self._pending.get(slot) is notices:
            del self._pending[slot]

    async def _note_obstacle(self, note: ObstacleNote) -> float | None:
        try:
            await self._cluster.merge(follower_path(note.workload), {"obstacle": asdict(note.obstacle)})
        except Unavailable:
            return _RETRY_SECONDS
        except ApiError as error:  # the indexer reports a cluster without Followers
            log.debug("cannot note an obstacle", workload=note.workload.key, cause=str(error))
            if error.status == 404 and note.tries < _OBSTACLE_TRIES:  # a new workload has none yet
                slot = obstacle_slot(note.workload.key)
                again = partial(self.put, slot, [replace(note, tries=note.tries + 1)])
                if note in self._pending.get(slot, ()):
                    self._later[slot] = self._clock.call_later(_RETRY_SECONDS * 2**note.tries, again)
        return None

    async def _send(self, notice: Note) -> float | None:
        """Send one note. Return the seconds to wait before sending it again, or None if it has been dealt with."""
        if isinstance(notice, ObstacleNote):
            return await self._note_obstacle(notice)
        namespace = notice.workload.namespace or "default"
        if namespace in self._skipped:
            KUBERNETES_EVENTS.labels("dropped").inc()
            return None
        self._last_was_written = False
        try:
            await self._cluster.create(EVENTS.path(namespace), notice.as_event())
        except Unavailable:
            return _RETRY_SECONDS
        except ApiError as error:
            if error.status in (429, 500) and error.is_from_webhook:
                self._skipped.add(namespace)
                self._clock.call_later(_SKIP_SECONDS, lambda: self._skipped.discard(namespace))
            elif error.status == 429:
                return error.wait or _RETRY_SECONDS
            KUBERNETES_EVENTS.labels("repeated" if error.status == 409 else "dropped").inc()
            if error.status not in (409, self._last_status):
                self._last_status = error.status
                log.warning("cannot write Events", workload=notice.workload.key, cause=str(error))
        else:
            self._last_was_written = True
            KUBERNETES_EVENTS.labels("written").inc()
        return None
