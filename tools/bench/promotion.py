"""From an upstream's `healthy` to its downstream's patch, beside one plain change."""

import asyncio
import time

from tagwake.model.names import ROLLOUT
from tools.bench.contenders import EMBEDDED, KAFKA, Contender, Stopwatch
from tools.bench.crowd import settle
from tools.bench.rig import LOADED, QUIET, Rig
from tools.bench.rounds import fresh_digest, rotated, stopwatch
from tools.sandbox.cluster import Json, in_parallel
from tools.sandbox.objects import workload
from tools.sandbox.process import Sandbox

PROMOTION = "promotion"
_PLAIN, _STAGING, _PRODUCTION = (f"registry.example/shop/web:{tag}" for tag in ("plain", "staging", "prod"))
_WARM_UP = 5
_REST_SECONDS = 0.1  # lets the last change's echo pass, and the indexer's batch of events end


async def promotion(rig: Rig, rounds: int) -> None:
    contenders = [Contender(mode, rig.cluster, await rig.namespace(), rig.tagwake) for mode in (EMBEDDED, KAFKA)]
    async with Sandbox() as sandbox:
        for each in contenders:
            await in_parallel(map(rig.cluster.create, _workloads(each.namespace)))
            await each.start(sandbox, ("--brokers", rig.brokers, "--cluster", each.namespace), ("--poll-interval", 0))
        async with stopwatch(rig.cluster) as watch:
            for turn in range(-_WARM_UP, rounds):
                for each in rotated(contenders, turn):
                    await asyncio.sleep(_REST_SECONDS)
                    plain = await watch.time(each, _PLAIN, fresh_digest(), ["plain"])
                    promoted = await _promote(watch, each)
                    if turn >= 0:
                        rig.samples[each.work(PROMOTION), QUIET].append(1000 * plain)
                        rig.samples[each.work(PROMOTION), LOADED].append(1000 * promoted)


def _workloads(namespace: str) -> tuple[Json, Json, Json]:
    rules = {ROLLOUT: f"after: [{namespace}/deploy/staging]"}
    return (
        workload("plain", namespace, f"web={_PLAIN}"),
        workload("staging", namespace, f"web={_STAGING}", annotations={ROLLOUT: "soak: 0"}),
        workload("production", namespace, f"web={_PRODUCTION}", annotations=rules),
    )


async def _promote(watch: Stopwatch, contender: Contender) -> float:
    """The two follow different tags of one digest, so that the watch can tell their changes apart."""
    cluster, digest = contender.cluster, fresh_digest()
    _, staging, production = _workloads(contender.namespace)
    done = watch.expect(f"{_PRODUCTION}@{digest}")
    await contender.move(_PRODUCTION, digest, ["production"])
    await watch.time(contender, _STAGING, digest, ["staging"])
    rolling = await cluster.get(staging)
    await asyncio.sleep(_REST_SECONDS)
    assert not done.done(), "production did not wait for staging"
    started = time.perf_counter()
    await settle(cluster, rolling)
    took = await asyncio.wait_for(done, 30) - started
    await settle(cluster, await cluster.get(production))
    return took
