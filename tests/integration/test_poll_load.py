"""The poller and the hints, on a stopped clock, against a registry that plays load and faults."""

import asyncio
import contextlib
from itertools import pairwise

import pytest
from aiohttp import web
from prometheus_client import REGISTRY as METRICS
from structlog.testing import capture_logs

from tagwake.model.base import replace
from tagwake.model.entry import Delta
from tagwake.model.source import SourceKey
from tagwake.registry.client import Registries
from tagwake.registry.scheduler import CONCURRENCY, HANGS_AFTER_SECONDS
from tagwake.registry.settings import RegistrySettings
from tagwake.rules.deciding.step import Update
from tagwake.rules.policies.regex import Regex
from tagwake.topics import Topic
from tagwake.topics.memory import MemoryLog
from tagwake.topics.views import entry_record
from tagwake_indexer.http.hints import ASK_SECONDS, HookVerifier
from tagwake_indexer.http.vendors import Push
from tagwake_indexer.leader.publisher import Publisher
from tagwake_indexer.polling import sources
from tagwake_indexer.polling.poll import MAX_ASKED_AGAIN
from tagwake_indexer.polling.poller import ENTRIES_AT_ONCE, Poller
from tagwake_indexer.topic_state import TopicState
from tests.support import D1, D2, D3, POLLED, at, deployment, entry_of, stepped
from tools.sandbox.clock import MovableClock
from tools.sandbox.process import until
from tools.sandbox.proxy import Proxy

pytestmark = pytest.mark.chaos

INTERVAL = 60


class Rig:
    async def start(self, sandbox, registry):
        self.clock, self.broker_clock = MovableClock(at(100)), MovableClock(at(100))
        self.front = await Proxy.start(sandbox, registry.url)
        self.front.intercept, self.host = self._answer, self.front.host
        self.digests, self.tags, self.status = {}, [], None
        self.holds, self.release = lambda name: False, asyncio.Event()
        settings = RegistrySettings(allowed=(self.host,), insecure=(self.host,))
        self.registries = await sandbox.enter_async_context(contextlib.aclosing(Registries(settings, None, self.clock)))
        self.log = MemoryLog(self.broker_clock)
        self.state, self._sandbox = TopicState(self.log), sandbox
        self.spawn(self.state.run())
        await self.state.catch_up()
        self.table, self.hints = self.state.tags.table, HookVerifier(self.registries, self.state, POLLED, self.clock)
        return self

    async def _answer(self, request):
        if request.path.endswith("/tags/list"):
            return web.json_response({"tags": [] if "last" in request.query else self.tags})
        name = request.path.removeprefix("/v2/").replace("/manifests/", ":")
        digest, status = self.digests.get(name, D1), self.status
        if self.holds(name):
            await self.release.wait()
        return web.Response(status=status or 200, headers={"Docker-Content-Digest": digest})

    def spawn(self, work):
        task = asyncio.create_task(work)
        self._sandbox.push_async_callback(self.stop, task)
        return task

    async def stop(self, task):
        task.cancel()
        await asyncio.wait([task])
        assert task.cancelled() or not task.exception()

    def lead(self, has_listed=lambda: True):
        publisher = Publisher(self.log, self.state, POLLED, self.clock)
        self.poller = Poller(self.registries, self.state, publisher, INTERVAL, self.clock, has_listed)
        return self.spawn(self.poller.run())

    async def follow(self, *rules, now=None):
        now, entries = 100 + self.clock.monotonic() if now is None else now, []
        for number, rule in enumerate(rules, len(self.state.entries.cache.entries)):
            entry = entry_of(deployment(f"web={self.host}/{rule}"), config=POLLED, now=now)
            entries.append(replace(entry, workload=replace(entry.workload, name=f"web-{number}")))
        await self.log.append(Topic.TRIGGERS, [entry_record(each.key, Delta.ADDED, each) for each in entries])
        return entries

    async def hook(self, name, digest=None, time=None):
        source = self.source(name)
        records = await self.hints.records(Push(source.repository, source.tag, digest, time), "harbor")
        await self.log.append(Topic.IMAGES, records)

    def skip(self, seconds):
        self.broker_clock.skip(seconds)
        self.clock.skip(seconds)

    async def idle(self):
        await until(lambda: not self.poller._backlog._due, "the polls to end", every=0.002)

    async def later(self, seconds):
        """In two steps, since each task first sleeps out the gap between questions."""
        for step in (0.5, seconds):
            self.skip(step)
            for _ in range(10):
                await asyncio.sleep(0)
        await self.idle()

    async def has(self, name, digest):
        await until(lambda: self.digest(name) == digest, f"{name} to be published", every=0.002)

    def source(self, name):
        return SourceKey.named(f"{self.host}/{name}")

    def digest(self, name):
        return (release := self.table.latest(self.source(name))) and release.digest

    def problem(self, name):
        return self.table.problem(self.source(name))

    def heads(self, part=""):
        return self.front.count("HEAD", part)


