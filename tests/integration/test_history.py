"""`tagwake history` and its route, on outcomes that the tests append."""

import asyncio
import json
from datetime import timedelta

import pytest
from aiohttp import web

from tagwake.topics import Record
from tagwake.topics.memory_journal import MAX_OUTCOMES
from tagwake_indexer.http.history import MAX_SCANS
from tests.past import image, records, updated
from tests.support import R
from tools.sandbox.broker import admin_client
from tools.sandbox.objects import digest, workload
from tools.sandbox.process import until
from tools.sandbox.proxy import Proxy

NO_CLUSTER = {"KUBECONFIG": "/nonexistent"}


def journal_of(app):
    return app.indexer._topics.outcomes


@pytest.mark.parametrize("way", ["memory", "disk", "kafka", "kafka through the indexer"])
async def test_it_lists_outcomes_and_says_what_ran(brokers, ns, start, tagwake, clock, way, tmp_path):
    kafka = ("--brokers", brokers, "--cluster", ns) if way.startswith("kafka") else ()
    app = await start(*(("--data-dir", tmp_path / "data") if way == "disk" else kafka))
    source = kafka if way == "kafka" else ("--server", app.url)
    now = clock.now()
    first = updated(1, 2, now - timedelta(days=2), cause="pushed \x1b[2J\n" + "and so on " * 20)
    second, other = updated(2, 3, now + timedelta(milliseconds=1)), updated(1, 2, now, namespace="other")
    (stored,) = records(first)
    later_version = stored._replace(value=json.dumps(json.loads(stored.value) | {"new": 1}).encode())
    rest = records(updated(1, 2, now), other, second)
    await journal_of(app).append([later_version, Record(stored.key, b"{"), *rest])

    events = await tagwake("history", "deployment.apps/web", "-n", "shop", *source, "-o", "json", env=NO_CLUSTER)
    assert events == [json.loads(later_version.value), json.loads(rest[-1].value)]

    table = await tagwake("history", "-A", *source, env=NO_CLUSTER)
    lines = table.out.splitlines()
    assert [line.split()[2] for line in lines if " updated " in line] == ["shop", "other", "shop"]
    assert (max(map(len, lines)) <= 120, "\x1b" in table.out, "\\x1b[2J\\n" in table.out) == (True, False, True)
    assert f"-> api:prod@{image(3)[-64:][:12]}" in table.out
    assert "skipped: 1" in table.err
    assert ("only in memory" in table.err) == (way == "memory")

    newest = await tagwake("history", "-A", "--since", "1d", "--limit", 1, *source)
    assert (newest.out.count(" updated "), "older ones are left out" in newest.err) == (1, True)

    ran = await tagwake("history", "-n", "shop", "--at", now.isoformat(), *source, "-o", "json")
    assert [(each["key"], each["images"]) for each in ran] == [(stored.key, {"web": image(2)})]
    too_old = await tagwake("history", "-A", "--at", "91d", *source, code=1)
    assert (too_old.out, "does not reach back" in too_old.err) == ("", True)


async def test_in_memory_it_knows_nothing_from_before_the_oldest_that_it_has(start, clock):
    app = await start()
    await journal_of(app).append(records(updated(1, 2, clock.now())))
    asked = {"at": clock.now().isoformat()}
    assert (await (await app.session.get(f"{app.url}/v1/history", params=asked)).json())["workloads"]
    clock.skip(1)
    await journal_of(app).append(records(updated(2, 3, clock.now())))
    await journal_of(app).append([Record("other", b"")] * MAX_OUTCOMES)
    answer = await (await app.session.get(f"{app.url}/v1/history", params=asked)).json()
    assert (answer["workloads"], answer["inMemory"]) == ([], True)


