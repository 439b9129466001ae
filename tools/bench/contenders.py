"""The contenders behind one interface, and the independent watch that times them."""

import asyncio
import functools
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from tools.sandbox.cluster import JSON_PATCH, METADATA_ONLY, Cluster, in_parallel
from tools.sandbox.objects import set_image
from tools.sandbox.process import Process, Sandbox
from tools.sandbox.service import IN_MEMORY, TAGWAKE, Service, client_session

FLOOR, KOPF, EMBEDDED, KAFKA = "floor", "kopf", "embedded", "Kafka"
RELEASED = {EMBEDDED: "released, embedded", KAFKA: "released, Kafka"}  # the same two, by the last release


def work_of(work: str, contender: str) -> str:
    """The name of a work that has a row for each contender."""
    return f"{work}, {contender}"


def cpu_seconds(process: Process) -> float:
    return sum(psutil.Process(process.child.pid).cpu_times()[:2])


def exact_cpu_seconds(process: Process) -> float:
    """Of the threads that it has now. `cpu_seconds` moves in steps of 10 ms."""
    threads = Path(f"/proc/{process.child.pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


def resident_megabytes(process: Process) -> float:
    return psutil.Process(process.child.pid).memory_info().rss / 1e6


def peak_megabytes(process: Process) -> float:
    status = Path(f"/proc/{process.child.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


async def quiet(processes: Sequence[Process], seconds: float = 0.5) -> None:
    """Until they have stopped working, so that one contender's leftovers do not slow the next."""
    before = -1.0
    while (now := sum(map(cpu_seconds, processes))) - before > 0.04 * seconds + 0.011:
        before = now
        await asyncio.sleep(seconds)


@dataclass
class Contender:
    mode: str
    cluster: Cluster
    namespace: str
    program: Path = TAGWAKE
    kubeconfig: Path | None = None  # instead of the cluster's own
    is_released: bool = False
    services: dict[str, Service] = field(default_factory=dict)  # the first takes events, and the last patches

    @property
    def name(self) -> str:
        return RELEASED[self.mode] if self.is_released else self.mode

    @property
    def processes(self) -> list[Process]:
        return [service.process for service in self.services.values()]

    @property
    def indexer(self) -> Service:
        return next(iter(self.services.values()))

    @property
    def reactor(self) -> Service:
        return next(reversed(self.services.values()))

    def work(self, work: str) -> str:
        return work_of(work, self.name)

    async def start(self, sandbox: Sandbox, kafka: Sequence[object], polling: Sequence[object]) -> None:
        config, watching = self.kubeconfig or self.cluster.kubeconfig, ("--namespace", self.namespace, *polling)
        start = functools.partial(Service.start, sandbox, program=[self.program])
        if self.mode == EMBEDDED:
            env = None if "--data-dir" in watching else IN_MEMORY
            self.services[EMBEDDED] = await start("run", config, *watching, env=env)
        elif self.mode == KAFKA:
            self.services["indexer"] = await start("indexer", config, *kafka, *watching)
            self.services["reactor"] = await start("reactor", config, *kafka)
        elif self.mode == KOPF:
            self.services[KOPF] = service = Service(await client_session(sandbox))
            api = {
                "API_URL": self.cluster.url,
                "API_CA": str(self.cluster.certificates.ca),
                "API_TOKEN": self.cluster.token,
            }
            env = api | {"KUBECONFIG": str(config), "PORT": service.address.partition(":")[2]}
            options = ("--standalone", "--quiet", "--namespace", self.namespace, "-m", "tools.bench.kopf_operator")
            service.process = sandbox.spawn(KOPF, sys.executable, "-m", "kopf", "run", *options, env=env)
            await service.process.wait_for(service.is_ready)

    def cpu_seconds(self) -> float:
        return sum(map(exact_cpu_seconds, self.processes))

    async def events_written(self) -> float:
        return await self.reactor.metric("tagwake_kubernetes_events_total") if self.mode in RELEASED else 0

    async def move(self, tag: str, digest: str, followers: Sequence[str]) -> None:
        if self.mode != FLOOR:
            await self.indexer.announce(tag, digest)
            return
        root, headers = (
            f"/apis/apps/v1/namespaces/{self.namespace}/deployments",
            {"Content-Type": JSON_PATCH, "Accept": METADATA_ONLY},
        )
        await in_parallel(
            self.cluster.request("PATCH", f"{root}/{name}?fieldManager=floor", set_image(f"{tag}@{digest}"), headers)
            for name in followers
        )


class Stopwatch:
    """Only searches the watch's bytes, to take as little as possible from the contenders."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._expected: dict[bytes, tuple[int, asyncio.Future[float]]] = {}

    async def run(self, version: str) -> None:
        query = {"watch": "1", "resourceVersion": version}
        async with self._cluster.session.get("/apis/apps/v1/deployments", params=query) as response:
            async for line in response.content:
                for digest, (left, done) in list(self._expected.items()):
                    if digest in line:
                        self._expected[digest] = left - 1, done
                        if left == 1:
                            if not done.cancelled():
                                done.set_result(time.perf_counter())
                            del self._expected[digest]
        raise RuntimeError("the API server ended the benchmark's watch")

    def expect(self, digest: str, changes: int = 1) -> asyncio.Future[float]:
        """The `perf_counter` at which that many changes have shown the digest."""
        done: asyncio.Future[float] = asyncio.get_running_loop().create_future()
        self._expected[digest.encode()] = changes, done
        return done

    async def time(self, contender: Contender, tag: str, digest: str, followers: Sequence[str]) -> float:
        done, started = self.expect(digest, len(followers)), time.perf_counter()
        await contender.move(tag, digest, followers)
        return await asyncio.wait_for(done, 300) - started
