"""CloudEvents, to receivers on loopback."""

import asyncio
import base64
import contextlib

import pytest
from aiohttp import web
from cloudevents.core.bindings.http import HTTPMessage, from_http_event
from prometheus_client import REGISTRY
from structlog.testing import capture_logs

from tagwake.errors import TagwakeError
from tagwake.topics import Record
from tests.unit.notifier.rig import NEW, metric, outcome, record
from tools.sandbox.inbox import Inbox
from tools.sandbox.process import free_port, until


def ids(inbox):
    return [each.json["id"] for each in inbox.taken]


async def test_a_receiver_gets_the_stored_cloudevent_with_its_login_and_its_query_as_written(rig, inbox):
    sent = outcome()
    async with await rig.notifier(f"http://me:p%40ss@127.0.0.1:{inbox.port}/in?sig=a%2Fb%3D&to=a,b"):
        await rig.write(sent)
        await inbox.has(1)
    (post,) = inbox.taken
    event = from_http_event(HTTPMessage(dict(post.headers), post.body))
    assert (event.get_id(), event.get_type(), event.get_data()["image"]) == (sent.id, "dev.tagwake.updated", NEW)
    assert (post.path, post.body) == ("/in?sig=a%2Fb%3D&to=a,b", record(sent).value)
    assert post.headers["Authorization"] == f"Basic {base64.b64encode(b'me:p@ss').decode()}"


async def test_each_workloads_events_stay_in_order_through_failures_and_duplicates_are_dropped(rig, inbox):
    async def now_and_then(_):
        return web.Response(status=500) if len(inbox.attempts) % 97 == 0 else None

    inbox.refuse = now_and_then
    sent = [outcome(f"w{n}", kind) for n in range(150) for kind in ("updated", "failed", "rolledback")]
    async with await rig.notifier(inbox.url):
        await rig.write(*sent, *sent[:20])
        await rig.pass_time_until(rig.is_committed)
    got = sorted((each.json for each in inbox.taken), key=lambda event: event["subject"])
    assert [each["id"] for each in got] == [each.id for each in sorted(sent, key=lambda each: each.workload.key)]


async def test_a_restart_resends_nothing_and_misses_nothing(rig, inbox):
    history, first, meanwhile = outcome(), outcome(), outcome()
    await rig.write(history)
    async with await rig.notifier(inbox.url):
        await rig.write(first)
        await inbox.has(1)
    await rig.write(meanwhile)
    async with await rig.notifier(f"{inbox.url}/new {inbox.url}"):
        await rig.committed()
    assert ids(inbox) == [first.id, meanwhile.id]


async def test_dead_and_hanging_targets_delay_no_other_and_lose_nothing(rig, inbox, sandbox):
    hanging = await Inbox.start(sandbox)
    hanging.refuse = lambda _: asyncio.Future()
    async with await rig.notifier(f"http://127.0.0.1:{free_port()} {hanging.url} {inbox.url}"):
        for count in (1, 2, 3):
            await rig.write(outcome())
            await inbox.has(count)
        await until(lambda: hanging.attempts and metric("notify_failing"), "both to be tried")
        hanging.refuse = None
        await rig.pass_time_until(lambda: len(hanging.taken) == 3 and metric("notify_backlog") == 3)
        assert [metric("notify_failing", f"TAGWAKE_NOTIFY[{n}]") for n in (1, 3)] == [1, 0]
    assert ids(hanging) == ids(inbox)
    assert min(rig.journal.committed.values()) == 0


@pytest.mark.parametrize("status", [307, 401, 404, 410, 429, 503])
async def test_a_fault_of_the_target_is_tried_again_no_sooner_than_it_asks(rig, inbox, status):
    inbox.answer(status, {"Retry-After": "120", "Location": "/elsewhere"})
    async with await rig.notifier(inbox.url):
        await rig.write(outcome())
        await until(lambda: metric("notify_failing"), "a failure")
        inbox.answer(None)
        rig.clock.skip(110)
        await rig.pass_time_until(lambda: len(inbox.attempts) > 1)
        assert rig.clock.monotonic() >= 120
        await rig.committed()
        assert metric("notify_failing") == 0
    assert [each.path for each in inbox.attempts] == ["/", "/"]


@pytest.mark.parametrize("status", [400, 413, 422])
async def test_an_event_that_is_refused_or_unreadable_blocks_no_other(rig, inbox, status):
    bad, good = outcome(), outcome()

    async def refuse(post):
        return web.Response(status=status) if post.json["id"] == bad.id else None

    inbox.refuse, before = refuse, metric("notifications_total", outcome="dropped")
    async with await rig.notifier(inbox.url):
        await rig.journal.append([record(bad), Record("k", b"{"), Record("k", None), record(good)])
        await rig.committed()
    assert ids(inbox) == [good.id]
    assert metric("notifications_total", outcome="dropped") == before + 1


async def test_a_name_adds_its_targets_and_one_without_a_variable_is_told_once(rig, inbox):
    plain, named, lost, lost_again = (outcome(notify=name) for name in (None, "team-a", "typo", "typo"))
    with capture_logs() as logs:
        async with await rig.notifier(f"{inbox.url}/all", TEAM_A=f"{inbox.url}/a {inbox.url}/all"):
            await rig.write(plain, named, lost, lost_again)
            await rig.committed()
    got = {path: [each.json["id"] for each in inbox.taken if each.path == path] for path in ("/all", "/a")}
    assert got == {"/all": [plain.id, named.id, lost.id, lost_again.id], "/a": [named.id]}
    assert ["TAGWAKE_NOTIFY_TYPO" in each["cause"] for each in logs if each["log_level"] == "warning"] == [True]


@pytest.mark.parametrize("is_alone", [True, False])
async def test_a_refused_journal_is_told_once_and_used_once_it_is_allowed(rig, inbox, is_alone):
    allowed, attempts = rig.journal.consumer, []

    @contextlib.asynccontextmanager
    async def refused(name):
        attempts.append(name)
        raise TagwakeError("no ACL allows Read")
        yield

    def missing():
        return REGISTRY.get_sample_value("tagwake_missing_rights", {"resource": "outcomes topic (read)"})

    rig.journal.consumer = refused
    with capture_logs() as logs:
        async with await rig.notifier(f"{inbox.url}/a {inbox.url}/b", is_alone) as notifier:
            assert (notifier.ready(), missing()) == (not is_alone, 1)
            await rig.pass_time_until(lambda: len(attempts) > 4)
            rig.journal.consumer = allowed
            await rig.pass_time_until(lambda: not missing())
            await rig.write(outcome())
            await inbox.has(2)
            assert notifier.ready()
    assert [each["cause"] for each in logs if each["log_level"] == "warning"] == ["no ACL allows Read"]
