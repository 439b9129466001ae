"""Outcomes go before their entries, and a journal in trouble holds nothing up."""

import asyncio
import contextlib

import pytest
import structlog
from prometheus_client import REGISTRY

from tagwake.errors import TagwakeError, Unavailable
from tagwake.model.kinds import kind_of
from tagwake.model.names import ROLLOUT
from tagwake.model.workload import read_workload
from tagwake.runtime.service import together
from tagwake.topics import Refused, Topic
from tagwake.topics.memory import MemoryLog
from tagwake.topics.memory_journal import MemoryJournal
from tagwake.topics.views import image_record
from tagwake.wire.outcomes import decode_outcome
from tagwake_indexer.leader.holds import DEBOUNCE_SECONDS, HoldFinder
from tagwake_indexer.leader.outcome_writer import AFTER_REFUSAL_SECONDS, MAX_WAITING, PATIENCE_SECONDS, OutcomeWriter
from tagwake_indexer.leader.publisher import Publisher
from tagwake_indexer.topic_state import TopicState
from tests.support import D1, D2, D3, NO_SITE, R, at, deployment, image_event
from tests.unit.rules.story import prod
from tools.sandbox.clock import MovableClock

DEPLOYMENTS = kind_of("apps/v1", "Deployment")


async def turns():
    for _ in range(50):
        await asyncio.sleep(0)


async def hangs(records):
    await asyncio.Future()


async def is_away(records):
    raise Unavailable("the broker is away")


async def refuses_records(records):
    raise Refused("no ACL allows Write", [each.key for each in records])


async def refuses_the_topic(records):
    raise TagwakeError("cannot create the topic")


class FaultyJournal(MemoryJournal):
    fault = None

    async def append(self, records):
        if self.fault:
            await self.fault(records)
        await super().append(records)


class FaultyLog(MemoryLog):
    fault = None

    async def append(self, topic, records, **_):
        if self.fault:
            await self.fault(records)
        self.outcomes_then = len(self.outcomes.kept)
        await super().append(topic, records)


class Indexer:
    def __init__(self):
        self.clock, self.task = MovableClock(at(0)), None
        self.log = FaultyLog(self.clock)
        self.journal = self.log.outcomes = FaultyJournal(self.clock)

    async def start(self):
        await self.stop()
        self.state, self.outcome_writer = (
            TopicState(self.log),
            OutcomeWriter(self.journal, "eu", self.clock, lambda: True),
        )
        self.publisher = Publisher(self.log, self.state, NO_SITE, self.clock, outcome_writer=self.outcome_writer)
        self.publisher.cache.listed = ("deployments.apps/",)
        holds = HoldFinder(self.state, self.publisher, self.clock, lambda: True)
        self.task = asyncio.create_task(together(self.state.run(), self.outcome_writer.run(), holds.run()))
        await self.state.catch_up()
        await self.publisher.start()

    async def stop(self):
        if self.task:
            self.task.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await self.task

    def sees(self, content, rules=None):
        document = deployment("*", prod(content), annotations={ROLLOUT: rules} if rules else {})
        change = True, read_workload(document, DEPLOYMENTS.pod_spec)
        return asyncio.create_task(self.publisher.workloads_changed(DEPLOYMENTS, [change]))

    async def waits(self, seconds):
        await turns()
        self.clock.skip(seconds)
        await turns()

    @property
    def told(self):
        return [decode_outcome(each.value) for each in self.journal.kept]

    @property
    def image(self):
        (entry,) = self.state.entries.cache.entries.values()
        return entry.image(entry.triggers[0].container)


@pytest.fixture
async def indexer():
    made = Indexer()
    await made.start()
    await made.sees(D1)
    yield made
    await made.stop()


def lacks_the_right():
    return REGISTRY.get_sample_value("tagwake_missing_rights", {"resource": "outcomes topic"})


def lost():
    return REGISTRY.get_sample_value("tagwake_outcomes_total", {"fate": "lost"})