@pytest.fixture
async def rig(sandbox, registry):
    return await Rig().start(sandbox, registry)


def warnings(logs, text):
    return [each for each in logs if each["log_level"] == "warning" and text in each["event"]]


async def test_hooks_and_new_triggers_pass_5000_polls_and_the_backlog_is_reported(rig):
    await rig.follow(*(f"app:t{n}" for n in range(5000)), "lib semver:*", now=0)
    rig.tags, rig.holds = ["1.0.0"], lambda name: name.startswith("app:") and name not in ("app:t4998", "app:t4999")
    term = rig.lead()
    await until(lambda: len(rig.poller._backlog._due) == 5001 and rig.heads() == CONCURRENCY, "the first round")

    await rig.hook("app:t4999")
    assert rig.digest("app:t4999") == D1
    await rig.follow("new:prod", "app:t4998", "lib:edge")  # new; queued already; behind its repository's list
    for name in ("new:prod", "app:t4998", "lib:edge"):
        await rig.has(name, D1)
    assert rig.heads() == CONCURRENCY + 5

    with capture_logs() as logs:
        rig.skip(INTERVAL + 7)
        await until(lambda: METRICS.get_sample_value("tagwake_poll_delay_seconds") == 7, "the delay")
    assert len(warnings(logs, "longer than --poll-interval")) == 1
    await rig.stop(term)
    assert METRICS.get_sample_value("tagwake_poll_delay_seconds") == 0


async def test_what_the_first_list_found_is_routine_even_if_it_comes_back_late(rig):
    rig.holds = lambda name: name != "new:prod"
    rig.lead()
    await until(lambda: rig.poller._listed_at, "the list to end")
    await rig.follow(*(f"app:t{n}" for n in range(50)), now=99)
    await rig.follow("new:prod")
    await rig.has("new:prod", D1)
    assert rig.heads() <= CONCURRENCY + 1


@pytest.mark.parametrize("status", [429, 502, 503, 504, None])
async def test_an_undated_hook_never_outranks_a_busy_registry_and_is_checked_next(rig, status):
    rig.digests["app:prod"] = D2
    await rig.follow("app:prod")
    rig.lead()
    await rig.has("app:prod", D2)

    rig.status, rig.holds = status, lambda _: status is None
    hook = rig.spawn(rig.hook("app:prod", D1))
    await until(lambda: rig.heads() == 2, "the hook's question")
    await until(lambda: rig.skip(ASK_SECONDS / 3) or hook.done(), "the hook's answer")
    assert (rig.digest("app:prod"), bool(rig.problem("app:prod").hinted)) == (D2, True)

    rig.status, rig.digests["app:prod"], rig.holds = None, D3, lambda _: False
    await until(lambda: rig.skip(0.5) or rig.digest("app:prod") == D3, "the check")
    assert rig.problem("app:prod") is None
    assert rig.clock.monotonic() < INTERVAL * 0.9  # so it was no routine poll


