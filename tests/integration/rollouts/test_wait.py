"""`tagwake wait`, on real controllers."""

import asyncio
import contextlib
import os
import pty
import subprocess

import pytest

from tests.integration.rollouts.commands import digest_of, digits, follower, released, repository
from tools.sandbox.kubelet import Behaviour
from tools.sandbox.objects import PAUSED, STAMP, digest
from tools.sandbox.process import until
from tools.sandbox.service import TAGWAKE

READS_DEPLOYMENTS = {"apiGroups": ["apps"], "resources": ["deployments"], "verbs": ["get", "list", "watch"]}


@contextlib.asynccontextmanager
async def waiting(shop, image, stderr=subprocess.PIPE):
    kubeconfig = shop.cluster.write_kubeconfig(namespace=shop.namespace)
    words = ("wait", image, "--timeout", "90s", "--kubeconfig", str(kubeconfig))
    child = await asyncio.create_subprocess_exec(TAGWAKE, *words, stdout=subprocess.PIPE, stderr=stderr)
    try:
        yield child
    finally:
        with contextlib.suppress(ProcessLookupError):
            child.kill()
        await child.wait()


async def next_line(child):
    return (await child.stderr.readline()).decode().rstrip("\n")


async def outcome(child):
    out, _ = await child.communicate()
    return child.returncode, out.decode().splitlines()


def about_to_push(web, behaviour):
    web.newest = f"{web.tag}@{digest(web.name)}"
    web.shop.kubelet.behave(web.newest, behaviour)
    return web.newest


async def test_it_follows_a_rollout_in_plain_lines(shop):
    await shop.start()
    web = await shop.healthy("plain", rules="soak: 1s")
    image, name = about_to_push(web, Behaviour.NEVER_READY), f"deploy/plain in {shop.namespace}"
    async with waiting(shop, image) as child:
        assert await next_line(child) == f"{name}: pending: tagwake has not given it that digest yet"
        await web.announce()
        assert await next_line(child) == f"{name}: rolling: not all pods run these images yet"
        shop.kubelet.behave(image, Behaviour.READY)
        assert await next_line(child) == f"{name}: soaking: all pods run these images, and the soak lasts"
        assert await next_line(child) == f"{name}: healthy"
        assert await outcome(child) == (0, [f"plain:prod@{digits(image)} has rolled out; 1 of 1 done: 1 healthy"])


async def test_it_writes_over_one_line_on_a_terminal(shop):
    await shop.start()
    web = await shop.healthy("terminal", rules="soak: 0")
    screen, terminal = pty.openpty()
    os.set_blocking(screen, False)
    shown = bytearray()

    def shows(text):
        with contextlib.suppress(BlockingIOError):
            shown.extend(os.read(screen, 4096))
        return shown.endswith(text)

    try:
        async with waiting(shop, about_to_push(web, Behaviour.READY), terminal) as child:
            await until(lambda: shows(b"\r\x1b[K0 of 1 done: 1 pending"), "progress", 60)
            await web.announce()
            assert (await outcome(child))[0] == 0
            await until(lambda: shows(b"1 of 1 done: 1 healthy\r\x1b[K"), "the line to be cleared")
    finally:
        os.close(screen)
        os.close(terminal)
    assert b"\n" not in shown


async def test_it_lasts_through_the_soak(shop):
    await shop.start()
    web = await shop.healthy("soaked", rules="soak: 1s")
    await web.set_rules("soak: 1h")
    async with waiting(shop, await web.push()) as child:
        while ": soaking: " not in (line := await next_line(child)):
            assert line
        await web.set_rules("soak: 1s")
        assert (await outcome(child))[0] == 0


async def test_it_takes_unproven_as_done(shop, tagwake):
    await shop.start()
    job = await shop.create("nightly", rules=None, kind="CronJob")
    await job.gets(await job.push())
    (row,) = await tagwake("wait", f"{repository(job)}@{digest_of(job.newest)}", "-A", "--timeout", "0", "-o", "json")
    assert "CronJob" in row.pop("reason")
    no_gate = {"gate": None, "gates": [], "waiting": None, "until": None}
    assert row == {"key": f"cronjobs.batch/{shop.namespace}/nightly", "result": "done", "state": "unproven", **no_gate}


async def test_it_counts_only_the_policies_that_would_take_the_image(shop, tagwake):
    await shop.start()
    minor = await follower(shop, "minor", "app:1.0.0", "web semver:1.x", "soak: 0")
    await follower(shop, "patch", "app:1.0.0", "web semver:1.0.x")
    await follower(shop, "ahead", "app:1.2.0", "web semver:1.x")
    await follower(shop, "fixed", "app:prod")
    rows = await tagwake("wait", await released(minor, "1.1.0"), "-o", "json")
    assert [(row["key"].rpartition("/")[2], row["state"]) for row in rows] == [("minor", "healthy")]


