import asyncio
import json
from unittest import mock

import pytest
from aiohttp import web

from tagwake.kube import lists, watch
from tagwake.kube.client import Cluster
from tagwake.model.kinds import Resource
from tagwake.model.pod import Pod
from tagwake.runtime.service import until_first
from tests.support import D1, D2, TRIGGERS, R, trigger
from tools.sandbox.objects import PAUSED, images_of, set_image, workload
from tools.sandbox.process import until
from tools.sandbox.proxy import expired_watch

TAG = f"{R}:prod"
RULE = f"web={TAG}"


async def break_the_watch(api):
    """Until the returned event is set the indexer sees nothing. Then its watch has expired."""
    held, release = asyncio.Event(), asyncio.Event()

    async def intercept(request):
        if "watch" in request.query and request.path.endswith("/deployments"):
            held.set()
            await release.wait()
            api.intercept = None
            return expired_watch()
        return None

    api.intercept = intercept
    while not held.is_set():
        api.cut()
        await asyncio.sleep(0.02)
    return release


async def test_an_expired_watch_lists_again_and_finds_what_happened_in_the_gap(cluster, ns, api, start, rolled):
    a = await cluster.create(workload("a", ns, f"web={R}:never"))
    app = await start()
    image = await app.announce(TAG, D1)
    deleted = await app.metric("tagwake_deltas_total", type="Deleted")
    release = await break_the_watch(api)
    await cluster.delete(a)
    b = await cluster.create(workload("b", ns, RULE))
    release.set()
    await rolled(b, image)
    await app.settled()
    assert await app.metric("tagwake_deltas_total", type="Deleted") == deleted + 1
    assert await app.state("unknown") == 0
    assert await app.metric("tagwake_watch_restarts_total", cause="expired") >= 1


async def test_a_patch_that_is_undone_unseen_is_made_again(cluster, ns, api, start, rolled):
    web = await cluster.create(workload("web", ns, RULE))
    app = await start()
    release = await break_the_watch(api)
    image = await app.announce(TAG, D1)
    await rolled(web, image)
    await cluster.patch(
        web,
        [
            *set_image("placeholder"),
            {"op": "add", "path": "/metadata/annotations", "value": web["metadata"]["annotations"]},
            {"op": "remove", "path": "/metadata/labels"},
        ],
    )
    release.set()
    await rolled(web, image)
    assert await app.metric("tagwake_deltas_total", type="Sync") >= 1


async def test_a_pause_that_comes_and_goes_unseen_loses_no_update(cluster, ns, api, start, rolled):
    web = await cluster.create(workload("web", ns, RULE))
    app = await start()
    release = await break_the_watch(api)
    await cluster.patch(web, {"metadata": {"labels": {PAUSED: "true"}}})
    image = await app.announce(TAG, D1)
    await until(lambda: app.state("paused"), "the reactor to find the pause")
    await cluster.patch(web, {"metadata": {"labels": None}})
    release.set()
    await rolled(web, image)


async def test_a_connection_that_goes_silent_is_replaced(cluster, ns, api, start, rolled, clock):
    app = await start()
    await app.settled()
    api.go_silent()
    thing, image = await cluster.create(workload("web", ns, RULE)), await app.announce(TAG, D1)
    watches = api.count("GET", "/deployments?watch")

    def replaced():
        clock.skip(watch.WATCH_SECONDS + watch.SILENCE_MARGIN)
        return api.count("GET", "/deployments?watch") > watches

    await until(replaced, "a new connection", every=0.2)
    await rolled(thing, image)


async def test_a_list_comes_in_pages_and_starts_over_when_its_token_expires(
    cluster, ns, api, start, rolled, monkeypatch
):
    monkeypatch.setattr(lists, "PAGE_SIZE", 2)
    made = [await cluster.create(workload(f"web-{n}", ns, RULE)) for n in range(5)]

    async def expire_once(request):
        if request.query.get("continue"):
            api.intercept = None
            return web.Response(status=410)
        return None

    api.intercept = expire_once
    image = await (await start()).announce(TAG, D1)
    for each in made:
        await rolled(each, image)
    assert api.count("GET", "/deployments?limit=2") == 2 + 3


