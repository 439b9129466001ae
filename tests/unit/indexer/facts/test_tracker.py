"""The fact tracker on the in-memory log: what it writes, what it mends, and what it costs."""

import asyncio
import contextlib
from types import SimpleNamespace

import pytest
import structlog
from prometheus_client import REGISTRY

from tagwake.errors import Unavailable
from tagwake.model.facts import FactKey, Facts, Proof, Signature
from tagwake.model.health import Health, HealthState
from tagwake.model.labels import fingerprint_of
from tagwake.model.source import SourceKey
from tagwake.rules.tables.tags import MAX_VERSIONS
from tagwake.runtime.service import together
from tagwake.topics import Record, Refused, Topic
from tagwake.topics.facts import fact_record
from tagwake.topics.memory import MemoryLog
from tagwake.topics.views import image_record
from tagwake.wire.facts import fact_key
from tagwake_indexer.facts.tracker import FactTracker
from tagwake_indexer.leader.cache import LeaderCache
from tagwake_indexer.topic_state import TopicState
from tests.support import D1, D2, D3, R, at, entry_of, image_event
from tools.sandbox.clock import MovableClock
from tools.sandbox.objects import workload

TAG = SourceKey.named(f"{R}:prod")
STAGING = "deployments.apps/staging/web"


class WatchedLog(MemoryLog):
    def __init__(self, clock):
        super().__init__(clock)
        self.written, self.read, self.fault = [], set(), None

    def reader(self, topic, sink, *, shared=False):
        self.read.add(topic)
        return super().reader(topic, sink)

    async def append(self, topic, records, **_):
        if topic is Topic.FACTS:
            if self.fault:
                raise self.fault([record.key for record in records])
            self.written += [record.key for record in records]
        await super().append(topic, records)


class Indexer:
    def __init__(self):
        self.clock = MovableClock(at(0))
        self.log = WatchedLog(self.clock)
        self.task = None

    async def start(self, *, listed=True):
        await self.stop()
        self.state, self.cache = TopicState(self.log), LeaderCache(listed=("deployments.apps/",) if listed else ())
        settings = SimpleNamespace(cluster="us", peers=())
        self.tracker = FactTracker(
            self.log, self.state, self.cache, settings, self.clock, lambda: True, lambda: bool(self.cache.listed)
        )
        self.task = asyncio.create_task(self._run())
        await self.state.catch_up()

    async def _run(self):
        with self.state.listening(self.tracker):
            await together(self.state.run(), self.tracker.run())

    async def stop(self):
        if self.task:
            self.task.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await self.task

    def sees(self, rules=None, namespace="shop", follow=f"{R}:prod", digest=D1, health=None):
        notes = {"tagwake.dev/rollout": rules} if rules else {}
        entry = entry_of(workload("web", namespace, f"web={follow}", {"web": f"{R}:prod@{digest}"}, annotations=notes))
        self.cache.put(entry.key, entry.with_health(health and Health(health, "")))

    async def hear(self, digest, *tags):
        await self.log.append(Topic.IMAGES, [image_record(image_event(f"{R}:{t}", digest)) for t in tags or ["prod"]])

    async def settled(self, seconds=3):
        """What the topic says after that long. Nothing here waits for anything but the clock."""
        for _ in range(seconds):
            for _ in range(30):
                await asyncio.sleep(0)
            self.clock.skip(1)
        assert not self.task.done(), self.task.result()
        return self.state.facts.facts


@pytest.fixture
async def indexer():
    made = Indexer()
    await made.start()
    yield made
    await made.stop()


async def test_without_gates_the_topic_is_neither_read_nor_written(indexer):
    indexer.sees("onFailure: rollback")
    await indexer.hear(D1)
    await indexer.settled()
    assert (Topic.FACTS in indexer.log.read, indexer.log.written) == (False, [])


async def test_only_a_move_is_written_and_nothing_runs_while_nothing_changes(indexer):
    indexer.sees("minAge: 1h")
    for digest in (D1, D1, D2, D2):
        await indexer.hear(digest)
        await indexer.hear(digest, "unfollowed")
        facts = await indexer.settled()
    assert [(move.first_seen, move.lost_at) for move in facts.moves(TAG)] == [(at(0), at(6)), (at(6), None)]
    assert indexer.log.written == [fact_key(FactKey.moves(TAG))] * 2
    assert not indexer.clock._pending


