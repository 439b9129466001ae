"""The measurements that two cores cannot make on a real API server: entries come through the broker, and patches
go to an endpoint of fixed latency."""

import asyncio
import json
import time
from datetime import UTC, datetime
from typing import Self

from aiohttp import web

from tagwake.indexing.index import index
from tagwake.model.config import IndexerConfig
from tagwake.model.entry import Delta
from tagwake.model.kinds import kind_of
from tagwake.model.workload import read_workload
from tagwake.rules.health.trials import Trials
from tagwake.topics import Topic
from tagwake.topics.kafka.log import KafkaLog
from tagwake.topics.kafka.settings import KafkaSettings
from tagwake.topics.views import entry_record, image_record
from tagwake.wire.images import announced
from tools.bench.contenders import peak_megabytes, quiet
from tools.bench.crowd import Follower, current, settle
from tools.bench.rig import Rig
from tools.bench.rounds import fresh_digest
from tools.sandbox.cluster import Cluster
from tools.sandbox.objects import FOLLOW, digest, workload
from tools.sandbox.process import Sandbox, until
from tools.sandbox.proxy import Proxy
from tools.sandbox.service import Service

SIZES, REACTORS = (10_000, 100_000), (1, 2, 4)
LATENCY_SECONDS, SHARED_FOLLOWERS, CHURN_EVENTS = 0.1, 1_200, 50_000
_KIND = kind_of("apps/v1", "Deployment")


class Stub:
    proxy: Proxy

    def __init__(self, latency: float) -> None:
        self._latency, self._left, self._done = latency, 0, asyncio.Event()

    async def start(self, sandbox: Sandbox, cluster: Cluster) -> Self:
        self.proxy = await Proxy.start(sandbox, cluster.url, tls=cluster.certificates.server_context())
        self.proxy.intercept = self._answer
        self.kubeconfig = cluster.write_kubeconfig(url=self.proxy.url)
        return self

    async def time(self, topics: KafkaLog, tag: str, patches: int) -> float:
        self._left, self._done, started = patches, asyncio.Event(), time.perf_counter()
        await topics.append(Topic.IMAGES, [image_record(announced(f"{tag}@{fresh_digest()}"))])
        await asyncio.wait_for(self._done.wait(), 120)
        return time.perf_counter() - started

    async def _answer(self, request: web.BaseRequest) -> web.Response:
        if request.method == "PATCH":
            await asyncio.sleep(self._latency)
            self._left -= 1
            if self._left == 0:
                self._done.set()
        return web.json_response({})


async def _feed(topics: KafkaLog, tags: list[str]) -> None:
    """One current, stamped and healthy Deployment for each item."""
    now = datetime.now(UTC)
    await topics.append(Topic.IMAGES, [image_record(announced(f"{tag}@{digest(tag)}")) for tag in set(tags)])
    for start in range(0, len(tags), 500):
        records = []
        for number, tag in enumerate(tags[start : start + 500], start):
            name, namespace = f"service-{number}", f"team-{number % 200}"
            thing = current(name, namespace, Follower(tag), now)
            entry = index(
                _KIND, read_workload(thing, _KIND.pod_spec), None, IndexerConfig(), now, trials=Trials()
            ).entry
            records.append(entry_record(_KIND.key(namespace, name), Delta.ADDED, entry))
        await topics.append(Topic.TRIGGERS, records)


async def growth(rig: Rig, rounds: int) -> None:
    cluster, brokers, samples = rig.cluster, rig.brokers, rig.samples
    lonely = "registry.example/shop/lonely:prod"
    for size in SIZES:
        async with KafkaLog.connect(KafkaSettings(brokers=(brokers,), cluster=f"growth-{size}")) as topics:
            await _feed(topics, [lonely, *(f"registry.example/shop/app-{n // 20}:prod" for n in range(size - 1))])
            for _ in range(rounds):
                async with Sandbox() as sandbox:
                    stub, started = await Stub(0).start(sandbox, cluster), time.perf_counter()
                    reactor = await Service.start(
                        sandbox, "reactor", stub.kubeconfig, "--brokers", brokers, "--cluster", f"growth-{size}"
                    )
                    samples["catch-up", size].append(time.perf_counter() - started)
                    await quiet([reactor.process])
                    samples["growth memory", size].append(peak_megabytes(reactor.process))
                    samples["event", size] += [1000 * await stub.time(topics, lonely, 1) for _ in range(100)]
                    await reactor.process.terminate()


async def reactors(rig: Rig, rounds: int) -> None:
    cluster, brokers, samples = rig.cluster, rig.brokers, rig.samples
    tag, running = "registry.example/shop/base:stable", list[Service]()
    async with Sandbox() as sandbox, KafkaLog.connect(KafkaSettings(brokers=(brokers,), cluster="reactors")) as topics:
        stub = await Stub(LATENCY_SECONDS).start(sandbox, cluster)
        await _feed(topics, [tag] * SHARED_FOLLOWERS)
        for count in REACTORS:
            # One change ahead of the entries would make each new reactor patch its share while it is being timed.
            await topics.append(Topic.IMAGES, [image_record(announced(f"{tag}@{digest(tag)}"))])
            while len(running) < count:
                running.append(
                    await Service.start(
                        sandbox, "reactor", stub.kubeconfig, "--brokers", brokers, "--cluster", "reactors"
                    )
                )

            async def all_current() -> bool:
                return (
                    sum([await each.metric("tagwake_triggers", state="current") for each in running])
                    == SHARED_FOLLOWERS
                )

            for _ in range(rounds):
                await quiet([each.process for each in running])
                await until(all_current, "the reactors to share the work", 60, every=0.2)
                samples["throughput", count].append(SHARED_FOLLOWERS / await stub.time(topics, tag, SHARED_FOLLOWERS))


async def churn(rig: Rig, rounds: int) -> None:
    """A real Deployment's status event, repeated faster than any API server here could send it."""
    cluster, brokers, samples = rig.cluster, rig.brokers, rig.samples
    namespace = await cluster.create_namespace("churn")
    thing = await cluster.create(workload("web", namespace, "web=registry.example/shop/web:prod"))
    thing = await settle(cluster, thing)
    line = json.dumps({"type": "MODIFIED", "object": thing}, separators=(",", ":")).encode() + b"\n"
    streams: asyncio.Queue[web.StreamResponse] = asyncio.Queue()

    async def hand_over(request: web.BaseRequest) -> web.StreamResponse | None:
        if not ("watch" in request.query and request.path.endswith("/deployments")):
            return None
        await (response := web.StreamResponse()).prepare(request)
        streams.put_nowait(response)
        return await asyncio.Future()

    async with Sandbox() as sandbox:
        tls = cluster.certificates
        api = await Proxy.start(sandbox, cluster.url, tls.client_context(), tls.server_context())
        api.intercept, flags = (
            hand_over,
            ("--brokers", brokers, "--cluster", "churn", "-n", namespace, "--poll-interval", 0),
        )
        indexer = await Service.start(sandbox, "indexer", cluster.write_kubeconfig(url=api.url), *flags)
        stream = await streams.get()
        for turn in range(rounds):
            # The last event of each round removes the annotation, which shows when the indexer has got there.
            started = time.perf_counter()
            for _ in range(CHURN_EVENTS // 100):
                await stream.write(line * 100)
            await stream.write(line.replace(FOLLOW.encode(), b"gone"))

            async def arrived(turn: int = turn) -> bool:
                return await indexer.metric("tagwake_deltas_total", type="Deleted") > turn

            await until(arrived, "the last event", 120)
            samples["churn", ""].append(CHURN_EVENTS / (time.perf_counter() - started))
