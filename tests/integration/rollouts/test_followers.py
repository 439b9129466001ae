"""Followers: the status in the cluster, for whoever has a kubeconfig."""

import asyncio
import json
from datetime import timedelta

import pytest

from tests.integration.rollouts.commands import digits
from tests.integration.rollouts.fleet import window_from
from tests.integration.rollouts.support import ROLLOUT, on_both_logs
from tools.sandbox.kubelet import Behaviour
from tools.sandbox.objects import FOLLOW, PAUSED, digest
from tools.sandbox.process import until
from tools.sandbox.service import TAGWAKE


async def refuse_patches(cluster, sandbox, ns, name):
    rule = {"apiGroups": ["apps"], "apiVersions": ["v1"], "resources": ["deployments"], "operations": ["UPDATE"]}
    same = "object.spec.template == oldObject.spec.template"
    specs = {
        "ValidatingAdmissionPolicy": {
            "matchConstraints": {"resourceRules": [rule | {"resourceNames": [name]}]},
            "validations": [{"expression": f"request.namespace != '{ns}' || {same}", "message": "change is closed"}],
        },
        "ValidatingAdmissionPolicyBinding": {"policyName": ns, "validationActions": ["Deny"]},
    }
    for kind, spec in specs.items():
        thing = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": ns}, "spec": spec}
        await cluster.kubectl("apply", "-f", "-", stdin=json.dumps(thing))
        sandbox.push_async_callback(cluster.kubectl, "delete", kind, ns)


