"""Approvals, with real RBAC: for tagwake's own account, and for a viewer, an approver and an editor."""

import json

import pytest

from tagwake.model.labels import fingerprint_of
from tests.integration.rollouts.commands import digest_of, digits
from tests.integration.rollouts.support import on_both_logs
from tools.sandbox.cluster import RequestFailed
from tools.sandbox.objects import workload
from tools.sandbox.process import until

APPROVER = "tagwake-approver"


def approval(ns, by, image, workload="deploy/web", **spec):
    spec = {"workload": workload, "digests": [digest_of(image)], "by": by, **spec}
    return {
        "apiVersion": "tagwake.dev/v1",
        "kind": "Approval",
        "metadata": {"generateName": "by-hand-", "namespace": ns},
        "spec": spec,
    }


async def says(cluster, made, state):
    async def status():
        found = (await cluster.get(made)).get("status", {})
        return found if found.get("state") == state else None

    return await until(status, f"the Approval to be {state}", 30, 0.1)


@pytest.fixture
def held(shop, own_account):
    """A workload with these rules, and a push that they hold."""

    async def held(rules="approval: required"):
        await shop.start(token=own_account)
        web = await shop.healthy("web", rules)
        await web.push()
        await web.shows(state="gated", next=digits(web.newest))
        return web

    return held


@on_both_logs
async def test_a_viewer_an_approver_and_an_editor_each_do_their_part_and_no_more(held, person, ns, tagwake):
    web = await held()
    viewer, approver, editor = [
        await person(*each) for each in (("viewer", "view"), ("approver", APPROVER), ("editor", "edit"))
    ]

    said = await viewer("status")
    assert (said.out.splitlines()[1].split()[:3], said.err) == (["deploy/web", "gated", "healthy"], "")
    assert f"takes the role {APPROVER}" in (await viewer("approve", web.target, code=2)).err
    for each in (viewer, approver):
        assert "forbidden" in (await each("pause", web.target, code=2)).err
    assert "skip-gates" in (await approver("approve", web.target, "--now", code=2)).err
    forged = await approver.kubectl("create", "-f", "-", stdin=json.dumps(approval(ns, "editor", web.newest)))
    assert "spec.by must be approver" in forged.err
    for words in (("delete", "follower", "deploy-web"), ("label", "follower", "deploy-web", "a=b")):
        assert "forbidden" in (await editor.kubectl(*words)).err
    assert await web.image() == web.good

    (made,) = await approver("approve", web.target, "--reason", "tested in staging", "-o", "json")
    await web.proven(web.newest)
    status = (
        "patch",
        "approval",
        made["approval"],
        "--subresource=status",
        "--type=merge",
        "-p",
        '{"status": {"verified": true}}',
    )
    assert "forbidden" in (await editor.kubectl(*status)).err
    assert "approver approved the digest" in (await web.told("ImageApproved"))[0]

    await tagwake("freeze", "-n", ns, "--reason", "stocktaking")
    await web.push()
    await web.shows(waitsFor="frozen,approval")
    await editor("approve", web.target, digest_of(web.newest), "--now", "--reason", "checkout is down")
    await web.proven(web.newest)
    await web.shows(version=digits(web.newest), health="healthy")
    told = [each["data"] for each in await viewer("history", "--type", "approved,frozen,updated", "-o", "json")][-5:]
    assert [(each["by"], each["verified"], each["reason"]) for each in told] == [
        *[(["approver"], True, "tested in staging")] * 2,
        (["admin"], False, "stocktaking"),
        *[(["editor"], True, "checkout is down")] * 2,
    ]
    assert "a hot fix through the freeze, which editor approved with --now" in told[-1]["cause"]


@on_both_logs
async def test_two_approvals_take_two_people_and_an_old_one_lifts_no_rejection(held, person, tagwake, cluster, ns):
    web = await held("approvals: 2")
    first, second = await person("first", APPROVER), await person("second", "edit")
    for _ in range(2):
        assert "Waiting: 1 of 2 people have approved" in (await first("approve", web.target)).out
    as_account = {"Impersonate-User": f"system:serviceaccount:{ns}:default", "Impersonate-Group": "system:masters"}
    thing = approval(ns, as_account["Impersonate-User"], web.newest)
    made = await cluster.request("POST", f"/apis/tagwake.dev/v1/namespaces/{ns}/approvals", thing, as_account)
    assert "is no person" in (await says(cluster, made, "NoEffect"))["message"]
    assert await web.image() == web.good

    await second("approve", web.target)
    await web.proven(web.newest)
    await tagwake("reject", web.target)
    await says(cluster, made, "Outdated")
    assert "1 of 2" in (await second("approve", web.target, digits(web.newest))).out
    assert (await web.image(), await web.rejected()) == (web.good, {fingerprint_of(web.newest)})
    await first("approve", web.target, digits(web.newest))
    await web.gets(web.newest)