async def test_what_stands_in_its_way_is_named(sandbox, start, tagwake):
    async def without_the_route(_):
        return web.Response(status=404)

    app = await start()
    other = await Proxy.start(sandbox, app.url)
    other.intercept = without_the_route
    for words, cause in (
        (("-A", "--at", "1h"), "--server, or Kafka with --brokers"),
        (("-A", "--server", other.url), "--server has no /v1/history"),
        (("--server", app.url), "give -n or -A"),
        (("dply/web", "-n", "shop", "--server", app.url), "is not a kind"),
    ):
        assert cause in (await tagwake("history", *words, env=NO_CLUSTER, code=2)).err
    route = f"{app.url}/v1/history"
    assert (await app.session.get(route, headers={"Authorization": "Bearer wrong"})).status == 401
    for query in ("limit=0", "limit=20001", "at=soon", "at=2030-01-01T00:00:00", "nmae=web"):
        assert (await app.session.get(f"{route}?{query}")).status == 400
    for query in ("since=0001-01-01T00:00:00Z", "at=9999-12-31T23:59:59-12:00", "since=9999-12-31T23:59:59-12:00"):
        assert (await app.session.get(f"{route}?{query}")).status == 200


async def test_a_missing_or_refused_topic_is_named_and_none_is_created(broker, ns, start, tagwake):
    kafka, topic = ("--brokers", broker.address, "--cluster", ns), f"tagwake.{ns}.outcomes"
    assert f"{topic} does not exist" in (await tagwake("history", *kafka, code=2)).err
    assert f"tagwake.{ns}.triggers" in (await tagwake("history", "--at", "1h", *kafka, code=2)).err
    async with admin_client(broker.address) as admin:
        assert not [each for each in await admin.list_topics() if ns in each]
    app = await start(*kafka)
    async with broker.deny_access(topic):
        for source in (kafka, ("--server", app.url)):
            assert f"no ACL allows Read on the topic {topic}" in (await tagwake("history", *source, code=2)).err


async def test_scans_are_limited_and_one_that_nobody_waits_for_ends(start, monkeypatch):
    app, running, most = await start(), [], []

    async def endless(_):
        running.append(None)
        most.append(len(running))
        try:
            yield await asyncio.Future()
        finally:
            running.pop()

    monkeypatch.setattr(journal_of(app), "scan_backwards", endless)
    asking = [asyncio.ensure_future(app.session.get(f"{app.url}/v1/history")) for _ in range(MAX_SCANS + 1)]
    await until(lambda: len(running) == MAX_SCANS, "the scans to start")
    assert await app.is_ready()
    for each in asking:
        each.cancel()
    await until(lambda: not running, "the scans to end")
    monkeypatch.undo()
    assert (await app.session.get(f"{app.url}/v1/history")).status == 200
    assert max(most) == MAX_SCANS


async def test_a_rejection_while_no_indexer_runs_is_not_missed(brokers, cluster, ns, start, rolled, tagwake, clock):
    kafka = ("--brokers", brokers, "--cluster", ns)
    app, web = await start(*kafka), await cluster.create(workload("web", ns, f"web={R}:prod"))
    for number in (1, 2):
        await rolled(web, await app.announce(f"{R}:prod", digest(number)))
    await app.settled()
    await app.stop()

    async def ran(time, source, **options):
        (only,) = await tagwake("history", "deploy/web", "-n", ns, "--at", time, *source, "-o", "json", **options)
        return only["images"] and only["images"]["web"]

    before = clock.now().isoformat()
    await tagwake("reject", "deploy/web")
    second = clock.now().replace(microsecond=0)
    await until(lambda: clock.now() > second + timedelta(seconds=1), "the write's second to end")
    after = clock.now().isoformat()
    assert [await ran(before, kafka), await ran(after, kafka)] == [image(2), image(1)]
    assert await ran(after, kafka, env=NO_CLUSTER, code=1) is None

    app = await start(*kafka)
    await app.settled()
    assert [await ran(time, ("--server", app.url)) for time in (before, after)] == [image(2), image(1)]
    assert "seen late" in (await tagwake("history", "deploy/web", *kafka)).out


async def test_an_indexer_whose_watch_is_silent_gives_no_stale_image(cluster, ns, api, start, rolled, tagwake, clock):
    app, web = await start(), await cluster.create(workload("web", ns, f"web={R}:prod"))
    for number in (1, 2):
        await rolled(web, await app.announce(f"{R}:prod", digest(number)))
    await app.settled()
    api.go_silent()
    await tagwake("reject", "deploy/web")
    clock.skip(2)
    asked = {"namespace": ns, "name": "web", "at": clock.now().isoformat()}
    (ran,) = (await (await app.session.get(f"{app.url}/v1/history", params=asked)).json())["workloads"]
    assert ran["images"] == {"web": image(1)}
