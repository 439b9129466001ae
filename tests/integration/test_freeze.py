"""`tagwake freeze` and `unfreeze`."""

import json

from tagwake.model.names import FREEZE
from tests.support import D1, D2, R
from tools.sandbox.objects import PAUSED, images_of, workload
from tools.sandbox.process import until

TAG, OLD = f"{R}:prod", f"{R}:prod@{D1}"


async def metadata(cluster, name):
    return (await cluster.request("GET", f"/api/v1/namespaces/{name}"))["metadata"]


async def test_a_freeze_holds_releases_until_it_is_lifted_and_leaves_a_pause(
    cluster, ns, start, tagwake, rolled, event
):
    web = await cluster.create(workload("web", ns, f"web={TAG}", {"web": OLD}))
    paused = await cluster.create(workload("paused", ns, f"web={TAG}", {"web": OLD}, labels={PAUSED: "true"}))
    app = await start()
    said = await tagwake("freeze", "-n", ns, "--until", "2999-01-07 9:00 Europe/Berlin", "--reason", "sale")
    change = 'not frozen -> frozen until 2999-01-07T08:00:00Z ("sale")'
    assert said.out.splitlines() == [f"namespace/{ns} frozen (context sandbox)", f"  {change}"]
    assert "09:00:00 Europe/Berlin" in said.err
    assert await event("Frozen") == [f'tagwake freeze: {change}. By admin: "sale"']
    owners = [each["manager"] for each in (await metadata(cluster, ns))["managedFields"] if FREEZE in json.dumps(each)]
    assert owners == ["tagwake-cli"]

    await until(lambda: all(each.asked.freeze for each in app.reactor._entries.cache.entries.values()), "the freeze")
    image = await app.announce(TAG, D2)
    await app.settled()
    assert images_of(await cluster.get(web)) == [OLD]

    (result,) = await tagwake("unfreeze", "-n", ns, "-o", "json")
    assert result == {
        "namespace": ns,
        "context": "sandbox",
        "before": {"frozen": True, "until": "2999-01-07T08:00:00Z", "reason": "sale"},
        "after": {"frozen": False, "until": None, "reason": None},
        "dryRun": False,
    }
    await rolled(web, image)
    await event("Unfrozen")
    await app.settled()
    assert await cluster.get(paused) == paused


async def test_a_freeze_ends_by_itself(cluster, ns, start, tagwake, rolled, clock):
    await tagwake("freeze", "-n", ns, "--for", "10m")
    web = await cluster.create(workload("web", ns, f"web={TAG}", {"web": OLD}))
    app = await start()
    image = await app.announce(TAG, D2)
    await until(lambda: app.state("gated"), "the hold")
    clock.skip(600)
    await rolled(web, image)


async def test_a_dry_run_for_all_names_each_and_freezes_none(cluster, ns, tagwake):
    said = await tagwake("freeze", "-A", "--dry-run")
    assert all(f"dry run: namespace/{name} frozen" in said.out for name in (ns, "default"))
    assert "made later is not frozen" in said.err
    assert "annotations" not in await metadata(cluster, ns)


async def test_what_cannot_be_meant_is_refused(ns, tagwake):
    assert "is in the past" in (await tagwake("freeze", "-n", ns, "--until", "2020-01-01", code=2)).err
    assert "name namespaces, their labels or all" in (await tagwake("freeze", code=2)).err
    assert "there is no namespace" in (await tagwake("unfreeze", "-n", f"{ns}-typo", code=2)).err


async def test_a_misspelt_freeze_is_named_by_the_commands_that_would_lift_it(cluster, ns, tagwake):
    await cluster.kubectl("annotate", "namespace", ns, "tagwake.dev/freze=true")
    await cluster.create(workload("web", ns, "*", {"web": OLD}))
    assert f"did you mean {FREEZE}" in (await tagwake("unfreeze", "-n", ns)).err
    refused = await tagwake("approve", "deploy/web", "--now", "--offline", code=2)
    assert "must be mended first" in refused.out + refused.err
