"""The CPU of a large cluster whose workloads are all held by gates, while nothing happens."""

import asyncio
import itertools
import secrets
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from tagwake.rules.gates.table import GateName
from tools.bench.contenders import EMBEDDED, KAFKA, Contender, exact_cpu_seconds, quiet
from tools.bench.crowd import CROWD, Follower, serve_crowd
from tools.bench.large_indexer import FOLLOWERS_OF_A_TAG, SWEEP_SECONDS
from tools.bench.rig import LOADED, QUIET, Rig
from tools.bench.rounds import fresh_digest
from tools.sandbox.cluster import in_parallel
from tools.sandbox.objects import digest
from tools.sandbox.process import Sandbox, until

WORKLOADS = 10_000
HELD_IDLE = "held idle"
GATES = (GateName.MIN_AGE, GateName.WINDOW, GateName.APPROVAL, GateName.AFTER)
_WINDOW_SECONDS = 2 * SWEEP_SECONDS
_SETTLE_SECONDS = 120


def population(size: int, now: datetime, *, gated: bool) -> list[Follower]:
    """The gated ones take turns at the `GATES`, none of which opens within a day."""

    def rules(number: int) -> str:
        return {
            GateName.MIN_AGE: "minAge: 2d",
            GateName.WINDOW: f"windows: [{now + timedelta(days=3):%a} 09:00-16:00 Europe/Berlin]",
            GateName.APPROVAL: "approval: required",
            GateName.AFTER: f"after: [{CROWD}/deploy/service-{number - 1}]",
        }[GATES[number % len(GATES)]]

    return [
        Follower(f"registry.example/shop/app-{n // FOLLOWERS_OF_A_TAG}:prod", rules=rules(n) if gated else "")
        for n in range(size)
    ]


async def held(rig: Rig, rounds: int) -> None:
    """All four run side by side, over the same seconds, since only CPU is counted."""
    size, cases = rig.scaled(WORKLOADS), []
    async with Sandbox() as sandbox:
        for mode, case in itertools.product((EMBEDDED, KAFKA), (QUIET, LOADED)):
            followers = population(size, datetime.now(UTC), gated=case == LOADED)
            each = Contender(mode, rig.cluster, CROWD, rig.tagwake, await serve_crowd(sandbox, rig.cluster, followers))
            kafka = ("--brokers", rig.brokers, "--cluster", f"held-{secrets.token_hex(4)}")
            await each.start(sandbox, kafka, ("--poll-interval", 0))
            await _announce(each, followers)
            cases.append((case, each))
        for case, each in cases:
            await _settled(each, size, "gated" if case == LOADED else "current")
        await asyncio.gather(*(quiet([process], 1.2) for _, each in cases for process in each.processes))
        for _ in range(rounds):
            before = [_cpu(each) for _, each in cases]
            await asyncio.sleep(_WINDOW_SECONDS)
            for (case, each), start in zip(cases, before, strict=True):
                rig.samples[each.work(HELD_IDLE), case].append(1000 * (_cpu(each) - start) * 60 / _WINDOW_SECONDS)
        for _, each in cases:
            assert not await each.reactor.metric("tagwake_patches_total"), "a workload of the crowd was patched"


def _cpu(contender: Contender) -> float:
    return sum(map(exact_cpu_seconds, contender.processes))


async def _announce(contender: Contender, followers: Sequence[Follower]) -> None:
    """Gated followers get a release to hold. For the others it is the one that they run."""
    digests = {each.tag: fresh_digest() if each.rules else digest(each.tag) for each in followers}
    await in_parallel(itertools.starmap(contender.indexer.announce, digests.items()))


async def _settled(contender: Contender, size: int, state: str) -> None:
    async def done() -> bool:
        return await contender.reactor.metric("tagwake_triggers", state=state) == size

    await until(done, f"every trigger to be {state}", _SETTLE_SECONDS, every=0.5)
