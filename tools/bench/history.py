"""`tagwake history` at 1,000,000 outcomes, on each back end."""

import json
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from tagwake.topics import Topic
from tagwake.topics.kafka.log import KafkaLog
from tagwake.topics.kafka.settings import KafkaSettings
from tagwake.topics.memory_journal import MAX_OUTCOMES
from tagwake.topics.sqlite.log import SqliteLog
from tagwake.wire.history import DEFAULT_LIMIT
from tools.bench import many_outcomes, measured, probe
from tools.bench.contenders import peak_megabytes, quiet, resident_megabytes
from tools.bench.many_outcomes import NAMESPACE, WORKLOADS, fill
from tools.bench.report import figure, summary, table
from tools.bench.rig import Rig
from tools.sandbox.broker import admin_client
from tools.sandbox.process import Sandbox, execute
from tools.sandbox.service import TOKEN, Service

OUTCOMES = 1_000_000
_HEADER = [
    *("Back end", "Question", "Time", "The command's peak memory"),
    *("The server's memory, before and at its peak", "The server's longest stall"),
]


async def history(rig: Rig, rounds: int) -> None:
    count, namespace = rig.scaled(OUTCOMES), await rig.namespace()

    async def through(title: str, kept: int, *flags: object, program: Sequence[object] = ()) -> list[list[str]]:
        async with Sandbox() as own:
            options = ("--namespace", namespace, "--poll-interval", 0, *flags)
            server = await Service.start(own, "run", rig.cluster.kubeconfig, *options, program=program or [rig.tagwake])
            return await _rows(rig, rounds, title, kept, ("--server", server.url), server)

    filled = (sys.executable, "-m", many_outcomes.__name__, count)
    rows = await through(
        f"Memory, which keeps {MAX_OUTCOMES:,}", min(count, MAX_OUTCOMES), "--in-memory", program=filled
    )
    async with Sandbox() as sandbox:
        async with SqliteLog.open(folder := sandbox.subfolder("data")) as log:
            await fill(log.outcomes, count)
        rows += await through("SQLite", count, "--data-dir", folder)
    async with _filled_topic(KafkaSettings(brokers=(rig.brokers,), cluster=namespace), count):
        kafka = ("--brokers", rig.brokers, "--cluster", namespace)
        rows += await _rows(rig, rounds, "Kafka, by `--brokers`", count, kafka)
        rows += await through("Kafka, by `--server`", count, *kafka)
    rig.tables["history"] = table(_HEADER, *rows)


@asynccontextmanager
async def _filled_topic(settings: KafkaSettings, count: int) -> AsyncIterator[None]:
    async with KafkaLog.connect(settings) as log:
        await fill(log.outcomes, count)
    yield
    async with admin_client(settings.brokers[0]) as admin:
        await admin.delete_topics([settings.topic(Topic.OUTCOMES)])


async def _rows(
    rig: Rig, rounds: int, title: str, kept: int, source: Sequence[object], server: Service | None = None
) -> list[list[str]]:
    """The question that reads everything comes last and only once. A server's peak counts from its start."""
    rows = []
    for question, words, expected, times in (
        ("`-A --limit 10`", ("-A", "--limit", 10), 10, rounds),
        ("`-A`", ("-A",), min(kept, DEFAULT_LIMIT), rounds),
        ("One workload", ("deploy/web-0", "-n", NAMESPACE), len(range(0, kept, WORKLOADS)), rounds),
        ("A namespace with none", ("-n", "other"), 0, 1),
    ):
        if server:
            await quiet([server.process])
        before = resident_megabytes(server.process) if server else 0
        async with Sandbox() as own:
            prober = own.spawn("probe", sys.executable, "-P", probe.__file__, server.address) if server else None
            seconds, megabytes, shown = zip(*[await _ask(rig, *words, *source) for _ in range(times)], strict=True)
            assert set(shown) == {expected}, f"{title}: {shown} outcomes were shown, and not {expected}"
            row = [title, question, summary(seconds, " s"), f"{figure(max(megabytes))} MB", "", ""]
            if server and prober:
                stall = 1000 * max(map(float, prober.output().split()))
                row[-2:] = f"{figure(before)} to {figure(peak_megabytes(server.process))} MB", f"{figure(stall)} ms"
        rows.append(row)
    return rows


async def _ask(rig: Rig, *words: object) -> tuple[float, float, int]:
    """Its seconds, its peak megabytes, and how many outcomes it showed."""
    command = (sys.executable, "-P", measured.__file__, rig.tagwake, "history", *words, "-o", "json")
    result = await execute(*command, env={"TAGWAKE_TOKEN": TOKEN})
    answer, _, costs = result.out.rstrip().rpartition("\n")
    seconds, peak = map(float, costs.split())
    return seconds, peak / 1e6, len(json.loads(answer))