async def test_a_dated_hook_is_not_believed_and_a_later_leader_checks_what_only_a_policy_wants(rig):
    await rig.follow("app semver:*")
    rig.status = 503
    await rig.hook("app:2.0.0", D2, at(90))
    await rig.hook("app:1.9.0")
    await rig.hook("app:nightly")
    assert (rig.digest("app:2.0.0"), rig.heads("nightly"), len(rig.table.problems())) == (None, 0, 2)

    rig.status = None
    rig.lead()
    await rig.has("app:2.0.0", D1)
    await rig.has("app:1.9.0", D1)
    await rig.later(1)
    assert (rig.table.problems(), list(rig.poller._polled)) == ([], [rig.source("app")])


async def test_an_answer_that_was_asked_for_before_a_hook_does_not_clear_it(rig):
    await rig.follow("app:prod")
    rig.holds = lambda _: rig.status is None
    rig.lead()
    await until(rig.heads, "the poll")
    rig.status, rig.digests["app:prod"] = 503, D2
    await rig.hook("app:prod")
    rig.status = None
    rig.release.set()
    await rig.has("app:prod", D1)
    assert rig.problem("app:prod").hinted
    await rig.later(0)
    assert (rig.digest("app:prod"), rig.problem("app:prod"), rig.heads()) == (D2, None, 3)


async def test_a_hint_leaves_a_missing_tag_missing_and_is_not_tried_in_a_tight_loop(rig):
    await rig.follow("app:prod")
    rig.status = 404
    rig.lead()
    await until(lambda: rig.problem("app:prod"), "the 404")
    rig.status = 503
    await rig.hook("app:prod")
    before = rig.heads()
    for _ in range(30):
        await rig.later(0.5)
    assert rig.problem("app:prod").missing
    assert 3 <= rig.heads() - before <= 7


async def test_a_hook_that_nothing_follows_asks_nobody_and_says_nothing(rig):
    with capture_logs() as logs:
        await rig.hook("app:prod", D1)
        await rig.hook("app:other")
    assert (rig.digest("app:prod"), rig.table.problems(), rig.front.requests, logs) == (None, [], [], [])


async def test_twenty_hanging_tags_do_not_hold_up_a_healthy_repository(rig):
    await rig.follow(*(f"stuck:t{n}" for n in range(20)), "well:prod", now=0)
    rig.holds = lambda name: name.startswith("stuck")
    rig.lead()
    await until(lambda: rig.heads() == CONCURRENCY, "the first requests")
    rig.skip(HANGS_AFTER_SECONDS)
    await rig.has("well:prod", D1)
    assert rig.heads("stuck") <= 2 * CONCURRENCY  # the first four, and what the slow lane had room for


async def test_a_clock_that_is_ahead_costs_no_requests_and_no_wait_and_is_reported(rig):
    rig.clock.skip(30)
    term = rig.lead()
    with capture_logs() as logs:
        entries = await rig.follow(*(f"app:t{n}" for n in range(20)))
        for n in range(20):
            await rig.has(f"app:t{n}", D1)
        assert all(isinstance(stepped(entry, rig.table, 130), Update) for entry in entries)
        for _ in range(20):
            await rig.later(0.5)
    assert (rig.heads(), len(warnings(logs, "clock"))) == (20, 1)
    assert METRICS.get_sample_value("tagwake_clock_skew_seconds") == 30

    rig.digests["app:t0"] = D2
    await rig.hook("app:t0")
    await rig.later(0)
    assert stepped(entries[0], rig.table, 150).changes[0].release.digest == D2
    await rig.later(1.1 * INTERVAL)  # the longest with jitter
    assert all(release.heard >= at(130) for release in rig.table)
    await rig.stop(term)
    assert METRICS.get_sample_value("tagwake_clock_skew_seconds") == 0


