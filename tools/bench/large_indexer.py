"""The leading indexer of a very large cluster: its longest stall, and its CPU when nothing happens."""

import asyncio
import itertools
import math
import secrets
import sys
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

from aiokafka import AIOKafkaProducer
from aiokafka.admin import NewTopic

from tagwake.topics import Topic
from tagwake.topics.kafka.settings import KafkaSettings
from tagwake.topics.kafka.topics import CONFIGS
from tagwake.topics.views import image_record
from tagwake.wire.images import announced
from tools.bench import probe
from tools.bench.contenders import cpu_seconds, quiet
from tools.bench.crowd import CROWD, Follower, serve_crowd
from tools.bench.rig import LOADED, QUIET, Rig
from tools.sandbox.broker import admin_client
from tools.sandbox.objects import digest
from tools.sandbox.process import Sandbox, until
from tools.sandbox.service import Service

ENTRIES, BY_POLICY, OTHER_TAGS, FOLLOWERS_OF_A_TAG = 100_000, 1_000, 2_000, 20
SWEEP_SECONDS = 15
_OLD_HOURS = (25, 31 * 24)
_BOUND_SECONDS = 240  # for a whole case, which is why the waits inside it have none of their own
_VERSIONED = "registry.example/shop/versioned"


class _Starting(Service):
    """A service whose `start` returns before it listens."""

    async def ready(self) -> None:
        pass


async def stalls(rig: Rig, rounds: int) -> None:
    followers, tags = _population(rig)
    # One sweep follows the list. The large one gets a spare, in case it is still catching up then.
    cases = ((QUIET, followers[-1:], [followers[-1].tag], 1), (LOADED, followers, tags, 2))
    for _, (case, some, known, timed_sweeps) in itertools.product(range(rounds), cases):
        async with rig.within(_BOUND_SECONDS, case, "stall"), Sandbox() as sandbox:
            config = await serve_crowd(sandbox, rig.cluster, some)
            indexer = await _start(rig, sandbox, rig.tagwake, config, await _publish(rig, known, _OLD_HOURS))
            rig.samples["stall", case].append(1000 * await _longest_answer(sandbox, indexer, len(some), timed_sweeps))


async def _longest_answer(sandbox: Sandbox, indexer: Service, entries: int, timed_sweeps: int) -> float:
    prober = sandbox.spawn("probe", sys.executable, "-P", probe.__file__, indexer.address)
    await _listed(indexer, entries)
    await asyncio.sleep(timed_sweeps * SWEEP_SECONDS + 2)
    so_far = prober.output()
    await prober.wait_for(lambda: prober.output() != so_far, math.inf)  # a stall may be under way
    return max(map(float, prober.output().split()))


async def idle(rig: Rig, rounds: int) -> None:
    """The released commit stands in the quiet case's place. The two run side by side, since only CPU is counted."""
    followers, tags = _population(rig)

    async def measure(case: str, program: Path) -> None:
        async with rig.within(_BOUND_SECONDS + rounds * 2 * SWEEP_SECONDS, case, "idle"), Sandbox() as own:
            indexer = await _start(rig, own, program, config, await _publish(rig, tags, [0]))
            await _listed(indexer, len(followers))
            await quiet([indexer.process], 1)
            await asyncio.sleep(SWEEP_SECONDS / 3)  # so that no sweep lies across either end of the window
            for _ in range(rounds):
                before = cpu_seconds(indexer.process)
                await asyncio.sleep(2 * SWEEP_SECONDS)
                rig.samples["idle", case].append((cpu_seconds(indexer.process) - before) * 60 / (2 * SWEEP_SECONDS))

    assert rig.released
    async with Sandbox() as sandbox:
        config = await serve_crowd(sandbox, rig.cluster, followers)
        await asyncio.gather(measure(QUIET, rig.released), measure(LOADED, rig.tagwake))


def _population(rig: Rig) -> tuple[list[Follower], list[str]]:
    """The followers, and every known tag."""
    followers = [Follower(f"{_VERSIONED}:1.0.0", "semver:^1")] * rig.scaled(BY_POLICY)
    plain = range(rig.scaled(ENTRIES) - len(followers))
    followers += [Follower(f"registry.example/shop/app-{n // FOLLOWERS_OF_A_TAG}:prod") for n in plain]
    others = [f"{_VERSIONED}:0.{n}.0" for n in range(rig.scaled(OTHER_TAGS))]
    return followers, [*dict.fromkeys(each.tag for each in followers), *others]


async def _publish(rig: Rig, tags: Iterable[str], hours_old: Sequence[int]) -> str:
    """Makes an images topic whose tags take turns at these ages, and returns its `--cluster`."""
    name = f"large-{secrets.token_hex(4)}"
    topic = KafkaSettings(brokers=(rig.brokers,), cluster=name).topic(Topic.IMAGES)
    # Only with CreateTime does the broker keep a record's own time.
    settings = CONFIGS[Topic.IMAGES] | {"message.timestamp.type": "CreateTime"}
    async with admin_client(rig.brokers) as admin:
        await admin.create_topics([NewTopic(topic, 1, 1, topic_configs=settings)])
    aged = sorted(zip(itertools.cycle(hours_old), tags), reverse=True)  # the oldest first, as in a real log
    async with AIOKafkaProducer(bootstrap_servers=rig.brokers, enable_idempotence=True) as producer:
        sent = []
        for hours, tag in aged:
            record, written = image_record(announced(f"{tag}@{digest(tag)}")), time.time() - 3600 * hours
            sent.append(await producer.send(topic, record.value, record.key.encode(), timestamp_ms=int(1000 * written)))
        await asyncio.gather(*sent)
    return name


async def _start(rig: Rig, sandbox: Sandbox, program: Path, config: Path, cluster: str) -> Service:
    flags = ("--brokers", rig.brokers, "--cluster", cluster, "-n", CROWD, "--poll-interval", 0)
    return await _Starting.start(sandbox, "indexer", config, *flags, program=[program])


async def _listed(indexer: Service, entries: int) -> None:
    """Until it leads, has published every entry, and has read them back."""

    async def done() -> bool:
        await indexer.process.wait_for(indexer.is_ready, math.inf)
        try:
            return (
                await indexer.metric("tagwake_leader") == 1
                and await indexer.metric("tagwake_deltas_total") >= entries
                and await indexer.metric("tagwake_topic_lag") == 0
            )
        except TimeoutError:  # a stall, which is for the probe to measure
            return False

    await until(done, "the indexer to list", math.inf, every=0.5)
