"""A real `kubectl rollout undo`."""

import pytest

from tagwake.model.labels import fingerprint_of
from tests.integration.rollouts.support import on_both_logs
from tools.sandbox.kubelet import Behaviour


async def released_twice(shop, name, **options):
    web = await shop.healthy(name, **options)
    await web.becomes("healthy", await web.push())
    if options.get("rules", True):
        await web.proven(web.newest)
    return web


async def is_kept(web):
    await web.told("UndoKept")
    await web.announce()
    await web.told("ReleaseGated")
    await web.proven(web.good)
    assert (await web.image(), await web.rejected()) == (web.good, {fingerprint_of(web.newest)})
    await web.proven(await web.push())


async def is_set_back(web):
    await web.announce()
    await web.gets(web.newest)
    assert await web.rejected() == set()


async def test_an_undo_is_kept_with_rules(shop):
    await shop.start()
    web = await released_twice(shop, "ruled")
    await web.kubectl("rollout", "undo")
    await is_kept(web)


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet"])
async def test_an_undo_is_set_back_without_rules(shop, kind):
    await shop.start()
    web = await released_twice(shop, "plain", rules=None, kind=kind)
    await web.kubectl("rollout", "undo")
    assert "tagwake reject" in (await web.told("ImageSetBack"))[0]
    await is_set_back(web)


async def test_an_undo_in_mid_rollout_is_kept(shop):
    await shop.start()
    web = await shop.healthy("midway")
    await web.becomes("rolling", await web.push(Behaviour.NEVER_READY))
    await web.until(lambda: has_pods(web, 2), "get a new pod")
    await web.kubectl("rollout", "undo")
    await is_kept(web)


async def test_an_undo_onto_what_was_rolled_back_is_set_back(shop):
    await shop.start()
    web = await shop.healthy("twice")
    bad = await web.push(Behaviour.CRASH_LOOPING)
    await web.told("RolledBack")
    await web.proven(web.good)
    await web.kubectl("rollout", "undo")
    await web.told("ImageSetBack")
    await web.proven(web.good)
    assert (await web.image(), await web.rejected()) == (web.good, {fingerprint_of(bad)})
    await web.proven(await web.push())


async def has_pods(web, count):
    return len(await web.pods()) == count


async def undone_while_tagwake_is_down(shop, **options):
    await shop.start()
    web = await released_twice(shop, "web", **options)
    await shop.stop()
    await web.kubectl("rollout", "undo")
    assert await web.image() == web.good
    await shop.start()
    return web


@on_both_logs
async def test_an_undo_while_tagwake_was_down_is_kept_with_rules(shop):
    await is_kept(await undone_while_tagwake_is_down(shop))


@on_both_logs
async def test_an_undo_while_tagwake_was_down_is_set_back_without_rules(shop):
    await is_set_back(await undone_while_tagwake_is_down(shop, rules=None))