async def test_a_slow_answer_does_not_undo_a_later_hook_when_the_clock_is_ahead(rig):
    rig.clock.skip(30)
    await rig.follow("app:prod", now=0)
    rig.holds = lambda _: not rig.digests
    rig.lead()
    await until(rig.heads, "the poll")
    rig.skip(0.5)
    rig.digests["app:prod"] = D2
    await rig.hook("app:prod")
    rig.release.set()
    await rig.idle()
    assert rig.digest("app:prod") == D2


@pytest.mark.parametrize("rule", ["app:1.0.0", "app semver:*"])
async def test_a_cache_that_flaps_is_damped_and_reported(rig, rule):
    rig.tags, seen = ["1.0.0"], []
    (entry,) = await rig.follow(rule)
    rig.lead()
    await rig.has("app:1.0.0", D1)
    with capture_logs() as logs:
        for digest in (D2, D1) * 10:
            rig.digests["app:1.0.0"] = digest
            await rig.later(INTERVAL * 1.1)
            seen.append(rig.digest("app:1.0.0"))
    assert (seen, len(warnings(logs, "flaps"))) == ([D2] + [D1] * 19, 1)
    assert "flaps" in stepped(entry, rig.table).decisions[0].failure.message
    rig.digests["app:1.0.0"] = D2
    for _ in range(3):
        await rig.later(INTERVAL * 1.1)
    assert (rig.digest("app:1.0.0"), rig.table.problems()) == (D2, [])


async def test_a_new_tag_is_ranked_a_few_times_for_each_policy_and_goes_before_the_other_winners(rig, monkeypatch):
    rig.tags = [f"p{policy}-{n}" for policy in range(500) for n in range(2)]
    await rig.follow(*(rf"app regex:^p{policy}-(\d+)$" for policy in range(500)))
    rig.lead()
    await rig.has("app:p499-1", D1)
    await rig.idle()

    ranked, counted, rank = [], [], Regex.rank
    monkeypatch.setattr(Regex, "rank", lambda self, tag: ranked.append(tag) or rank(self, tag))
    monkeypatch.setattr(sources.Followers, "count", lambda *arguments: counted.append(arguments))
    rig.tags.append("p7-2")
    rig.front.requests.clear()
    await rig.later(INTERVAL * 1.1)
    assert (rig.digest("app:p7-2"), counted, rig.heads()) == (D1, [], 1 + MAX_ASKED_AGAIN)
    assert rig.front.requests[-1 - MAX_ASKED_AGAIN][1].endswith("p7-2")
    assert len(ranked) < 3 * 500

    ranked.clear()
    await rig.hook("app:other")
    assert len(ranked) == 500
    ranked.clear()
    await rig.hints.records(Push(f"{rig.host}/app", "p0-2"), "harbor")
    assert len(ranked) == 1


async def test_the_start_of_a_term_gives_other_work_its_turns(rig):
    await rig.follow(*["app:prod"] * 1000)
    rig.lead()
    counts = [0]
    while counts[-1] < 1000:
        await asyncio.sleep(0)
        counts.append(len(rig.poller._counted))
    assert max(after - before for before, after in pairwise(counts)) == ENTRIES_AT_ONCE


@pytest.mark.parametrize("patterns", [50, 500])
async def test_a_poll_asks_again_for_only_a_few_winners_and_each_has_its_turn(rig, patterns):
    rig.tags = [f"svc{n}-1" for n in range(patterns)]
    await rig.follow(*(f"mono regex:^svc{n}-([0-9]+)$" for n in range(patterns)))
    rig.lead()
    await until(lambda: all(rig.digest(f"mono:{tag}") for tag in rig.tags), "the first poll")
    await rig.idle()
    rig.front.requests.clear()
    for _ in range(2):
        await rig.later(1.2 * INTERVAL)
    asked = [path for method, path in rig.front.requests if method == "HEAD"]
    assert len(asked) == len(set(asked)) == 2 * MAX_ASKED_AGAIN
