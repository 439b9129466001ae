"""`onFailure: rollback`, on real controllers: what is taken back, and what is not."""

import pytest

from tagwake.model.labels import fingerprint_of
from tests.integration.rollouts.support import ROLLS_BACK, on_both_logs
from tools.sandbox.broker import admin_client
from tools.sandbox.kubelet import Behaviour
from tools.sandbox.objects import PAUSED
from tools.sandbox.process import until

ONE_BY_ONE = {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}
SOON = f"{ROLLS_BACK}\ndeadline: 3s"


async def taken_back(web, behaviour, cause):
    web.bad = await web.push(behaviour)
    (note,) = await web.told("RolledBack")
    assert cause in note
    await web.proven(web.good)
    return web


async def crash_looping(shop):
    return await taken_back(await shop.healthy("crashes", replicas=2), Behaviour.CRASH_LOOPING, "crash-loops")


async def never_ready(shop):
    return await taken_back(await shop.healthy("hangs", SOON, replicas=2), Behaviour.NEVER_READY, "is not ready")


async def never_pulled(shop):
    return await taken_back(await shop.healthy("unpulled", SOON), Behaviour.CANNOT_PULL, "cannot pull")


async def crashing_in_the_soak(shop):
    web = await shop.healthy("soaks", replicas=2)
    await web.set_rules(f"{ROLLS_BACK}\nsoak: 1h")
    web.bad = await web.push()
    await web.becomes("soaking", web.bad)
    shop.kubelet.behave(web.bad, Behaviour.CRASHES_LATER, 0.2)
    (note,) = await web.told("RolledBack")
    assert "crash-loops" in note
    await web.set_rules(ROLLS_BACK)
    await web.proven(web.good)
    return web


@on_both_logs
@pytest.mark.parametrize("bad_push", [crash_looping, never_ready, never_pulled, crashing_in_the_soak])
async def test_a_bad_push_is_taken_back_once_and_stays_back(shop, history, log, request, bad_push):
    app = await shop.start()
    before = await app.metric("tagwake_rollbacks_total", cause="failure")
    web = await bad_push(shop)

    async def is_gated():
        return await shop.app.state("gated") == 1

    async def stays_back():
        """tagwake knows that the tag still points at the bad image, and leaves the workload on the good one."""
        await web.announce()
        await web.becomes("healthy", web.good)
        await until(is_gated, "it to be gated", 60, every=0.2)
        assert (await web.image(), await web.rejected()) == (web.good, {fingerprint_of(web.bad)})

    await stays_back()
    await shop.start()  # in memory, that loses the topics too
    await stays_back()
    if log == "kafka":
        await shop.stop()
        async with admin_client(request.getfixturevalue("brokers")) as admin:
            await admin.delete_topics([f"tagwake.{shop.namespace}.{each}" for each in ("triggers", "images")])
        await shop.start()
        await stays_back()

    await web.apply()
    await web.gets(web.good)
    await web.proven(fixed := await web.push())
    await web.until(lambda: history[web.name][-1] == fixed, "be seen with its last image")
    assert history[web.name] == [web.tag, web.good, web.bad, web.good, web.tag, web.good, fixed]
    assert (len(await web.events("RolledBack")), await web.rejected()) == (1, {fingerprint_of(web.bad)})
    assert await shop.app.metric("tagwake_rollbacks_total", cause="failure") - before == 1


@pytest.fixture
async def is_left_alone(shop):
    """Starts tagwake. Gives a check that a new one, too, keeps a workload's release, and that neither took any back."""
    app = await shop.start()
    before = await app.metric("tagwake_rollbacks_total")

    async def is_left_alone(web, health):
        app = await shop.start()
        await web.announce()
        # By the time that this one has missed its deadline, a trial of the other would have ended too.
        witness = await shop.create("witness", "deadline: 3s")
        await witness.becomes("failed", await witness.push(Behaviour.NEVER_READY))
        await web.becomes(health)
        await app.settled()
        assert (await web.image(), await web.rejected()) == (web.newest, set())
        assert await app.metric("tagwake_rollbacks_total") == before

    return is_left_alone


