"""What `announce` says of the tag's followers, and its dry run."""

from types import SimpleNamespace

import pytest
from aiohttp import web
from aiokafka.admin import AIOKafkaAdminClient

from tests.support import D1, D2, ROOT, R
from tools.sandbox.objects import PAUSED, workload
from tools.sandbox.process import until
from tools.sandbox.proxy import Proxy

TAG = f"{R}:1.2.0"


@pytest.mark.parametrize("way", ["--server", "--brokers"])
async def test_it_counts_followers_and_a_dry_run_sends_nothing(cluster, ns, start, rolled, tagwake, brokers, way):
    web = await cluster.create(workload("web", ns, f"web={TAG}"))
    await cluster.create(workload("paused", ns, f"web={R} semver:1.x", labels={PAUSED: "true"}))
    kafka = ("--brokers", brokers, "--cluster", ns) if way == "--brokers" else ()
    app = await start(*kafka)
    await app.settled()
    to = kafka or ("--server", app.url)

    sent = await tagwake("announce", f"{TAG}@{D1}", *to)
    assert (sent.out, sent.err) == (f"{TAG} is at {D1}\n", "2 workloads follow it (1 paused)\n")
    await rolled(web, f"{TAG}@{D1}")

    dry = await tagwake("announce", f"{TAG}@{D2}", *to, "--dry-run")
    assert (dry.out, dry.err) == (f"{TAG} would be at {D2}; it is at {D1} (dry run)\n", sent.err)
    await app.settled()
    assert D2 not in await (await app.session.get(f"{app.url}/v1/images")).text()

    said = await tagwake("announce", f"{TAG}@{D2}", *to, "-o", "json")
    assert said == {"tag": TAG, "announced": D2, "digest": D2, "followers": 2, "dryRun": False}

    misspelt = await tagwake("announce", f"{R}x:1.2.0@{D2}", *to)
    assert misspelt.err.startswith(f"warning: no workload follows {R}x:1.2.0; check the repository")


@pytest.mark.parametrize(
    "command", [("announce", f"{TAG}@{D1}"), ("replay", ROOT / "examples/shop.jsonl"), ("record",)]
)
async def test_a_misspelt_cluster_is_an_error_and_gets_no_topics(ns, tagwake, brokers, command):
    refused = await tagwake(*command, "--brokers", brokers, "--cluster", ns, code=2)
    assert f"the topic tagwake.{ns}.triggers does not exist" in refused.err
    assert "check --cluster" in refused.err
    admin = AIOKafkaAdminClient(bootstrap_servers=brokers)
    try:
        await admin.start()
        assert not [topic for topic in await admin.list_topics() if topic.startswith(f"tagwake.{ns}.")]
    finally:
        await admin.close()


async def test_an_indexer_that_cannot_count_still_takes_the_event(sandbox, cluster, ns, start, rolled, tagwake):
    async def without_the_route(request):
        return web.Response(status=404) if request.path.startswith("/v1/followers") else None

    app = await start()
    older = await Proxy.start(sandbox, app.url)
    older.intercept = without_the_route
    sent = await tagwake("announce", f"{TAG}@{D1}", "--server", older.url)
    assert (sent.out, "not counted" in sent.err, "warning" in sent.err) == (f"{TAG} is at {D1}\n", True, False)
    await rolled(await cluster.create(workload("web", ns, f"web={TAG}")), f"{TAG}@{D1}")


async def test_the_route_needs_the_token_and_a_tag(start):
    app = await start()
    route = f"{app.url}/v1/followers"
    assert await (await app.session.get(f"{route}/{TAG}")).json() == {"workloads": 0, "paused": 0, "past": 0}
    assert (await app.session.get(f"{route}/{TAG}", headers={"Authorization": "Bearer wrong"})).status == 401
    assert [(await app.session.get(f"{route}/{name}")).status for name in (R, "No Name:1")] == [400, 400]


@pytest.fixture(params=["--server", "--brokers"])
def kafka(request, ns):
    return ("--brokers", request.getfixturevalue("brokers"), "--cluster", ns) if request.param == "--brokers" else ()


@pytest.fixture
async def polled(kafka, sandbox, cluster, ns, registry, start, rolled, tagwake):
    """A follower of a tag that has had its first poll, and gets no second."""
    front, first = await Proxy.start(sandbox, registry.url), await registry.push(ns, "prod")
    app, tag = await start(*kafka, poll=front.host, every=3600), f"{front.host}/{ns}:prod"
    web = await rolled(await cluster.create(workload("web", ns, f"web={tag}")), f"{tag}@{first}")

    def announce(digest):
        return tagwake("announce", f"{tag}@{digest}", *(kafka or ("--server", app.url)))

    return SimpleNamespace(app=app, front=front, announce=announce, has=lambda digest: rolled(web, f"{tag}@{digest}"))


def fail_with(front, status):
    async def fail(_):
        return web.Response(status=status)

    front.intercept = fail


async def test_a_late_announcement_rolls_what_the_registry_has(ns, registry, api, polled):
    late, newest = await registry.push(ns, "prod"), await registry.push(ns, "prod")
    assert late not in (await polled.announce(late)).out
    await polled.has(newest)
    assert api.count("PATCH", "/deployments/") == 2


@pytest.mark.parametrize("status", [500, 503])
async def test_an_announcement_waits_out_a_registrys_outage(ns, registry, api, polled, status):
    late, newest = await registry.push(ns, "prod"), await registry.push(ns, "prod")
    fail_with(polled.front, status)
    assert "will ask its registry" in (await polled.announce(late)).out
    await until(lambda: polled.app.state("registry-error"), "the failed check")
    polled.front.intercept = None
    await polled.has(newest)
    assert api.count("PATCH", "/deployments/") == 2


async def test_an_announcement_counts_where_the_registry_may_not_be_read(polled):
    fail_with(polled.front, 401)
    await polled.announce(D1)
    await polled.has(D1)


async def test_announcing_a_tag_that_the_registry_lacks_is_an_error(cluster, ns, registry, start, tagwake):
    await cluster.create(workload("web", ns, f"web={registry.host}/{ns}:prod"))
    app = await start(poll=registry.host, every=3600)
    refused = await tagwake("announce", f"{registry.host}/{ns}:prod@{D1}", "--server", app.url, code=2)
    assert "push the tag before announcing it" in refused.err


async def test_through_the_broker_an_announcement_still_tells_newest_of_a_tag(
    cluster, ns, registry, start, rolled, tagwake, brokers
):
    repository, kafka = f"{registry.host}/{ns}", ("--brokers", brokers, "--cluster", ns)
    await registry.push(ns, "sha-a")
    web = await cluster.create(workload("web", ns, "* newest:^sha-", {"web": f"{repository}:sha-a"}))
    app = await start(*kafka, poll=registry.host, every=3600)
    await until(lambda: app.state("current"), "the first list")
    image = f"{repository}:sha-b@{await registry.push(ns, 'sha-b')}"
    await tagwake("announce", image, *kafka)
    await rolled(web, image)
