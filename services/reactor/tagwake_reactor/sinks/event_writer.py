"""Kubernetes Events. They are written one at a time when no patch is waiting, so they never delay one."""

import asyncio
import contextlib
import hashlib
import socket
import time
from collections import OrderedDict
from collections.abc import Hashable
from dataclasses import dataclass, field
from datetime import UTC, datetime

import structlog

from tagwake.errors import Unavailable
from tagwake.kube.client import ApiError, Cluster
from tagwake.model.entry import Entry
from tagwake.model.kinds import Kind
from tagwake.model.names import EVENT_CONTROLLER
from tagwake.model.workload import Json
from tagwake.runtime.metrics import KUBERNETES_EVENTS

MAX_PENDING = 20_000
_LONGEST_DELAY_SECONDS = 60  # on a reactor that is never idle
_EVENTS = Kind("events.events.k8s.io", "events.k8s.io/v1", "Event")

log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class Notice:
    entry: Entry
    reason: str
    note: str
    warning: bool = True
    occasion: str = ""  # tells apart two happenings with the same words
    time: float = field(default_factory=time.time)

    def as_event(self) -> Json:
        entry = self.entry
        # The name comes from the content, so the API server refuses a repeat, whichever reactor sends it.
        digest = hashlib.sha256(f"{entry.uid} {self.reason} {self.note} {self.occasion}".encode()).hexdigest()
        return {
            "metadata": {"name": f"{entry.name[:200].rstrip('.-')}.{digest[:16]}"},
            "regarding": {
                "apiVersion": entry.kind.api_version,
                "kind": entry.kind.name,
                "namespace": entry.namespace,
                "name": entry.name,
                "uid": entry.uid,
            },
            "type": "Warning" if self.warning else "Normal",
            "reason": self.reason,
            "note": self.note.encode()[:1024].decode(errors="ignore"),
            "action": "FollowTag",
            "eventTime": datetime.fromtimestamp(self.time, UTC).isoformat(timespec="microseconds"),
            "reportingController": EVENT_CONTROLLER,
            "reportingInstance": socket.gethostname()[:128],
        }


class EventWriter:
    def __init__(self, cluster: Cluster, idle: asyncio.Event) -> None:
        self._cluster, self._idle = cluster, idle
        self._pending: OrderedDict[Hashable, list[Notice]] = OrderedDict()
        self._more = asyncio.Event()
        self._last_status = 0

    def put(self, slot: Hashable, notices: list[Notice]) -> None:
        """Replaces what is still unsent in that slot, so a problem that has passed is never reported."""
        self._pending.pop(slot, None)
        if notices:
            if len(self._pending) >= MAX_PENDING:
                KUBERNETES_EVENTS.labels("dropped").inc(len(self._pending.popitem(last=False)[1]))
            self._pending[slot] = notices
            self._more.set()

    async def run(self) -> None:
        while True:
            await self._more.wait()
            await asyncio.sleep(1)  # the first answer for a new trigger is usually on its way
            while self._pending and (age := time.time() - next(iter(self._pending.values()))[0].time) >= 1:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_LONGEST_DELAY_SECONDS - age):
                        await self._idle.wait()
                if not await self._send_next():
                    await asyncio.sleep(2)
            if not self._pending:
                self._more.clear()

    async def flush(self) -> None:
        while self._pending and await self._send_next():
            pass

    async def _send_next(self) -> bool:
        """False if the API server cannot take Events now. The notices then keep their place."""
        slot, notices = next(iter(self._pending.items()), (None, []))
        for notice in notices:
            try:
                await self._cluster.call(
                    "POST", _EVENTS.path(notice.entry.namespace or "default"), body=notice.as_event()
                )
            except Unavailable:
                return False
            except ApiError as error:
                if error.status == 429:
                    return False
                KUBERNETES_EVENTS.labels("repeated" if error.status == 409 else "dropped").inc()
                if error.status not in (409, self._last_status):
                    self._last_status = error.status
                    log.warning("cannot write Events", workload=notice.entry.key, cause=str(error))
            else:
                KUBERNETES_EVENTS.labels("written").inc()
        if self._pending.get(slot) is notices:
            del self._pending[slot]
        return True
