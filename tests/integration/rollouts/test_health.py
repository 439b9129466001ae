"""Health by what a kubelet really reports: no crashing release is proven, and no good one is rolled back."""

import asyncio
from datetime import datetime
from types import SimpleNamespace

import pytest

from tagwake.model.labels import fingerprint_of
from tests.integration.rollouts.commands import commands, follower
from tests.integration.rollouts.support import ROLLOUT, ROLLS_BACK
from tools.sandbox.cluster import in_parallel
from tools.sandbox.kubelet import Behaviour
from tools.sandbox.objects import pod_spec, workload
from tools.sandbox.pod_status import Step
from tools.sandbox.process import until

SOAKS = f"{ROLLS_BACK}\nsoak: 30s"
SOON = f"{ROLLS_BACK}\ndeadline: 1s"


async def ready_for_a_push(shop, rules=SOAKS, **spec):
    await shop.start()
    web = await shop.healthy("web", **spec)
    await web.set_rules(rules)
    return web


async def stays(web, containing):
    health = await web.becomes("failed", web.newest, containing)
    await web.shop.app.settled()
    assert (health["blames_image"], await web.image(), await web.rejected()) == (False, web.newest, set())


async def is_down(web):
    return not (await web.status()).get("availableReplicas")


@pytest.mark.parametrize(
    ("behaviour", "words"),
    [
        (Behaviour.EXITS_AT_ONCE, "crash-loops (Error, exit code 1)"),
        (Behaviour.EXITS_AFTER_A_WHILE, "crash-loops"),
        (Behaviour.FAILS_LIVENESS, "crash-loops"),
        (Behaviour.RUNS_AS_ROOT, "container has runAsNonRoot and image will run as root"),
        (Behaviour.EVICTED, "exceeds the total limit of containers"),
    ],
)
async def test_a_release_that_crashes_is_never_proven_and_is_taken_back(shop, tagwake, behaviour, words):
    web = await ready_for_a_push(shop)
    production = await follower(shop, "production", "web:prod", rules="after: deploy/web")
    await production.gets(web.good)
    bad = await web.push(behaviour, 0.2)
    await tagwake("wait", bad, code=1)
    (note,) = await web.told("RolledBack")
    assert words in note
    assert (await web.image(), await web.rejected()) == (web.good, {fingerprint_of(bad)})
    assert bad not in (await web.stamp())["web"].values()
    assert await production.image() == web.good


async def test_two_crashes_and_a_recovery_are_healthy(shop):
    web = await ready_for_a_push(shop, f"{ROLLS_BACK}\nsoak: 1s")
    await web.proven(await web.push(Behaviour.CRASHES_TWICE))
    assert await web.events("RolloutFailed") == []


async def test_a_namespace_without_a_watch_of_pods_has_its_restarts_read_before_any_proof(shop, api, clock):
    async def never_answer_a_watch_of_pods(request):
        if request.path.endswith("/pods") and "watch" in request.query:
            await asyncio.Future()

    api.intercept = never_answer_a_watch_of_pods
    web = await ready_for_a_push(shop, f"{ROLLS_BACK}\nsoak: 1h")
    bad = await web.push()
    await web.becomes("soaking", bad)
    shop.kubelet.take_steps(
        bad, (Step(ready=True, restarts=5, last="Error"),)
    )  # between two statuses, so the workload's counts show nothing

    async def has_restarted():
        return any(pod["status"]["containerStatuses"][0]["restartCount"] >= 5 for pod in await web.pods())

    await web.until(has_restarted, "restart")
    clock.skip(3600)
    await web.told("RolledBack")
    assert await web.image() == web.good


