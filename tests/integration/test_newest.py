"""`newest:`, against a real registry: by poll, hook and announcement, and through restarts."""

import pytest
from aiohttp import web

from tools.sandbox.objects import images_of, set_image, workload
from tools.sandbox.process import until
from tools.sandbox.proxy import Proxy

RULE = "newest:^sha-[0-9a-f]+$"


@pytest.fixture
async def front(sandbox, registry):
    return await Proxy.start(sandbox, registry.url)


async def polls(front, count=2):
    seen = front.count("GET", "tags/list")
    await until(lambda: front.count("GET", "tags/list") > seen + count, "more polls")


def built(minute):
    return f"2026-01-05T10:{minute:02}:00Z"


async def test_a_commit_rolls_once_it_appears(cluster, ns, registry, front, api, start, rolled, tagwake):
    repository, old = f"{front.host}/{ns}", await registry.push(ns, "sha-f1", created=built(59))
    await registry.push(ns, "sha-f0")
    thing = await cluster.create(workload("web", ns, f"* {RULE}", {"web": f"{repository}:sha-f0"}))
    app = await start(poll=front.host)
    await until(lambda: app.state("current"), "the first list")
    await app.announce(f"{repository}:sha-f1", old)
    await polls(front)
    assert api.count("PATCH") == 0

    await rolled(thing, f"{repository}:sha-e@{await registry.push(ns, 'sha-e')}")
    assert front.count("GET", "manifests/") == 0

    async def is_away(request):
        return web.Response(status=500) if request.path.endswith("tags/list") else None

    front.intercept = is_away
    await polls(front, 0)
    last = await registry.push_index(ns, "sha-a", built(2))
    await registry.push(ns, "sha-b", created=built(1))
    front.intercept = None
    await rolled(thing, newest := f"{repository}:sha-a@{last}")

    await cluster.patch(thing, set_image(f"{repository}:sha-f0"))
    await rolled(thing, newest)
    (row,) = await tagwake("status", "-o", "json", "--server", app.url)
    assert (row["state"], api.count("PATCH")) == ("current", 3)


@pytest.fixture(params=["memory", "disk", "kafka"])
def flags(request, tmp_path, ns):
    if request.param == "kafka":
        return "--brokers", request.getfixturevalue("brokers"), "--cluster", ns
    return ("--data-dir", tmp_path) if request.param == "disk" else ()


async def test_a_push_during_a_restart_is_missed_only_without_a_durable_log(
    cluster, ns, registry, front, start, rolled, flags
):
    repository = f"{front.host}/{ns}"
    await registry.push(ns, "sha-f")
    thing = await cluster.create(workload("web", ns, f"* {RULE}", {"web": f"{repository}:sha-f"}))
    app = await start(*flags, poll=front.host)
    await until(lambda: app.state("current"), "the first list")
    await rolled(thing, before := f"{repository}:sha-e@{await registry.push(ns, 'sha-e')}")
    await app.stop()

    during = f"{repository}:sha-d@{await registry.push(ns, 'sha-d')}"
    app = await start(*flags, poll=front.host)
    if not flags:
        await polls(front)
        assert images_of(await cluster.get(thing)) == [before]
    else:
        await rolled(thing, during)
    await rolled(thing, f"{repository}:sha-c@{await registry.push(ns, 'sha-c')}")


async def test_a_running_tag_that_is_pushed_again_unannounced_is_not_current(cluster, ns, registry, start):
    image = f"{registry.host}/{ns}:sha-f@{await registry.push(ns, 'sha-f')}"
    await cluster.create(workload("web", ns, f"* {RULE}", {"web": image}))
    app = await start(poll=registry.host)
    await until(lambda: app.state("current"), "the first list")
    await registry.push(ns, "sha-f", "built again")
    await until(lambda: app.state("refused"), "a poll to find the new digest")
