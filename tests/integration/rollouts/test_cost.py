"""What judging health asks of the API server and the topics, and what it does with fewer rights."""

import asyncio

from tagwake.model.labels import fingerprint
from tests.integration.rollouts.support import ROLLS_BACK, side_by_side
from tools.sandbox.kubelet import Behaviour
from tools.sandbox.process import until

RELEASED_RULES = (
    {"apiGroups": ["apps", "batch"], "resources": ["*"], "verbs": ["list", "watch", "get", "patch"]},
    {"apiGroups": ["image.openshift.io"], "resources": ["imagestreams"], "verbs": ["list", "watch"]},
    {"apiGroups": ["events.k8s.io"], "resources": ["events"], "verbs": ["create"]},
)


async def test_without_the_right_to_read_pods_the_deadline_still_works_and_that_is_said_once(shop, account, capsys):
    app = await shop.start(token=await account(*RELEASED_RULES))

    async def taken_back(name, behaviour):
        web = await shop.healthy(name)
        await web.set_rules(f"{ROLLS_BACK}\ndeadline: 3s")
        bad = await web.push(behaviour)
        assert "no progress for 3s: its pods cannot be read" in (await web.told("RolledBack"))[0]
        await web.proven(web.good)
        assert await web.rejected() == {fingerprint(bad)}

    await side_by_side(taken_back("crashes", Behaviour.CRASH_LOOPING), taken_back("hangs", Behaviour.NEVER_READY))
    assert await app.metric("tagwake_missing_rights", resource="pods") == 1
    assert capsys.readouterr().out.count("may not list and watch pods") == 1


async def test_a_rollout_publishes_only_its_changes_of_health_and_pods_are_read_only_while_it_lasts(shop, api, clock):
    watchers = set()

    async def note_watches(request):
        if request.path.endswith("/pods") and "watch" in request.query:
            watchers.add(asyncio.current_task())

    api.intercept = note_watches
    app, one_by_one = await shop.start(), {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}
    web = await shop.healthy("web", rules=None, replicas=10, strategy=one_by_one)

    async def cost():
        return await app.metric("tagwake_deltas_total", type="Updated"), api.count("PATCH", "/deployments/web")

    published, patches = await cost()
    image = await web.push(Behaviour.NEVER_READY)
    await web.becomes("rolling", image)
    await until(lambda: any(not each.done() for each in watchers), "a watch of pods")
    shop.kubelet.behave(image, Behaviour.READY)
    await web.becomes("healthy", image)
    assert await cost() == (published + 2, patches + 1)

    async def is_down():
        return not (await web.status()).get("availableReplicas")

    await until(lambda: all(each.done() for each in watchers), "the watch of pods to end")
    requests = api.count("GET", "/pods")
    await web.patch({"spec": {"replicas": 12}})
    shop.kubelet.behave(image, Behaviour.CRASH_LOOPING)
    await web.until(is_down, "crash")
    for barrier in ("first", "second"):  # they come through the same watch, and have no pods
        clock.skip(3600)
        await (await shop.create(barrier, replicas=0)).becomes("unproven")
    assert (api.count("GET", "/pods"), await cost()) == (requests, (published + 2, patches + 1))
