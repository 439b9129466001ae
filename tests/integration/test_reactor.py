"""What the reactor does and says when things go wrong, on a real API server."""

import asyncio
import json

import pytest
from aiohttp import web
from aiokafka import AIOKafkaProducer
from aiokafka.admin import NewTopic

from tagwake.rules.deciding.blockers import FREE_ROUNDS
from tests.support import D1, D2, TRIGGERS, R, indexed, others_labels, trigger
from tools.sandbox.broker import admin_client
from tools.sandbox.objects import images_of, set_image, workload
from tools.sandbox.process import until
from tools.sandbox.proxy import Proxy
from tools.sandbox.service import Service

TAG = f"{R}:prod"
RULE = f"web={TAG}"
OVERRIDES = {"tagwake.dev/overrides": json.dumps({"labelsOverrider": [{"operator": "add", "value": {"v": "{tag}"}}]})}


async def deny_patches(request):
    is_denied = request.method == "PATCH" and "/deployments/" in request.path
    return web.json_response({"message": "a policy says no"}, status=403) if is_denied else None


@pytest.fixture
def state(tagwake):
    async def state(*flags, code):
        return (await tagwake("explain", "deploy/web", *flags, "-o", "json", code=code))["triggers"][0]

    return state


async def test_a_refused_patch_with_overrides_is_failing_like_any_other(cluster, ns, api, start, rolled, event):
    web, app = await cluster.create(workload("web", ns, RULE, annotations=OVERRIDES)), await start()
    conflicts, api.intercept = await app.metric("tagwake_patches_total", outcome="conflict"), deny_patches
    image = await app.announce(TAG, D1)
    await event("PatchFailed", "a policy says no")
    assert (await app.state("failing"), await app.metric("tagwake_patches_total", outcome="conflict")) == (1, conflicts)
    assert (
        api.count("PATCH") <= api.count("GET", "/deployments/web") + 2
    )  # the one without overrides, and one under way
    api.intercept = None
    assert others_labels(await rolled(web, image)) == {"v": "prod"}


async def test_a_workload_that_is_created_again_and_again_is_in_no_fight(cluster, ns, start, rolled, capsys):
    app = await start()
    image = await app.announce(TAG, D1)
    for _ in range(FREE_ROUNDS + 3):
        await cluster.delete(await rolled(await cluster.create(workload("web", ns, RULE)), image))
    said = capsys.readouterr().out
    assert ("set back" in said, "contested" in said) == (False, False)


async def test_a_429_during_a_fight_stops_reads_patches_and_events(cluster, ns, api, start, rolled, clock):
    clock.stop()
    app, thing = await start(), await cluster.create(workload("web", ns, RULE))
    image, calls = await app.announce(TAG, D1), []

    async def throttle(request):
        if "watch" in request.query or not ("/deployments/" in request.path or "/events" in request.path):
            return None
        calls.append(request.method)
        return web.Response(status=429, headers={"Retry-After": "30"})

    for number in range(1 + FREE_ROUNDS):
        await rolled(thing, image)
        api.intercept = throttle if number == FREE_ROUNDS else None
        await cluster.patch(thing, set_image("placeholder"))
    await until(lambda: calls and app.reactor.idle(), "the read that is throttled")
    clock.skip(20)
    await app.announce(TAG, D1)
    await until(lambda: app.metric("tagwake_queue_depth"), "the patch to wait")
    assert calls == ["GET"]
    api.intercept = None
    clock.skip(10)
    await rolled(thing, image)


async def test_an_event_that_gets_a_429_waits_for_as_long_as_it_asks(cluster, ns, api, start, rolled, event, clock):
    async def throttle(request):
        return web.Response(status=429, headers={"Retry-After": "30"}) if "/events" in request.path else None

    api.intercept, app = throttle, await start()
    await rolled(await cluster.create(workload("web", ns, RULE)), await app.announce(TAG, D1))
    await until(lambda: app.reactor._events._held_for(), "the Event to be throttled")
    clock.skip(5)
    await app.settled()
    assert api.count("POST", "/events") == 1
    api.intercept = None
    clock.skip(25)
    await event("ImageUpdated", D1)


