"""The measurements on the real API server."""

import asyncio
import contextlib
import secrets
from collections.abc import AsyncIterator, Sequence
from typing import TypeVar

from tools.bench.contenders import (
    EMBEDDED,
    FLOOR,
    KAFKA,
    KOPF,
    Contender,
    Stopwatch,
    cpu_seconds,
    peak_megabytes,
    quiet,
)
from tools.bench.crowd import settle
from tools.bench.rig import Rig, Samples
from tools.sandbox.cluster import Cluster, in_parallel
from tools.sandbox.objects import digest, workload
from tools.sandbox.process import Sandbox
from tools.sandbox.registry import Registry

FOLLOWERS, SINGLE_CHANGES, FLEET, BIG_ROLLOUT = 1_000, 300, 10_000, 5_000
_BIG, _SMALL = "registry.example/shop/base:stable", "registry.example/shop/web:prod"

T = TypeVar("T")


def fresh_digest() -> str:
    return digest(secrets.token_hex())


def rotated(contenders: Sequence[T], turn: int) -> list[T]:
    turn %= len(contenders)
    return [*contenders[turn:], *contenders[:turn]]


@contextlib.asynccontextmanager
async def stopwatch(cluster: Cluster) -> AsyncIterator[Stopwatch]:
    listed = await cluster.request("GET", "/apis/apps/v1/deployments?limit=1")
    watch = Stopwatch(cluster)
    try:
        async with asyncio.TaskGroup() as group:
            task = group.create_task(watch.run(listed["metadata"]["resourceVersion"]))
            yield watch
            task.cancel()
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None  # so that callers can tell a timeout from a failure


async def speed(rig: Rig, rounds: int) -> None:
    """Each contender has its own namespace, and they take turns."""
    cluster, brokers, samples = rig.cluster, rig.brokers, rig.samples
    contenders = [Contender(name, cluster, name.lower()) for name in (FLOOR, KOPF, EMBEDDED, KAFKA)]
    names = [f"web-{number}" for number in range(FOLLOWERS)]
    async with Sandbox() as sandbox:
        for each in contenders:
            await cluster.create_namespace(each.namespace)
            tags = dict.fromkeys(names, _BIG) | {"single": _SMALL}
            await in_parallel(
                cluster.create(workload(name, each.namespace, f"web={tag}")) for name, tag in tags.items()
            )
            await each.start(sandbox, ("--brokers", brokers, "--cluster", "speed"), ("--poll-interval", 0))
        everyone = [process for each in contenders for process in each.processes]
        async with stopwatch(cluster) as watch:
            for turn in range(-1, rounds):  # the first round only warms up
                for each in rotated(contenders, turn):
                    await quiet(everyone)
                    found = await _rollout(watch, each, names)
                    for work, value in found.items() if turn >= 0 else ():
                        samples[work, each.name].append(value)
            for turn in range(-SINGLE_CHANGES // 3, SINGLE_CHANGES):
                for each in rotated(contenders, turn):
                    await asyncio.sleep(0.01)  # lets the last change's echo pass
                    took = await watch.time(each, _SMALL, fresh_digest(), ["single"])
                    if turn >= 0:
                        samples["single", each.name].append(1000 * took)


async def _rollout(watch: Stopwatch, contender: Contender, names: Sequence[str]) -> dict[str, float]:
    def cpu() -> float:
        return 1000 * sum(map(cpu_seconds, contender.processes[-1:])) / len(names)

    before, server = cpu(), cpu_seconds(contender.cluster.apiserver)
    found = {"rollout": await watch.time(contender, _BIG, fresh_digest(), names)}
    found["server cpu"] = 1000 * (cpu_seconds(contender.cluster.apiserver) - server) / len(names)
    if contender.processes:
        found["cpu"] = cpu() - before
        await quiet(contender.processes, 1.2)  # longer than Events are held back
        found["cpu and events"] = cpu() - before
    return found


async def fleet(rig: Rig, rounds: int) -> None:
    """A cold start on a large cluster whose workloads are current and healthy, then one change behind a big rollout."""
    cluster, brokers, samples = rig.cluster, rig.brokers, rig.samples
    async with Sandbox() as sandbox:
        registry, namespace = await Registry.start(sandbox), await cluster.create_namespace("fleet")
        tags = {f"web-{n}": "base" if n < BIG_ROLLOUT else f"app-{n % 100}" for n in range(FLEET - 1)} | {
            "single": "one"
        }
        digests = {tag: await registry.push("fleet", tag) for tag in set(tags.values())}
        repository = f"{registry.host}/fleet"

        async def create(name: str, tag: str) -> None:
            thing = workload(name, namespace, f"web={repository}:{tag}", {"web": f"{repository}:{tag}@{digests[tag]}"})
            await settle(cluster, await cluster.create(thing))

        await in_parallel(create(name, tag) for name, tag in tags.items())
        for turn in range(rounds):
            for name in (KOPF, EMBEDDED, KAFKA):
                async with Sandbox() as own:
                    contender = Contender(name, cluster, namespace)
                    kafka = ("--brokers", brokers, "--cluster", f"fleet-{turn}")
                    await contender.start(own, kafka, ("--insecure-registry", registry.host, "--poll-interval", 3600))
                    await quiet(contender.processes, 1)
                    for role, service in contender.services.items():
                        samples["memory", role].append(peak_megabytes(service.process))
                        samples["start", role].append(cpu_seconds(service.process))
                    if name != KOPF and turn == rounds - 1:
                        await _behind(contender, registry, list(tags)[:BIG_ROLLOUT], samples)


async def _behind(contender: Contender, registry: Registry, followers: Sequence[str], samples: Samples) -> None:
    async def push(tag: str, names: Sequence[str]) -> float:
        return await watch.time(contender, f"{registry.host}/fleet:{tag}", await registry.push("fleet", tag), names)

    async with stopwatch(contender.cluster) as watch:
        rollout = asyncio.create_task(push("base", followers))
        for _ in range(9):
            await asyncio.sleep(0.5)
            samples["behind", contender.name].append(1000 * await push("one", ["single"]))
        assert not rollout.done(), "the rollout ended before the small changes did"
        samples["big rollout", contender.name].append(await rollout)
