"""The six promises, on a real API server, with the log in memory and on Kafka."""

import asyncio
import itertools
import json

import pytest
from aiohttp import web

from tagwake.rules.deciding import blockers as fights
from tests.support import D1, D2, D3, TRIGGERS, R, others_labels, trigger
from tools.sandbox.cluster import in_parallel
from tools.sandbox.objects import FOLLOW, PAUSED, STAMP, images_of, pod_spec, set_image, workload
from tools.sandbox.process import until

TAG = f"{R}:prod"
RULE = f"web={TAG}"


@pytest.fixture(params=["memory", "kafka"])
def log_flags(request, brokers, ns):
    """Each start gets topics of its own, so that a restart forgets as much on Kafka as it does in memory."""
    names = (f"{ns}-{number}" for number in itertools.count())
    return lambda: ("--brokers", brokers, "--cluster", next(names)) if request.param == "kafka" else ()


def before_the_next_patch(api, edit):
    """Lets an edit reach the API server first, while tagwake's patch is on its way."""
    happened = asyncio.Event()

    async def intercept(request):
        if request.method == "PATCH":
            api.intercept = None
            await edit()
            happened.set()

    api.intercept = intercept
    return happened


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "DaemonSet", "CronJob"])
async def test_each_kind_converges_whichever_comes_first(cluster, ns, start, rolled, kind):
    early = await cluster.create(workload("early", ns, RULE, kind=kind))
    app = await start()
    image = await app.announce(TAG, D1)
    await rolled(early, image)
    await rolled(await cluster.create(workload("late", ns, RULE, kind=kind)), image)


async def test_three_containers_change_in_one_write_and_a_repeat_writes_nothing(cluster, ns, api, start, rolled):
    app = await start()
    images = [await app.announce(f"{R}:{tag}", D1) for tag in "abc"]
    web = await cluster.create(workload("web", ns, "*", {tag: f"{R}:{tag}" for tag in "abc"}))
    live = await rolled(web, *images)
    await app.announce(f"{R}:a", D1)
    await app.settled()
    assert (live["metadata"]["generation"], api.count("PATCH")) == (2, 1)


async def test_an_older_event_is_refused_even_after_a_restart_but_a_new_push_of_an_old_digest_rolls(
    cluster, ns, start, rolled, event
):
    app, web = await start(), await cluster.create(workload("web", ns, RULE))
    newest = await app.announce(TAG, D2, "2025-01-01T10:00:00Z")
    await rolled(web, newest)
    await app.stop()

    app = await start()
    await app.announce(TAG, D1, "2025-01-01T09:00:00Z")
    await event("OlderImageRefused")
    assert images_of(await cluster.get(web)) == [newest]
    await rolled(web, await app.announce(TAG, D1))


async def test_only_the_image_and_tagwakes_own_metadata_change(cluster, ns, start, rolled):
    before = await cluster.create(workload("web", ns, RULE, {"web": "a", "log": "b"}, labels={"x": "y"}))
    after = await rolled(before, await (await start()).announce(TAG, D1), "b")
    assert "tagwake" in [each["manager"] for each in after["metadata"]["managedFields"]]
    pod_spec(after)["containers"][0]["image"] = "a"
    for name in (STAMP, "tagwake.dev/identity"):
        del after["metadata"]["annotations"][name]
    after["metadata"]["labels"] = others_labels(after)
    for name in ("managedFields", "generation", "resourceVersion"):
        del before["metadata"][name], after["metadata"][name]
    assert after == before


