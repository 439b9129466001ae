"""The memory that hooks cost, when nothing follows their tags."""

import asyncio

from tools.bench.contenders import quiet, resident_megabytes
from tools.bench.hooks import hook_with_digests
from tools.bench.large_indexer import SWEEP_SECONDS
from tools.bench.rig import LOADED, QUIET, Rig
from tools.sandbox.process import Sandbox
from tools.sandbox.service import IN_MEMORY, Service

TAGS, REPOSITORIES, TAGS_A_HOOK = 100_000, 1_000, 100


async def unfollowed(rig: Rig, rounds: int) -> None:
    names = [f"registry.example/ci/app-{n % REPOSITORIES}:build-{n}" for n in range(rig.scaled(TAGS))]
    flags = ("-n", await rig.namespace(), "--poll-interval", 0)
    for _ in range(rounds):
        async with rig.within(120, LOADED, "unfollowed"), Sandbox() as sandbox:
            service = await Service.start(
                sandbox, "run", rig.cluster.kubeconfig, *flags, env=IN_MEMORY, program=[rig.tagwake]
            )
            await quiet([service.process])
            rig.samples["unfollowed", QUIET].append(resident_megabytes(service.process))
            for start in range(0, len(names), TAGS_A_HOOK):
                await hook_with_digests(service, names[start : start + TAGS_A_HOOK])
            await asyncio.sleep(SWEEP_SECONDS + 1)  # a sweep may free memory, or take more
            rig.samples["unfollowed", LOADED].append(resident_megabytes(service.process))
