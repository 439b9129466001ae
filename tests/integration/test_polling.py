import asyncio
import base64
import json

import pytest
from aiohttp import web

from tagwake.registry.transport import TIMEOUT_SECONDS
from tools.sandbox.cluster import in_parallel
from tools.sandbox.objects import FOLLOW, images_of, set_image, workload
from tools.sandbox.process import until
from tools.sandbox.proxy import Proxy
from tools.sandbox.registry import PASSWORD, USER, Registry
from tools.sandbox.service import HOOK_SECRET


@pytest.fixture
async def front(sandbox, registry):
    """The registry as tagwake sees it."""
    return await Proxy.start(sandbox, registry.url)


async def test_a_push_rolls_by_polling_alone_and_an_index_keeps_its_own_digest(
    cluster, ns, registry, front, api, start, rolled
):
    tag = f"{front.host}/{ns}:stable"
    first = await registry.push(ns, "stable")
    app, thing = await start(poll=front.host), await cluster.create(workload("web", ns, "*", {"web": tag}))
    await rolled(thing, f"{tag}@{first}")
    await rolled(thing, f"{tag}@{await registry.push_index(ns, 'stable')}")
    polls, published = front.count("HEAD"), await app.metric("tagwake_image_events_total", source="poll")
    await until(lambda: front.count("HEAD") > polls + 2, "two more polls")
    assert (api.count("PATCH"), front.count("GET")) == (2, 0)
    assert await app.metric("tagwake_image_events_total", source="poll") == published


async def test_a_policy_follows_new_versions_and_only_winners_are_published(cluster, ns, registry, start, rolled):
    repository = f"{registry.host}/{ns}"
    digests = {tag: await registry.push(ns, tag) for tag in ("1.3.0", "1.4.0", "1.4.1", "2.0.0", "main-9", "main-10")}
    rules = f"a={repository} semver:>=1.4 <2\nb={repository} regex:^main-(\\d+)$"
    app, thing = await start(poll=registry.host), await cluster.create(workload("web", ns, rules, {"a": "x", "b": "x"}))
    await rolled(thing, *(f"{repository}:{tag}@{digests[tag]}" for tag in ("1.4.1", "main-10")))
    known = (await (await app.session.get(f"{app.url}/v1/images")).json())["images"]
    assert {each["name"] for each in known} == {f"{repository}:1.4.1", f"{repository}:main-10"}
    await rolled(
        thing, f"{repository}:1.5.0@{await registry.push(ns, '1.5.0')}", f"{repository}:main-10@{digests['main-10']}"
    )


@pytest.mark.chaos
async def test_a_thousand_workloads_on_ten_tags_cost_ten_requests_a_round(cluster, ns, registry, front, start):
    images = [f"{front.host}/{ns}:t{n}@{await registry.push(ns, f't{n}')}" for n in range(10)]
    await in_parallel(cluster.create(workload(f"web-{n}", ns, "*", {"web": images[n % 10]})) for n in range(1000))
    app = await start("--dry-run", poll=front.host, every=3)

    async def all_current():
        return await app.state("current") == 1000

    await until(all_current, "the first answers")
    # From one tag's poll to its third after that, each of the others is polled two to four times, by the jitter.
    seen = front.count("HEAD", "manifests/t0")
    await until(lambda: front.count("HEAD", "manifests/t0") > seen, "a round to begin")
    front.requests.clear()
    await until(lambda: front.count("HEAD", "manifests/t0") == 3, "three rounds")
    assert {method for method, _ in front.requests} == {"HEAD"}
    assert all(2 <= front.count("HEAD", f"manifests/t{n}") <= 4 for n in range(10))
    await cluster.request("DELETE", f"/apis/apps/v1/namespaces/{ns}/deployments")


async def test_a_digest_that_ci_wrote_ahead_of_the_poll_stays_and_any_other_is_set_back(
    cluster, ns, registry, front, api, start, rolled
):
    tag, old = f"{front.host}/{ns}:prod", await registry.push(ns, "prod")
    app, thing = await start(poll=front.host, every=3600), await cluster.create(workload("web", ns, f"web={tag}"))
    await rolled(thing, f"{tag}@{old}")
    ahead, answer = f"{tag}@{await registry.push(ns, 'prod')}", asyncio.Event()

    async def slowly(_):
        await answer.wait()

    front.intercept = slowly
    await cluster.patch(thing, set_image(ahead))
    await until(lambda: app.state("waiting"), "the reactor to wait")
    answer.set()
    await until(lambda: app.state("current"), "the fresh answer")
    assert api.count("PATCH") == 1
    await cluster.patch(thing, set_image(f"{tag}@{old}"))
    await rolled(thing, ahead)