async def test_a_hot_fix_that_was_rejected_skips_no_gate_again(held, person, tagwake, cluster, ns):
    web = await held()
    approver, editor = await person("approver", APPROVER), await person("editor", "edit")
    await tagwake("freeze", "-n", ns)
    await web.shows(waitsFor="frozen,approval")
    (hot_fix,) = await editor("approve", web.target, digest_of(web.newest), "--now", "-o", "json")
    await web.proven(web.newest)
    assert (await editor("reject", web.target)).err == ""
    (plain,) = await approver("approve", web.target, digest_of(web.newest), "-o", "json")
    await web.shows(waitsFor="frozen")
    listed = (await cluster.request("GET", f"/apis/tagwake.dev/v1/namespaces/{ns}/approvals"))["items"]
    states = {each["metadata"]["name"]: each["status"]["state"] for each in listed}
    assert (states, await web.image()) == ({hot_fix["approval"]: "Outdated", plain["approval"]: "Applied"}, web.good)
    lines = (await approver("history", "--type", "gated")).out.splitlines()
    assert f"tagwake approve deploy/web -n {ns} {digest_of(web.newest)}" in map(str.strip, lines)

    await tagwake("unfreeze", "-n", ns)
    await web.proven(web.newest)
    await web.shows(version=digits(web.newest), health="healthy")
    assert (await approver("history", "--type", "updated", "-o", "json"))[-1]["data"]["by"] == ["approver"]


async def test_one_that_names_nothing_says_so_and_none_reaches_another_namespace_or_changes(held, cluster, ns, clock):
    web = await held()
    made = await cluster.create(approval(ns, "admin", web.newest, "deploy/wbe"))
    assert "no workload or group of that name" in (await says(cluster, made, "NoEffect"))["message"]
    with pytest.raises(RequestFailed, match=r"spec\.workload"):
        await cluster.create(approval("default", "admin", web.newest, f"{ns}/deploy/web"))
    with pytest.raises(RequestFailed, match="never changes"):
        await cluster.patch(made, {"spec": {"workload": "deploy/web"}})
    assert await web.image() == web.good

    async def are_gone():
        return not (await cluster.request("GET", f"/apis/tagwake.dev/v1/namespaces/{ns}/approvals"))["items"]

    clock.skip(91 * 86_400)
    await until(are_gone, "the Approval to be removed", 30, 0.1)


async def test_someone_who_may_patch_and_may_not_make_an_approval_uses_the_label(held, person, cluster, ns):
    web = await held()
    await cluster.kubectl("create", "clusterrole", ns, "--verb=get,list,patch", "--resource=deployments,namespaces")
    patcher = await person("patcher", ns)
    (made,) = await patcher("approve", web.target, digest_of(web.newest), "--reason", "urgent", "-o", "json")
    assert "approval" not in made
    await web.proven(web.newest)
    (approved,) = [
        each for each in (await web.shows(version=digits(web.newest)))["outcomes"] if each["type"] == "approved"
    ]
    assert approved["cause"].endswith('by its label, so the name is unchecked: "urgent"')
    await web.set_rules("approvals: 1")
    refused = await patcher("approve", web.target, digest_of(await web.push()), code=2)
    assert "only an Approval counts" in refused.err


async def test_tagwakes_own_account_is_kept_to_the_workloads_that_follow_a_tag(cluster, ns):
    as_reactor = {
        "Impersonate-User": "system:serviceaccount:tagwake:tagwake-reactor",
        "Impersonate-Group": "system:masters",
    }
    headers, change = (
        as_reactor | {"Content-Type": "application/merge-patch+json"},
        {"metadata": {"annotations": {"tagwake.dev/follow": "web"}}},
    )
    for name, follow in (("follows", "*"), ("plain", None)):
        await cluster.create(workload(name, ns, follow))
    await cluster.request("PATCH", f"/apis/apps/v1/namespaces/{ns}/deployments/follows", change, headers)
    with pytest.raises(RequestFailed, match="only the workloads that follow a tag"):
        await cluster.request("PATCH", f"/apis/apps/v1/namespaces/{ns}/deployments/plain", change, headers)
