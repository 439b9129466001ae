"""`after` across clusters: two API servers that share a broker."""

import pytest

from tests.integration.conftest import App
from tests.integration.rollouts.fleet import Fleet, topics_on
from tools.sandbox.cluster import Cluster
from tools.sandbox.kubelet import Behaviour
from tools.sandbox.service import client_session


@pytest.mark.parametrize("log", ["kafka"])
async def test_a_release_is_promoted_from_another_cluster(fleet, sandbox, clock, brokers):
    eu, absent, other = fleet.namespace, f"{fleet.namespace}-absent", await Cluster.start(sandbox)
    ns = await other.create_namespace("production")

    async def start_us():
        flags = ("--kubeconfig", other.write_kubeconfig(namespace=ns), "--poll-interval", 0, "--brokers", brokers)
        flags += ("--cluster", f"{eu}-us", "--peer", eu, "--peer", absent)
        return await App(await client_session(sandbox)).start(sandbox, other, ns, flags, clock)

    async def push(*behaviour):
        image = await staging.push(*behaviour)
        return await us.app.announce(staging.tag, image.partition("@")[2])

    us = Fleet(other, None, ns, start_us, replicas=2)
    staging = await fleet.follower("web", "soak: 0s")
    production = await us.follower("web", f"after: {eu}:{eu}", of=staging)
    lost = await us.follower("lost", f"after: {absent}:staging", of=staging)
    unknown = await us.follower("unknown", "after: asia:staging", of=staging)
    await fleet.join()
    await us.start()
    await staging.proven(first := await push())
    for each in (production, lost, unknown):
        await each.gets(first)  # no gate holds a first pin

    second = await push(Behaviour.NEVER_READY)
    await us.holds(production, second, "after", saying=f"{eu}:{eu}/deploy/web has not been healthy on it")
    late = await us.follower("late", f"after: {eu}:{eu}/deploy/nothing", of=staging)
    await late.gets(second)  # its first pin
    fleet.kubelet.behave(second, Behaviour.READY)
    await production.gets(second)

    await us.holds(unknown, second, "after", saying="start it with --peer asia")
    await us.holds(lost, second, "after", saying=f"the topic tagwake.{absent}.triggers does not exist")
    await us.holds(late, third := await push(), "after", saying="it does not exist")
    await production.gets(third)
    assert not {f"tagwake.{absent}.triggers", f"tagwake.{eu}.facts"} & await topics_on(brokers)