@pytest.mark.parametrize("kind", ["Job", "Deployment"])
async def test_anothers_crashing_pod_with_the_same_labels_and_images_does_not_count(shop, cluster, kind):
    web = await ready_for_a_push(shop, f"{ROLLS_BACK}\nsoak: 1h")
    image = await web.push()
    await web.becomes("soaking", image)
    other = workload("web-other", shop.namespace, images={"web": image}, kind=kind)
    other["spec"]["template"]["metadata"]["labels"] = {"app": "web", "role": "other"}
    pod_spec(other)["restartPolicy"] = "OnFailure" if kind == "Job" else "Always"
    if kind == "Deployment":
        other["spec"]["selector"] = {"matchLabels": {"role": "other"}}
    await cluster.create(other)

    async def others():
        return [
            pod for pod in await web.pods() if "role" in pod["metadata"]["labels"] and pod["status"].get("startTime")
        ]

    async def crash_loops():
        return any(pod["status"]["containerStatuses"][0]["restartCount"] >= 2 for pod in await others())

    (pod,) = await web.until(others, "have another's pod beside it")
    shop.kubelet.behave_pod(shop.namespace, pod["metadata"]["name"], Behaviour.CRASH_LOOPING)
    await web.until(crash_loops, "see the other crash")
    await web.set_rules(ROLLS_BACK)
    await web.proven(image)
    assert await web.events("RolloutFailed") == []


async def test_a_drain_and_a_nodes_pressure_are_no_crashes(shop, cluster):
    web = await ready_for_a_push(shop, f"{ROLLS_BACK}\nsoak: 1h")
    image = await web.push()

    async def running():
        alive = (pod for pod in await web.pods() if "deletionTimestamp" not in pod["metadata"])
        return [
            pod["metadata"]["name"]
            for pod in alive
            if pod["status"]["phase"] == "Running" and pod["metadata"]["name"] not in gone
        ]

    gone = set()
    await web.becomes("soaking", image)
    for turn in range(6):
        (name,) = await web.until(running, "have a pod")
        gone.add(name)
        if turn % 2:
            await shop.kubelet.evict(shop.namespace, name, for_node_pressure=True)
        else:
            await cluster.request("DELETE", f"/api/v1/namespaces/{shop.namespace}/pods/{name}")
    await web.set_rules(ROLLS_BACK)
    await web.proven(image)
    assert await web.events("RolloutFailed") == []


async def test_a_registry_that_throttles_the_pull_fails_the_release_and_does_not_blame_it(shop):
    web = await ready_for_a_push(shop, SOON)
    await web.push(Behaviour.PULL_THROTTLED)
    await stays(web, "429 Too Many Requests")


@pytest.mark.parametrize("strategy", ["RollingUpdate", "Recreate"])
async def test_a_good_push_during_an_outage_is_not_blamed_and_that_is_said_once(shop, fleet, tagwake, strategy):
    app = await shop.start()
    first = await shop.create("web-0", strategy={"type": strategy})
    fleet.app, webs = app, [first]
    for number in range(1, 100 if strategy == "RollingUpdate" else 2):
        webs.append(await fleet.follower(f"web-{number}", ROLLS_BACK, of=first, strategy={"type": strategy}))
    good = await first.push()
    await in_parallel(web.proven(good) for web in webs)
    shop.kubelet.behave(good, Behaviour.CRASH_LOOPING)
    await in_parallel(web.until(lambda web=web: is_down(web), "go down") for web in webs)

    new = await first.push(Behaviour.CRASH_LOOPING)

    async def all_have(health):
        return await app.metric("tagwake_workloads", health=health) == len(webs)

    await until(lambda: all_have("failed"), "all to fail", 90, every=0.2)
    assert "old pods were failing before it too" in (await first.health(new))["reason"]
    shop.kubelet.behave(good, Behaviour.READY)  # the database is back, and the new pods are still backing off
    await app.settled()
    events = await tagwake("history", "--server", app.url, "--limit", "2000", "-o", "json")
    told = [each["type"].removeprefix("dev.tagwake.") for each in events]
    assert (told.count("failed"), told.count("rolledback"), told.count("rejected")) == (len(webs), 0, 0)


