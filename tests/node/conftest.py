"""One node for the whole run, and the pool in which the chosen cases overlap."""

import asyncio

import pytest

from tests.node.cases import CASES
from tests.node.rollout import Rollout
from tools.sandbox.node.node import Node
from tools.sandbox.service import Service

# With more at once, two cores no longer keep the kubelet's timings.
AT_ONCE = 11


class Pool:
    """Runs cases in the background, the longest first, under one tagwake."""

    def __init__(self, node, namespace, tagwake, names):
        self._tagwake, self._slots = tagwake, asyncio.Semaphore(AT_ONCE)
        longest_first = sorted(names, key=lambda name: -CASES[name].seconds)
        self._rollouts = {name: Rollout(node, namespace, name, CASES[name]) for name in longest_first}
        self._tasks = {name: asyncio.create_task(self._run(each)) for name, each in self._rollouts.items()}

    async def _run(self, rollout):
        async with self._slots, rollout.running():
            await rollout.push_second()
            await (rollout.stays() if rollout.case.stays else rollout.is_rolled_back())
            if rollout.case.beside_crashing_job:
                assert rollout.job_restarts() >= 2, "the Job had not crashed three times"

    async def outcome(self, name):
        """Waits for a case, prints what happened in it, and raises what it raised."""
        try:
            await self._tasks[name]
        finally:
            print(self._rollouts[name].report(self._tagwake.process.output()))

    async def stop(self):
        for task in self._tasks.values():
            task.cancel()
        await asyncio.gather(*self._tasks.values(), return_exceptions=True)


@pytest.fixture(scope="session")
async def node(servers):
    return await Node.start(servers)


@pytest.fixture(scope="session", autouse=True)
async def pool(request, servers, node):
    """Starts before any test, so that the cases also overlap the chart's."""
    chosen = (getattr(item, "callspec", None) for item in request.session.items)
    names = [each.params["case_name"] for each in chosen if each and "case_name" in each.params]
    namespace, host = await node.create_namespace("cases"), node.registry.host
    flags = (f"--allow-registry={host}", f"--insecure-registry={host}", "--poll-interval=2")
    # The chart's tagwake has the other namespace.
    tagwake = await Service.start(servers, "run", node.cluster.kubeconfig, f"--namespace={namespace}", *flags)
    made = Pool(node, namespace, tagwake, names)
    yield made
    await made.stop()