async def test_explain_and_the_reactor_agree_while_an_answer_is_due(
    sandbox, cluster, ns, registry, start, rolled, state
):
    front, answer = await Proxy.start(sandbox, registry.url), asyncio.Event()
    tag, first = f"{front.host}/{ns}:prod", await registry.push(ns, "prod")

    async def slowly(_):
        await answer.wait()

    front.intercept, app = slowly, await start(poll=front.host, every=3600)
    thing = await cluster.create(workload("web", ns, f"web={tag}"))
    for written_by_ci in (None, f"{tag}@{D2}"):
        answer.clear()
        if written_by_ci:
            await cluster.patch(thing, set_image(written_by_ci))
        await until(lambda: app.state("waiting"), "the reactor to wait")
        assert (await state("--server", app.url, code=1))["state"] == "waiting"
        answer.set()
        await rolled(thing, f"{tag}@{first}")


@pytest.mark.parametrize("cause", ["a push", "an edit"])
@pytest.mark.usefixtures("keeps_followers")
async def test_a_patch_that_fails_succeeds_and_fails_again_shows_as_failing(
    cluster, ns, api, start, rolled, event, state, reported, cause
):
    app, thing = await start(), await cluster.create(workload("web", ns, RULE))
    image = await app.announce(TAG, D1)
    await rolled(thing, image)

    async def has_events(reason, count):
        return len(await event(reason)) == count

    for count in (1, 2):
        api.intercept = deny_patches
        if cause == "a push":
            image = await app.announce(TAG, (D1, D2)[count % 2])
        else:
            await cluster.patch(thing, set_image("placeholder"))
        await until(lambda count=count: has_events("PatchFailed", count), "the failure to be reported")
        await reported(ns, "a policy says no")
        found = await state(code=1)
        assert (found["state"], found["reason"].startswith("the API server answered 403")) == ("failing", True)
        api.intercept = None
        await rolled(thing, image)
        await reported(ns, "it has the newest known image")


@pytest.mark.parametrize("newer", [{"version": 2}, {"entry": {"requires": ["gates"]}}])
async def test_an_entry_from_a_newer_indexer_leaves_the_workload_alone_and_says_why(
    sandbox, cluster, ns, brokers, rolled, event, tagwake, newer
):
    kafka, thing = ("--brokers", brokers, "--cluster", ns), await cluster.create(workload("web", ns, RULE))
    reactor, known = await Service.start(sandbox, "reactor", cluster.kubeconfig, *kafka), indexed(thing)
    record = json.loads(known.value)
    record |= newer | {"entry": record["entry"] | newer.get("entry", {})}

    async with AIOKafkaProducer(bootstrap_servers=brokers) as producer:
        for value in (known.value, json.dumps(record).encode()):
            await producer.send_and_wait(f"tagwake.{ns}.triggers", value, known.key.encode())
        await event("EntryUnreadable", "upgrade the reactor")
        await tagwake("announce", f"{TAG}@{D1}", *kafka)
        await until(lambda: reactor.metric("tagwake_image_events_total", outcome="moved"), "the event to arrive")
        assert await reactor.metric("tagwake_triggers", state="held") == 1
        assert images_of(await cluster.get(thing)) == ["placeholder"]
        await producer.send_and_wait(f"tagwake.{ns}.triggers", known.value, known.key.encode())
    await rolled(thing, f"{TAG}@{D1}")


async def test_a_record_that_is_too_large_for_the_broker_is_reported_and_stops_no_other(
    cluster, ns, brokers, start, rolled, capsys
):
    async with admin_client(brokers) as admin:
        configs = {"cleanup.policy": "compact", "max.message.bytes": "10000"}
        await admin.create_topics([NewTopic(f"tagwake.{ns}.triggers", 1, 1, topic_configs=configs)])
    await cluster.create(workload("large", ns, f"{RULE}\n# {'x' * 20_000}"))
    small, app = await cluster.create(workload("small", ns, RULE)), await start("--brokers", brokers, "--cluster", ns)
    image = await app.announce(TAG, D1)
    await rolled(small, image)
    await rolled(await cluster.create(workload("later", ns, RULE)), image)
    assert await app.metric("tagwake_refused_records_total", topic="triggers")
    assert capsys.readouterr().out.count("max.message.bytes") == 1