async def test_only_chosen_namespaces_are_touched_and_nothing_is_kept_for_the_rest(cluster, ns, start, rolled):
    second, other = [await cluster.create_namespace(f"{ns}-{suffix}") for suffix in ("b", "c")]
    inside, outside = [await cluster.create(workload("web", each, RULE)) for each in (second, other)]
    await cluster.create(workload("plain", ns))
    app = await start("--namespace", second)
    await rolled(inside, await app.announce(TAG, D1))
    assert list(app.reactor._entries.cache.entries) == [f"deployments.apps/{second}/web"]
    assert images_of(await cluster.get(outside)) == ["placeholder"]


async def test_a_kind_that_is_missing_or_forbidden_stops_no_other(cluster, ns, start, rolled, account, capsys):
    token = await account({"apiGroups": ["apps"], "resources": ["deployments"], "verbs": ["list", "watch", "patch"]})
    app = await start("--resource", "widgets.example.test", "--no-require-namespace-rules", token=token)
    await rolled(await cluster.create(workload("web", ns, RULE)), await app.announce(TAG, D1))
    said = capsys.readouterr().out
    assert said.count('cannot list resource "cronjobs"') == said.count("it has no resource widgets.example.test") == 1


async def test_image_streams_are_followed_once_installed_by_their_reference_policy(
    cluster, ns, start, rolled, custom_kind
):
    web = await cluster.create(workload("web", ns, annotations={TRIGGERS: json.dumps([trigger()])}))
    app = await start()
    await custom_kind("image.openshift.io/v1", "ImageStream")

    def status(*digests):
        items = [{"image": digest, "dockerImageReference": f"{R}@{digest}"} for digest in digests]
        return {
            "dockerImageRepository": "local.example/shop/web",
            "tags": [{"tag": "new", "items": None}, {"tag": "stable", "items": items}],
        }

    stream = {
        "apiVersion": "image.openshift.io/v1",
        "kind": "ImageStream",
        "metadata": {"name": "web", "namespace": ns},
    }
    await cluster.create(stream | {"status": status(D2, D1)})
    await rolled(web, f"{R}@{D2}")
    await cluster.patch(stream, {"status": status(D1)})
    await rolled(web, f"{R}@{D1}")
    await cluster.patch(stream, {"spec": {"tags": [{"name": "stable", "referencePolicy": {"type": "Local"}}]}})
    await rolled(web, f"local.example/shop/web@{D1}")
    await cluster.delete(stream)
    await until(lambda: app.state("unknown"), "the tag to be forgotten")


@pytest.mark.parametrize("line", ["not json\n", '{"type": "ERROR", "object": {"metadata": {}, "code": 504}}\n'])
async def test_a_watch_that_sends_nonsense_lists_again(cluster, ns, api, start, rolled, line):
    async def once(request):
        if "watch" in request.query and request.path.endswith("/deployments"):
            api.intercept = None
            return web.Response(text=line)
        return None

    api.intercept = once
    app = await start()
    await until(lambda: api.count("GET", "/deployments?limit") == 2, "a second list")
    await rolled(await cluster.create(workload("web", ns, RULE)), await app.announce(TAG, D1))


async def test_a_pod_watch_that_has_expired_lists_again_and_is_no_error(sandbox, cluster, ns, api, clock):
    async def expire(request):
        return expired_watch() if "watch" in request.query else None

    api.intercept, handler = expire, mock.AsyncMock(failed=mock.Mock())
    client = await sandbox.enter_async_context(Cluster.connect(str(cluster.write_kubeconfig(url=api.url)), None))
    pods = watch.Watch(client, lists.Scope(Resource("pods"), ns), Pod, handler, clock)
    await until_first(pods.run(), until(lambda: handler.listed.call_count > 1, "a second list"))
    handler.failed.assert_not_called()
