"""Held releases in the commands, and `approve`, on real controllers."""

import json
from datetime import datetime, timedelta

import pytest

from tagwake.model.names import FREEZE
from tests.integration.rollouts.commands import commands, digest_of, digits, follower
from tests.integration.rollouts.support import ROLLOUT, brisk
from tests.integration.rollouts.test_wait import next_line, outcome, waiting
from tools.sandbox.kubelet import Behaviour
from tools.sandbox.objects import digest, workload
from tools.sandbox.service import TAGWAKE


@pytest.fixture
def run(shop, tagwake):
    return commands(shop, tagwake)


async def annotate_namespace(cluster, name, notes):
    thing = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}
    await cluster.patch(thing, {"metadata": {"annotations": notes}})


def gates(row):
    return [each["gate"] for each in row["gates"]]


async def test_every_gate_is_shown_until_approve_now_skips_them(shop, run, tagwake):
    await shop.start()
    web = await shop.healthy("aged", "minAge: 1h\napproval: required")
    image = await web.push()
    await web.told("ReleaseGated")
    (row,) = await run("status", web, "-o", "json")
    table, explained = await run("status", web), await run("explain", web)
    waited = await tagwake("wait", image, "--timeout", "0", "-o", "json", code=1)
    assert (row["state"], row["gate"], row["waiting"], row["until"]) == ("gated", "min-age", image, None)
    assert gates(row) == gates(waited[0]) == ["min-age", "approval"]
    aged_at = datetime.fromisoformat(row["gates"][0]["until"])
    assert (row["next"], datetime.fromisoformat(row["nextSince"])) == (image, aged_at - timedelta(hours=1))
    assert (
        f"@{digits(image)} is held\n  min-age: it must be 1h old, which it is at {row['gates'][0]['until']}\n"
        in table.out
    )
    assert explained.out.partition("Events:")[0].count(f"{digest_of(image)} --now") == 1

    approved = await run("approve", web)
    assert f"may take {image} " in approved.out
    assert "Still held by min-age: it must be 1h old" in approved.out
    assert "approved -> approved-now" in (await run("approve", web, digits(image), "--now")).out
    await web.gets(image)


async def test_approve_takes_the_proven_digest_once_while_the_tag_is_ahead(shop, run):
    await shop.start()
    staging = await follower(shop, "staging", "promoted:prod", rules="soak: 0s")
    production = await follower(shop, "production", "promoted:prod", rules="after: deploy/staging\napproval: required")
    await production.proven(await staging.push())
    await staging.proven(proven := await staging.push())
    await staging.gets(ahead := await staging.push(Behaviour.NEVER_READY))

    async def is_told(image, *words):
        notes = await production.events("ReleaseGated")
        return any(f"{image} is held: {' '.join(words)}" in note for note in notes)

    await production.until(lambda: is_told(proven, "it needs approval"), "wait for approval alone")
    approved = await run("approve", production, server=False)
    assert f"may take {proven} " in approved.out
    assert "according to its Follower" in approved.out
    await production.gets(proven)
    await production.until(lambda: is_told(ahead), "hold the next release")
    for server in (False, True):
        again = await run("approve", production, "--now", server=server, code=2)
        assert f"has just been approved, and now {ahead} waits" in again.err
    assert await production.image() == proven


async def test_wait_and_record_follow_a_namespace_and_an_upstream(shop, cluster, ns, sandbox, tagwake, tmp_path):
    await shop.start()
    canary, web = [await follower(shop, name, "shared:prod") for name in ("canary", "web")]
    await web.gets(await canary.push())
    await annotate_namespace(cluster, ns, {ROLLOUT: brisk("after: deploy/canary"), FREEZE: "true"})
    file, options = tmp_path / "recording.jsonl", ("--kubeconfig", cluster.kubeconfig, "-n", ns)
    recorder = sandbox.spawn("record", TAGWAKE, "record", file, *options)
    await recorder.wait_for(lambda: "recording deployments.apps" in recorder.output())
    await web.proven(canary.newest)  # which needs rules, so the freeze is known too
    image = await canary.push(Behaviour.NEVER_READY)

    async def line_of_web():
        while not (line := await next_line(child)).startswith("deploy/web"):
            assert line
        return line.partition(": ")[2]

    async with waiting(shop, image) as child:
        assert (await line_of_web()).endswith(f"{digest_of(image)} --now")
        await annotate_namespace(cluster, ns, {FREEZE: None})
        assert f"gated: {image} is held: {ns}/deploy/canary has not been healthy on it. To skip after" in (
            await line_of_web()
        )
        await canary.gets(image)
        shop.kubelet.behave(image, Behaviour.READY)
        assert (await outcome(child))[0] == 0
    await recorder.wait_for(lambda: image in file.read_text().rpartition('"name":"web","namespace"')[2])
    assert await recorder.terminate() == 0
    replayed = map(json.loads, (await tagwake("replay", file, "-o", "json")).out.splitlines())
    assert ["after"] in [gates(each) for each in replayed if "gated" in each and each["key"].endswith("/web")]


