"""One candidate against the real API server's Lease, with a set clock."""

import asyncio

import pytest
from aiohttp import web

from tagwake.kube.client import Cluster
from tagwake_indexer.leader.election import RETRY_SECONDS, Election
from tools.sandbox.process import until

pytestmark = pytest.mark.chaos


class Candidate:
    async def start(self, sandbox, cluster, ns, api, clock):
        clock.stop()
        self.api, self.clock = api, clock
        self.lease = {
            "apiVersion": "coordination.k8s.io/v1",
            "kind": "Lease",
            "metadata": {"name": "tagwake", "namespace": ns},
        }
        client = await sandbox.enter_async_context(Cluster.connect(str(cluster.write_kubeconfig(url=api.url))))
        self.election = Election(client, ns, "tagwake", clock)
        running = asyncio.create_task(self.election.run(asyncio.Event().wait))
        sandbox.push_async_callback(asyncio.wait, [running])
        sandbox.callback(running.cancel)
        await self.resting()
        return self

    async def resting(self):
        due = self.clock.monotonic() + RETRY_SECONDS
        await until(lambda: any(timer.due == due for timer in self.clock._pending), "the next pause", every=0.005)

    async def next_turn(self):
        """The methods of its requests."""
        self.api.requests.clear()
        self.clock.skip(RETRY_SECONDS)
        await self.resting()
        return [method for method, _ in self.api.requests]


@pytest.fixture
async def leader(sandbox, cluster, ns, api, clock):
    return await Candidate().start(sandbox, cluster, ns, api, clock)


async def test_a_renewal_is_one_write(cluster, leader):
    times = set()
    for _ in range(10):  # longer than a term
        assert (await leader.next_turn(), leader.election.leading()) == (["PUT"], True)
        times.add((await cluster.get(leader.lease))["spec"]["renewTime"])
    assert len(times) == 10


@pytest.mark.parametrize("is_created_again", [False, True])
async def test_a_lease_that_another_has_taken_ends_the_term_at_the_next_renewal(cluster, ns, leader, is_created_again):
    spec = {"holderIdentity": "another", "leaseDurationSeconds": 12}
    if is_created_again:
        await cluster.delete(leader.lease)
        await cluster.create(leader.lease | {"spec": spec})
    else:
        path = f"/apis/coordination.k8s.io/v1/namespaces/{ns}/leases/tagwake"
        await cluster.request("PUT", path, await cluster.get(leader.lease) | {"spec": spec})
    assert ((await leader.next_turn())[:2], leader.election.leading()) == (["PUT", "GET"], False)
    assert await leader.next_turn() == ["GET"]
    assert (await cluster.get(leader.lease))["spec"] == spec


async def test_a_deleted_lease_is_made_again_within_the_same_renewal(cluster, leader):
    await cluster.delete(leader.lease)
    assert await leader.next_turn() == ["PUT", "GET", "POST"]
    assert (await cluster.get(leader.lease))["spec"]["holderIdentity"] == leader.election.identity


async def test_after_a_write_that_failed_the_lease_is_read_again(api, leader):
    async def fail(_):
        return web.Response(status=500)

    api.intercept = fail
    assert await leader.next_turn() == ["PUT"]
    api.intercept = None
    assert [await leader.next_turn() for _ in range(2)] == [["GET", "PUT"], ["PUT"]]
