"""Ages and proofs outlive the process of `tagwake run --data-dir`."""

from datetime import UTC, datetime

import pytest

from tagwake.model.facts import FactKey
from tagwake.model.labels import fingerprint_of
from tagwake.model.source import SourceKey
from tools.sandbox.kubelet import Behaviour
from tools.sandbox.objects import PAUSED
from tools.sandbox.process import until
from tools.sandbox.service import Service


@pytest.fixture
def log_flags(tmp_path):
    return lambda: ("--data-dir", tmp_path / "data")


async def test_a_kill_loses_no_age_and_no_proof(sandbox, cluster, ns, fleet, log_flags, clock):
    upstream = await fleet.follower("staging", "deadline: 1d")
    after = await fleet.follower("after", "after: deploy/staging", of=upstream, replicas=0)
    aged = await fleet.follower("aged", "minAge: 1h", replicas=0)
    flags = ("--namespace", ns, "--poll-interval", 0, *log_flags())
    fleet.app = killed = await Service.start(sandbox, "run", cluster.write_kubeconfig(namespace=ns), *flags)
    fleet.apps.append(killed)

    async def is_proven(image):
        proof = (await fleet.facts()).known.get(FactKey.proof(f"deployments.apps/{ns}/staging"))
        return proof and fingerprint_of(image) in proof.proven

    await after.gets(await upstream.push())
    await aged.gets(first := await aged.push())
    await after.patch({"metadata": {"labels": {PAUSED: "true"}}})
    proven = await upstream.push()
    await until(lambda: is_proven(proven), "the proof")
    await upstream.gets(await upstream.push(Behaviour.NEVER_READY))
    pushed, second = datetime.now(UTC), await aged.push()
    killed.process.kill()
    ended = datetime.now(UTC)
    fleet.apps.clear()

    await after.patch({"metadata": {"labels": {PAUSED: None}}})
    clock.skip(1800)
    await fleet.start()  # in this process, whose clock can be moved
    await after.gets(proven)
    await fleet.holds(aged, second, "min-age", saying="which it is at")
    first_seen = (await fleet.facts()).moves(SourceKey.named(aged.tag))[-1].first_seen
    assert (pushed.replace(microsecond=0) <= first_seen <= ended, await aged.image()) == (True, first)
    clock.skip(1810)
    await aged.gets(second)


async def test_a_proof_that_was_withdrawn_while_it_was_down_opens_no_gate(fleet, tagwake, ns, clock):
    upstream = await fleet.follower("staging", "deadline: 1d")
    after = await fleet.follower("after", "after: deploy/staging\nminAge: 1h", of=upstream, replicas=0)
    await fleet.start()
    await upstream.proven(first := await upstream.push())
    await after.gets(first)
    await upstream.proven(second := await upstream.push())
    await fleet.holds(after, second, "min-age")
    await fleet.stop()

    await tagwake("reject", upstream.target, "-n", ns)
    clock.skip(3700)
    await fleet.start()
    await fleet.holds(after, second, "after")
    assert await after.image() == first


async def test_a_disk_that_takes_nothing_stops_no_rollback(shop, kubelet):
    await shop.start()
    web = await shop.healthy("web")
    store = shop.app.indexer._topics._store
    await web.gets(bad := await web.push(Behaviour.NEVER_READY))
    await store.read(lambda db: db.execute("PRAGMA query_only = ON"), on_writer_thread=True)
    kubelet.behave(bad, Behaviour.CRASH_LOOPING)
    await shop.cluster.kubectl("delete", "pods", "--all", "--wait=false", "-n", shop.namespace)
    await web.gets(web.good)
    assert store.trouble
