"""Rounds of overlapping faults under traffic. After each round everything must come to rest."""

import asyncio
import random
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tools.chaos.checker.findings import Findings
from tools.chaos.checker.record import Record
from tools.chaos.faults import Faults
from tools.chaos.kafka_faults import KafkaFaults
from tools.chaos.on_kafka import OnKafka
from tools.chaos.one_pod import OnePod, OnePodFaults
from tools.chaos.recovery import measure_recovery
from tools.chaos.report import keep_evidence
from tools.chaos.settling import DEPLOYMENTS, Settling
from tools.chaos.stage import Stage
from tools.chaos.traffic import Traffic
from tools.sandbox.process import Sandbox

ROUND = 10
_DECK = 24  # at least about this many faults come between those that may cost history


@dataclass(frozen=True)
class Mode:
    stage: type[Stage]
    faults: type[Faults[Any]]


ON_KAFKA, ONE_POD = Mode(OnKafka, KafkaFaults), Mode(OnePod, OnePodFaults)


@dataclass(frozen=True)
class Plan:
    mode: Mode
    seed: int
    faults: Sequence[str]
    workloads: int  # in the crowd
    apps: int  # in the fleet, of nine workloads each
    mutant: str | None = None
    recovery: bool = False


def schedule(mode: Mode, seed: int, count: int, kinds: Sequence[str]) -> list[str]:
    """Shuffled decks. The faults that may cost history come together, so that most rounds must have all of it."""
    choose, faults = random.Random(seed), list[str]()
    lossy = [kind for kind in kinds if kind in mode.faults.LOSSES]
    others = [kind for kind in kinds if kind not in lossy]
    while len(faults) < count:
        deck = others * max(1, round(_DECK / max(1, len(others))))
        choose.shuffle(deck)
        place = choose.randint(0, len(deck))
        faults += [*deck[:place], *choose.sample(lossy, len(lossy)), *deck[place:]]
    return faults[:count]


async def run_chaos(plan: Plan) -> Findings:
    print(f"seed {plan.seed}: {len(plan.faults)} faults on {plan.workloads} + {9 * plan.apps} workloads", flush=True)
    async with Sandbox() as sandbox:
        stage, has_passed = await plan.mode.stage.start(sandbox, Record(), plan.mutant), False
        version = (await stage.cluster.request("GET", DEPLOYMENTS))["metadata"]["resourceVersion"]
        try:
            async with asyncio.TaskGroup() as group:
                background = [group.create_task(job) for job in (_observe(stage, version), stage.supervise())]
                found = await _play(plan, stage)
                for task in background:
                    task.cancel()
            for service in stage.services:
                if "Traceback" in (log := service.process.output()):
                    found.violations.append(("crash", next(line for line in log.splitlines() if "Traceback" in line)))
            has_passed = not found.violations
        finally:
            if not has_passed:
                print(f"the logs and the checker's record are in {keep_evidence(stage)}")
    return found


async def _play(plan: Plan, stage: Stage) -> Findings:
    traffic = Traffic(stage, plan.seed, plan.workloads, plan.apps)
    faults = plan.mode.faults(stage, traffic, random.Random(f"faults {plan.seed}"))
    settling = Settling(stage, traffic.pushes)
    await settling.prepare()
    await traffic.populate()
    found = await settling.settle()
    for start in range(0, len(plan.faults), ROUND):
        if found.violations:
            break
        began, names = time.monotonic(), plan.faults[start : start + ROUND]
        await _round(faults, names)
        ended = time.monotonic()
        await traffic.fleet.open_gates()
        found = await settling.settle()
        took = f"{ended - began:3.0f} s, and {time.monotonic() - ended:2.0f} s to rest"
        print(f"{took}, {len(found.violations)} violations: {' '.join(names)}", flush=True)
    if not found.violations:
        if plan.recovery:
            print("seconds until work resumed:", await measure_recovery(stage, traffic.crowd))
        await traffic.fleet.push_fixes()
        await traffic.fleet.open_gates()
        found = await settling.settle()
    found.counts += traffic.counts
    return found


async def _observe(stage: Stage, version: str) -> None:
    while True:
        async for event in stage.cluster.watch(DEPLOYMENTS, version):
            if event["type"] == "ERROR":
                raise RuntimeError(f"the checker's own watch has a gap: {event['object']}")
            version = event["object"]["metadata"]["resourceVersion"]
            stage.record.observe(event, time.time())


async def _round(faults: Faults[Any], names: Sequence[str]) -> None:
    async def inject(name: str, delay: float) -> None:
        await asyncio.sleep(delay)
        await getattr(faults, name)()

    losses = {faults.LOSSES[name] for name in names if name in faults.LOSSES}
    faults.stage.record.rounds[-1].losses |= losses
    faults.traffic.counts.update({"faults": len(names), "rounds": 1, "rounds with history whole": not losses})
    stop = asyncio.Event()
    async with asyncio.TaskGroup() as group:
        group.create_task(faults.traffic.run(stop))
        await asyncio.gather(*(inject(name, position + faults.choose.random()) for position, name in enumerate(names)))
        await asyncio.sleep(2)
        stop.set()
