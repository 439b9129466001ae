"""What is urgent, while routine polls keep a slow registry's queue full."""

import asyncio
import time

from tools.bench.contenders import Stopwatch
from tools.bench.crowd import CROWD, Follower, serve_crowd
from tools.bench.hooks import hook_without_digest
from tools.bench.rig import LOADED, QUIET, Rig
from tools.bench.rounds import fresh_digest, stopwatch
from tools.sandbox.objects import digest, workload
from tools.sandbox.process import Sandbox, until
from tools.sandbox.service import IN_MEMORY, Service
from tools.sandbox.stub_registry import StubRegistry

TAGS, LATENCY_SECONDS, INTERVAL_SECONDS = 5_000, 0.1, 5
_PAUSE_SECONDS = 0.23  # lets the last echo pass, and is out of step with the registry's answers


async def polls(rig: Rig, rounds: int) -> None:
    for case, tags in ((QUIET, 1), (LOADED, rig.scaled(TAGS))):
        async with rig.within(150, case, "hook", "first pin"), Sandbox() as sandbox, stopwatch(rig.cluster) as watch:
            await _measure(rig, sandbox, watch, case, tags, rounds)


async def _measure(rig: Rig, sandbox: Sandbox, watch: Stopwatch, case: str, tags: int, rounds: int) -> None:
    registry, namespace = await StubRegistry.start(sandbox), await rig.namespace()
    hooked, *others = names = [f"{registry.host}/shop/app-{number}:prod" for number in range(tags)]
    for name in names:
        registry.put(name, digest(name))
    await rig.cluster.create(workload("hooked", namespace, f"web={hooked}"))
    config = await serve_crowd(sandbox, rig.cluster, [Follower(name) for name in others])
    flags = ("-n", namespace, "-n", CROWD, "--insecure-registry", registry.host, "--poll-interval", INTERVAL_SECONDS)
    service = await Service.start(sandbox, "run", config, *flags, env=IN_MEMORY, program=[rig.tagwake])

    # The first round is answered at once, as it would take minutes. After one more interval every tag is due again.
    await until(lambda: len(registry.asked) == tags, "the first round of polls", 60)
    registry.latency = LATENCY_SECONDS
    await asyncio.sleep(1.1 * INTERVAL_SECONDS if others else 0)

    async with rig.within(30, case, "hook"):
        for _ in range(rounds):
            await asyncio.sleep(_PAUSE_SECONDS)
            registry.put(hooked, moved := fresh_digest())
            patched, started = watch.expect(moved), time.perf_counter()
            await hook_without_digest(service, hooked)
            rig.samples["hook", case].append(1000 * (await patched - started))

    async with rig.within(30, case, "first pin"):
        for turn in range(rounds):
            await asyncio.sleep(_PAUSE_SECONDS)
            registry.put(name := f"{registry.host}/shop/new-{turn}:prod", first := fresh_digest())
            pinned, started = watch.expect(first), time.perf_counter()
            thing = await rig.cluster.create(workload(f"new-{turn}", namespace, f"web={name}"))
            rig.samples["first pin", case].append(1000 * (await pinned - started))
            await rig.cluster.delete(thing)
