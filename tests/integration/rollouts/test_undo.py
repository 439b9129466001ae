"""A real `kubectl rollout undo`."""

import pytest

from tagwake.model.labels import fingerprint_of
from tests.integration.rollouts.commands import digits
from tests.integration.rollouts.support import ROLLS_BACK, on_both_logs
from tools.sandbox.kubelet import Behaviour
from tools.sandbox.objects import pod_spec

with_and_without_rules = pytest.mark.parametrize("rules", [ROLLS_BACK, None])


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
    await web.becomes("healthy", web.good)
    assert (await web.image(), await web.rejected()) == (web.good, {fingerprint_of(web.newest)})
    await web.becomes("healthy", await web.push())


@with_and_without_rules
@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "DaemonSet"])
async def test_an_undo_is_kept(shop, kind, rules):
    await shop.start()
    web = await released_twice(shop, "web", rules=rules, kind=kind)
    await web.kubectl("rollout", "undo")
    await is_kept(web)


@pytest.mark.parametrize(("kind", "short"), [("Deployment", "deploy"), ("StatefulSet", "sts")])
async def test_an_earlier_digest_that_is_applied_again_is_set_back(shop, kind, short):
    await shop.start()
    web = await released_twice(shop, "plain", rules=None, kind=kind)
    pod_spec(web.manifest)["containers"][0]["image"] = web.good
    await web.apply()
    reject = f"tagwake reject {short}/plain -n {shop.namespace} {digits(web.newest)}"
    assert reject in (await web.told("ImageSetBack"))[0]
    assert any(note.endswith(reject) for note in await web.events("ImageUpdated"))
    assert (await web.image(), await web.rejected()) == (web.newest, set())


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
@with_and_without_rules
async def test_an_undo_while_tagwake_was_down_is_kept(shop, rules):
    await is_kept(await undone_while_tagwake_is_down(shop, rules=rules))


async def test_a_stateful_sets_undo_while_tagwake_was_down_is_kept(shop):
    await is_kept(await undone_while_tagwake_is_down(shop, rules=None, kind="StatefulSet"))