async def test_a_revision_that_changed_no_image_does_not_blame_it(shop):
    web = await ready_for_a_push(shop, f"{ROLLS_BACK}\nsoak: 1h")
    await web.becomes("soaking", image := await web.push())
    (pod,) = [each for each in await web.pods() if "deletionTimestamp" not in each["metadata"]]
    shop.kubelet.behave_pod(shop.namespace, pod["metadata"]["name"], Behaviour.READY)
    shop.kubelet.behave(image, Behaviour.CRASH_LOOPING)
    await web.kubectl("set", "env", "--env", "DATABASE=wrong")
    await stays(web, "changed no followed image")


async def test_a_scaler_and_new_annotations_do_not_put_a_rollback_off(shop):
    web = await ready_for_a_push(shop, f"{ROLLS_BACK}\ndeadline: 2s")
    await web.gets(await web.push(Behaviour.NEVER_READY))
    turns = iter(range(1000))

    async def is_back_after_a_nudge():
        turn = next(turns)
        await web.patch({"spec": {"replicas": 1 + turn % 3}, "metadata": {"annotations": {"turn": str(turn)}}})
        return await web.image() == web.good

    await until(is_back_after_a_nudge, "the rollback", 20, every=0.3)


async def test_a_meshs_sidecar_is_left_alone_and_hides_no_crash(shop, cluster, mirror):
    await shop.start()
    web = await follower(shop, "web", "web:prod", rules=ROLLS_BACK)
    await mirror("pods", lambda image: "127.0.0.1:1/proxy:1" if image == "auto" else image)
    containers = [*pod_spec(web.manifest)["containers"], {"name": "istio-proxy", "image": "auto"}]
    await web.patch({"spec": {"template": {"spec": {"containers": containers}}}})
    await web.proven(good := await web.push())
    assert {pod_spec(pod)["containers"][1]["image"] for pod in await web.pods()} >= {"127.0.0.1:1/proxy:1"}
    await web.push(Behaviour.CRASH_LOOPING)
    await web.told("RolledBack")
    assert (await web.image(), list(await web.stamp())) == (good, ["web"])


def mirrored(image):
    return image if image.startswith("127.0.0.1:2/") else f"127.0.0.1:2/{image.partition('/')[2]}"


async def test_an_image_that_a_webhook_points_at_a_mirror_is_tagwakes_own(shop, mirror, api, tagwake):
    await mirror("deployments", mirrored)
    await shop.start()
    web = await shop.create("web")
    # A change of health that crossed the first patch would have that sent again, in vain, and patches are counted.
    shop.kubelet.behave(mirrored(web.tag), Behaviour.NEVER_READY)
    await web.becomes("rolling")

    async def push(behaviour):
        image = await web.push(behaviour)
        shop.kubelet.behave(image.partition("@")[2], behaviour)
        return image

    await web.proven(good := await push(Behaviour.READY))
    assert (await web.image(), api.count("PATCH", "/deployments/web")) == (mirrored(good), 2)
    (row,) = await commands(shop, tagwake)("status", "-o", "json")
    assert (row["state"], row["health"]) == ("current", "healthy")
    await web.set_rules(SOAKS)
    bad = await push(Behaviour.CRASH_LOOPING)
    await web.told("RolledBack")
    assert (await web.image(), await web.rejected()) == (mirrored(good), {fingerprint_of(bad)})
    await web.gets(mirrored(await push(Behaviour.READY)))
    await tagwake("rollback", web.target)
    assert (await web.image(), await web.events("ImageSetBack")) == (mirrored(good), [])


async def test_a_release_is_taken_back_though_a_new_webhook_has_changed_what_a_star_follows(shop, mirror):
    await shop.start()
    web = await follower(shop, "web", "web:prod", rules=ROLLS_BACK)
    await web.proven(good := await web.push())
    await web.set_rules(SOAKS)
    await mirror("deployments", lambda image: image if image == good else mirrored(image))
    bad = await web.push()
    shop.kubelet.behave(bad.partition("@")[2], Behaviour.CRASH_LOOPING)
    await web.told("RolledBack")
    assert await web.image() == good