@pytest.mark.parametrize(
    ("status", "outcome", "reason"),
    [
        (None, "timeout", "did not answer within"),
        (429, "throttled", "throttling"),
        (401, "unauthorized", "--docker-config"),
        (404, "missing", "it has no"),
    ],
)
async def test_a_failing_registry_is_a_reason_and_a_metric_and_delays_no_other(
    cluster, ns, registry, front, start, rolled, event, clock, status, outcome, reason
):
    image = f"{front.host}/{ns}:prod@{await registry.push(ns, 'prod')}"
    app = await start(poll=f"{front.host},{registry.host}")
    sick, healthy = [
        await cluster.create(workload(name, ns, f"web={host}/{ns}:prod"))
        for name, host in (("a", front.host), ("b", registry.host))
    ]
    await rolled(sick, image)
    before = await app.metric("tagwake_registry_requests_total", outcome=outcome)

    async def fail(_):
        front.requests.append(("failed", ""))
        return web.Response(status=status, headers={"Retry-After": "60"}) if status else await asyncio.Future()

    front.intercept = fail
    await until(lambda: front.count("failed"), "the next poll")
    if status is None:
        clock.skip(TIMEOUT_SECONDS)
    await event("RegistryError", reason)
    newest = await registry.push(ns, "prod")
    await rolled(healthy, f"{registry.host}/{ns}:prod@{newest}")
    assert await app.metric("tagwake_registry_requests_total", outcome=outcome) > before
    assert (await app.state("registry-error"), images_of(await cluster.get(sick))) == (1, [image])
    if status == 429:
        assert front.count("failed") == 1
    front.intercept = None
    clock.skip(60 if status == 429 else TIMEOUT_SECONDS)  # ends the wait, or a request that still hangs
    await rolled(sick, f"{front.host}/{ns}:prod@{newest}")


async def test_a_version_that_is_deleted_is_not_given_to_a_new_workload(cluster, ns, registry, start, rolled, event):
    repository = f"{registry.host}/{ns}"
    good, yanked = [f"{repository}:{tag}@{await registry.push(ns, tag)}" for tag in ("1.0.0", "1.1.0")]
    await start(poll=registry.host)
    first = await rolled(await cluster.create(workload("a", ns, f"web={repository} semver:*")), yanked)
    await registry.delete(ns, "1.1.0")
    await event("RegistryError", "1.1.0")
    await rolled(await cluster.create(workload("b", ns, f"web={repository} semver:*")), good)
    assert images_of(await cluster.get(first)) == [yanked]


async def test_removing_the_annotation_stops_the_polling(cluster, ns, registry, front, start, rolled):
    tags = {name: f"{front.host}/{ns}:{name}" for name in ("gone", "clock")}
    digests = {name: await registry.push(ns, name) for name in tags}
    app = await start(poll=front.host)
    things = {
        name: await rolled(await cluster.create(workload(name, ns, f"web={tag}")), f"{tag}@{digests[name]}")
        for name, tag in tags.items()
    }
    await cluster.patch(things["gone"], {"metadata": {"annotations": {FOLLOW: None}}})
    await app.settled()
    for _ in range(2):  # the first lets a poll that was under way finish
        front.requests.clear()
        await until(lambda: front.count("HEAD", "/clock") >= 3, "three rounds")
    assert front.count("HEAD", "/gone") == 0


async def test_only_allowed_registries_are_contacted(cluster, ns, registry, front, start, rolled):
    await cluster.create(workload("other", ns, f"web={front.host}/{ns}:prod"))
    image = f"{registry.host}/{ns}:prod@{await registry.push(ns, 'prod')}"
    await start(poll=registry.host)
    await rolled(await cluster.create(workload("web", ns, "*", {"web": image.partition("@")[0]})), image)
    assert front.requests == []