@pytest.mark.parametrize("labels", [None, {"app": "web"}])
@pytest.mark.parametrize(
    "edit",
    [
        {"labels": {PAUSED: "true"}},
        {"annotations": {FOLLOW: None}},
        {"annotations": {FOLLOW: f"web={R}:other"}},
        {"annotations": {TRIGGERS: "broken"}},
    ],
)
async def test_a_pause_or_an_edit_that_races_with_a_patch_wins(cluster, ns, api, start, labels, edit):
    web = await cluster.create(workload("web", ns, RULE, labels=labels))
    app = await start()
    raced = before_the_next_patch(api, lambda: cluster.patch(web, {"metadata": edit}))
    await app.announce(TAG, D1)
    await raced.wait()
    await app.settled()
    assert images_of(await cluster.get(web)) == ["placeholder"]


async def test_racing_edits_that_do_not_object_are_kept(cluster, ns, api, start, rolled):
    web = await cluster.create(workload("web", ns, RULE))
    app = await start()
    sidecar = {
        "op": "add",
        "path": "/spec/template/spec/containers/0",
        "value": {"name": "log", "image": "placeholder"},
    }
    before_the_next_patch(
        api, lambda: cluster.patch(web, [sidecar, {"op": "add", "path": "/spec/replicas", "value": 7}])
    )
    assert (await rolled(web, "placeholder", await app.announce(TAG, D1)))["spec"]["replicas"] == 7


async def test_a_workload_that_is_deleted_and_created_again_is_judged_as_itself(cluster, ns, api, start, rolled):
    web = await cluster.create(workload("web", ns, RULE))
    app = await start()

    async def create_again(follow):
        await cluster.delete(web)
        await cluster.create(workload("web", ns, follow))

    raced = before_the_next_patch(api, lambda: create_again(None))
    image = await app.announce(TAG, D1)
    await raced.wait()
    await app.settled()
    assert images_of(await cluster.get(web)) == ["placeholder"]
    await create_again(RULE)
    await rolled(web, image)


@pytest.mark.parametrize("text", [">=1.4 <2 & more", "é 世界 🙂", "\u2028\u2029", "\t\b\f\x01\x7f", '"\\/'])
@pytest.mark.parametrize("kind", ["Deployment", "Rollout"])
async def test_guards_hold_whatever_characters_an_annotation_has(
    cluster, ns, api, start, rolled, custom_kind, text, kind
):
    if kind == "Rollout":
        await custom_kind("argoproj.io/v1alpha1", kind)
    web = await cluster.create(workload("web", ns, f"{RULE}\n# {text}", kind=kind))
    await rolled(web, await (await start("--resource", "rollouts.argoproj.io")).announce(TAG, D1))
    assert api.count("PATCH") == 1


async def test_a_resumed_workload_catches_up(cluster, ns, start, rolled):
    web = await cluster.create(workload("web", ns, RULE, labels={PAUSED: "true"}))
    app = await start()
    image = await app.announce(TAG, D1)
    await app.settled()
    assert (images_of(await cluster.get(web)), await app.state("paused")) == (["placeholder"], 1)
    await cluster.patch(web, {"metadata": {"labels": None}})
    await rolled(web, image)


async def test_broken_workloads_block_no_other_and_say_why(cluster, ns, api, start, rolled, event):
    await cluster.create(workload("garbled", ns, annotations={TRIGGERS: "[{"}))
    await cluster.create(workload("typo", ns, f"wbe={TAG}"))
    await cluster.create(workload("stream", ns, annotations={TRIGGERS: json.dumps([trigger(paused="false")])}))
    denied, fine = [await cluster.create(workload(name, ns, RULE)) for name in ("denied", "fine")]

    async def deny(request):
        refused = request.method == "PATCH" and request.path.endswith("/denied")
        return web.json_response({"message": "a policy says no"}, status=403) if refused else None

    api.intercept = deny
    app = await start()
    image = await app.announce(TAG, D1)
    await rolled(fine, image)
    await event("TriggerBroken", "invalid JSON at line 1")
    await event("TriggerBroken", 'names container "wbe"')
    await event("TagUnknown", "--stream-map")
    await event("TriggerSpelling", "paused is a string")
    assert len(await event("PatchFailed", "a policy says no")) == 1
    assert [await app.state(state) for state in ("broken", "failing", "unknown", "current")] == [2, 1, 1, 1]
    api.intercept = None
    await rolled(denied, image)


