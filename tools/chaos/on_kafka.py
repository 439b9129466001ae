"""Two indexers, three reactors and a notifier, on Apache Kafka."""

import asyncio
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer

from tools.chaos.stage import Stage, Stored
from tools.sandbox.broker import Broker, admin_client

PREFIX = "tagwake.default."


class OnKafka(Stage):
    broker: Broker

    async def read(self, topic: str) -> list[Stored]:
        return (await self.scan(topic))[0]

    async def scan(self, topic: str) -> tuple[list[Stored], int]:
        """Every record, and how many compaction has removed."""
        records = []
        async with self._consumer(topic) as consumer:
            ends = await consumer.end_offsets(list(consumer.assignment()))
            while any([await consumer.position(partition) < end for partition, end in ends.items()]):
                for partition, batch in (await consumer.getmany(timeout_ms=200)).items():
                    records += [Stored(r.key.decode(), r.value or b"") for r in batch if r.offset < ends[partition]]
        return records, sum(ends.values()) - len(records)

    async def reactors_have_read(self) -> bool:
        """By the offsets that they commit for lag tools. One that is outside the group could still hold old entries."""
        async with self._consumer("triggers") as consumer, self.admin() as admin:
            ends = await consumer.end_offsets(list(consumer.assignment()))
            (described,) = await admin.describe_consumer_groups([f"{PREFIX}reactors"])
            committed = await admin.list_consumer_group_offsets(f"{PREFIX}reactors")
        _, _, state, _, _, members, *_ = described.groups[0]
        have_read = all(each in committed and committed[each].offset >= end for each, end in ends.items() if end)
        return have_read and state == "Stable" and len(members) == len(self.reactors)

    def admin(self) -> Any:
        return admin_client(self.broker.address)

    async def produce(self, topic: str, key: str, value: bytes | None, partition: int | None = None) -> None:
        async with AIOKafkaProducer(bootstrap_servers=self.broker.address, enable_idempotence=True) as producer:
            await producer.send_and_wait(PREFIX + topic, value, key.encode(), partition)

    def _consumer(self, topic: str) -> Any:
        options = {"bootstrap_servers": self.broker.address, "auto_offset_reset": "earliest", "fetch_max_wait_ms": 50}
        return AIOKafkaConsumer(PREFIX + topic, **options)

    async def _start_log(self) -> None:
        self.broker = await Broker.start(self.sandbox)

    async def _start_services(self) -> None:
        commands = ["indexer"] * 2 + ["reactor"] * 3 + ["notifier"]
        services = await asyncio.gather(*(self._start_service(c, "--brokers", self.broker.address) for c in commands))
        self.indexers, self.reactors, self.notifier = services[:2], services[2:5], services[5]
