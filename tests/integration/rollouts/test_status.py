"""Health in `status` and `explain`, by the indexer's word and by one look."""

import functools

import pytest

from tagwake.model.labels import fingerprint_of
from tests.integration.rollouts.commands import commands, digits
from tests.integration.rollouts.support import side_by_side
from tools.sandbox.kubelet import Behaviour
from tools.sandbox.objects import digest, workload
from tools.sandbox.service import TAGWAKE


@pytest.fixture
def run(shop, tagwake):
    return commands(shop, tagwake)


async def pushed(shop, name, behaviour, health, rules=None):
    web = await shop.healthy(name, rules)
    await web.becomes(health, await web.push(behaviour))
    return web


async def test_health_is_shown_with_wanted_beside_serving_and_changes_no_exit_code(shop, run):
    async def taken_back():
        web = await shop.healthy("back")
        await web.push(Behaviour.CRASH_LOOPING)
        await web.told("ReleaseGated")
        await web.proven(web.good)
        return web

    async def first_push(name, health, *rules, **options):
        web = await shop.create(name, *rules, **options)
        await web.becomes(health, await web.push())
        return web

    await shop.start()
    back, crashing, fine, hanging, _, soaking = await side_by_side(
        taken_back(),
        pushed(shop, "crashing", Behaviour.CRASH_LOOPING, "failed"),
        shop.healthy("fine", "soak: 0"),
        pushed(shop, "hanging", Behaviour.NEVER_READY, "rolling"),
        first_push("nightly", "unproven", kind="CronJob"),
        first_push("soaking", "soaking", "soak: 1h"),
    )
    told, seen, table, explained, verdicts = await side_by_side(
        run("status", "-o", "json"),
        run("status", "-o", "json", server=False, code=1),  # as no tag is known
        run("status"),
        run("explain", crashing),
        run("explain", back, "-o", "json"),
    )
    for rows in (told, seen):
        assert {row["workload"].partition("/")[2]: (row["health"], row["serving"]) for row in rows} == {
            "back": ("healthy", [back.good]),
            "crashing": ("failed", [crashing.good]),
            "fine": ("healthy", [fine.good]),
            "hanging": ("rolling", [hanging.good]),
            "nightly": ("unproven", None),
            "soaking": ("soaking", [soaking.newest]),
        }
    lines = {line.split()[0]: line.split()[1:] for line in table.out.partition("\n\n")[0].splitlines()}
    wanted, serving = (f"crashing:prod@{digits(each)}" for each in (crashing.newest, crashing.good))
    assert lines["WORKLOAD"] == ["STATE", "HEALTH", "WANTED", "AGE", "NEXT", "WAITED"]
    assert lines["deploy/crashing"][:3] == ["current", "failed", wanted]
    assert lines["deploy/back"][:2] + lines["deploy/back"][4:5] == [
        "gated",
        "healthy",
        f"back:prod@{digits(back.newest)}",
    ]
    notes = table.out.partition("\n\n")[2].replace("\n    ", " ").splitlines()
    assert len(notes) == 4
    assert "tagwake approve deploy/back" in notes[0]
    assert "crash" in notes[1].partition(": ")[2]
    assert notes[2].endswith(f"deploy/crashing: ready pods run {serving}")

    fields = dict(line.split(None, 1) for line in explained.out.partition("Events:")[0].splitlines() if line)
    assert fields["Health:"].startswith("failed: ")
    assert [fields[each] for each in ("Wanted:", "Serving:", "Fallback:")] == [crashing.newest, *[crashing.good] * 2]
    assert (verdicts["health"], verdicts["verdicts"]) == ("healthy", {fingerprint_of(back.newest): "rejected"})
    assert verdicts["triggers"][0]["gate"] == "rejected"


async def test_without_a_running_tagwake(shop, cluster, ns, registry, tagwake, account):
    tag = f"{registry.host}/{ns}/web:prod"
    old = f"{tag}@{digest(ns)}"
    shop.kubelet.behave(old, Behaviour.CRASH_LOOPING)
    await registry.push(f"{ns}/web", "prod")
    await cluster.create(workload("web", ns, "*", {"web": old}))
    await cluster.create(workload("plain", ns, images={"web": tag}))
    token = await account({"apiGroups": ["apps"], "resources": ["deployments"], "verbs": ["get"]})
    limited = {"KUBECONFIG": str(cluster.write_kubeconfig(token, namespace=ns))}
    explain = functools.partial(tagwake, "explain", "--insecure-registry", registry.host)

    overdue, without_pods, plain = await side_by_side(
        explain("deploy/web", "-o", "json"), explain("deploy/web", env=limited), explain("deploy/plain", code=1)
    )
    (trigger,) = overdue["triggers"]
    assert trigger["state"] == "pending"
    assert "overdue" in trigger["advice"]
    assert "Check that tagwake runs" in trigger["advice"]
    assert "pods are left out" in without_pods.err
    assert "Health:    rolling" in without_pods.out
    assert "follows no tag" in plain.out
    assert "Health:" not in plain.out


async def test_a_watch_follows_a_rollout_to_its_crash_by_the_pods(shop, sandbox, cluster, ns):
    await shop.start()
    web = await shop.healthy("web", "soak: 1s")
    env = {"KUBECONFIG": str(cluster.write_kubeconfig(namespace=ns))}
    watch = sandbox.spawn("status", TAGWAKE, "status", web.target, "--watch", "--offline", env=env)
    await watch.wait_for(lambda: " healthy " in watch.output())
    await web.push(Behaviour.CRASH_LOOPING)
    await watch.wait_for(lambda: " failed " in watch.output() and "crash-loops" in watch.output())
    assert f"ready pods run web:prod@{digits(web.good)}" in watch.output()