@pytest.mark.parametrize("status", [409, 429, 500])
async def test_a_refused_patch_is_tried_again(cluster, ns, api, start, rolled, status):
    app, patches = await start(), []

    async def refuse_once(request):
        if request.method == "PATCH":
            patches.append(asyncio.get_running_loop().time())
            if len(patches) == 1:
                return web.Response(status=status, headers={"Retry-After": "1"} if status == 429 else {})
        return None

    api.intercept = refuse_once
    await rolled(await cluster.create(workload("web", ns, RULE)), await app.announce(TAG, D1))
    assert status != 429 or patches[1] - patches[0] >= 1


async def test_a_placeholder_is_set_back_once_and_reported(cluster, ns, api, start, rolled, event):
    app, web = await start(), await cluster.create(workload("web", ns, RULE))
    image = await app.announce(TAG, D1)
    await rolled(web, image)
    await cluster.patch(web, set_image("placeholder"))
    await rolled(web, image)
    await event("ImageSetBack", f"tagwake pause deploy/web -n {ns}")
    assert api.count("PATCH") == 2


async def test_a_fight_backs_off_and_names_the_other_manager(cluster, ns, api, start, rolled, event, clock):
    app, web = await start(), await cluster.create(workload("web", ns, RULE))
    clock.stop()
    image = await app.announce(TAG, D2)
    for _ in range(1 + fights.FREE_ROUNDS):
        await rolled(web, image)
        await cluster.patch(web, set_image(f"{R}:1"), manager="argocd-controller")
    await until(lambda: app.state("contested"), "tagwake to back off")
    clock.skip(1.5)  # long enough for the Event, and not for another round
    await event("ImageContested", "field manager argocd-controller keeps")
    assert (images_of(await cluster.get(web)), api.count("PATCH", "/deployments/")) == (
        [f"{R}:1"],
        1 + fights.FREE_ROUNDS,
    )
    await rolled(web, await app.announce(TAG, D3))


async def test_a_dry_run_writes_nothing(cluster, ns, api, start):
    await cluster.create(workload("web", ns, RULE))
    app = await start("--dry-run")
    await app.announce(TAG, D1)
    await app.settled()
    assert await app.state("pending") == 1
    await app.stop()
    assert {method for method, path in api.requests if "/leases" not in path} == {"GET"}


async def test_a_paced_rollout_still_honours_a_pause(cluster, ns, api, start, rolled):
    first, second = [await cluster.create(workload(name, ns, f"web={R}:{name}")) for name in ("a", "b")]
    app = await start("--max-patches-per-minute", 30)
    await rolled(first, await app.announce(f"{R}:a", D1))
    await app.announce(f"{R}:b", D1)
    await until(lambda: app.state("pending"), "the second patch to wait its turn")
    await cluster.patch(second, {"metadata": {"labels": {PAUSED: "true"}}})
    await app.settled()
    assert api.count("PATCH") == 1


@pytest.mark.chaos
async def test_a_thousand_followers_cost_a_thousand_writes_and_no_reads(cluster, ns, api, start):
    await in_parallel(cluster.create(workload(f"web-{n}", ns, RULE)) for n in range(1000))
    app = await start()
    api.requests.clear()
    image = await app.announce(TAG, D1)
    await until(lambda: api.count("PATCH") >= 1000, "the rollout", 120)
    await app.settled()
    listed = await cluster.request("GET", f"/apis/apps/v1/namespaces/{ns}/deployments")
    assert sum(images_of(each) == [image] for each in listed["items"]) == 1000
    calls = [method for method, path in api.requests if "/deployments" in path and "watch=" not in path]
    assert calls == ["PATCH"] * 1000
    await cluster.request("DELETE", f"/apis/apps/v1/namespaces/{ns}/deployments")
