import asyncio

import pytest

from tagwake.errors import Unavailable
from tagwake.kube.events import Notice
from tagwake.rules.events import EventReason
from tagwake_reactor.sinks.event_writer import EventWriter
from tests.support import at, deployment, entry_of
from tools.sandbox.clock import MovableClock


class Server:
    """Notes how many Events were under way as each arrived."""

    def __init__(self, is_away):
        self.is_away, self.under_way, self.seen = is_away, 0, []

    async def create(self, path, event):
        self.under_way += 1
        self.seen.append(self.under_way)
        await asyncio.sleep(0)
        self.under_way -= 1
        if self.is_away:
            raise Unavailable("it is away")


@pytest.mark.parametrize(
    ("is_calm", "is_away", "sent", "most"), [(True, False, 40, 16), (False, False, 40, 1), (True, True, 1, 1)]
)
async def test_several_go_at_once_only_after_a_success_and_while_no_patch_is_under_way(is_calm, is_away, sent, most):
    server, slots_empty, workload = Server(is_away), asyncio.Event(), entry_of(deployment("*")).workload
    if is_calm:
        slots_empty.set()
    writer = EventWriter(server, slots_empty, lambda: 0, MovableClock(at(100)))
    for number in range(40):
        writer.put(number, [Notice(workload, EventReason.IMAGE_UPDATED, str(number), at(0))])
    await writer.flush()
    assert (len(server.seen), server.seen[0], max(server.seen)) == (sent, 1, most)
