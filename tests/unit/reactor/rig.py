"""The real reconciler around one object, with a set clock, and calls that a test lets through one by one."""

import json
import types

from tagwake.delivery.patch import apply_patch
from tagwake.kube.client import ApiError
from tagwake.topics import Stored
from tagwake.topics.views import EntryView, TagView
from tagwake_reactor.reconcile import Reconciler
from tagwake_reactor.scheduling.turns import Turns

KEY = "deployments.apps/shop/web"


@types.coroutine
def _on_the_wire():
    yield


class OneObject:
    """All that the reconciler asks of an API server. Each call pauses before it arrives, and before it is answered."""

    def __init__(self, live):
        self.live, self.calls = live, []
        self.refuse = lambda method, operations: None
        self.store = lambda patched: setattr(self, "live", patched)

    async def patch(self, path, operations, manager, dry_run):
        await self._arrive("PATCH", operations)
        if patched := apply_patch(self.live, operations):
            self.store(patched)
        await _on_the_wire()
        if not patched:
            raise ApiError(422, "a test failed")

    async def call(self, method, path):
        await self._arrive(method, None)
        body = json.dumps(self.live).encode()
        await _on_the_wire()
        return body

    async def _arrive(self, method, operations):
        await _on_the_wire()
        self.calls.append(method)
        if error := self.refuse(method, operations):
            raise error
        if self.live is None:
            raise ApiError(404, "not found")


class Rig:
    def __init__(self, api, clock, per_minute=0):
        self.clock, self.queued, self.woken, self.under_way = clock, False, [], None
        self.entries, self.tags = EntryView(self._entry_changed), TagView(self._tag_changed)
        self.turns = Turns(clock, 16, per_minute, self.woken.append)
        self.reconciler = Reconciler(api, self.entries, self.tags, self._caught_up, self.turns, clock)

    def stored(self, record, offset=0):
        return Stored(record.key, record.value, int(self.clock.now().timestamp() * 1000), 0, offset)

    @property
    def key(self):
        kind = self.reconciler.cluster.live["kind"] if self.reconciler.cluster.live else "Deployment"
        return KEY.replace("deployment", kind.lower())

    def advance(self):
        """Runs to the next pause. Returns the result, once there is one."""
        if self.under_way is None:
            self.queued, self.under_way = False, self.reconciler.reconcile(self.key)
        running, self.under_way = self.under_way, None
        try:
            running.send(None)
        except StopIteration as end:
            return end.value
        self.under_way = running
        return None

    def reconcile(self):
        while (result := self.advance()) is None:
            pass
        return result

    def _entry_changed(self, key):
        if self.reconciler.note_record(key):
            self._queue()

    def _tag_changed(self, change):
        if self.key not in self.entries.cache.entries or self.reconciler.is_concerned(self.key, change):
            self._queue()

    def _queue(self):
        self.queued = True

    async def _caught_up(self):
        pass