@on_both_logs
async def test_status_kubectl_and_the_reactor_agree_through_each_state_and_gate(
    fleet, cluster, sandbox, ns, clock, person
):
    await refuse_patches(cluster, sandbox, ns, "failing")
    await fleet.start()
    rules = {
        "approval": "approval: required",
        "approvals": "approvals: 2",
        "min-age": "minAge: 1h",
        "window": window_from(clock.now(), 3),
        "except": f"except: [{clock.now() - timedelta(days=1):%F}..{clock.now() + timedelta(days=1):%F}]",
        "after": "after: deploy/approval",
        "signature": "signedBy: release",
    }
    current = await fleet.follower("current")
    await current.gets(old := await current.push())

    async def pinned(name, rules=None, image=old, follow=None, labels=None):
        web = await fleet.follower(name, of=current, create=False)
        web.manifest["spec"]["template"]["spec"]["containers"][0]["image"] = image
        web.manifest["spec"]["replicas"] = 0
        web.manifest["metadata"]["labels"] = labels or {}
        web.manifest["metadata"]["annotations"] |= ({ROLLOUT: rules} if rules else {}) | (
            {FOLLOW: follow} if follow else {}
        )
        await cluster.create(web.manifest)

    repository, new = current.tag.rpartition(":")[0], digest("new")
    await asyncio.gather(
        *(pinned(name, text) for name, text in rules.items()),
        pinned("failing"),
        pinned("paused", labels={PAUSED: "true"}),
        pinned("rejected", labels={f"digest.tagwake.dev/{new[7:47]}": "rejected"}),
        pinned("unknown", follow=f"web={repository}:never"),
        pinned("broken", follow=f"wbe={current.tag}"),
        pinned("held", "soak: soon"),
        pinned("refused", image=f"{repository}:2.0.0@{digest(2)}", follow=f"web={repository} semver:*"),
    )
    await fleet.app.announce(f"{repository}:1.0.0", digest(1))
    await fleet.app.announce(current.tag, new)
    viewer = await person("viewer", "view")

    async def agree(expected):
        def by_reactors():
            results = {key: each for app in fleet.apps for key, each in app.results.items() if each.entry}
            return {key.rpartition("/")[2]: each.decisions for key, each in results.items()}

        async def by_kubectl():
            listed = (await cluster.request("GET", f"/apis/tagwake.dev/v1/namespaces/{ns}/followers"))["items"]
            found = {
                each["metadata"]["name"][7:]: (each["status"]["state"], each["status"].get("waitsFor"))
                for each in listed
            }
            return found == expected

        await until(by_kubectl, f"the Followers to say {expected}", 60, 0.2)
        table = (await viewer.kubectl("get", "followers", "--no-headers")).out.splitlines()
        assert {line.split()[0][7:]: line.split()[1] for line in table} == {
            name: each[0] for name, each in expected.items()
        }
        rows, decided = await viewer("status", "-o", "json", code=1), by_reactors()
        for name, (state, gates) in expected.items():
            own = [row for row in rows if row["workload"] == f"deploy/{name}"]
            assert [(row["state"], row["reason"]) for row in own] == [
                (each.state, each.message) for each in decided[name]
            ]
            assert (state, gates) in [
                (row["state"], ",".join(each["gate"] for each in row["gates"]) or None) for row in own
            ]
        return rows

    plain = ("current", "failing", "paused", "unknown", "broken", "held", "refused")
    expected = {name: (name, None) for name in plain} | {name: ("gated", name) for name in (*rules, "rejected")}
    expected["approvals"] = ("gated", "approval")
    await agree(expected)

    freeze = {"metadata": {"annotations": {"tagwake.dev/freeze": '{"reason": "stocktaking"}'}}}
    await cluster.patch({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": ns}}, freeze)
    expected |= {name: ("gated", f"{expected[name][1]},frozen") for name in ("min-age", "window", "except")}
    expected |= {
        name: ("gated", f"frozen,{expected[name][1]}") for name in ("approval", "approvals", "after", "signature")
    }
    rows = await agree(expected | {"failing": ("gated", "frozen")})
    assert {row["frozen"]["reason"] for row in rows if row["state"] == "current"} == {"stocktaking"}


@on_both_logs
async def test_a_plain_release_costs_three_writes_and_rest_and_a_restart_cost_none(shop, clock, log):
    await shop.start()
    web = await shop.healthy("web", rules=None)
    before = await web.shows(health="healthy", version=digits(web.good))
    await web.becomes("healthy", await web.push())
    after = await web.shows(health="healthy", version=digits(web.newest))
    assert after["metadata"]["generation"] - before["metadata"]["generation"] <= 3
    assert [each["type"] for each in after["outcomes"][-2:]] == ["updated", "healthy"]
    assert after["status"]["conditions"][0]["status"] == "True"

    await web.announce()
    clock.skip(3600)
    if log == "kafka":  # in memory, a restart forgets the tag
        await shop.start()
    marker = await shop.create("marker", rules=None)
    await marker.shows(state="unknown")
    assert (await web.follower())["metadata"]["resourceVersion"] == after["metadata"]["resourceVersion"]


async def test_a_hold_and_its_outcome_are_one_write(shop):
    await shop.start()
    web = await shop.healthy("web")
    await web.set_rules("approval: required")
    before = await web.shows(health="healthy", version=digits(web.good))
    await web.push()
    after = await web.shows(state="gated")
    assert after["outcomes"][-1]["type"] == "gated"
    assert after["metadata"]["generation"] - before["metadata"]["generation"] == 1


@pytest.mark.parametrize("log", ["kafka"])
async def test_outcomes_come_back_though_the_indexers_clock_is_ahead_of_the_brokers(shop, clock, cluster, ns):
    clock.skip(60)
    await shop.start()
    web = await shop.healthy("web")
    before = await web.shows(health="healthy", version=digits(web.good))
    await cluster.kubectl("delete", "followers", "--all", "-n", ns, "--wait=false")
    assert (await web.shows(health="healthy"))["outcomes"] == before["outcomes"] != []


@on_both_logs
async def test_deleting_every_follower_loses_nothing_and_stops_no_release(shop, cluster, ns, tagwake):
    await shop.start()
    web = await shop.healthy("web")
    await web.push(Behaviour.CRASH_LOOPING)
    await web.told("RolledBack")
    await web.proven(web.good)
    before = await web.shows(state="gated", health="healthy", waitsFor="rejected")
    await cluster.kubectl("delete", "followers", "--all", "-n", ns, "--wait=false")
    after = await web.shows(state="gated", health="healthy", waitsFor="rejected")
    assert after["metadata"]["uid"] != before["metadata"]["uid"]
    assert after["outcomes"] == before["outcomes"]
    assert await tagwake("history", "-o", "json") == await tagwake("history", "-o", "json", "--server", shop.app.url)
    await web.gets(await web.push())


async def test_a_follower_keeps_the_last_twenty_outcomes_and_history_filters_them(shop, tagwake):
    await shop.start()
    job = await shop.create("nightly", rules=None, kind="CronJob")
    images = []
    for _ in range(22):
        await job.gets(image := await job.push())
        images.append(image)
    await tagwake("pause", job.target, "--reason", "stocktaking")
    assert len((await job.shows(state="paused"))["outcomes"]) == 20
    (paused,) = await tagwake("history", "--type", "paused", "-o", "json")
    assert paused["data"]["cause"] == 'admin ran tagwake pause: "stocktaking"'
    for server in ((), ("--server", shop.app.url)):
        about = await tagwake("history", "-n", shop.namespace, "--image", images[-2], "-o", "json", *server)
        assert [each["data"]["after"]["web"] for each in about] == images[-2:]
        assert await tagwake("history", "--until", "yesterday", "-o", "json", *server) == []
    assert "keeps only its last 20 outcomes" in (await tagwake("history", job.target)).err
    assert '--type: "pushed" is not one of' in (await tagwake("history", "--type", "pushed", code=2)).err


async def test_a_command_says_when_no_tagwake_is_running_and_shows_no_old_news(shop, person, own_account):
    await shop.start(token=own_account)
    web = await shop.healthy("web")
    await web.shows(state="current", health="healthy")
    await shop.stop()
    await web.patch({"metadata": {"labels": {PAUSED: "true"}}})
    viewer = await person("viewer", "view")
    said = await viewer("status", "--offline")
    assert "no tagwake has been running since" in said.err
    assert said.out.splitlines()[1].split()[1] == "paused"
    assert "what has happened since is left out" in (await viewer("history")).err


async def test_unfollow_and_deletion_leave_no_follower(shop, tagwake):
    await shop.start()
    webs = [await shop.create(name, rules=None) for name in ("annotated", "unfollowed", "deleted")]
    for each in webs:
        await each.shows(state="unknown")
    await webs[0].patch({"metadata": {"annotations": {FOLLOW: None}}})
    await webs[0].shows(state=None)
    await shop.stop()
    await tagwake("unfollow", webs[1].target)
    await shop.cluster.delete(webs[2].manifest)
    await webs[1].shows(state=None)
    await until(lambda: is_gone(webs[2]), "the garbage collector", 60, 0.2)


async def is_gone(web):
    return not (await web.follower())["status"]


async def test_a_watch_prints_what_the_followers_say_as_they_change(shop):
    await shop.start()
    web = await shop.healthy("web", "approval: required")
    words = ("--kubeconfig", shop.cluster.write_kubeconfig(namespace=shop.namespace), "status", "-w", "-o", "json")
    child = await asyncio.create_subprocess_exec(TAGWAKE, *map(str, words), stdout=asyncio.subprocess.PIPE)

    async def change():
        row = json.loads(await child.stdout.readline())
        return row["change"], row["state"], row["next"]

    try:
        await web.shows(state="current", health="healthy")
        assert await change() == ("added", "current", None)
        image = await web.push()
        while (seen := await change())[1] == "current":
            pass
        assert seen == ("changed", "gated", image)
        await shop.cluster.delete(web.manifest)
        assert (await change())[0] == "removed"
    finally:
        child.terminate()
    assert await child.wait() == 0
