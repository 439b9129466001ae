"""`tagwake unfollow` on odd workloads, with few rights, and in races. `rollouts/` has it with the controllers."""

import asyncio
import json

from tagwake.model.names import FREEZE, TRIGGERS
from tests.support import D1, D2, R
from tools.sandbox.objects import FOLLOW, PAUSED, STAMP, images_of, set_image, workload
from tools.sandbox.process import until

TAG = f"{R}:prod"
RULE = f"web={TAG}"
OPENSHIFT = json.dumps(
    [{"from": {"kind": "DockerImage", "name": TAG}, "fieldPath": "spec.template.spec.containers[0].image"}]
)


def managers(live):
    return [each["manager"] for each in live["metadata"].get("managedFields", ())]


async def test_remains_go_and_the_next_apply_finds_no_other_owner(cluster, ns, start, rolled, tagwake, custom_kind):
    await custom_kind("argoproj.io/v1alpha1", "Rollout")
    names = ("bare", "broken", "last", "untracked", "owned")
    things = {name: await cluster.create(workload(name, ns, RULE)) for name in names}
    things["custom"] = await cluster.create(workload("custom", ns, RULE, kind="Rollout"))
    stranger = await cluster.create(workload("stranger", ns))
    await cluster.patch(things["untracked"], {"metadata": {"managedFields": [{}]}})
    app = await start("--resource", "rollouts.argoproj.io")
    image = await app.announce(TAG, D1)
    live = {name: await rolled(thing, image) for name, thing in things.items()}
    await app.stop()

    ours = [each for each in live["last"]["metadata"]["managedFields"] if each["manager"] == "tagwake"]
    await cluster.patch(things["last"], {"metadata": {"managedFields": ours}})
    await cluster.patch(things["last"], {"metadata": {"labels": {PAUSED: "true"}}}, "kubectl-label")
    await cluster.patch(things["bare"], {"metadata": {"annotations": {FOLLOW: None}}})
    await cluster.patch(things["broken"], {"metadata": {"annotations": {FOLLOW: "?", STAMP: "?"}}})
    await cluster.patch(things["owned"], {"metadata": {"annotations": None}})
    await cluster.patch(things["untracked"], {"metadata": {"labels": {PAUSED: "true"}}})
    await tagwake("pause", "deploy/untracked")  # which applies the label that is there
    assert "before-first-apply" in managers(await cluster.get(things["untracked"]))
    await tagwake("freeze", "-n", ns)

    done = await tagwake("unfollow", "-n", ns, "--resource", "rollouts.argoproj.io")
    assert done.out.count(" unfollowed (context sandbox)") == len(things)
    assert f"run: kubectl annotate namespace {ns} {FREEZE}- tagwake.dev/last-order- --context sandbox" in done.err
    assert await cluster.get(stranger) == stranger
    assert managers(await cluster.get(things["last"])) == ["unfollowed"]
    assert await tagwake("unfollow", "-n", ns, "--resource", "rollouts.argoproj.io", "-o", "json") == []
    assert "it was so already" in (await tagwake("unfollow", "deploy", "last")).out
    for thing in things.values():
        after = await cluster.get(thing)
        assert (images_of(after), after["metadata"].keys() & {"annotations", "labels"}) == ([image], set())
    manifests = [workload(name, ns, images={"web": f"{R}:next"}) for name in names]
    manifests.append(workload("custom", ns, images={"web": f"{R}:next"}, kind="Rollout"))
    await cluster.kubectl("apply", "--server-side", "-f", "-", stdin="\n".join(map(json.dumps, manifests)))


async def test_each_failure_is_told_and_stops_no_other(cluster, ns, tagwake, account):
    web = await cluster.create(workload("web", ns, RULE))
    await cluster.create(workload("locked", ns, RULE))
    shifted = await cluster.create(workload("shifted", ns, annotations={TRIGGERS: OPENSHIFT}, labels={PAUSED: "true"}))
    apps = {"apiGroups": ["apps"], "resources": ["deployments"]}
    token = await account(apps | {"verbs": ["get", "list"]}, apps | {"verbs": ["patch"], "resourceNames": ["web"]})
    limited = {"KUBECONFIG": str(cluster.write_kubeconfig(token, namespace=ns))}

    locked, refused, done = await tagwake("unfollow", "-n", ns, "-o", "json", env=limited, code=2)
    assert ("403" in locked["error"], "--openshift-triggers" in refused["error"]) == (True, True)
    assert (done["removed"]["annotations"], await cluster.get(shifted)) == ({FOLLOW: RULE}, shifted)
    assert "annotations" not in (await cluster.get(web))["metadata"]
    assert "rollout undo may bring" in (await tagwake("unfollow", "deploy/web", env=limited, code=1)).err

    for choice, left in (("keep", {TRIGGERS: OPENSHIFT}), ("remove", None)):
        await tagwake("unfollow", "deploy/shifted", "--openshift-triggers", choice)
        meta = (await cluster.get(shifted))["metadata"]
        assert (meta.get("annotations"), meta.get("labels")) == (left, None)


async def test_a_patch_in_flight_loses_and_one_that_lands_first_is_removed(cluster, ns, start, api, rolled, tagwake):
    web, app = await cluster.create(workload("web", ns, RULE)), await start()
    await rolled(web, await app.announce(TAG, D1))
    held, may_go, other = asyncio.Event(), asyncio.Event(), f"{R}@{D1}"

    async def interfere(request):
        manager = request.query.get("fieldManager")
        if manager == "tagwake" and not held.is_set():
            held.set()
            await may_go.wait()
        elif manager == "tagwake-cli" and api.count("PATCH", "tagwake-cli") == 1:
            label = {"op": "add", "path": "/metadata/labels", "value": {"tagwake.dev/revision": "9"}}
            await cluster.patch(web, [*set_image(other), label], "tagwake")

    api.intercept = interfere
    await app.announce(TAG, D2)
    await until(held.is_set, "the reactor's patch")
    await tagwake("unfollow", "deploy/web", env={"KUBECONFIG": str(cluster.write_kubeconfig("", api.url, ns))})
    may_go.set()
    await app.settled()
    after = await cluster.get(web)
    assert (images_of(after), "tagwake" in json.dumps(after), api.count("PATCH", "tagwake-cli")) == ([other], False, 2)
