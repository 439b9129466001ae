"""A cold start on a large cluster whose workloads are current and healthy, then one change behind a big rollout."""

import asyncio
from collections.abc import Sequence

from tools.bench.contenders import KOPF, Contender, cpu_seconds, peak_megabytes, quiet
from tools.bench.crowd import settle
from tools.bench.rig import Rig, Samples
from tools.bench.rounds import rotated, stopwatch
from tools.sandbox.cluster import in_parallel
from tools.sandbox.objects import workload
from tools.sandbox.process import Sandbox
from tools.sandbox.registry import Registry

FLEET, BIG_ROLLOUT = 10_000, 5_000


async def fleet(rig: Rig, rounds: int) -> None:
    cluster, samples = rig.cluster, rig.samples
    async with Sandbox() as sandbox:
        registry, namespace = await Registry.start(sandbox), await cluster.create_namespace("fleet")
        tags = {f"web-{n}": "base" if n < BIG_ROLLOUT else f"app-{n % 100}" for n in range(FLEET - 1)}
        tags["single"] = "one"
        digests = {tag: await registry.push("fleet", tag) for tag in set(tags.values())}
        repository = f"{registry.host}/fleet"

        async def create(name: str, tag: str) -> None:
            thing = workload(name, namespace, f"web={repository}:{tag}", {"web": f"{repository}:{tag}@{digests[tag]}"})
            await settle(cluster, await cluster.create(thing))

        async def start(contender: Contender, own: Sandbox) -> None:
            # All watch the one fleet. Each names its topics by the namespace that it came with, and so starts cold.
            kafka = ("--brokers", rig.brokers, "--cluster", contender.namespace)
            contender.namespace = namespace
            await contender.start(own, kafka, ("--insecure-registry", registry.host, "--poll-interval", 3600))
            await quiet(contender.processes, 1)

        await in_parallel(create(name, tag) for name, tag in tags.items())
        for turn in range(rounds):
            for each in rotated(rig.contenders(KOPF), turn):
                async with Sandbox() as own:
                    await start(each, own)
                    samples["memory", each.name].append(max(map(peak_megabytes, each.processes)))
                    samples["start", each.name].append(sum(map(cpu_seconds, each.processes)))
        # Last, since it leaves stamps and unfinished rollouts for the next start to read.
        for each in rig.contenders():
            if not each.is_released:
                async with Sandbox() as own:
                    await start(each, own)
                    await _behind(each, registry, list(tags)[:BIG_ROLLOUT], samples)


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
