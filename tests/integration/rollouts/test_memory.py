"""What a person did on purpose outlasts `kubectl replace`, a rename and a re-creation."""

import json

import pytest

from tagwake.model.labels import fingerprint_of
from tests.integration.rollouts.support import ROLLOUT, on_both_logs
from tools.sandbox.objects import FOLLOW, PAUSED, pod_spec
from tools.sandbox.process import until


async def replace(web):
    await web.cluster.kubectl("replace", "-f", "-", stdin=json.dumps(web.manifest))


async def create_again(web):
    await web.cluster.delete(web.manifest)
    await web.cluster.create(web.manifest)


async def rename_the_container(web):
    web.manifest["metadata"]["annotations"][FOLLOW] = f"app={web.tag}"
    pod_spec(web.manifest)["containers"][0]["name"] = "app"
    await replace(web)


async def awaiting_approval(shop):
    web = await shop.create("web", "approval: required")
    await web.gets(await web.push())
    web.good = web.newest
    await web.push()
    await web.told("ReleaseGated")
    return web


async def with_a_rejection(shop, tagwake):
    web = await shop.create("web", rules=None, kind="CronJob")
    await web.gets(await web.push())
    web.good = web.newest
    await web.gets(await web.push())
    await tagwake("reject", web.target)
    await web.told("ReleaseGated")
    return web


@pytest.mark.parametrize("edit", [replace, create_again, rename_the_container])
async def test_an_approval_is_still_needed(shop, history, edit):
    await shop.start()
    web = await awaiting_approval(shop)
    await edit(web)
    await web.told("Restored")
    assert await web.image() == web.good
    assert ROLLOUT in (await web.get())["metadata"]["annotations"]
    assert web.newest not in history["web"]


@pytest.mark.parametrize("edit", [replace, create_again])
async def test_a_rejection_and_a_pause_are_put_back(shop, tagwake, edit):
    await shop.start()
    web = await with_a_rejection(shop, tagwake)
    await tagwake("pause", web.target)
    await edit(web)
    await web.told("Restored")
    assert (await web.image(), await web.rejected()) == (web.good, {fingerprint_of(web.newest)})
    assert (await web.get())["metadata"]["labels"][PAUSED] == "true"


@on_both_logs
async def test_a_deletion_is_remembered_over_a_restart(shop, tagwake, log, tmp_path):
    flags = ("--data-dir", str(tmp_path / "state")) if log == "memory" else ()
    await shop.start(*flags)
    web = await with_a_rejection(shop, tagwake)
    await shop.stop()
    await web.cluster.delete(web.manifest)
    await (await shop.start(*flags)).settled()
    await shop.stop()
    await web.cluster.create(web.manifest)
    await shop.start(*flags)
    await web.told("Restored")
    assert (await web.image(), await web.rejected()) == (web.good, {fingerprint_of(web.newest)})


async def test_unfollow_forgets(shop, tagwake):
    app = await shop.start()
    web = await with_a_rejection(shop, tagwake)
    deleted = await app.metric("tagwake_deltas_total", type="Deleted")
    await tagwake("unfollow", web.target)

    async def is_dropped():
        return await app.metric("tagwake_deltas_total", type="Deleted") > deleted

    await until(is_dropped, "the indexer to drop it")
    await create_again(web)
    await web.gets(web.newest)
    assert await web.rejected() == set()