@pytest.mark.parametrize("owner", ["workload", "account"])
async def test_pull_secrets_are_used_only_when_asked_for(
    cluster, ns, registry, front, api, start, rolled, event, owner
):
    async def needs_password(request):
        known = request.headers.get("Authorization") == "Basic dTpw"
        return None if known else web.Response(status=401, headers={"WWW-Authenticate": 'Basic realm="r"'})

    front.intercept = needs_password
    data = {
        ".dockerconfigjson": base64.b64encode(json.dumps({"auths": {front.host: {"auth": "dTpw"}}}).encode()).decode()
    }
    await cluster.create(
        {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "pull", "namespace": ns}, "data": data}
    )
    thing, secrets = (
        workload("web", ns, f"web={front.host}/{ns}:prod"),
        {"imagePullSecrets": [{"name": "lost"}, {"name": "pull"}]},
    )
    if owner == "workload":
        thing["spec"]["template"]["spec"] |= secrets
    else:
        await cluster.create(
            {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default", "namespace": ns}, **secrets}
        )
    await cluster.create(thing)
    digest, app = await registry.push(ns, "prod"), await start(poll=front.host)
    await event("RegistryError", "--pull-secrets")
    await app.stop()
    assert api.count("GET", "/secrets") == 0
    await start("--pull-secrets", poll=front.host)
    await rolled(thing, f"{front.host}/{ns}:prod@{digest}")


@pytest.mark.debian
async def test_distribution_with_a_password_rolls_a_deployment_by_its_own_hook(
    sandbox, cluster, ns, start, rolled, tmp_path
):
    app = await start(poll="127.0.0.1:*", every=3600)
    registry = await Registry.start_distribution(sandbox, f"{app.url}/hooks/distribution", HOOK_SECRET)
    (tmp_path / "config.json").write_text(
        json.dumps({"auths": {registry.host: {"username": USER, "password": PASSWORD}}})
    )
    tag, first = f"{registry.host}/acme/web:prod", await registry.push("acme/web", "prod")
    thing = await rolled(await cluster.create(workload("web", ns, f"web={tag}")), f"{tag}@{first}")
    names = [
        ("tagwake_image_events_total", {"source": "distribution", "outcome": "moved"}),
        ("tagwake_registry_requests_total", {"outcome": "ok"}),
    ]
    before = [await app.metric(name, **labels) for name, labels in names]
    await rolled(thing, f"{tag}@{await registry.push_index('acme/web', 'prod')}")
    assert all([await app.metric(name, **labels) > old for (name, labels), old in zip(names, before, strict=True)])


async def test_a_gated_policy_pins_the_version_that_it_names_while_a_higher_one_is_held(
    cluster, ns, registry, start, rolled, event, tagwake
):
    repository, rules = f"{registry.host}/{ns}", {"tagwake.dev/rollout": "approval: required"}
    digests = {tag: await registry.push(ns, tag) for tag in ("1.0.0-rc.1", "1.0.0", "1.1.0")}
    thing = await cluster.create(
        workload("web", ns, "web semver:1.x", {"web": f"{repository}:1.0.0"}, annotations=rules)
    )
    planned = await tagwake("plan", "--insecure-registry", registry.host, "-o", "json", code=1)
    assert planned["rollouts"] == 1
    await start(poll=registry.host)
    await rolled(thing, f"{repository}:1.0.0@{digests['1.0.0']}")
    await event("ReleaseGated", digests["1.1.0"])


async def test_the_indexer_knows_a_tag_that_was_passed_over_and_asks_for_it_once(
    cluster, ns, registry, front, start, tagwake
):
    image = f"{front.host}/{ns}:6.5.0-101@{await registry.push(ns, '6.5.0-101')}"
    await registry.push(ns, "6.5.2-85")
    await cluster.create(workload("web", ns, "* semver:minor", {"web": image}))
    app = await start(poll=front.host)
    await until(lambda: front.count("GET", "tags/list") > 3, "some polls")
    (row,) = await tagwake("status", "-o", "json", "--server", app.url)
    assert (row["state"], row["passedOver"], front.count("HEAD", "6.5.2-85")) == ("current", "6.5.2-85", 1)


async def test_a_passed_over_tag_that_the_registry_refuses_is_no_failure(cluster, ns, registry, front, start):
    async def refuse(request):
        return web.Response(status=403) if request.path.endswith("6.5.2-85") else None

    image, front.intercept = f"{front.host}/{ns}:6.5.0-101@{await registry.push(ns, '6.5.0-101')}", refuse
    await registry.push(ns, "6.5.2-85")
    await cluster.create(workload("web", ns, "* semver:minor", {"web": image}))
    app = await start(poll=front.host)
    await until(lambda: front.count("GET", "tags/list") > 2, "some polls")
    assert front.count("HEAD", "6.5.2-85")
    assert [each.state for each in app.results[f"deployments.apps/{ns}/web"].decisions] == ["current"]


async def test_a_push_that_was_taken_back_while_it_was_down_does_not_come_of_age(
    cluster, ns, registry, front, api, start, rolled, clock, tmp_path
):
    tag, good = f"{front.host}/{ns}:prod", await registry.push(ns, "prod", "good")
    flags, key, answer = ("--data-dir", tmp_path / "data"), f"deployments.apps/{ns}/web", asyncio.Event()
    app, thing = await start(*flags, poll=front.host), workload("web", ns, "*", {"web": tag})
    thing["metadata"]["annotations"]["tagwake.dev/rollout"] = "minAge: 1h"
    await rolled(await cluster.create(thing), f"{tag}@{good}")
    await registry.push(ns, "prod", "bad")
    await until(lambda: "which it is at" in app.results[key].decisions[0].message, "the hold")
    await app.stop()

    async def slowly(_):
        await answer.wait()

    await registry.push(ns, "prod", "good")
    clock.skip(7200)
    front.intercept, patches = slowly, api.count("PATCH")
    app = await start(*flags, poll=front.host)
    await until(lambda: app.state("waiting"), "the reactor to wait")
    answer.set()
    await until(lambda: app.state("current"), "the fresh answer")
    assert api.count("PATCH") == patches


async def test_a_wait_for_a_digest_that_is_pushed_again_lasts_until_the_poll(
    cluster, ns, registry, start, rolled, tagwake
):
    tag, first = f"{registry.host}/{ns}:prod", await registry.push(ns, "prod", "first")
    app, thing = await start(), await cluster.create(workload("web", ns, "*", {"web": tag}))
    for pushed in (first, await registry.push(ns, "prod", "second")):
        await rolled(thing, await app.announce(tag, pushed))
    asked = ("wait", f"{tag}@{first}", "--timeout", 0, "--insecure-registry", registry.host, "-o", "json")
    assert (await tagwake(*asked, code=1))[0]["state"] == "superseded"
    await registry.push(ns, "prod", "first")
    assert (await tagwake(*asked, code=1))[0]["state"] == "pending"
