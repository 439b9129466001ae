"""The sweep with the real publisher on the in-memory log: what it costs, and what it keeps."""

import asyncio
from collections import Counter

import pytest

from tagwake.kube.lists import Scope
from tagwake.model.base import replace
from tagwake.model.kinds import kind_of, parse_resource
from tagwake.model.source import SourceKey
from tagwake.model.workload import read_workload
from tagwake.topics import Record, Topic
from tagwake.topics.memory import MemoryLog
from tagwake.topics.views import image_record
from tagwake_indexer.leader import picks
from tagwake_indexer.leader.publisher import Publisher
from tagwake_indexer.sweep import rounds
from tagwake_indexer.sweep.rounds import MAX_UNFOLLOWED
from tagwake_indexer.topic_state import TopicState
from tests.support import D1, D2, NO_SITE, R, at, deployment, image_event, react, table
from tools.sandbox.clock import MovableClock
from tools.sandbox.objects import workload

DAY = 86_400
KIND = kind_of("apps/v1", "Deployment")


class Leader:
    def __init__(self):
        self.clock, self.all_listed = MovableClock(at(0)), True
        self.log = MemoryLog(self.clock)
        self.state = TopicState(self.log)
        self.publisher = Publisher(self.log, self.state, NO_SITE, self.clock)
        self.sweep = rounds.Sweep(self.state, self.publisher, NO_SITE, self.clock, lambda: self.all_listed)

    async def follow(self, *rules):
        start = len(self.publisher.cache.triggers.entries)
        things = [read_workload(workload(f"w-{n}", "shop", rule), KIND.pod_spec) for n, rule in enumerate(rules, start)]
        await self.publisher.workloads_changed(KIND, [(True, each) for each in things])

    async def hear(self, *tags, origin="harbor", digest=D1):
        events = (replace(image_event(f"{R}:{tag}", digest), origin=origin) for tag in tags)
        await self.log.append(Topic.IMAGES, list(map(image_record, events)))

    async def settle(self):
        for _ in range(3):  # a round's own records are suspects in the next
            await self.sweep.round()

    def tags(self):
        return {release.tag for release in self.state.tags.table}


@pytest.fixture
async def leader():
    made = Leader()
    reading = asyncio.create_task(made.state.run())
    await made.state.catch_up()
    with made.state.listening(made.sweep):
        await made.publisher.listed(Scope(parse_resource("deployments")), set())
        yield made
    reading.cancel()
    await asyncio.wait([reading])


@pytest.fixture
def calls(monkeypatch):
    counts = Counter()
    for module, name in ((rounds, "repair_entry"), (rounds, "repair_tag"), (picks, "policy_of")):

        def counted(*arguments, real=getattr(module, name), name=name):  # noqa: B008
            counts[name] += 1
            return real(*arguments)

        monkeypatch.setattr(module, name, counted)
    return counts


async def test_a_round_costs_what_changed(leader, calls):
    await leader.follow(*(f"web={R}:t{n}" for n in range(1000)))
    await leader.hear(*(f"t{n}" for n in range(1000)))
    await leader.settle()
    calls.clear()
    await leader.sweep.round()
    assert calls == {}

    await leader.log.append(Topic.TRIGGERS, [Record("deployments.apps/shop/w-7", b"junk")])
    await leader.hear("t7", digest=D2)
    await leader.sweep.round()
    assert (calls, len(leader.state.entries.cache.entries)) == ({"repair_entry": 1, "repair_tag": 1}, 1000)


async def test_old_tags_of_a_repository_with_many_policies_cost_their_sum_and_let_other_work_run(leader, calls):
    await leader.follow(*[f"web={R} semver:1.x"] * 1000)
    await leader.hear("1.0.0", "1.1.0", *(f"build-{n}" for n in range(2000)))
    await leader.settle()
    for days, left in ((2, 2002), (30, 1)):
        leader.clock.skip(days * DAY)
        calls.clear()
        running, most, before = asyncio.create_task(leader.sweep.round()), 0, 0
        while not running.done():
            await asyncio.sleep(0)
            most, before = max(most, calls.total() - before), calls.total()
        assert (calls["policy_of"], calls["repair_tag"], len(leader.tags())) == (1000, 2002, left)
        assert most <= 1000
        await leader.settle()
    assert leader.tags() == {"1.1.0"}


async def test_unfollowed_tags_are_bounded_and_a_flood_of_hooks_drops_nothing_that_matters(leader):
    await leader.follow(f"web={R}:prod", f"web={R} semver:1.x")
    await leader.hear("prod", "1.0.0", "1.1.0", "followed-later", "pushed-again")
    await leader.hear("announced", origin="api")
    await leader.settle()
    await leader.follow(f"web={R}:followed-later")
    flood = [f"build-{n}" for n in range(MAX_UNFOLLOWED + 1000)]
    await leader.hear(*flood)
    await leader.sweep.round()
    await leader.hear("pushed-again", "build-1000")
    await leader.settle()
    assert leader.tags() == {
        "prod",
        "1.1.0",
        "followed-later",
        "announced",
        "pushed-again",
        "build-1000",
        *flood[1002:],
    }
    assert (len(leader.sweep._look_again), leader.sweep._dropping) == (len(leader.tags()), {})