async def test_a_star_says_why_a_webhook_has_left_it_nothing_to_follow(shop, mirror):
    await shop.start()
    web = await follower(shop, "web", "web:prod")
    await mirror("deployments", lambda image: mirrored(image).replace(":prod@", "@") if "@" in image else image)
    await web.push()
    (note,) = await web.told("TriggerBroken")
    assert f'was stored as "127.0.0.1:2/{shop.namespace}/web@' in note
    assert note.endswith(f"name the source: web={web.tag}")


async def upstream_and_downstream(fleet):
    staging = await fleet.follower("staging", "soak: 0")
    production = await fleet.follower("production", "after: deploy/staging", of=staging)
    await fleet.start()
    await production.gets(await staging.push())
    await staging.proven(staging.newest)
    await staging.set_rules("soak: 10m")
    await staging.becomes("soaking", await staging.push())
    return staging, production


async def test_an_upstream_ends_its_soak_before_it_takes_the_next_release_and_says_so(fleet, clock, tagwake):
    staging, production = await upstream_and_downstream(fleet)
    for _ in range(3):
        soaking, _, newest = staging.newest, await staging.push(), await staging.push()
        await fleet.holds(staging, newest, "soak", saying="must first end its soak")
        (row,) = await tagwake("status", staging.target, "--server", fleet.app.url, "-o", "json")
        assert (row["state"], row["gate"], row["waiting"]) == ("gated", "soak", newest)
        # To the soak's very end. The verdict has only a few seconds more, and the command above may have taken those.
        began = datetime.fromisoformat((await staging.health(soaking))["since"])
        clock.skip(600 - (clock.now() - began).total_seconds())
        await production.gets(soaking)
        await staging.becomes("soaking", newest)


async def test_a_command_without_the_indexer_learns_of_that_wait_from_its_event(fleet, ns, registry, tagwake):
    tag, asks = f"{registry.host}/{ns}/web:prod", ("--insecure-registry", registry.host)
    staging = await fleet.follower("staging", "soak: 10m", of=SimpleNamespace(tag=tag))
    await fleet.follower("production", "after: deploy/staging", of=staging, replicas=0)
    await fleet.start()
    await staging.becomes("soaking", await staging.push())
    newest = await fleet.app.announce(tag, await registry.push(f"{ns}/web", "prod"))
    await staging.told("ReleaseGated")
    (row,) = await tagwake("status", staging.target, *asks, "-o", "json")
    assert (row["state"], row["gate"], row["waiting"]) == ("gated", "soak", newest)


@pytest.mark.parametrize("way", ["approve", "approve by the indexer", "reject", "a restart of its pod"])
async def test_what_ends_an_upstreams_wait(fleet, tagwake, way):
    staging, _ = await upstream_and_downstream(fleet)
    soaking, newest = staging.newest, await staging.push()
    await staging.told("ReleaseGated")
    assert await staging.image() == soaking
    if way.startswith("approve"):
        await tagwake("approve", staging.target, "--now", *(() if way == "approve" else ("--server", fleet.app.url)))
    elif way == "reject":
        await tagwake("reject", staging.target)
    else:
        fleet.kubelet.behave(soaking, Behaviour.CRASHES_TWICE)
    await staging.gets(newest)


async def test_a_workload_that_is_adopted_with_a_push_waiting_can_go_back_to_what_it_ran(shop, cluster, clock):
    await shop.start()
    web = await shop.healthy("web", rules=None)
    await shop.stop()
    await web.patch({"metadata": {"annotations": {"tagwake.dev/applied": None, ROLLOUT: ROLLS_BACK}}})
    await shop.start()
    await web.push(Behaviour.CRASH_LOOPING)
    await web.told("RolledBack")
    assert await web.image() == web.good
