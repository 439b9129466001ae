"""Promotion, on real controllers: embedded, and on Kafka with two reactors."""

from tagwake.model.labels import fingerprint_of
from tests.integration.rollouts.commands import digest_of
from tests.integration.rollouts.fleet import window_from
from tests.integration.rollouts.support import ROLLOUT, ROLLS_BACK, brisk, on_both_logs
from tools.sandbox.cluster import in_parallel
from tools.sandbox.kubelet import Behaviour
from tools.sandbox.process import until

NO_PODS = {"replicas": 0, "paused": True}


@on_both_logs
async def test_a_push_goes_to_production_by_itself_and_then_by_approval_in_a_window(fleet, clock, history, tagwake):
    in_dev, in_staging = await fleet.add_namespace("dev"), await fleet.add_namespace("staging")
    dev = await fleet.follower("web", "soak: 0", namespace=in_dev)
    staging = await fleet.follower("web", f"after: {in_dev}", of=dev, namespace=in_staging)
    production = await fleet.follower("web", f"after: {in_staging}", of=dev)
    await fleet.start()
    first = await dev.push()
    await staging.proven(first)
    await production.proven(first)

    second = await dev.push(Behaviour.NEVER_READY)
    await dev.gets(second)
    await fleet.holds(staging, second, "after", saying=f"{in_dev}/deploy/web has not been healthy on it")
    await fleet.holds(production, second, "after", saying=f"{in_staging}/deploy/web has not been healthy on it")
    fleet.kubelet.behave(second, Behaviour.READY)
    await production.proven(second)
    assert fingerprint_of(second) in (await fleet.facts()).proof(f"deployments.apps/{in_staging}/web").proven

    await production.set_rules(f"after: {in_staging}\napproval: required\n{window_from(clock.now(), 3)}")
    third = await dev.push()
    await fleet.holds(production, third, "window", "approval")
    await tagwake("approve", production.target, digest_of(third))
    await fleet.holds(production, third, "window")
    assert await production.image() == second
    clock.skip(3 * 3600)
    await production.until(lambda: history["web"][-1] == third, "roll when its window opens")
    assert history["web"] == [dev.tag, first, second, third]


@on_both_logs
async def test_a_bad_push_stops_at_the_canary(fleet, cluster, history):
    rules = {"metadata": {"annotations": {ROLLOUT: brisk(f"{ROLLS_BACK}\nafter: deploy/canary")}}}
    await cluster.patch({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": fleet.namespace}}, rules)
    canary, names, followers = await fleet.follower("canary"), [f"web-{n}" for n in range(200)], []

    async def create(name):
        followers.append(await fleet.follower(name, of=canary, **NO_PODS))

    async def all_get(image):
        await until(lambda: all(history[name][-1:] == [image] for name in names), f"all to get {image}", 90, 0.1)

    await in_parallel(map(create, names))
    await fleet.start()
    await canary.proven(good := await canary.push())
    await all_get(good)
    bad = await canary.push(Behaviour.CRASH_LOOPING)
    await canary.told("RolledBack")
    for each in followers:
        await fleet.holds(each, bad, "after", saying="deploy/canary has gone back from it")
    await all_get(mended := await canary.push())
    assert {tuple(history[name]) for name in names} == {(canary.tag, good, mended)}
    assert history["canary"] == [canary.tag, good, bad, good, mended]


@on_both_logs
async def test_with_the_tag_ahead_production_takes_the_proven_digest(fleet, history, tagwake):
    await fleet.start()
    staging = await fleet.follower("staging", "soak: 0")
    production = await fleet.follower("production", "after: deploy/staging\napproval: required", of=staging)
    await production.gets(first := await staging.push())
    await staging.becomes("healthy", proven := await staging.push())
    await staging.gets(unproven := await staging.push(Behaviour.NEVER_READY))
    await fleet.holds(production, proven, "approval")
    await tagwake("approve", production.target, digest_of(proven))
    await fleet.holds(production, unproven, "after", "approval")
    await production.until(lambda: history["production"] == [staging.tag, first, proven], "take the proven digest")


@on_both_logs
async def test_production_never_takes_a_digest_that_staging_has_withdrawn(fleet, history, tagwake):
    await fleet.start()
    staging = await fleet.follower("regrets", "soak: 0s")
    production = await fleet.follower("spared", "after: deploy/regrets\napproval: required", of=staging)
    await staging.proven(first := await staging.push())
    await production.gets(first)
    await staging.proven(regretted := await staging.push())
    await fleet.holds(production, regretted, "approval")
    await tagwake("reject", staging.target)
    await fleet.holds(production, regretted, "after", "approval", saying="has gone back from it")
    await tagwake("approve", production.target, digest_of(regretted))
    await fleet.holds(production, regretted, "after", saying="has gone back from it")
    await fleet.holds(production, await staging.push(), "approval")
    assert history["spared"] == [staging.tag, first]
