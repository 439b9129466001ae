"""The faults. They overlap, except on one target. Their sleeps are how long a fault lasts."""

import asyncio
import contextlib
import json
import random
import signal
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass

from aiohttp import web
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from tagwake.topics import Topic
from tagwake.topics.kafka.topics import CONFIGS, PARTITIONS
from tools.chaos.stage import IMAGES, NAMESPACE, TRIGGERS, Stage
from tools.chaos.traffic import Traffic
from tools.sandbox.cluster import Json
from tools.sandbox.process import until
from tools.sandbox.proxy import Intercept, expired_watch
from tools.sandbox.service import Service

PAST_EVERY_TIMEOUT = 15  # the Lease lasts 12 s, and a group session 10 s
_TOPICS = {Topic.IMAGES: IMAGES, Topic.TRIGGERS: TRIGGERS}


@dataclass
class Faults:
    stage: Stage
    traffic: Traffic
    choose: random.Random

    async def kill_reactor(self) -> None:
        async with self.stage.locks[reactor := self.choose.choice(self.stage.reactors)]:
            reactor.process.kill()

    async def terminate_reactor(self) -> None:
        async with self.stage.locks[reactor := self.choose.choice(self.stage.reactors)]:
            reactor.process.child.terminate()

    async def freeze_reactor(self) -> None:
        async with self.stage.locks[reactor := self.choose.choice(self.stage.reactors)]:
            await _freeze(reactor)

    async def kill_leader(self) -> None:
        async with self.stage.locks["indexers"]:
            (await self.stage.leader()).process.kill()

    async def kill_standby(self) -> None:
        async with self.stage.locks["indexers"]:
            leader = await self.stage.leader()
            next(each for each in self.stage.indexers if each is not leader).process.kill()

    async def freeze_leader(self) -> None:
        async with self.stage.locks["indexers"]:
            await _freeze(await self.stage.leader())

    async def delete_while_indexers_are_down(self) -> None:
        async with self.stage.locks["indexers"], self._down(self.stage.indexers):
            for name in self.choose.sample(self.traffic.names, 5):
                await self.traffic.replace(name, self.traffic.new_name())

    async def restart_broker(self) -> None:
        async with self.stage.locks["broker"]:
            await self.stage.broker.restart()

    async def restart_api_server(self) -> None:
        async with self.stage.locks["api server"]:
            self.stage.apiserver.kill()
            self.stage.apiserver.start()
            await self.stage.cluster.ready(self.stage.apiserver, self.stage.apiserver_url)

    async def silent_connection(self) -> None:
        self.stage.api.go_silent()

    async def expired_watch(self) -> None:
        async def expire(request: web.BaseRequest) -> web.Response | None:
            return expired_watch() if "watch" in request.query else None

        await self._intercept(expire, 1.5, cut=True)

    async def api_429(self) -> None:
        await self._refuse(429)

    async def api_500(self) -> None:
        await self._refuse(500)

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
            await until(self._winners_are_on_top, "the sweep to cover late records", 180, every=1)
            await self.traffic.audit()
            await self._compact()
            self.traffic.forget_acknowledged()
        async with self.stage.locks["indexers"], self._down(self.stage.services):
            pass

    async def delete_topics(self) -> None:
        """The indexers stay up, so they write back what they knew."""
        async with self.stage.locks["broker"], self.stage.locks["indexers"], self._no_pushes():
            await self.stage.all_ready()
            await self._delete_topics()
            await until(self._winners_are_on_top, "the sweep to restore the tags", 180, every=1)

    async def lose_everything(self) -> None:
        """Only the stamps survive. Old events come first, as from a registry's retries, and then new pushes."""
        async with self.stage.locks["broker"], self.stage.locks["indexers"]:
            async with self._no_pushes():
                async with self._down(self.stage.services):
                    await self._delete_topics()
                await self.stage.all_ready()
                await self.stage.leader()
                for tag in self.traffic.announced:
                    await self._send(self.traffic.events[tag][0])
                await asyncio.sleep(3)
            for tag in self.traffic.announced:
                await self.traffic.push(tag)

    @contextlib.asynccontextmanager
    async def _down(self, services: Sequence[Service]) -> AsyncIterator[None]:
        self.stage.down.update(services)
        for service in services:
            service.process.kill()
        yield
        self.stage.down.difference_update(services)

    @contextlib.asynccontextmanager
    async def _no_pushes(self) -> AsyncIterator[None]:
        async with contextlib.AsyncExitStack() as stack:
            for tag in self.traffic.tags:
                await stack.enter_async_context(self.traffic.locks[tag])
            yield

    async def _intercept(self, intercept: Intercept, seconds: float, *, cut: bool = False) -> None:
        async with self.stage.locks["proxy"]:
            self.stage.api.intercept = intercept
            if cut:
                self.stage.api.cut()
            await asyncio.sleep(seconds)
            self.stage.api.intercept = None

    async def _refuse(self, status: int) -> None:
        async def half(_: web.BaseRequest) -> web.Response | None:
            headers = {"Retry-After": "1"} if status == 429 else {}
            return web.Response(status=status, headers=headers) if random.random() < 0.5 else None

        await self._intercept(half, 5)

    async def _send(self, event: Json) -> None:
        await self.stage.produce(IMAGES, f"DockerImage/{event['name']}", json.dumps(event).encode())

    async def _resend(self, pick: Callable[[list[Json]], Json]) -> None:
        tag = self.choose.choice(self.traffic.announced)
        async with self.stage.locks["broker"], self.traffic.locks[tag]:
            await self._send(pick(self.traffic.events[tag]))

    async def _spoil(self, value: bytes) -> None:
        """Under keys that are in use, so that compaction would keep the bad record."""
        tag, name = self.choose.choice(self.traffic.announced), self.choose.choice(self.traffic.names)
        async with self.stage.locks["broker"]:
            await self.stage.produce(IMAGES, f"DockerImage/{tag}", value)
            await self.stage.produce(TRIGGERS, f"deployments.apps/{NAMESPACE}/{name}", value)

    async def _winners_are_on_top(self) -> bool:
        async with self.stage.admin() as admin:
            if not set(_TOPICS.values()) <= set(await admin.list_topics()):
                return False
        latest = {tag: self.traffic.latest[tag].partition("@")[2].encode() for tag in self.traffic.announced}
        last = {record.key.decode(): record.value or b"" for record in (await self.stage.read(IMAGES))[0]}
        return all(digest in last.get(f"DockerImage/{tag}", b"") for tag, digest in latest.items())

    async def _compact(self) -> None:
        async def configure(changes: dict[str, str]) -> None:
            async with self.stage.admin() as admin:
                wanted = [
                    ConfigResource(ConfigResourceType.TOPIC, name, CONFIGS[t] | changes) for t, name in _TOPICS.items()
                ]
                await admin.alter_configs(wanted)

        async def compacted(topic: Topic, before: int) -> bool:
            for partition in range(PARTITIONS[topic]):  # only a segment that has been closed is compacted
                await self.stage.produce(_TOPICS[topic], "filler", None, partition)
            return (await self.stage.read(_TOPICS[topic]))[1] > before

        removed = {topic: (await self.stage.read(name))[1] for topic, name in _TOPICS.items()}
        await configure({"segment.ms": "100", "min.compaction.lag.ms": "0", "min.cleanable.dirty.ratio": "0"})
        for topic, before in removed.items():
            await until(lambda: compacted(topic, before), "compaction", 120, every=0.5)  # noqa: B023
        await configure({})

    async def _delete_topics(self) -> None:
        await self.traffic.audit()
        async with self.stage.admin() as admin:
            await admin.delete_topics(list(_TOPICS.values()))


async def _freeze(service: Service) -> None:
    frozen = service.process.child
    frozen.send_signal(signal.SIGSTOP)
    await asyncio.sleep(PAST_EVERY_TIMEOUT)
    frozen.send_signal(signal.SIGCONT)


FAULTS: dict[str, Callable[[Faults], Awaitable[None]]] = {
    name: fault for name, fault in vars(Faults).items() if not name.startswith("_") and callable(fault)
}
