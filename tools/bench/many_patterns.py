"""The CPU that one new tag costs, on a repository that many patterns follow."""

import asyncio
import itertools

from tools.bench.busy_registry import LATENCY_SECONDS
from tools.bench.contenders import Stopwatch, exact_cpu_seconds, quiet
from tools.bench.crowd import CROWD, Follower, serve_crowd
from tools.bench.hooks import hook_without_digest
from tools.bench.rig import LOADED, QUIET, Rig
from tools.bench.rounds import fresh_digest, stopwatch
from tools.sandbox.cluster import in_parallel
from tools.sandbox.objects import digest, workload
from tools.sandbox.process import Sandbox
from tools.sandbox.service import IN_MEMORY, Service
from tools.sandbox.stub_registry import StubRegistry

PATTERNS, BUILDS = 500, 10  # each pattern matches that many tags
ANNOUNCED, HOOKED, POLLED = "announced tag", "hooked tag", "polled tag"
_POLL_INTERVALS = {ANNOUNCED: 0, HOOKED: 3600, POLLED: 0.5}
_TAGS_A_ROUND = {ANNOUNCED: 5, HOOKED: 3, POLLED: 1}
_ECHO_SECONDS = 0.06


async def patterns(rig: Rig, rounds: int) -> None:
    for way in _POLL_INTERVALS:
        for case, count in ((QUIET, 1), (LOADED, rig.scaled(PATTERNS))):
            async with rig.within(120, case, way), Sandbox() as sandbox, stopwatch(rig.cluster) as watch:
                rig.samples[way, case] += await _measure(rig, sandbox, watch, way, count, rounds)


async def _measure(rig: Rig, sandbox: Sandbox, watch: Stopwatch, way: str, count: int, rounds: int) -> list[float]:
    registry, namespace = await StubRegistry.start(sandbox), await rig.namespace()

    def tag(pattern: int, build: int) -> str:
        return f"{registry.host}/shop/mono:svc{pattern}-{build}"

    # The winners come first, so that no follower is offered a lower tag.
    known = [tag(pattern, build) for build in range(BUILDS, 0, -1) for pattern in range(rig.scaled(PATTERNS))]
    for name in known:
        registry.put(name, digest(name))
    moving, *others = (Follower(tag(n, BUILDS), f"regex:^svc{n}-([0-9]+)$") for n in range(count))
    pinned = watch.expect(digest(moving.tag))
    await rig.cluster.create(workload("moving", namespace, moving.rule))
    config = await serve_crowd(sandbox, rig.cluster, others)
    polling = ("--insecure-registry", registry.host, "--poll-interval", _POLL_INTERVALS[way])
    service = await Service.start(
        sandbox, "run", config, "-n", namespace, "-n", CROWD, *polling, env=IN_MEMORY, program=[rig.tagwake]
    )
    if way != POLLED:  # a poll learns of them from the list
        await in_parallel(service.announce(name, digest(name)) for name in known)
        await quiet([service.process])
    await pinned
    # A poll asks for each winner in turn, which would take a minute at this latency.
    registry.latency = LATENCY_SECONDS if way == HOOKED else 0
    builds = itertools.count(BUILDS + 1)

    async def cost(tags: int) -> float:
        before = exact_cpu_seconds(service.process)
        for build in itertools.islice(builds, tags):
            registry.put(name := tag(0, build), new := fresh_digest())
            patched = watch.expect(new)
            if way == ANNOUNCED:
                await service.announce(name, new)
            elif way == HOOKED:
                await hook_without_digest(service, name)
            await patched
            await asyncio.sleep(_ECHO_SECONDS)
        return 1000 * (exact_cpu_seconds(service.process) - before) / tags

    await cost(1)  # only warms up
    return [await cost(_TAGS_A_ROUND[way]) for _ in range(rounds)]
