"""`tagwake history` of a real rollout and its rollback."""

from tests.integration.rollouts.support import on_both_logs
from tools.sandbox.kubelet import Behaviour


@on_both_logs
async def test_history_tells_of_a_rollback_and_of_what_ran_before_it(shop, tagwake, log_flags):
    app = await shop.start()
    source = log_flags() or ("--server", app.url)
    web = await shop.healthy("web")
    bad = await web.push(Behaviour.CRASH_LOOPING)
    await web.told("RolledBack")
    await web.becomes("healthy", web.good)

    events = await tagwake("history", web.target, *source, "-o", "json")
    story = [(each["type"].removeprefix("dev.tagwake."), each["data"]["after"]["web"]) for each in events]
    assert story[story.index(("updated", web.good)) :] == [
        *(("updated", web.good), ("healthy", web.good), ("updated", bad), ("failed", bad)),
        *(("rolledback", web.good), ("rejected", web.good), ("healthy", web.good)),
    ]
    for time, image in ((events[story.index(("updated", bad))]["time"], bad), ("now", web.good)):
        (ran,) = await tagwake("history", "--at", time, *source, "-o", "json")
        assert ran["images"] == {"web": image}

    await shop.cluster.delete(web.manifest)
    await web.until(lambda: not app.indexer._state.entries.cache.entries, "be forgotten")
    assert "crash-loops" in (await tagwake("history", web.target, *source)).out
    assert "it was deleted" in (await tagwake("history", web.target, "--at", "now", *source, code=1)).out
