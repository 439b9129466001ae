"""What judging health asks of the API server and the topics, and what it does with fewer rights."""

import asyncio

import pytest

from tests.integration.rollouts.support import ROLLS_BACK
from tools.sandbox.cluster import in_parallel
from tools.sandbox.kubelet import Behaviour
from tools.sandbox.process import until

ALL_BUT_PODS = (
    {"apiGroups": ["apps", "batch"], "resources": ["*"], "verbs": ["list", "watch", "get", "patch"]},
    {"apiGroups": ["image.openshift.io"], "resources": ["imagestreams"], "verbs": ["list", "watch"]},
    {"apiGroups": ["events.k8s.io"], "resources": ["events"], "verbs": ["create"]},
)
ALL_BUT_REVISIONS = (
    ALL_BUT_PODS[0] | {"resources": ["deployments", "statefulsets", "daemonsets", "cronjobs"]},
    {"apiGroups": [""], "resources": ["pods"], "verbs": ["list", "watch"]},
    *ALL_BUT_PODS[1:],
)


@pytest.mark.parametrize(("lacking", "rules"), [("pods", ALL_BUT_PODS), ("replicasets", ALL_BUT_REVISIONS)])
async def test_without_a_right_a_rollout_fails_at_its_deadline_with_no_blame(shop, account, capsys, lacking, rules):
    app = await shop.start("--no-require-namespace-rules", token=await account(*rules))
    web = await shop.healthy("web")
    await web.set_rules(f"{ROLLS_BACK}\ndeadline: 2s")
    bad = await web.push(Behaviour.CRASH_LOOPING)
    (note,) = await web.told("RolloutFailed")
    assert note.startswith("no progress for 2s: its pods cannot be read")
    assert (await web.image(), await web.rejected()) == (bad, set())
    assert await app.metric("tagwake_missing_rights", resource=lacking) == 1
    assert capsys.readouterr().out.count(f"may not read {lacking}") == 1


async def test_soaks_that_end_together_share_their_reads(fleet, api, clock):
    webs = [await fleet.follower("web-0")]
    webs += [await fleet.follower(f"web-{n}", of=webs[0]) for n in range(1, 60)]
    await fleet.start()
    image = await webs[0].push()
    await in_parallel(web.becomes("soaking", image) for web in webs)
    api.requests.clear()
    clock.skip(30)
    await in_parallel(web.becomes("healthy", image) for web in webs)
    lists = [path.partition("?")[0].rpartition("/")[2] for method, path in api.requests if "limit=" in path]
    assert sorted(set(lists) - {"rollouts"}) == ["deployments", "pods", "replicasets"]
    assert len(lists) <= 8, "one look, or two if some fell due sooner"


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
    assert await cost() == (published + 3, patches + 1)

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
    assert (api.count("GET", "/pods"), await cost()) == (requests, (published + 3, patches + 1))