@on_both_logs
async def test_a_rollout_may_outlast_its_deadline_if_no_pod_does(shop, is_left_alone):
    web = await shop.healthy("slow", f"{ROLLS_BACK}\ndeadline: 5s", replicas=9, strategy=ONE_BY_ONE)
    await web.proven(await web.push(Behaviour.SLOW, 0.6))
    await is_left_alone(web, "healthy")
    assert await web.events("RolloutFailed") == []


@on_both_logs
async def test_scaling_in_mid_rollout_is_no_failure(shop, is_left_alone):
    web = await shop.healthy("scaled", f"{ROLLS_BACK}\ndeadline: 5s", replicas=6, strategy=ONE_BY_ONE)
    await web.gets(await web.push(Behaviour.SLOW, 0.6))

    async def has_updated(count):
        status = await web.status()
        return status["observedGeneration"] >= generation and status.get("updatedReplicas", 0) >= count

    generation = (await web.get())["metadata"]["generation"]
    for updated, replicas in ((2, 12), (6, 9)):
        await web.until(lambda count=updated: has_updated(count), "get on")
        await web.patch({"spec": {"replicas": replicas}})
    await web.proven(web.newest)
    await is_left_alone(web, "healthy")
    assert await web.events("RolloutFailed") == []


@on_both_logs
async def test_a_pod_that_cannot_be_scheduled_does_not_blame_the_image(shop, is_left_alone):
    web = await shop.healthy("unschedulable", SOON)
    await web.patch({"spec": {"template": {"spec": {"nodeSelector": {"disk": "none"}}}}})
    await web.becomes("failed", await web.push(), "cannot be scheduled")
    assert "nothing is rolled back or rejected" in (await web.told("RolloutFailed"))[0]
    await is_left_alone(web, "failed")


@on_both_logs
async def test_a_missing_config_map_does_not_blame_the_image(shop, is_left_alone):
    web = await shop.healthy("unconfigured", SOON)
    await web.becomes("failed", await web.push(Behaviour.LACKS_CONFIG), 'configmap \\"settings\\" not found')
    shop.kubelet.behave(web.newest, Behaviour.READY)
    await web.proven(web.newest)
    await is_left_alone(web, "healthy")


@on_both_logs
async def test_a_stale_condition_of_its_controller_does_not_blame_the_image(shop, is_left_alone):
    web = await shop.healthy("stale", f"{ROLLS_BACK}\ndeadline: 1h", progressDeadlineSeconds=1)

    async def is_exceeded():
        return any(each["reason"] == "ProgressDeadlineExceeded" for each in (await web.status())["conditions"])

    await web.gets(await web.push(Behaviour.NEVER_READY))
    await web.until(is_exceeded, "exceed its controller's deadline")
    web.newest = web.good
    await web.announce()
    await web.proven(web.good)
    await is_left_alone(web, "healthy")


@on_both_logs
async def test_a_workload_that_is_paused_by_its_label_is_not_taken_back(shop, is_left_alone):
    web = await shop.healthy("paused")
    await web.gets(await web.push(Behaviour.NEVER_READY))
    await web.patch({"metadata": {"labels": {PAUSED: "true"}}})
    shop.kubelet.behave(web.newest, Behaviour.CRASH_LOOPING)
    assert "it is paused" in (await web.told("RolloutFailed"))[0]
    await is_left_alone(web, "failed")


@on_both_logs
async def test_a_workload_that_is_paused_in_its_spec_is_not_taken_back(shop, is_left_alone):
    web = await shop.healthy("halted", SOON)
    await web.kubectl("rollout", "pause")
    await web.becomes("unproven", await web.push(Behaviour.CRASH_LOOPING), "paused")
    await is_left_alone(web, "unproven")


@on_both_logs
async def test_a_proven_release_that_crashes_while_tagwake_is_down_is_not_taken_back(shop, is_left_alone):
    web = await shop.healthy("old", SOON, replicas=2)
    await web.proven(await web.push())

    async def is_down():
        return not (await web.status()).get("availableReplicas")

    await shop.stop()
    shop.kubelet.behave(web.newest, Behaviour.CRASH_LOOPING)
    await web.until(is_down, "crash")
    await is_left_alone(web, "healthy")
    assert (await web.health())["state"] == "healthy"