@pytest.fixture
async def signed_push(cluster, ns, registry, cosign):
    """An image that only the canary runs, in a namespace of gated workloads that no tagwake serves."""
    tag = f"{registry.host}/{ns}/web:prod"
    pushed = await registry.push(f"{ns}/web", "prod")
    old, new = f"{tag}@{digest(ns)}", f"{tag}@{pushed}"
    await cosign.sign(f"{registry.host}/{ns}/web@{pushed}")
    await annotate_namespace(cluster, ns, {ROLLOUT: brisk("after: deploy/canary")})
    rules = {
        "canary": None,
        "proven": "signedBy: release",
        "other-key": "signedBy: other\napproval: required",
        "plain": None,
        "aged": "minAge: 1s",
        "far": "after: eu:staging",
        "lost": "after: deploy/nothing",
        "round": "after: deploy/about",
        "about": "after: deploy/round",
    }
    for name, text in rules.items():
        images, notes = {"web": new if name == "canary" else old}, {ROLLOUT: text} if text else {}
        await cluster.create(workload(name, ns, "*", images, annotations=notes))
    await cluster.kubectl("rollout", "status", "deploy/canary", "-n", ns)
    return new


@pytest.fixture
def asks(registry):
    return "--insecure-registry", registry.host, "--allow-registry", registry.host


@pytest.mark.usefixtures("signed_push")
async def test_with_no_tagwake_running_status_judges_the_gates_that_it_can(tagwake, cosign, asks):
    rows = await tagwake("status", "-o", "json", *asks, "--signing-key", f"release={cosign.public_key}")
    rows = {row["workload"].removeprefix("deploy/"): row for row in rows}
    assert (rows["canary"]["state"], rows["proven"]["state"]) == ("current", "pending")
    assert [gates(rows[name]) for name in ("other-key", "aged", "far")] == [
        ["approval", "signature"],
        ["min-age"],
        ["after"],
    ]
    assert all("(pass --server)" in rows[name]["reason"] for name in ("other-key", "aged", "far"))
    assert ("does not exist" in rows["lost"]["reason"], "cycle" in rows["round"]["reason"]) == (True, True)


@pytest.mark.usefixtures("signed_push")
async def test_with_no_tagwake_running_explain_says_that_it_may_not_read_the_namespace(
    cluster, ns, tagwake, account, asks
):
    token = await account({"apiGroups": ["apps"], "resources": ["deployments"], "verbs": ["get"]})
    limited = {"KUBECONFIG": str(cluster.write_kubeconfig(token, namespace=ns))}
    unsure = await tagwake("explain", "deploy/plain", "-o", "json", *asks, env=limited)
    assert "You may not read its Namespace" in unsure["triggers"][0]["advice"]


@pytest.mark.usefixtures("signed_push")
async def test_with_no_tagwake_running_an_offline_approve_does_not_guess_what_waits(tagwake):
    blind = await tagwake("approve", "deploy/other-key", "--offline", code=2)
    assert "it is not known what is waiting" in blind.err


async def test_with_no_tagwake_running_approve_now_leaves_only_the_signature_gate(tagwake, signed_push, asks):
    approved = await tagwake("approve", "deploy/other-key", "--now", "--dry-run", *asks)
    assert f"may take {signed_push} " in approved.out
    assert [line.split(":")[0] for line in approved.out.splitlines() if "Still" in line] == [
        "  Still held by signature"
    ]
