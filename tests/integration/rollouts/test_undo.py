"""A real `kubectl rollout undo`."""

from tagwake.model.labels import fingerprint_of
from tests.integration.rollouts.support import on_both_logs, side_by_side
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


async def with_rules(shop):
    web = await released_twice(shop, "ruled")
    await web.kubectl("rollout", "undo")
    await is_kept(web)


async def without_rules(shop, name, kind):
    web = await released_twice(shop, name, rules=None, kind=kind)
    await web.kubectl("rollout", "undo")
    assert "tagwake reject" in (await web.told("ImageSetBack"))[0]
    await is_set_back(web)


async def in_mid_rollout(shop):
    web = await shop.healthy("midway")
    await web.becomes("rolling", await web.push(Behaviour.NEVER_READY))
    await web.until(lambda: has_pods(web, 2), "get a new pod")
    await web.kubectl("rollout", "undo")
    await is_kept(web)


async def onto_what_was_rolled_back(shop):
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


async def test_an_undo_is_kept_with_rules_and_set_back_without(shop):
    await shop.start()
    await side_by_side(
        with_rules(shop),
        in_mid_rollout(shop),
        onto_what_was_rolled_back(shop),
        without_rules(shop, "plain", "Deployment"),
        without_rules(shop, "stateful", "StatefulSet"),
    )


@on_both_logs
async def test_so_is_one_that_was_made_while_tagwake_was_down(shop):
    await shop.start()
    ruled, plain = await side_by_side(released_twice(shop, "ruled"), released_twice(shop, "plain", rules=None))
    await shop.stop()
    await side_by_side(*(web.kubectl("rollout", "undo") for web in (ruled, plain)))
    assert (await ruled.image(), await plain.image()) == (ruled.good, plain.good)
    await shop.start()
    await side_by_side(is_kept(ruled), is_set_back(plain))