async def test_a_topic_that_may_not_be_written_stops_no_other_and_is_filled_once_it_may(
    cluster, ns, broker, start, rolled, clock
):
    app = await start("--brokers", broker.address, "--cluster", ns)
    first = await rolled(await cluster.create(workload("a", ns, RULE)), await app.announce(TAG, D1))
    before = await app.metric("tagwake_refused_records_total")

    async def refused():
        return await app.metric("tagwake_refused_records_total") > before

    async with broker.deny_writes(f"tagwake.{ns}.images"):
        async with app.session.post(f"{app.url}/v1/images", json={"name": TAG, "image": f"{R}@{D2}"}) as response:
            assert (response.status, "Write" in await response.text()) == (503, True)
        await rolled(await cluster.create(workload("b", ns, RULE)), *images_of(first))
    async with broker.deny_writes(f"tagwake.{ns}.triggers"):
        late = await cluster.create(workload("c", ns, RULE))
        await until(refused, "the refusal")
    await rolled(late, *images_of(first), timeout=60)  # by the next sweep


async def test_three_first_answers_make_one_rollout(sandbox, cluster, ns, registry, api, start, rolled):
    front, last_answer = await Proxy.start(sandbox, registry.url), asyncio.Event()
    tags = {name: f"{front.host}/{ns}:{name}" for name in "abc"}
    images = [f"{tag}@{await registry.push(ns, name)}" for name, tag in tags.items()]

    async def one_is_slow(request):
        if request.path.endswith("/c"):
            await last_answer.wait()

    front.intercept, thing = one_is_slow, await cluster.create(workload("web", ns, "*", tags))
    app = await start(poll=front.host, every=3600)
    await until(lambda: len(list(app.reactor._tags.table)) == 2 and app.reactor.idle(), "the two quick answers")
    last_answer.set()
    await rolled(thing, *images)
    assert api.count("PATCH") == 1


async def test_a_healthy_restart_says_nothing_false_and_writes_nothing(
    sandbox, cluster, ns, registry, api, start, rolled, custom_kind, capsys
):
    front, list_answer = await Proxy.start(sandbox, registry.url), asyncio.Event()
    repository = f"{front.host}/{ns}"
    old, new = [f"{repository}:{tag}@{await registry.push(ns, tag)}" for tag in ("1.0.0", "2.0.0")]
    await custom_kind("image.openshift.io/v1", "ImageStream")
    stream = {
        "apiVersion": "image.openshift.io/v1",
        "kind": "ImageStream",
        "metadata": {"name": "web", "namespace": ns},
    }
    await cluster.create(stream | {"status": {"tags": [{"tag": "stable", "items": [{"dockerImageReference": old}]}]}})
    things = [
        (workload("by-policy", ns, f"web={repository} semver:*"), new),
        (workload("by-stream", ns, annotations={TRIGGERS: json.dumps([trigger()])}), old),
        (workload("by-tag", ns, f"web={repository}:1.0.0"), old),
    ]
    app = await start(poll=front.host, every=3600)
    for thing, image in things:
        await rolled(await cluster.create(thing), image)
    await app.stop()

    async def lists_are_slow(request):
        if request.path.endswith("/tags/list"):
            await list_answer.wait()

    async def streams_are_slow(request):
        if request.path.endswith("/imagestreams") and "watch" not in request.query:
            await until(lambda: api.count("GET", "/apis/image.openshift.io"), "discovery")
            await cluster.request("GET", "/apis/apps/v1/deployments")

    front.intercept, api.intercept = lists_are_slow, streams_are_slow
    front.requests.clear(), api.requests.clear(), capsys.readouterr()
    app = await start(poll=front.host, every=3600)
    await until(lambda: front.count("HEAD", "1.0.0"), "the plain tag's answer")
    await cluster.get(things[0][0])
    list_answer.set()

    async def all_current():
        return await app.state("current") == 3

    await until(all_current, "the first answers")
    said = [line for line in capsys.readouterr().out.splitlines() if "not changed" in line and "debug" not in line]
    assert (said, api.count("PATCH")) == ([], 0)
