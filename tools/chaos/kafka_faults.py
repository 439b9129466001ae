"""The faults of separate services, the broker, its records and its topics."""

import json
from collections.abc import Callable
from typing import ClassVar

from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from tagwake.topics import Topic
from tagwake.topics.kafka.topics import CONFIGS, PARTITIONS
from tools.chaos.checker.record import Loss
from tools.chaos.crowd import NAMESPACE
from tools.chaos.faults import Faults
from tools.chaos.on_kafka import PREFIX, OnKafka
from tools.chaos.stage import PATIENCE
from tools.sandbox.cluster import Json
from tools.sandbox.process import until

_COMPACTED = (Topic.IMAGES, Topic.TRIGGERS, Topic.FACTS)


class KafkaFaults(Faults[OnKafka]):
    LOSSES: ClassVar = {
        "restart_broker": Loss.OUTCOMES,  # those that wait for it are lost if the leader dies too
        "delete_topics": Loss.TOPIC,
        "lose_everything": Loss.TOPIC,
    }

    async def kill_reactor(self) -> None:
        async with self.stage.locks[reactor := self.choose.choice(self.stage.reactors)]:
            reactor.process.kill()

    async def terminate_reactor(self) -> None:
        async with self.stage.locks[reactor := self.choose.choice(self.stage.reactors)]:
            reactor.process.child.terminate()

    async def freeze_reactor(self) -> None:
        async with self.stage.locks[reactor := self.choose.choice(self.stage.reactors)]:
            await self._freeze(reactor)

    async def shift_reactor_clocks(self) -> None:
        self._shift_clocks(self.choose.sample(self.stage.reactors, 2))

    async def kill_leader(self) -> None:
        async with self.stage.locks["indexers"]:
            (await self.stage.leader()).process.kill()

    async def kill_standby(self) -> None:
        async with self.stage.locks["indexers"]:
            leader = await self.stage.leader()
            next(each for each in self.stage.indexers if each is not leader).process.kill()

    async def freeze_leader(self) -> None:
        async with self.stage.locks["indexers"]:
            await self._freeze(await self.stage.leader())

    async def kill_notifier(self) -> None:
        self.stage.notifier.process.kill()

    async def terminate_notifier(self) -> None:
        self.stage.notifier.process.child.terminate()

    async def restart_broker(self) -> None:
        async with self.stage.locks["broker"]:
            await self.stage.broker.restart()

    async def duplicate_record(self) -> None:
        await self._resend(lambda events: events[-1])

    async def late_record(self) -> None:
        await self._resend(self.choose.choice)

    async def future_record(self) -> None:
        await self._resend(lambda events: events[-1] | {"time": "2999-01-01T00:00:00Z"})

    async def oversized_record(self) -> None:
        await self._spoil(
            json.dumps({"version": 1, "kind": "DockerImage", "name": "x" * 900_000, "image": "x"}).encode()
        )

    async def unreadable_record(self) -> None:
        await self._spoil(self.choose.choice((b"\xff\x00", b"null", b'{"version": 2}', b"[" * 5000)))

    async def compact_and_cold_start(self) -> None:
        async with self.stage.locks["broker"]:
            await until(self._winners_are_on_top, "the sweep to cover late records", PATIENCE, every=1)
            await self.traffic.pushes.audit()
            await self._compact()
            self.traffic.pushes.forget_acknowledged()
        async with self.stage.locks["indexers"], self.stage.killed(self.stage.services):
            pass

    async def delete_topics(self) -> None:
        """The indexers stay up, so they write back what they knew."""
        async with self.stage.locks["broker"], self.stage.locks["indexers"], self.traffic.pushes.stopped():
            await self.stage.all_ready()
            await self.traffic.pushes.audit()
            await self._delete_topics()
            await until(self._are_restored, "the sweep to restore the topics", PATIENCE, every=1)

    async def lose_everything(self) -> None:
        """Only what is on the workloads survives."""
        async with self.stage.locks["broker"], self.stage.locks["indexers"]:
            async with self._losing_everything():
                await self._delete_topics()
            await until(self._are_restored, "the topics to be made again", PATIENCE, every=1)

    async def _resend(self, pick: Callable[[list[Json]], Json]) -> None:
        pushes = self.traffic.pushes
        tag = self.choose.choice(pushes.announced)
        async with self.stage.locks["broker"], pushes.locks[tag]:
            await self.stage.produce("images", f"DockerImage/{tag}", json.dumps(pick(pushes.events[tag])).encode())

    async def _spoil(self, value: bytes) -> None:
        """Under keys that are in use, so that compaction would keep the bad record."""
        tag, name = self.choose.choice(self.traffic.pushes.announced), self.choose.choice(self.traffic.crowd.names)
        async with self.stage.locks["broker"]:
            await self.stage.produce("images", f"DockerImage/{tag}", value)
            await self.stage.produce("triggers", f"deployments.apps/{NAMESPACE}/{name}", value)
            await self.stage.produce("facts", "Proof/deployments.apps/dev/canary-0", value)
            await self.stage.produce("outcomes", f"deployments.apps/{NAMESPACE}/{name}", value)

    async def _are_restored(self) -> bool:
        async with self.stage.admin() as admin:
            if not {PREFIX + topic for topic in Topic} <= set(await admin.list_topics()):
                return False
        return await self._winners_are_on_top()

    async def _winners_are_on_top(self) -> bool:
        newest = {tag: self.stage.record.newest[tag].partition("@")[2] for tag in self.traffic.pushes.announced}
        last = dict(await self.stage.read("images"))
        return all(digest.encode() in last.get(f"DockerImage/{tag}", b"") for tag, digest in newest.items())

    async def _compact(self) -> None:
        async def configure(changes: dict[str, str]) -> None:
            wanted = [ConfigResource(ConfigResourceType.TOPIC, PREFIX + t, CONFIGS[t] | changes) for t in _COMPACTED]
            async with self.stage.admin() as admin:
                await admin.alter_configs(wanted)

        async def compacted(topic: Topic, before: int) -> bool:
            for partition in range(PARTITIONS[topic]):  # only a segment that has been closed is compacted
                await self.stage.produce(topic, "filler", None, partition)
            return (await self.stage.scan(topic))[1] > before

        removed = {topic: (await self.stage.scan(topic))[1] for topic in _COMPACTED}
        await configure({"segment.ms": "100", "min.compaction.lag.ms": "0", "min.cleanable.dirty.ratio": "0"})
        for topic, before in removed.items():
            await until(lambda: compacted(topic, before), "compaction", PATIENCE, every=0.5)  # noqa: B023
        await configure({})

    async def _delete_topics(self) -> None:
        async with self.stage.admin() as admin:
            await admin.delete_topics([PREFIX + topic for topic in Topic])
