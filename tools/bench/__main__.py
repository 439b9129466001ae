"""`make bench`. With --write, what was measured replaces its figures in docs/performance.md."""

import argparse
import asyncio
import logging
import sys
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import NamedTuple

from tools.bench import (
    bad_webhook,
    busy_registry,
    data_dir,
    fleet,
    followers,
    git,
    held_crowd,
    history,
    large_indexer,
    manifests,
    many_patterns,
    on_stub,
    pipelines,
    promotion,
    sizes,
    speed,
    unfollowed_tags,
    with_pods,
)
from tools.bench.load_report import load_table
from tools.bench.page import with_table
from tools.bench.report import chart, hardware, tables
from tools.bench.rig import Rig
from tools.sandbox.broker import Broker
from tools.sandbox.cluster import Cluster
from tools.sandbox.objects import install_definitions
from tools.sandbox.process import Sandbox, run_tool
from tools.sandbox.service import TAGWAKE

PAGE = Path(__file__).parents[2] / "docs/performance.md"
MANIFEST_BYTES = 5_000_000


class Part(NamedTuple):
    """One measurement, its usual number of rounds, and the table that shows it."""

    measure: Callable[[Rig, int], Awaitable[None]]
    rounds: int
    table: str


async def _manifests(rig: Rig, rounds: int) -> None:
    rig.tables["manifests"] = await asyncio.to_thread("\n".join, manifests.table(rig.scaled(MANIFEST_BYTES), rounds))


# The fleet is last, since its objects stay in the API server.
PARTS = {
    "speed": Part(speed.speed, 30, "speed"),
    "pods": Part(with_pods.with_pods, 3, "pods"),
    "churn": Part(on_stub.churn, 3, "churn"),
    "growth": Part(on_stub.growth, 3, "growth"),
    "reactors": Part(on_stub.reactors, 3, "reactors"),
    "polls": Part(busy_registry.polls, 7, "load"),
    "webhooks": Part(bad_webhook.webhooks, 5, "load"),
    "patterns": Part(many_patterns.patterns, 3, "load"),
    "stalls": Part(large_indexer.stalls, 1, "load"),
    "idle": Part(large_indexer.idle, 1, "load"),
    "unfollowed": Part(unfollowed_tags.unfollowed, 1, "load"),
    "held": Part(held_crowd.held, 2, "load"),
    "promotion": Part(promotion.promotion, 40, "load"),
    "data-dir": Part(data_dir.data_dir, 9, "load"),
    "sizes": Part(sizes.sizes, 3, "sizes"),
    "followers": Part(followers.followers, 7, "followers"),
    "pipelines": Part(pipelines.pipelines, 12, "pipelines"),
    "git": Part(git.git, 3, "git"),
    "history": Part(history.history, 3, "history"),
    "manifests": Part(_manifests, 1, "manifests"),
    "fleet": Part(fleet.fleet, 3, "fleet"),
}


async def main(options: argparse.Namespace) -> int:
    async with Sandbox() as sandbox:
        cluster, broker = await Cluster.start(sandbox), await Broker.start(sandbox, optimised=True)
        await install_definitions(cluster)
        rig = Rig(cluster, broker.address, options.tagwake, options.released, options.scale)
        for name in filter(options.only.__contains__, PARTS):
            print(f"Measuring {name}", end="", file=sys.stderr, flush=True)
            started = time.monotonic()
            await PARTS[name].measure(rig, options.rounds or PARTS[name].rounds)
            print(f": {time.monotonic() - started:.0f} s", file=sys.stderr)
    found = tables(rig.samples) | {"load": load_table(rig.samples)} | rig.tables | {"hardware": hardware()}
    measured = {name: text for name, text in found.items() if text}
    print("\n\n".join(measured.values()))
    if options.write:
        page, partial = PAGE.read_text(), {part.table for name, part in PARTS.items() if name not in options.only}
        for name, text in measured.items():
            page = with_table(page, name, text, whole=name not in partial)
        PAGE.write_text(page)
        if not partial & {"speed", "fleet"}:
            chart(rig.samples, PAGE.with_suffix(".png"))
    return 0


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--write", action="store_true")
    parser.add_argument("--rounds", type=int, help="instead of each part's own number")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the sizes of the loads and the manifests")
    parser.add_argument("--tagwake", type=Path, default=TAGWAKE, help="the program to measure")
    parser.add_argument("--released", type=Path, help="the last release's program")
    options = parser.parse_args()
    if options.write and options.scale != 1:
        parser.error("the page shows the full size; leave out --write or --scale")
    if {"speed", "pods", "fleet", "idle"} & set(options.only) and not options.released:
        parser.error("speed, pods, fleet and idle need --released; `make bench` installs and passes it")
    for program in (options.tagwake, options.released):
        if program and not program.is_file():
            parser.error(f"there is no program at {program}")
    return options


logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
run_tool(main(_options()))
