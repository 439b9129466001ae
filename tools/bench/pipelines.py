"""What groups and checks cost: a group's push beside plain followers', and many releases under one query."""

import asyncio
import secrets
import time
from collections import Counter
from collections.abc import Callable

from aiohttp import web

from tagwake.model.names import ROLLOUT
from tagwake.prometheus import QUERIES_PER_SECOND
from tools.bench.contenders import EMBEDDED, KAFKA, Contender, Stopwatch, quiet
from tools.bench.crowd import settle
from tools.bench.report import ratio, summary, table
from tools.bench.rig import Rig, Samples
from tools.bench.rounds import fresh_digest, rotated, stopwatch
from tools.sandbox.cluster import Cluster, collection, in_parallel
from tools.sandbox.kubelet import Kubelet
from tools.sandbox.objects import install_definitions, workload
from tools.sandbox.process import Sandbox, until
from tools.sandbox.prometheus import CHECKS, Prometheus
from tools.sandbox.proxy import Proxy

MEMBERS, CHECKED = 50, 1_000
_SHOP = "registry.example/shop"
_RULES = {"plain": "soak: 0", "group": "soak: 0\ngroup: core"}
_REPOSITORIES: dict[str, Callable[[int], str]] = {
    "one repository": lambda _: "base",
    "a repository each": lambda number: f"service-{number}",
}


async def pipelines(rig: Rig, rounds: int) -> None:
    rows = [await _group(rig, rounds, shape, mode) for shape in _REPOSITORIES for mode in (EMBEDDED, KAFKA)]
    rig.tables["pipelines"] = table(["Work", "Measured", "Against"], *rows, *await _checks(rig))


async def _group(rig: Rig, rounds: int, shape: str, mode: str) -> list[str]:
    repositories = [f"{_SHOP}/{_REPOSITORIES[shape](number)}" for number in range(rig.scaled(MEMBERS))]
    cases = [(case, Contender(mode, rig.cluster, await rig.namespace(), rig.tagwake)) for case in _RULES]
    samples = Samples(list)
    async with Sandbox() as sandbox:
        for case, each in cases:
            notes = {ROLLOUT: _RULES[case]}
            await in_parallel(
                rig.cluster.create(workload(f"web-{n}", each.namespace, f"web={it} semver:>=1.0.0", annotations=notes))
                for n, it in enumerate(repositories)
            )
            await each.start(sandbox, ("--brokers", rig.brokers, "--cluster", each.namespace), ("--poll-interval", 0))
        async with stopwatch(rig.cluster) as watch:
            for turn in range(-3, rounds):  # after three, a stamp names as many releases as it ever will
                for case, each in rotated(cases, turn):
                    took = await _release(watch, each, repositories, f"1.{turn + 3}.0")
                    if turn >= 0:
                        samples[case, mode].append(1000 * took)
    group, plain = samples["group", mode], samples["plain", mode]
    against = f"Plain followers: {summary(plain, ' ms')}<br>{ratio(group, plain)}"
    return [f"A group of 50, with {shape}, {mode if mode == EMBEDDED else 'on Kafka'}", summary(group, " ms"), against]


async def _release(watch: Stopwatch, contender: Contender, repositories: list[str], version: str) -> float:
    """Its digests begin alike, so that the watch finds each by one search. Returns once it has been proven."""
    cluster, start = contender.cluster, f"sha256:{secrets.token_hex(8)}"
    done, started = watch.expect(start, len(repositories)), time.perf_counter()
    await in_parallel(
        contender.indexer.announce(f"{each}:{version}", start + secrets.token_hex(24)) for each in set(repositories)
    )
    took = await asyncio.wait_for(done, 120) - started
    listed = await cluster.request("GET", collection(workload("any", contender.namespace)))
    await in_parallel(settle(cluster, each) for each in listed["items"])
    await _all_are_healthy(contender, len(repositories))
    await quiet(contender.processes, 1.2)  # longer than Events are held back
    return took


async def _all_are_healthy(contender: Contender, count: int) -> None:
    async def are() -> bool:
        return await contender.reactor.metric("tagwake_workloads", health="healthy") >= count

    await until(are, "the soaks to end", 900, every=0.2)


async def _checks(rig: Rig) -> list[list[str]]:
    """Counts the queries at a relay in front of a real Prometheus, on a cluster in which pods are replaced."""
    count, tag, by_second = rig.scaled(CHECKED), f"{_SHOP}/base:stable", Counter[int]()

    async def note(_request: web.BaseRequest) -> None:
        by_second[int(time.monotonic())] += 1

    async with Sandbox() as sandbox:
        cluster = await Cluster.start(sandbox)
        await install_definitions(cluster)
        await cluster.start_control_plane(sandbox)
        prometheus = await Prometheus.start(sandbox, await Kubelet.start(sandbox, cluster))
        prometheus.checks.write_text(CHECKS.replace("interval: 1s", "interval: 30s").replace("[2s]", "[1m]"))
        relay = await Proxy.start(sandbox, prometheus.url)
        relay.intercept = note
        contender = Contender(EMBEDDED, cluster, await cluster.create_namespace("checked"), rig.tagwake)
        notes = {ROLLOUT: "soak: 1m\nverify: error-rate"}
        await in_parallel(
            cluster.create(workload(f"web-{n}", "checked", f"web={tag}", annotations=notes)) for n in range(count)
        )
        flags = ("--poll-interval", 0, "--prometheus", relay.url, "--checks", prometheus.checks)
        await contender.start(sandbox, (), flags)
        started = time.perf_counter()
        await contender.move(tag, fresh_digest(), ())
        await _all_are_healthy(contender, count)
        took = time.perf_counter() - started
    return [
        [
            "1,000 releases under one query: most queries in a second",
            str(max(by_second.values())),
            f"A limit of {QUERIES_PER_SECOND}",
        ],
        ["The same: queries in all", f"{by_second.total():,}", ""],
        ["The same: until all are healthy", summary([took], " s"), "A soak of 60 s"],
    ]
