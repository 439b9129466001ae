"""The faults that both modes have. They overlap, except on one target. Their sleeps are how long a fault lasts."""

import asyncio
import contextlib
import random
import signal
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, Generic, TypeVar

from aiohttp import web

from tools.chaos.checker.record import Loss
from tools.chaos.pushes import SKEW
from tools.chaos.stage import Stage
from tools.chaos.traffic import Traffic
from tools.sandbox.proxy import Intercept, expired_watch
from tools.sandbox.service import Service

PAST_EVERY_TIMEOUT = 15  # the Lease lasts 12 s, and a group session 10 s
S = TypeVar("S", bound=Stage)


@dataclass
class Faults(Generic[S]):
    """Each public coroutine is a fault. Locks are taken in the order: broker, indexers, tags."""

    stage: S
    traffic: Traffic
    choose: random.Random
    LOSSES: ClassVar[dict[str, Loss]] = {}  # the faults through which history is not promised to be whole

    @classmethod
    def names(cls) -> list[str]:
        return [name for name in dir(cls) if asyncio.iscoroutinefunction(getattr(cls, name)) and name[0] != "_"]

    async def delete_while_indexers_are_down(self) -> None:
        crowd = self.traffic.crowd
        async with self.stage.locks["indexers"], self.stage.killed(self.stage.indexers):
            for name in self.choose.sample(crowd.names, 5):
                await crowd.replace(name, crowd.new_name())

    async def shift_indexer_clocks(self) -> None:
        """All of them, so that the leader's is off. Two go opposite ways."""
        async with self.stage.locks["indexers"], self.traffic.pushes.stopped():
            self._shift_clocks(self.stage.indexers)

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

    async def receiver_away(self) -> None:
        async with self.stage.locks["receiver"]:
            self.stage.receiver.answer(503)
            await asyncio.sleep(6)
            self.stage.receiver.answer(None)

    async def late_announcement(self) -> None:
        pushes = self.traffic.pushes
        tag = self.choose.choice(pushes.announced)
        async with self.stage.locks["broker"], pushes.locks[tag]:
            await pushes.deliver("/v1/images", self.choose.choice(pushes.events[tag]))

    async def _freeze(self, service: Service) -> None:
        frozen = service.process.child
        frozen.send_signal(signal.SIGSTOP)
        await asyncio.sleep(PAST_EVERY_TIMEOUT)
        frozen.send_signal(signal.SIGCONT)

    def _shift_clocks(self, services: Sequence[Service]) -> None:
        for service, seconds in zip(services, self.choose.sample((SKEW, -SKEW), 2), strict=False):
            self.stage.shift_clock(service, seconds)

    @contextlib.asynccontextmanager
    async def _losing_everything(self) -> AsyncIterator[None]:
        """The block loses the log. Old events then come first, as from a registry's retries, and then new pushes."""
        pushes = self.traffic.pushes
        async with pushes.stopped():
            await pushes.audit()
            async with self.stage.killed(self.stage.services):
                yield
            await self.stage.all_ready()
            await self.stage.leader()  # until then there are no entries, and the old events would tempt no reactor
            for tag in pushes.announced:
                await pushes.deliver("/v1/images", pushes.events[tag][0])
            await asyncio.sleep(3)
        await asyncio.gather(*map(pushes.push, pushes.announced))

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