async def test_a_leader_that_dies_between_the_outcome_and_the_entry_leaves_a_duplicate_and_no_gap(indexer):
    indexer.log.fault = hangs
    publishing = indexer.sees(D2)
    await turns()
    publishing.cancel()
    indexer.log.fault = None
    await indexer.waits(60)
    for _ in range(2):
        await indexer.start()
        await indexer.sees(D2)
    first, again = indexer.told
    assert (first.id, first.cluster, first.after) == (again.id, "eu", {"web": prod(D2)})


async def test_a_journal_that_hangs_delays_one_entry_and_no_other(indexer):
    indexer.journal.fault = hangs
    publishing = indexer.sees(D2)
    await turns()
    assert indexer.image == prod(D1)
    await indexer.waits(PATIENCE_SECONDS)
    await publishing
    await indexer.sees(D3)
    assert indexer.image == prod(D3)


async def test_outcomes_wait_in_order_for_a_journal_that_is_away(indexer):
    indexer.journal.fault = is_away
    await indexer.sees(D2)
    await indexer.sees(D3)
    assert (indexer.image, indexer.told) == (prod(D3), [])
    indexer.journal.fault = None
    await indexer.waits(3)
    assert [each.image for each in indexer.told] == [prod(D2), prod(D3)]


async def test_after_an_outage_of_the_whole_broker_the_outcome_still_goes_first(indexer):
    indexer.journal.fault = indexer.log.fault = is_away
    publishing = indexer.sees(D2)
    for _ in range(8):
        await indexer.waits(3)
    indexer.journal.fault = indexer.log.fault = None
    while not publishing.done():
        await indexer.waits(0.05)
    assert indexer.log.outcomes_then == 1


async def test_only_the_newest_wait(indexer):
    await indexer.sees(D2)
    indexer.journal.fault, before = is_away, lost()
    await indexer.outcome_writer.record(indexer.told * (MAX_WAITING + 5))
    assert lost() - before == 5


async def test_those_that_still_wait_when_the_term_ends_are_counted_as_lost(indexer):
    indexer.journal.fault, before = is_away, lost()
    await indexer.sees(D2)
    assert lost() == before
    await indexer.start()
    assert lost() == before + 1


@pytest.mark.parametrize("fault", [refuses_records, refuses_the_topic])
async def test_a_refusal_is_told_once_and_ends_by_itself(indexer, fault):
    indexer.journal.fault, before = fault, lost()
    with structlog.testing.capture_logs() as logs:
        for content in (D2, D3):
            await indexer.sees(content)
            await indexer.waits(AFTER_REFUSAL_SECONDS)
    assert [each["event"] for each in logs] == ["may not write the outcomes topic"]
    assert (indexer.image, lacks_the_right(), lost() - before) == (prod(D3), 1, 2)
    indexer.journal.fault = None
    await indexer.sees(D1)
    await indexer.waits(AFTER_REFUSAL_SECONDS)
    assert (len(indexer.told), lacks_the_right()) == (1, 0)


async def test_a_push_and_then_a_timer_tell_of_holds_which_the_next_leader_does_not_repeat(indexer):
    rules = "windows: 09:00-17:00\napproval: required"
    await indexer.sees(D1, rules)
    await indexer.waits(DEBOUNCE_SECONDS)
    await indexer.log.append(Topic.IMAGES, [image_record(image_event(f"{R}:prod", D2))])
    await indexer.waits(DEBOUNCE_SECONDS)
    assert [each.gate for each in indexer.told] == ["window"]
    await indexer.waits(9 * 3600)
    await indexer.waits(DEBOUNCE_SECONDS)
    assert [each.gate for each in indexer.told] == ["window", "approval"]
    await indexer.start()
    await indexer.sees(D1, rules)
    for _ in range(3):
        await indexer.waits(DEBOUNCE_SECONDS)
    assert len(indexer.told) == 2
