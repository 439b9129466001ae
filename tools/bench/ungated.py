"""What a workload without rollout rules costs, beside what it cost the last release."""

import asyncio
import itertools

from tools.bench.contenders import EMBEDDED, KAFKA, Contender, Stopwatch, exact_cpu_seconds, quiet
from tools.bench.on_cluster import fresh_digest, rotated, stopwatch
from tools.bench.rig import LOADED, QUIET, Rig
from tools.sandbox.cluster import in_parallel
from tools.sandbox.objects import workload
from tools.sandbox.process import Sandbox, until

FOLLOWERS, CHANGES_A_ROUND = 200, 30
UNGATED_CPU, UNGATED_CHANGE = "ungated cpu", "ungated change"
_BIG, _SMALL = "registry.example/shop/base:stable", "registry.example/shop/web:prod"


async def ungated(rig: Rig, rounds: int) -> None:
    """The last release stands in the quiet case's place. Each program has its own namespace, and they take turns."""
    assert rig.released
    names, cases = [f"web-{n}" for n in range(rig.scaled(FOLLOWERS))], []
    tags = dict.fromkeys(names, _BIG) | {"single": _SMALL}
    programs = {QUIET: rig.released, LOADED: rig.tagwake}
    async with Sandbox() as sandbox:
        for mode, case in itertools.product((EMBEDDED, KAFKA), programs):
            each = Contender(mode, rig.cluster, await rig.namespace(), programs[case])
            await in_parallel(rig.cluster.create(workload(n, each.namespace, f"web={tag}")) for n, tag in tags.items())
            await each.start(sandbox, ("--brokers", rig.brokers, "--cluster", each.namespace), ("--poll-interval", 0))
            cases.append((case, each))
        async with stopwatch(rig.cluster) as watch:
            await quiet([process for _, each in cases for process in each.processes], 2.5)  # the first Events
            for turn in range(-1, rounds):  # the first round only warms up
                for case, each in rotated(cases, turn):
                    cpu = await _cpu_per_patch(watch, each, names)
                    if turn >= 0:
                        rig.samples[each.work(UNGATED_CPU), case].append(1000 * cpu)
            for turn in range(-CHANGES_A_ROUND, rounds * CHANGES_A_ROUND):
                for case, each in rotated(cases, turn):
                    await asyncio.sleep(0.02)  # lets the last change's echo pass
                    took = await watch.time(each, _SMALL, fresh_digest(), ["single"])
                    if turn >= 0:
                        rig.samples[each.work(UNGATED_CHANGE), case].append(1000 * took)


async def _cpu_per_patch(watch: Stopwatch, contender: Contender, names: list[str]) -> float:
    """Of all its services, until they have also indexed the patches and written the Events."""

    async def events() -> float:
        return await contender.reactor.metric("tagwake_kubernetes_events_total")

    async def are_written() -> bool:
        return await events() >= expected

    expected = await events() + len(names)
    before = sum(map(exact_cpu_seconds, contender.processes))
    await watch.time(contender, _BIG, fresh_digest(), names)
    # A program that is quiet may only be holding its Events back.
    await until(are_written, "each patch's Event", every=0.5)
    await quiet(contender.processes)
    return (sum(map(exact_cpu_seconds, contender.processes)) - before) / len(names)
