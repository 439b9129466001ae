"""A command does what its words say, to the container that they name, or refuses and says why."""

import re

import pytest

from tagwake.model.labels import fingerprint_of
from tests.integration.rollouts.commands import commands, digest_of, digits
from tests.integration.rollouts.support import ROLLS_BACK, Follower
from tools.sandbox.kubelet import Behaviour
from tools.sandbox.objects import FOLLOW, digest, images_of, pod_spec


@pytest.fixture
def run(shop, tagwake):
    return commands(shop, tagwake)


async def with_a_sidecar(shop, rules=None, kind="CronJob"):
    """Returns two views of one workload, each of which pushes one container's tag. Both run their `good`."""
    web, proxy = (Follower(shop, "api", rules, kind, {}) for _ in range(2))
    proxy.tag = proxy.tag.replace("/api:", "/proxy:")
    web.manifest["metadata"]["annotations"][FOLLOW] = "*"
    pod_spec(web.manifest)["containers"].append({"name": "proxy", "image": proxy.tag})
    web.good, proxy.good = await web.push(), await proxy.push()
    await shop.cluster.create(web.manifest)
    await has(web, web.good, proxy.good)
    return web, proxy


async def has(web, *images):
    async def is_so():
        return tuple(images_of(await web.get())) == images

    await web.until(is_so, f"have {images}")


async def released_apart(shop):
    await shop.start()
    web, proxy = await with_a_sidecar(shop)
    await has(web, await web.push(), proxy.good)
    await has(web, web.newest, await proxy.push())
    return web, proxy


async def test_containers_that_were_released_apart_must_be_named(shop, run):
    web, proxy = await released_apart(shop)
    assert "-c proxy" in (await run("rollback", web, code=2)).err
    asked = (await run("reject", web, code=2)).err
    assert images_of(await web.get()) == [web.newest, proxy.newest]

    await run(*re.search(r"for web on \S+, run: tagwake ([^;]+)", asked)[1].split())
    assert images_of(await web.get()) == [web.good, proxy.newest]
    assert await web.rejected() == {fingerprint_of(web.newest)}


@pytest.mark.parametrize("verb", ["reject", "rollback"])
async def test_only_the_named_container_goes_back(shop, run, verb):
    web, proxy = await released_apart(shop)
    assert "only web, proxy" in (await run(verb, web, "-c", "db", code=2)).err
    await run(verb, web, "-c", "web")
    assert images_of(await web.get()) == [web.good, proxy.newest]


async def test_rejecting_a_sidecar_in_a_frozen_namespace_leaves_the_app(shop, run):
    await shop.start()
    web, proxy = await with_a_sidecar(shop, ROLLS_BACK, "Deployment")
    await web.proven(web.good)
    await has(web, web.good, await proxy.push())
    await web.proven(await web.push())
    await run("freeze", "-n", shop.namespace)
    await run("reject", "--image", proxy.newest)
    assert images_of(await web.get()) == [web.newest, proxy.good]


async def test_an_approval_is_for_one_of_the_images_that_wait(shop, run):
    await shop.start()
    web, proxy = await with_a_sidecar(shop, "approval: required")
    await web.push()
    await proxy.push()
    asked = (await run("approve", web, code=2)).err
    assert all(f"{shop.namespace} {digest_of(each.newest)}" in asked for each in (web, proxy))

    shown = (await run("status", web)).out
    await run(*re.search(rf"tagwake (approve .* {digest_of(proxy.newest)})", shown)[1].split())
    await has(web, web.good, proxy.newest)


async def test_only_the_container_that_crashed_is_rejected(shop, run):
    await shop.start()
    web, proxy = await with_a_sidecar(shop, ROLLS_BACK, "Deployment")
    await web.proven(web.good)
    await run("pause", web)
    await web.push(Behaviour.CRASH_LOOPING)
    await proxy.push()
    await run("resume", web)
    await web.told("RolledBack")
    await has(web, web.good, proxy.newest)
    assert await web.rejected() == {fingerprint_of(web.newest)}


async def test_a_failed_release_stays_out_after_rollback_and_resume(shop, run):
    await shop.start()
    web = await shop.healthy("web", "soak: 0")
    await web.becomes("failed", await web.push(Behaviour.CRASH_LOOPING))
    await run("rollback", web)
    assert (await run("resume", web)).err == ""
    await web.told("ReleaseGated")
    assert (await web.image(), await web.rejected()) == (web.good, {fingerprint_of(web.newest)})


async def test_the_command_for_an_overwritten_rollback_restores_it(shop, run):
    web, proxy = await released_apart(shop)
    await run("rollback", web, "-c", "web")
    await web.patch(
        [{"op": "add", "path": "/spec/jobTemplate/spec/template/spec/containers/0/image", "value": web.tag}]
    )
    await run(*re.search(r"tagwake (reject .*)", (await run("status", web, code=1)).out)[1].split())
    assert (images_of(await web.get()), await web.rejected()) == (
        [web.good, proxy.newest],
        {fingerprint_of(web.newest)},
    )


async def test_what_can_no_longer_roll_is_neither_approved_nor_waited_for(shop, run):
    await shop.start()
    web = await shop.create("report", rules=None, kind="CronJob")
    await web.gets(earlier := await web.push())
    await web.gets(await web.push())
    assert "never goes backwards" in (await run("approve", web, digits(earlier), code=1)).out
    assert "follows no tag of" in (await run("approve", web, f"127.0.0.1:1/other@{digest('x')}", code=1)).out
    assert "labels" not in (await web.get())["metadata"]
    await run("approve", web, digest("yet to be pushed"))

    (row,) = await run("wait", earlier, "--timeout", "1h", "-o", "json", code=1)
    assert (row["result"], row["state"]) == ("failed", "superseded")


@pytest.mark.parametrize("verb", ["reject", "pause", "status"])
async def test_a_name_is_not_looked_for_in_all_namespaces(tagwake, verb):
    assert "give -n in place of -A" in (await tagwake(verb, "deploy/api", "-A", code=2)).err
