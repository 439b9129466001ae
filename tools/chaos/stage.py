"""What both modes have: a cluster with controllers and pods, a registry, a receiver, and tagwake's processes."""

import abc
import asyncio
import contextlib
import sys
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from datetime import UTC, datetime
from typing import NamedTuple, Self

import aiohttp

from tools.chaos.checker.record import Record, Skew
from tools.chaos.desk import Desk
from tools.sandbox.cluster import Cluster, Json
from tools.sandbox.inbox import Inbox
from tools.sandbox.kubelet import Kubelet
from tools.sandbox.process import Process, Sandbox, free_port, until
from tools.sandbox.proxy import Proxy
from tools.sandbox.registry import Registry
from tools.sandbox.service import Service

PATIENCE = 240  # in seconds, for anything that must happen in the end
_BACK_OFF_SECONDS = 4
_LAUNCH = (sys.executable, "-m", "tools.chaos.launch")


class Stored(NamedTuple):
    key: str
    value: bytes  # empty for a deletion


class Stage(abc.ABC):
    """The system under test. In one pod, the same process has each role."""

    cluster: Cluster  # for the suite, the controllers and the kubelet; it is never disturbed
    apiserver: Process  # a second API server on the same etcd, for tagwake
    apiserver_url: str
    api: Proxy
    kubelet: Kubelet
    desk: Desk
    registry: Registry
    receiver: Inbox
    indexers: list[Service]
    reactors: list[Service]
    notifier: Service

    def __init__(self, sandbox: Sandbox, record: Record, mutant: str | None) -> None:
        self.sandbox, self.record = sandbox, record
        self.locks: dict[object, asyncio.Lock] = defaultdict(asyncio.Lock)  # one fault at a time on each target
        self.down: set[Service] = set()
        self._program = (*_LAUNCH, "--clock=0", *(("--mutant", mutant) if mutant else ()))
        self._skews: dict[Service, Skew] = {}
        self._next_skews: dict[Service, Skew] = {}

    @classmethod
    async def start(cls, sandbox: Sandbox, record: Record, mutant: str | None) -> Self:
        self = cls(sandbox, record, mutant)
        await asyncio.gather(self._start_cluster(), self._start_log())
        await self._start_services()
        return self

    @abc.abstractmethod
    async def read(self, topic: str) -> list[Stored]:
        """All that is on `images` or on `triggers`, in order."""

    @abc.abstractmethod
    async def reactors_have_read(self) -> bool:
        """Whether they have all that is on the triggers topic now."""

    @property
    def services(self) -> list[Service]:
        return list(dict.fromkeys([*self.indexers, *self.reactors, self.notifier]))

    async def supervise(self) -> None:
        """As a kubelet would, with a back-off, since a service also exits if it starts while a server is away."""
        not_before: dict[Service, float] = defaultdict(float)
        while True:
            self.kubelet.check()
            for service in self.services:
                has_ended = service.process.child.poll() is not None
                if has_ended and service not in self.down and time.monotonic() >= not_before[service]:
                    not_before[service] = time.monotonic() + _BACK_OFF_SECONDS
                    self._restart(service)
            await asyncio.sleep(0.5)

    def shift_clock(self, service: Service, seconds: float) -> None:
        """Ends the service. Its next process, and only that one, has a clock that is off."""
        if service not in self._next_skews:
            self._next_skews[service] = Skew(service in self.reactors, service in self.indexers, seconds, time.time())
            self.record.skews.append(self._next_skews[service])
            service.process.child.terminate()

    @contextlib.asynccontextmanager
    async def killed(self, services: Sequence[Service]) -> AsyncIterator[None]:
        self.down.update(services)
        for service in services:
            service.process.kill()
        yield
        self.down.difference_update(services)

    async def all_ready(self) -> None:
        for service in self.services:
            await until(service.is_ready, f"{service.process.log.stem} to be ready", PATIENCE, every=0.2)

    async def leader(self) -> Service:
        async def find() -> Service | None:
            for indexer in self.indexers:
                with contextlib.suppress(aiohttp.ClientError, TimeoutError):
                    if await indexer.metric("tagwake_leader"):
                        return indexer
            return None

        found: Service = await until(find, "a leader", PATIENCE, every=0.5)
        return found

    async def history(self, since: float) -> list[Json] | None:
        """None if the indexer cannot answer now."""
        indexer, query = self.indexers[0], {"since": datetime.fromtimestamp(since, UTC).isoformat(), "limit": "20000"}
        with contextlib.suppress(aiohttp.ClientError, TimeoutError):
            async with indexer.session.get(f"{indexer.url}/v1/history", params=query) as response:
                response.raise_for_status()
                outcomes: list[Json] = (await response.json())["outcomes"]
                return outcomes
        return None

    @abc.abstractmethod
    async def _start_log(self) -> None: ...

    @abc.abstractmethod
    async def _start_services(self) -> None: ...

    def _restart(self, service: Service) -> None:
        if ended := self._skews.pop(service, None):
            ended.end = time.time()
        if skew := self._next_skews.pop(service, None):
            self._skews[service] = skew
        service.process.command[len(_LAUNCH)] = f"--clock={skew.seconds if skew else 0}"
        service.process.start()

    async def _start_service(self, command: str, *flags: object) -> Service:
        config = None if command == "notifier" else self.cluster.write_kubeconfig(url=self.api.url)
        if command in ("indexer", "run"):
            host = self.registry.host
            flags += ("--poll-interval", 2, "--allow-registry", host, "--insecure-registry", host)
        env = {"TAGWAKE_NOTIFY": self.receiver.url}
        return await Service.start(self.sandbox, command, config, *flags, env=env, program=self._program)

    async def _start_cluster(self) -> None:
        sandbox = self.sandbox
        self.cluster, self.registry = await Cluster.start(sandbox), await Registry.start(sandbox)
        port, tls = free_port(), self.cluster.certificates
        self.apiserver = sandbox.spawn("apiserver", *self.cluster.apiserver.command, f"--secure-port={port}")
        self.apiserver_url = f"https://127.0.0.1:{port}"
        self.api = await Proxy.start(sandbox, self.apiserver_url, tls.client_context(), tls.server_context())
        await self.cluster.start_control_plane(sandbox)
        self.kubelet, self.receiver = await Kubelet.start(sandbox, self.cluster), await Inbox.start(sandbox)
        self.desk = await Desk.start(sandbox, self.cluster, self.record)
        await self.cluster.ready(self.apiserver, self.apiserver_url)