async def test_nothing_is_dropped_or_expires_before_every_workload_is_known(leader):
    leader.all_listed = False
    await leader.hear(*range(MAX_UNFOLLOWED + 1))
    leader.clock.skip(31 * DAY)
    await leader.settle()
    assert len(leader.tags()) == MAX_UNFOLLOWED + 1
    await leader.follow(f"web={R}:0")
    leader.all_listed = True
    await leader.settle()
    assert leader.tags() == {"0"}


async def test_an_event_that_a_standby_takes_just_before_a_tombstone_is_not_lost(leader, monkeypatch):
    await leader.hear("old", origin="api")
    await leader.settle()
    leader.clock.skip(31 * DAY)
    append = leader.log.append

    async def overtaken(topic, records, **_):
        monkeypatch.undo()
        await leader.hear("old", origin="api", digest=D2)
        await append(topic, records)

    monkeypatch.setattr(leader.log, "append", overtaken)
    await leader.settle()
    assert leader.state.tags.table.latest(SourceKey.named(f"{R}:old")).digest == D2


async def test_an_entry_outside_what_is_listed_is_judged_once_its_kind_is(leader):
    key = "cronjobs.batch/shop/gone"
    await leader.log.append(Topic.TRIGGERS, [Record(key, b"junk")])
    await leader.settle()
    assert key in leader.state.entries.unreadable
    await leader.publisher.listed(Scope(parse_resource("cronjobs")), set())
    await leader.sweep.round()
    assert leader.state.entries.unreadable == {}


NEWEST = f"web={R} newest:^sha-"


async def test_the_order_of_announced_commits_is_noted_mended_and_at_last_dropped(leader):
    await leader.follow(NEWEST)
    for tag in ("sha-b", "sha-a", "other", "sha-b"):
        leader.clock.skip(1)
        await leader.hear(tag, origin="api")
    await leader.settle()
    ((key, arrivals),) = leader.state.tags.table.arrivals.items()
    assert arrivals.recent == {"sha-b": at(1), "sha-a": at(2)}

    for spoilt in (None, b"{}"):
        await leader.log.append(Topic.IMAGES, [Record(str(key), spoilt)])
        await leader.settle()
        assert (leader.state.tags.table.arrivals, leader.state.tags.buried) == ({key: arrivals}, set())

    leader.publisher.cache.put("deployments.apps/shop/w-0", None)
    await leader.settle()
    assert leader.state.tags.table.arrivals == {}


async def test_a_deleted_topic_gets_that_order_back_before_any_tag(leader):
    await leader.follow(NEWEST)
    await leader.hear("sha-a")
    await leader.settle()
    leader.log._topics[Topic.IMAGES].last.clear()
    leader.state.tags.reset()
    await leader.settle()
    assert [key.partition("/")[0] for key in leader.log._topics[Topic.IMAGES].last] == ["Arrivals", "DockerImage"]


async def test_what_a_wider_leader_writes_late_is_deleted_and_what_is_watched_but_unlisted_stays(leader):
    leader.all_listed = False
    await leader.publisher.narrow_to([Scope(parse_resource(each), "shop") for each in ("statefulsets", "daemonsets")])
    kind, wider = kind_of("apps/v1", "StatefulSet"), Publisher(leader.log, leader.state, NO_SITE, leader.clock)
    things = [workload("db", namespace, f"web={R}:prod", kind=kind.name) for namespace in ("shop", "shop-2")]
    await wider.workloads_changed(kind, [(True, read_workload(each, kind.pod_spec)) for each in things])
    await leader.log.append(Topic.TRIGGERS, [Record("statefulsets.apps/other/db", b"junk")])
    await leader.state.catch_up()
    await leader.settle()
    entries = leader.state.entries
    assert (list(entries.cache.entries), entries.unreadable) == (["statefulsets.apps/shop/db"], {})


async def comes_back(leader, meanwhile):
    """Returns what is remembered of a workload that had a release, was deleted, and is created again."""
    manifest = deployment(f"web={R}:prod")
    released = read_workload(react(manifest, table((f"{R}:prod", D1))), KIND.pod_spec)
    leader.publisher.namespace_uid = lambda _: "first"
    for exists in (True, False):
        await leader.publisher.workloads_changed(KIND, [(exists, released)])
    meanwhile()
    await leader.settle()
    assert leader.state.entries.deleted == leader.publisher.cache.deleted
    await leader.publisher.workloads_changed(KIND, [(True, read_workload(manifest, KIND.pod_spec))])
    (entry,) = leader.publisher.cache.triggers.entries.values()
    return entry.observed.remembered


@pytest.mark.parametrize(("days", "is_remembered"), [(29, True), (31, False)])
async def test_a_deleted_workload_is_remembered_for_thirty_days(leader, days, is_remembered):
    assert bool(await comes_back(leader, lambda: leader.clock.skip(days * DAY))) is is_remembered


async def test_it_is_forgotten_with_its_namespace(leader):
    assert await comes_back(leader, lambda: setattr(leader.publisher, "namespace_uid", lambda _: "second")) is None
