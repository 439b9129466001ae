"""`onFailure: rollback`, on real controllers."""

from tagwake.model.labels import fingerprint
from tools.sandbox.kubelet import Behaviour


async def test_a_crash_looping_push_is_taken_back(shop):
    await shop.start()
    web = await shop.healthy("web", replicas=2)
    bad = await web.push(Behaviour.CRASH_LOOPING)
    await web.told("RolledBack")
    await web.becomes("healthy", web.good)
    assert await web.rejected() == {fingerprint(bad)}
