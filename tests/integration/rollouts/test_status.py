"""Health in `status` and `explain`, by Followers and by one look."""

import asyncio
import functools

import pytest

from tagwake.model.labels import fingerprint_of
from tests.integration.rollouts.commands import commands, digits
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


async def first_push(shop, name, health, *rules, **options):
    web = await shop.create(name, *rules, **options)
    await web.becomes(health, await web.push())
    return web


async def taken_back(shop):
    web = await shop.healthy("back")
    await web.push(Behaviour.CRASH_LOOPING)
    await web.told("ReleaseGated")
    await web.proven(web.good)
    return web


@pytest.fixture
async def in_each_health(shop):
    """Workloads by their names."""
    await shop.start()
    webs = await asyncio.gather(
        taken_back(shop),
        pushed(shop, "crashing", Behaviour.CRASH_LOOPING, "failed"),
        shop.healthy("fine", "soak: 0"),
        pushed(shop, "hanging", Behaviour.NEVER_READY, "rolling"),
        first_push(shop, "nightly", "unproven", kind="CronJob"),
        first_push(shop, "soaking", "soaking", "soak: 1h"),
    )
    return {web.name: web for web in webs}


@pytest.mark.parametrize("server", [True, False], ids=["by-followers", "by-one-look"])
async def test_status_gives_health_and_what_serves_and_they_change_no_exit_code(shop, in_each_health, run, server):
    if not server:
        await shop.stop()
    rows = await run("status", "-o", "json", server=server, code=0 if server else 1)  # offline, no tag is known
    assert {row["workload"].partition("/")[2]: (row["health"], row["serving"]) for row in rows} == {
        "back": ("healthy", [in_each_health["back"].good]),
        "crashing": ("failed", [in_each_health["crashing"].good]),
        "fine": ("healthy", [in_each_health["fine"].good]),
        "hanging": ("rolling", [in_each_health["hanging"].good]),
        "nightly": ("unproven", None),
        "soaking": ("soaking", [in_each_health["soaking"].newest]),
    }


async def test_the_table_shows_health_with_what_is_wanted_and_notes_what_serves(in_each_health, run):
    back, crashing, table = in_each_health["back"], in_each_health["crashing"], await run("status")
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


async def test_explain_shows_what_is_wanted_beside_what_serves(shop, run):
    await shop.start()
    crashing = await pushed(shop, "crashing", Behaviour.CRASH_LOOPING, "failed")
    explained = await run("explain", crashing)
    fields = dict(line.split(None, 1) for line in explained.out.partition("Events:")[0].splitlines() if line)
    assert fields["Health:"].startswith("failed: ")
    assert [fields[each] for each in ("Wanted:", "Serving:", "Fallback:")] == [crashing.newest, *[crashing.good] * 2]


async def test_explain_shows_the_verdict_on_a_release_that_was_taken_back(shop, run):
    await shop.start()
    back = await taken_back(shop)
    verdicts = await run("explain", back, "-o", "json")
    assert (verdicts["health"], verdicts["verdicts"]) == ("healthy", {fingerprint_of(back.newest): "rejected"})
    assert verdicts["triggers"][0]["gate"] == "rejected"


@pytest.fixture
async def explain(kubelet, cluster, ns, registry, tagwake):
    """The command, where no tagwake runs: `web` crashes on an old digest, and `plain` follows nothing."""
    tag = f"{registry.host}/{ns}/web:prod"
    old = f"{tag}@{digest(ns)}"
    kubelet.behave(old, Behaviour.CRASH_LOOPING)
    await registry.push(f"{ns}/web", "prod")
    await cluster.create(workload("web", ns, "*", {"web": old}))
    await cluster.create(workload("plain", ns, images={"web": tag}))
    return functools.partial(tagwake, "explain", "--insecure-registry", registry.host)


async def test_with_no_tagwake_running_explain_calls_a_push_overdue(explain):
    (trigger,) = (await explain("deploy/web", "-o", "json"))["triggers"]
    assert trigger["state"] == "pending"
    assert "overdue" in trigger["advice"]
    assert "Check that tagwake runs" in trigger["advice"]


async def test_explain_leaves_out_pods_that_it_may_not_read(explain, cluster, ns, account):
    token = await account({"apiGroups": ["apps"], "resources": ["deployments"], "verbs": ["get"]})
    said = await explain("deploy/web", env={"KUBECONFIG": str(cluster.write_kubeconfig(token, namespace=ns))})
    assert "pods are left out" in said.err
    assert "Health:    rolling" in said.out


async def test_explain_gives_no_health_for_a_workload_that_follows_no_tag(explain):
    said = await explain("deploy/plain", code=1)
    assert "follows no tag" in said.out
    assert "Health:" not in said.out


async def test_a_watch_follows_a_rollout_to_its_crash_by_the_pods(shop, sandbox, cluster, ns):
    await shop.start()
    web = await shop.healthy("web", "soak: 1s")
    env = {"KUBECONFIG": str(cluster.write_kubeconfig(namespace=ns))}
    watch = sandbox.spawn("status", TAGWAKE, "status", web.target, "--watch", "--offline", env=env)
    await watch.wait_for(lambda: " healthy " in watch.output())
    await web.push(Behaviour.CRASH_LOOPING)
    await watch.wait_for(lambda: " failed " in watch.output() and "crash-loops" in watch.output())
    assert f"ready pods run web:prod@{digits(web.good)}" in watch.output()
