"""`onFailure: rollback`, on real controllers: what is taken back, and what is not."""

from tagwake.model.labels import fingerprint_of
from tests.integration.rollouts.support import ROLLS_BACK, on_both_logs, side_by_side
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


async def holds(web):
    """tagwake knows that the tag still points at the bad image, and leaves the workload on the good one."""
    await web.announce()
    await web.becomes("healthy", web.good)


@on_both_logs
async def test_a_bad_push_is_taken_back_once_and_stays_back(shop, history, log, brokers):
    app = await shop.start()
    before = await app.metric("tagwake_rollbacks_total", cause="failure")
    webs = await side_by_side(*(f(shop) for f in (crash_looping, never_ready, never_pulled, crashing_in_the_soak)))

    async def all_stay_back():
        async def are_gated():
            return await shop.app.state("gated") == len(webs)

        await side_by_side(*map(holds, webs))
        await until(are_gated, "each to be gated", 60, every=0.2)
        for web in webs:
            assert (await web.image(), await web.rejected()) == (web.good, {fingerprint_of(web.bad)})

    await all_stay_back()
    await shop.start()  # in memory, that loses the topics too
    await all_stay_back()
    if log == "kafka":
        await shop.stop()
        async with admin_client(brokers) as admin:
            await admin.delete_topics([f"tagwake.{shop.namespace}.{each}" for each in ("triggers", "images")])
        await shop.start()
        await all_stay_back()

    async def survives_an_apply_and_goes_on(web):
        await web.apply()
        await web.gets(web.good)
        await web.proven(fixed := await web.push())
        await web.until(lambda: history[web.name][-1] == fixed, "be seen with its last image")
        assert history[web.name] == [web.tag, web.good, web.bad, web.good, web.tag, web.good, fixed]
        assert (len(await web.events("RolledBack")), await web.rejected()) == (1, {fingerprint_of(web.bad)})

    await side_by_side(*map(survives_an_apply_and_goes_on, webs))
    assert await shop.app.metric("tagwake_rollbacks_total", cause="failure") - before == len(webs)


async def slow(shop):
    """It takes longer than its deadline, and no pod does."""
    web = await shop.healthy("slow", f"{ROLLS_BACK}\ndeadline: 5s", replicas=9, strategy=ONE_BY_ONE)
    await web.proven(await web.push(Behaviour.SLOW, 0.6))
    return web


async def scaled(shop):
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
    return web


async def unschedulable(shop):
    web = await shop.healthy("unschedulable", SOON)
    await web.patch({"spec": {"template": {"spec": {"nodeSelector": {"disk": "none"}}}}})
    await web.becomes("failed", await web.push(), "cannot be scheduled")
    assert "nothing is rolled back or rejected" in (await web.told("RolloutFailed"))[0]
    return web


async def lacking_config(shop):
    web = await shop.healthy("unconfigured", SOON)
    await web.becomes("failed", await web.push(Behaviour.LACKS_CONFIG), 'configmap \\"settings\\" not found')
    shop.kubelet.behave(web.newest, Behaviour.READY)
    await web.proven(web.newest)
    return web


async def with_a_stale_condition(shop):
    web = await shop.healthy("stale", f"{ROLLS_BACK}\ndeadline: 1h", progressDeadlineSeconds=1)

    async def is_exceeded():
        return any(each["reason"] == "ProgressDeadlineExceeded" for each in (await web.status())["conditions"])

    await web.gets(await web.push(Behaviour.NEVER_READY))
    await web.until(is_exceeded, "exceed its controller's deadline")
    web.newest = web.good
    await web.announce()
    await web.proven(web.good)
    return web


async def paused_by_its_label(shop):
    web = await shop.healthy("paused")
    await web.gets(await web.push(Behaviour.NEVER_READY))
    await web.patch({"metadata": {"labels": {PAUSED: "true"}}})
    shop.kubelet.behave(web.newest, Behaviour.CRASH_LOOPING)
    assert "it is paused" in (await web.told("RolloutFailed"))[0]
    return web


async def paused_in_its_spec(shop):
    web = await shop.healthy("halted", SOON)
    await web.kubectl("rollout", "pause")
    await web.becomes("unproven", await web.push(Behaviour.CRASH_LOOPING), "paused")
    return web


async def healthy_twice(shop):
    web = await shop.healthy("old", SOON, replicas=2)
    await web.proven(await web.push())
    return web


@on_both_logs
async def test_nothing_is_taken_back_where_the_image_is_not_plainly_at_fault(shop):
    app = await shop.start()
    before = await app.metric("tagwake_rollbacks_total")
    scenarios = (healthy_twice, slow, scaled, unschedulable, lacking_config, with_a_stale_condition)
    webs = await side_by_side(*(each(shop) for each in (*scenarios, paused_by_its_label, paused_in_its_spec)))
    old, slowly, rescaled, blocked, *_, paused, _ = webs

    async def is_down():
        return not (await old.status()).get("availableReplicas")

    await shop.stop()
    shop.kubelet.behave(old.newest, Behaviour.CRASH_LOOPING)
    await old.until(is_down, "crash")
    app = await shop.start()
    await side_by_side(*(web.announce() for web in webs))
    # By the time of these verdicts, a trial of the one that crashes would have ended too.
    await side_by_side(blocked.becomes("failed"), paused.becomes("failed"))
    await app.settled()

    assert (await old.health())["state"] == "healthy"
    assert await slowly.events("RolloutFailed") == await rescaled.events("RolloutFailed") == []
    for web in webs:
        assert (await web.image(), await web.rejected()) == (web.newest, set()), web.name
    assert await app.metric("tagwake_rollbacks_total") == before