async def test_no_move_and_no_proof_is_missed_however_fast_they_come(indexer):
    indexer.sees("after: staging")
    await indexer.settled()
    for digest, health in ((D1, HealthState.HEALTHY), (D2, HealthState.HEALTHY), (D3, HealthState.ROLLING)):
        await indexer.hear(digest)
        indexer.sees(namespace="staging", digest=digest, health=health)
    facts = await indexer.settled()
    assert [move.image for move in facts.moves(TAG)] == [f"{R}@{each}" for each in (D1, D2, D3)]
    assert facts.proof(STAGING).proven == (fingerprint_of(f"{R}@{D1}"), fingerprint_of(f"{R}@{D2}"))


async def test_a_policy_has_the_moves_of_its_highest_tags_only(indexer):
    indexer.sees("minAge: 1h", follow=f"{R} semver:1.x")
    await indexer.hear(D1, *(f"1.{n}.0" for n in range(MAX_VERSIONS)))
    await indexer.settled()
    indexer.log.written.clear()
    await indexer.hear(D2, "1.99.0", "2.0.0", "latest")
    await indexer.settled()
    lowest, highest = TAG.with_tag("1.0.0"), TAG.with_tag("1.99.0")
    assert sorted(indexer.log.written) == [fact_key(FactKey.moves(each)) for each in (lowest, highest)]
    assert (indexer.tracker.keeps(lowest), indexer.tracker.keeps(highest)) == (False, True)


async def test_a_new_leader_changes_nothing_until_it_has_listed_and_then_drops_what_nobody_needs(indexer):
    indexer.sees("after: staging\nsignedBy: release")
    indexer.sees("minAge: 1h", "other", follow=f"{R}:other")
    indexer.sees(namespace="staging", health=HealthState.HEALTHY)
    await indexer.hear(D1, "prod", "other")
    await indexer.settled()
    indexer.tracker.put(TAG, D1, Signature(("release",)))
    before = dict((await indexer.settled()).known)
    assert len(before) == 4

    await indexer.start(listed=False)
    indexer.log.written.clear()
    indexer.sees("after: staging")
    assert ((await indexer.settled()).known, indexer.log.written) == (before, [])
    indexer.sees(namespace="staging", health=HealthState.HEALTHY)
    indexer.cache.listed = ("deployments.apps/",)
    assert (await indexer.settled()).known == {key: before[key] for key in (FactKey.moves(TAG), FactKey.proof(STAGING))}

    indexer.sees()
    assert (await indexer.settled()).known == {}


async def test_an_upstream_outside_what_is_listed_proves_nothing(indexer):
    indexer.cache.listed = ("deployments.apps/shop/",)
    indexer.sees(namespace="staging", health=HealthState.HEALTHY)
    indexer.sees("after: [staging, 'eu:staging']")
    facts = await indexer.settled()
    assert (facts.proof(STAGING).proven, "is not watched" in facts.proof(STAGING).problem) == ((), True)
    assert facts.proof(f"eu:{STAGING}").problem.endswith("start it with --peer eu")


async def test_what_a_deposed_leader_wrote_is_put_right(indexer):
    indexer.sees("after: staging")
    await indexer.hear(D1)
    right = dict((await indexer.settled()).known)
    wrong = Facts({FactKey.proof(each): Proof(proven=("a" * 40,)) for each in (STAGING, "deployments.apps/dev/web")})
    unreadable = [Record(fact_key(FactKey.moves(each)), b"{") for each in (TAG, TAG.with_tag("old"))]
    await indexer.log.append(Topic.FACTS, [*(fact_record(key, wrong) for key in wrong.known), *unreadable])
    assert ((await indexer.settled()).known, indexer.state.facts.view.unreadable) == (right, set())


@pytest.mark.parametrize(
    ("fault", "missing"), [(lambda keys: Refused("no ACL", keys), 1), (lambda _: Unavailable("away"), 0)]
)
async def test_a_write_that_fails_is_told_once_and_made_when_it_can_be(indexer, fault, missing):
    def lacks_the_right():
        return REGISTRY.get_sample_value("tagwake_missing_rights", {"resource": "facts topic (write)"}) or 0

    indexer.log.fault = fault
    with structlog.testing.capture_logs() as lines:
        indexer.sees("minAge: 1h")
        await indexer.hear(D1)
        assert ((await indexer.settled(60)).known, lacks_the_right()) == ({}, missing)
    assert [line["log_level"] for line in lines] == ["warning"]
    indexer.log.fault = None
    assert ((await indexer.settled(20)).moves(TAG)[0].first_seen, lacks_the_right()) == (at(0), 0)


async def test_a_checker_hears_of_the_repositories_whose_signatures_are_needed(indexer):
    heard = []
    indexer.tracker.on_signatures_needed(heard.append)
    indexer.sees("minAge: 1h", "other", follow="reg.example/other:prod")
    indexer.sees("signedBy: release")
    await indexer.settled()
    await indexer.hear(D1)
    await indexer.settled()
    assert heard == [TAG.without_tag()] * 2
