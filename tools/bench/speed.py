"""One tag with many followers, and one change. Each contender has its own namespace, and they take turns."""

import asyncio
from collections.abc import Sequence

from tools.bench.contenders import FLOOR, KOPF, RELEASED, Contender, Stopwatch, cpu_seconds, quiet
from tools.bench.rig import Rig
from tools.bench.rounds import fresh_digest, rotated, stopwatch
from tools.sandbox.cluster import in_parallel
from tools.sandbox.objects import workload
from tools.sandbox.process import Sandbox, until

FOLLOWERS, CHANGES_A_ROUND = 1_000, 15
_BIG, _SMALL = "registry.example/shop/base:stable", "registry.example/shop/web:prod"
_REST_SECONDS = 0.02  # lets the last change's echo pass


async def speed(rig: Rig, rounds: int) -> None:
    cluster, contenders = rig.cluster, rig.contenders(FLOOR, KOPF)
    names = [f"web-{number}" for number in range(rig.scaled(FOLLOWERS))]
    tags = dict.fromkeys(names, _BIG) | {"single": _SMALL}
    async with Sandbox() as sandbox:
        for each in contenders:
            await cluster.create_namespace(each.namespace)
            await in_parallel(cluster.create(workload(n, each.namespace, f"web={tag}")) for n, tag in tags.items())
            await each.start(sandbox, ("--brokers", rig.brokers, "--cluster", each.namespace), ("--poll-interval", 0))
        async with stopwatch(cluster) as watch:
            await quiet([process for each in contenders for process in each.processes], 2.5)  # the first Events
            for turn in range(-1, rounds):  # the first round only warms up
                for each in rotated(contenders, turn):
                    found = await _rollout(watch, each, names)
                    for work, value in found.items() if turn >= 0 else ():
                        rig.samples[work, each.name].append(value)
            for turn in range(-5 * CHANGES_A_ROUND, rounds * CHANGES_A_ROUND):
                for each in rotated(contenders, turn):
                    await asyncio.sleep(_REST_SECONDS)
                    took = await watch.time(each, _SMALL, fresh_digest(), ["single"])
                    if turn >= 0:
                        rig.samples["single", each.name].append(1000 * took)


async def _rollout(watch: Stopwatch, contender: Contender, names: Sequence[str]) -> dict[str, float]:
    """Returns once the contender has also indexed its patches and written their Events."""
    apiserver, to_milliseconds_each = contender.cluster.apiserver, 1000 / len(names)
    expected = await contender.events_written() + len(names)

    async def has_written_events() -> bool:
        return await contender.events_written() >= expected

    own, server = contender.cpu_seconds(), cpu_seconds(apiserver)
    found = {"rollout": await watch.time(contender, _BIG, fresh_digest(), names)}
    found["server cpu"] = (cpu_seconds(apiserver) - server) * to_milliseconds_each
    if contender.mode in RELEASED:  # one that is quiet may only be holding its Events back
        await until(has_written_events, "each patch's Event", 120, every=0.5)
    await quiet(contender.processes, 0.2)
    if contender.processes:
        found["cpu"] = (contender.cpu_seconds() - own) * to_milliseconds_each
    return found
