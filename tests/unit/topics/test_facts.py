"""What the facts topic's readers make of a record that they cannot trust, and of a topic that is half read."""

import asyncio
import json

import pytest

from tagwake.model.facts import FactKey, Proof
from tagwake.topics import Stored
from tagwake.topics.facts import FactFeed, FactView
from tagwake.wire.facts import encode_fact, fact_key

KEY, PROOF = FactKey.proof("deployments.apps/staging/web"), Proof(proven=("a" * 40,))
GOOD = json.loads(encode_fact(KEY, PROOF))


def stored(value, key=None):
    return [Stored(key or fact_key(KEY), json.dumps(value).encode(), 0, 0, 0)]


@pytest.mark.parametrize(
    "value",
    [
        "text",
        GOOD | {"version": 2},
        GOOD | {"proven": "a"},
        GOOD | {"name": "deployments.apps/dev/web"},
        GOOD | {"kind": "Signature"},
    ],
)
def test_an_unreadable_record_withdraws_the_fact_before_it(value):
    changed = []
    view = FactView(changed.append)
    view.apply(stored(GOOD))
    assert view.facts.known == {KEY: PROOF}
    view.apply(stored(value))
    assert (view.facts.known, view.unreadable, changed) == ({}, {KEY}, [KEY, KEY])


def test_a_later_release_may_add_fields_and_kinds():
    view = FactView()
    view.apply(stored(GOOD | {"more": 1}) + stored(GOOD | {"kind": "Scan"}, "Scan/web"))
    assert (view.facts.known, view.unreadable) == ({KEY: PROOF}, set())


class SlowLog:
    """It is its own reader, which catches up when the test says so."""

    def __init__(self):
        self.sink, self.caught_up, self.refusal = None, asyncio.Event(), None

    def reader(self, topic, sink):
        self.sink = sink
        return self

    async def run(self):
        await asyncio.Future()


async def test_a_topic_that_is_half_read_gives_no_fact():
    log, changed, settled = SlowLog(), [], asyncio.Queue()
    feed = FactFeed(log, changed.append, lambda: settled.put_nowait(feed.facts))
    running = asyncio.create_task(feed.run())
    feed.want()
    for _ in range(2):  # a reader that begins again settles again
        log.sink.apply(stored(GOOD))
        assert (feed.facts.known, changed) == ({}, [])
        log.caught_up.set()
        assert (await settled.get()).known == {KEY: PROOF}
        log.caught_up.clear()
        log.sink.reset()
    log.refusal = "no ACL allows it"
    log.sink.reset()
    log.sink.reset()
    assert (settled.get_nowait().absence, settled.empty()) == ("no ACL allows it", True)
    running.cancel()
    await asyncio.wait([running])