async def test_it_exits_with_1_when_a_follower_fails(shop):
    await shop.start()
    web = await shop.healthy("crashing", rules=None)
    async with waiting(shop, about_to_push(web, Behaviour.CRASH_LOOPING)) as child:
        await next_line(child)
        await web.announce()
        code, (why, result) = await outcome(child)
    assert code == 1
    assert why.startswith(f"deploy/crashing in {shop.namespace}: failed: ")
    assert "crash" in why
    assert result.endswith("did not roll out; 0 of 1 done: 1 failed")


async def test_it_exits_with_1_when_a_follower_has_rejected_the_image(shop, tagwake):
    await shop.start()
    web = await shop.healthy("guarded")
    await web.push(Behaviour.CRASH_LOOPING)
    await web.told("RolledBack")
    (row,) = await tagwake("wait", web.newest, "-o", "json", code=1)
    assert (row["result"], row["state"]) == ("failed", "rejected")


async def test_it_exits_with_1_when_a_follower_is_paused(shop):
    await shop.start()
    web = await shop.healthy("held", rules=None)
    await follower(shop, "free", "held:prod")
    async with waiting(shop, about_to_push(web, Behaviour.READY)) as child:
        await next_line(child)
        await web.patch({"metadata": {"labels": {PAUSED: "true"}}})
        code, (why, result) = await outcome(child)
    assert code == 1
    assert why.startswith(f"deploy/held in {shop.namespace}: paused: ")
    assert "tagwake resume" in why
    assert result.endswith("0 of 2 done: 1 paused, 1 pending")


async def test_it_exits_with_1_when_time_runs_out(shop, tagwake):
    await shop.start()
    web = await shop.healthy("hanging", rules=None)
    await web.gets(await web.push(Behaviour.NEVER_READY))
    why, result = (await tagwake("wait", web.newest, "--timeout", "1s", code=1)).out.splitlines()
    assert why.startswith(f"deploy/hanging in {shop.namespace}: rolling: ")
    assert "has not rolled out after 1s" in result


async def test_it_exits_with_1_when_nothing_follows_the_image(shop, tagwake):
    await shop.start()
    await shop.healthy("web")
    said = await tagwake("wait", f"127.0.0.1:1/misspelt:prod@{digest(1)}", code=1)
    assert said.out.startswith(f"No workload in the namespace {shop.namespace} follows 127.0.0.1:1/misspelt:prod")


async def test_it_returns_only_once_a_next_push_could_go_back_to_the_release(shop, tagwake):
    await shop.start()
    web = await shop.healthy("web", "onFailure: rollback\nsoak: 1s")
    await tagwake("wait", good := await web.push())
    assert (await web.stamp())["web"]["healthy"] == good


async def test_with_no_time_to_wait_it_still_reads_the_pods(shop, tagwake):
    await shop.start()
    web = await shop.healthy("web", "soak: 0")
    idle = await follower(shop, "idle", "web:prod")
    await idle.patch({"spec": {"replicas": 0}})
    await idle.gets(web.good)
    crashing = await shop.healthy("crashing", "soak: 0")
    await crashing.becomes("failed", await crashing.push(Behaviour.CRASH_LOOPING))
    await shop.stop()
    await web.patch({"metadata": {"annotations": {STAMP: None}}})
    await web.kubectl("rollout", "status")
    rows = await tagwake("wait", web.good, "--timeout", "0", "-o", "json")
    rows += await tagwake("wait", crashing.newest, "--timeout", "0", "-o", "json", code=1)
    assert [row["state"] for row in rows] == ["unproven", "healthy", "failed"]


async def test_it_needs_only_to_read_workloads(shop, tagwake, account):
    await shop.start()
    web = await shop.healthy("web", rules="soak: 1s")
    await shop.stop()
    await web.patch({"metadata": {"annotations": {STAMP: None}}})  # so it must judge for itself
    env = {"KUBECONFIG": str(shop.cluster.write_kubeconfig(await account(READS_DEPLOYMENTS), namespace=shop.namespace))}
    said = await tagwake("wait", web.good, "--timeout", "30s", env=env)
    assert "has rolled out" in said.out
    assert "a kind is left out" in said.err


async def test_a_namespace_that_it_may_not_read_is_an_error(cluster, ns, tagwake, account):
    env = {"KUBECONFIG": str(cluster.write_kubeconfig(await account(READS_DEPLOYMENTS), namespace=ns))}
    said = await tagwake("wait", f"127.0.0.1:1/web:prod@{digest(1)}", "-n", "default", env=env, code=2)
    assert said.out == ""
    assert "forbidden" in said.err.splitlines()[-1]


async def test_an_expired_login_is_an_error(cluster, ns, tagwake):
    env = {"KUBECONFIG": str(cluster.write_kubeconfig("expired", namespace=ns))}
    said = await tagwake("wait", f"127.0.0.1:1/web:prod@{digest(1)}", "--timeout", "30s", env=env, code=2)
    assert "Unauthorized" in said.err.splitlines()[-1]


@pytest.mark.parametrize(
    ("words", "error"),
    [(["127.0.0.1:1/web:prod"], "has no digest"), ([f"127.0.0.1:1/web@{digest(1)}", "--timeout", "10"], "--timeout: ")],
)
async def test_bad_input_is_an_error(tagwake, words, error):
    assert error in (await tagwake("wait", *words, code=2)).err
