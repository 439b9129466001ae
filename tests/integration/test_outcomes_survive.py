"""History and notifications through SIGKILL, with each service as its own process. KILL_SEED picks other moments."""

import asyncio
import json
import os
import random
from collections import Counter

import pytest

from tagwake.topics.kafka.log import KafkaLog
from tagwake.topics.kafka.settings import KafkaSettings
from tagwake_notifier.targets import read_targets
from tests.integration.journals import Received, scanned
from tests.support import R
from tools.sandbox.broker import admin_client
from tools.sandbox.objects import digest, workload
from tools.sandbox.process import until
from tools.sandbox.service import Service

WORKLOADS = 500
TAG, BARRIER_TAG = f"{R}:prod", f"{R}:barrier"


def update(event):
    return event["data"]["workload"]["name"], event["data"]["before"]["web"], event["data"]["after"]["web"]


def updates(events):
    return Counter(update(each) for each in events if each["type"] == "dev.tagwake.updated")


class Rollouts:
    """The three services, and the updates that they should have told of so far."""

    def __init__(self, api, received):
        self.api, self.received = api, received
        self.expected, self.images = Counter(), {tag: f"{tag}@{digest(0)}" for tag in (TAG, BARRIER_TAG)}
        self.recorded, self.kills = 0, []

    async def start(self, sandbox, config, kafka, ns):
        self.services = self.indexer, self.reactor, self.notifier = await asyncio.gather(
            Service.start(sandbox, "indexer", config, *kafka, "--namespace", ns, "--poll-interval", 0),
            Service.start(sandbox, "reactor", config, *kafka),
            Service.start(sandbox, "notifier", None, *kafka, env={"TAGWAKE_NOTIFY": self.received.url}),
        )

    def patched(self):
        return self.api.count("PATCH", "/deployments/")

    async def count_records(self, consumer):
        while True:
            records = await consumer.fetch(1000)
            self.recorded += len(records)

    async def push(self, tag, names):
        before = self.images[tag]
        self.images[tag] = await self.indexer.announce(tag, digest(before))
        self.expected.update((name, before, self.images[tag]) for name in names)

    async def all_received(self):
        await until(lambda: self.expected.keys() <= updates(self.received).keys(), "every update", 120, every=0.2)

    async def settle(self):
        """Once the barrier's update has come, the indexer has published all that it found before."""
        await self.push(BARRIER_TAG, ["barrier"])
        await self.all_received()

    async def kill(self, service, progress, at):
        """And starts it again, as a kubelet would."""
        await until(lambda: progress() >= at, f"the moment to kill the {service.process.log.stem}", 120, every=0.001)
        service.process.kill()
        self.kills.append((service.process.log.stem, progress()))
        assert progress() < WORKLOADS, "the rollout was over before the kill"
        service.process.start()

    async def roll_through_kills(self, names, chance):
        patched, recorded, heard = self.patched(), self.recorded, len(self.received)
        await self.push(TAG, names)
        moments = {
            self.reactor: lambda: self.patched() - patched,
            # Just after an outcome is written, its entry may not be. An indexer that lags is killed all the same.
            self.indexer: lambda: max(self.recorded - recorded, self.patched() - patched - 100),
            self.notifier: lambda: len(self.received) - heard,
        }
        await asyncio.gather(*(self.kill(*each, at=chance.randint(10, 350)) for each in moments.items()))
        await self.all_received()
        await asyncio.gather(*(each.ready() for each in self.services))


@pytest.mark.chaos
async def test_each_update_is_in_history_once_and_received_at_least_once(sandbox, cluster, api, brokers, ns, tagwake):
    received = await Received.start(sandbox)
    seed, kafka = int(os.environ.get("KILL_SEED", 1)), ("--brokers", brokers, "--cluster", ns)
    chance, rollouts, names = random.Random(seed), Rollouts(api, received), [f"web-{n}" for n in range(WORKLOADS)]
    tags = dict.fromkeys(names, TAG) | {"barrier": BARRIER_TAG}
    things = (workload(name, ns, f"web={tag}", {"web": rollouts.images[tag]}) for name, tag in tags.items())
    await asyncio.gather(*map(cluster.create, things))
    await rollouts.start(sandbox, cluster.write_kubeconfig(url=api.url, namespace=ns), kafka, ns)
    settings = KafkaSettings(brokers=(brokers,), cluster=ns)
    journal = (await sandbox.enter_async_context(KafkaLog.connect(settings))).outcomes
    await rollouts.settle()

    async with journal.consumer("counter") as consumer, asyncio.TaskGroup() as tasks:
        counting = tasks.create_task(rollouts.count_records(consumer))
        await rollouts.roll_through_kills(names, chance)
        counting.cancel()
    await rollouts.settle()

    history = await tagwake("history", *kafka, "--limit", 10_000, "-o", "json")
    assert updates(history) == rollouts.expected, f"seed {seed}"
    assert {each["id"] for each in history} == {each["id"] for each in received}

    written = [json.loads(each.value) for each in await scanned(journal)]

    async def all_committed():
        async with admin_client(brokers) as admin:
            offsets = await admin.list_consumer_group_offsets(group)
        return sum(each.offset for each in offsets.values()) == len(written)

    (target,) = read_targets({"TAGWAKE_NOTIFY": received.url})
    group = settings.notifier_group(target.consumer)
    await until(all_committed, "the notifier to have finished", every=0.2)
    heard = len(received)
    print(f"seed {seed}: kills {rollouts.kills}, {len(history)} outcomes, {len(written)} records, {heard} deliveries")

    assert await asyncio.gather(*(each.process.terminate() for each in rollouts.services)) == [0, 0, 0]
    for each in rollouts.services:
        each.process.start()
    await asyncio.gather(*(each.ready() for each in rollouts.services))
    await rollouts.settle()
    assert await rollouts.notifier.process.terminate() == 0
    assert [update(each)[0] for each in received[heard:]] == ["barrier"]
    assert len(await scanned(journal)) == len(written) + 1
    assert not any("Traceback" in each.process.output() for each in rollouts.services)
