"""With `--pull-secrets`, no namespace learns what only another's login can read."""

import base64
import json

import pytest
from aiohttp import web

from tagwake.registry.credentials import CACHE_SECONDS
from tagwake_indexer.polling.access import TRUST_SECONDS
from tools.sandbox.objects import images_of, workload
from tools.sandbox.process import until
from tools.sandbox.proxy import Proxy

GOOD, WRONG = "dTpw", "dTp4"  # u:p and u:x


@pytest.fixture
async def front(sandbox, registry):
    async def needs_password(request):
        known = request.headers.get("Authorization") == f"Basic {GOOD}"
        return None if known else web.Response(status=401, headers={"WWW-Authenticate": 'Basic realm="r"'})

    front = await Proxy.start(sandbox, registry.url)
    front.intercept = needs_password
    return front


@pytest.fixture
async def other(cluster, ns):
    return await cluster.create_namespace(f"{ns}-other")


@pytest.fixture
def log_in(cluster, front):
    def log_in(namespace, auth=GOOD):
        config = base64.b64encode(json.dumps({"auths": {front.host: {"auth": auth}}}).encode()).decode()
        metadata = {"name": "pull", "namespace": namespace}
        secret = {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": {".dockerconfigjson": config}}
        return cluster.create(secret)

    return log_in


@pytest.fixture
def follow(cluster, front, ns):
    def follow(namespace, rule=":1.0.0", name="web"):
        thing = workload(name, namespace, f"web={front.host}/{ns}{rule}")
        thing["spec"]["template"]["spec"]["imagePullSecrets"] = [{"name": "pull"}]
        return cluster.create(thing)

    return follow


@pytest.fixture
def push(registry, front, ns):
    async def push():
        return f"{front.host}/{ns}:1.0.0@{await registry.push(ns, '1.0.0')}"

    return push


@pytest.mark.parametrize(("rule", "auth"), [(":1.0.0", None), (" semver:*", WRONG)])
async def test_only_a_follower_that_can_read_a_tag_hears_of_it(
    cluster, ns, other, front, start, rolled, tagwake, log_in, follow, push, rule, auth
):
    await log_in(ns)
    if auth:
        await log_in(other, auth)
    image, own, stranger = await push(), await follow(ns, rule), await follow(other, rule)
    app = await start("--pull-secrets", "-n", other, poll=front.host)
    await rolled(own, image)
    await until(lambda: app.state("registry-error"), "the refusal")
    await app.settled()
    assert images_of(await cluster.get(stranger)) == ["placeholder"]

    (row,) = await tagwake("status", "-n", other, "--server", app.url, "-o", "json", code=1)
    assert (row["newest"], "--nodes-hold-logins" in row["reason"]) == (None, True)
    told = json.dumps([row, await cluster.request("GET", f"/apis/events.k8s.io/v1/namespaces/{other}/events")])
    assert "sha256" not in told
    assert f"{ns}/pull" not in told


async def test_where_nodes_hold_the_login_all_followers_roll_until_that_flag_goes(
    cluster, ns, other, front, start, rolled, log_in, follow, push, tmp_path
):
    await log_in(ns)
    first, own, stranger = await push(), await follow(ns), await follow(other)
    flags = ("--pull-secrets", "-n", other, "--data-dir", tmp_path / "data")
    app = await start(*flags, "--nodes-hold-logins", poll=front.host)
    await rolled(stranger, first)
    await app.stop()

    second, app = await push(), await start(*flags, poll=front.host)
    await rolled(own, second)
    await app.settled()
    assert images_of(await cluster.get(stranger)) == [first]


async def test_followers_with_one_login_cost_one_check(ns, other, front, start, rolled, log_in, follow, push):
    image, things = await push(), []
    for namespace in (ns, other):
        await log_in(namespace)
        things += [await follow(namespace, name=f"web-{n}") for n in range(5)]
    await start("--pull-secrets", "-n", other, poll=front.host, every=3600)
    for thing in things:
        await rolled(thing, image)
    assert front.count("HEAD") <= 5  # a challenge, no login, the login, and a poll or two


async def test_a_login_that_comes_opens_the_tag_and_one_that_goes_closes_it(
    cluster, ns, front, start, rolled, clock, log_in, follow, push
):
    image, thing = await push(), await follow(ns)
    app = await start("--pull-secrets", poll=front.host)
    await until(lambda: app.state("registry-error"), "the refusal")
    secret = await log_in(ns)
    clock.skip(CACHE_SECONDS)
    await rolled(thing, image)

    await cluster.delete(secret)
    entries = app.reactor._entries.cache.entries
    key = f"deployments.apps/{ns}/web"
    await until(lambda: clock.skip(TRUST_SECONDS) or entries[key].observed.withheld, "the next check", every=0.5)
