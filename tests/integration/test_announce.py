"""What `announce` says of the tag's followers, and its dry run."""

import pytest
from aiohttp import web
from aiokafka.admin import AIOKafkaAdminClient

from tests.support import D1, D2, R
from tools.sandbox.objects import PAUSED, workload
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

    misspelt = await tagwake("announce", f"{R}x:1.2.0@{D2}", *to)
    assert misspelt.err.startswith(f"warning: no workload follows {R}x:1.2.0; check the repository")


async def test_a_misspelt_cluster_gets_a_warning_and_from_a_dry_run_no_topics(ns, tagwake, brokers):
    announce = ("announce", f"{TAG}@{D1}", "--brokers", brokers, "--cluster", ns)
    warning = f"warning: no workload follows {TAG}; check the repository, the tag and --cluster\n"
    assert (await tagwake(*announce, "--dry-run")).err == warning
    admin = AIOKafkaAdminClient(bootstrap_servers=brokers)
    try:
        await admin.start()
        assert not [topic for topic in await admin.list_topics() if topic.startswith(f"tagwake.{ns}.")]
    finally:
        await admin.close()
    assert (await tagwake(*announce)).err == warning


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
