"""Samples, as Markdown tables and a chart."""

import os
import platform
import statistics
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from pathlib import Path

import psutil

from tools.bench.contenders import EMBEDDED, FLOOR, KAFKA, KOPF
from tools.bench.rig import Samples

_ROLES = {KAFKA: ("indexer", "reactor")}


def tables(samples: Samples) -> dict[str, str]:
    """By the name of their markers. One that was not measured is empty."""

    def median(work: str, who: object) -> float:
        return statistics.median(samples[work, who])

    def cell(work: str, who: object, unit: str, base: float | None = None) -> str:
        if not (values := samples.get((work, who))):
            return (
                "<br>".join(f"{r}: {cell(work, r, unit, base)}" for r in _ROLES[KAFKA])
                if (work, "indexer") in samples and who == KAFKA
                else ""
            )
        ratio = f" **{figure(median(work, who) / base)}×**" if base else ""
        return summary(values, unit) + ratio

    def versus(title: str, work: str, unit: str, base: str | None, target: str) -> Iterator[list[str]]:
        if (work, EMBEDDED) in samples:
            scale = median(work, base) if base else None
            yield [
                title,
                *(cell(work, who, unit, None if who == base else scale) for who in (FLOOR, KOPF, EMBEDDED, KAFKA)),
                target,
            ]

    def series(title: str, work: str, unit: str, keys: Sequence[int]) -> Iterator[list[str]]:
        if (work, keys[0]) in samples:
            yield [
                title,
                cell(work, keys[0], unit),
                *(cell(work, key, unit, median(work, keys[0])) for key in keys[1:]),
            ]

    def tail() -> Iterator[list[str]]:
        if ("single", EMBEDDED) in samples:
            everyone = (
                statistics.quantiles(samples["single", who], n=100)[98] for who in (FLOOR, KOPF, EMBEDDED, KAFKA)
            )
            yield ["One change, p99", *(f"{figure(value)} ms" for value in everyone), ""]

    def behind() -> Iterator[list[str]]:
        if ("behind", EMBEDDED) in samples:
            whole = {who: median("big rollout", who) for who in (EMBEDDED, KAFKA)}
            cells = (f"{cell('behind', who, ' ms', 1000 * took)} of {figure(took)} s" for who, took in whole.items())
            yield ["One change behind 5,000 followers", "", "", *cells, "0.05× that rollout"]

    return {
        "contenders": table(
            ["Work", "Floor", "kopf", "Embedded", "On Kafka", "Target, at most"],
            *versus("One tag, 1,000 followers", "rollout", " s", FLOOR, "1.15× the floor; on Kafka 1.25×"),
            *versus("One change", "single", " ms", FLOOR, "2.5× the floor; on Kafka 4×"),
            *tail(),
            *versus("The API server's CPU per patch", "server cpu", " ms", FLOOR, ""),
            *versus("Own CPU per patch", "cpu", " ms", KOPF, "0.2× kopf"),
            *versus("The same, with the Events written afterwards", "cpu and events", " ms", KOPF, ""),
            *versus("10,000 Deployments: peak memory", "memory", " MB", None, "150 MB"),
            *versus("10,000 Deployments: CPU until ready and idle", "start", " s", KOPF, "0.1× kopf"),
            *behind(),
        ),
        "growth": table(
            ["One reactor", "10,000 entries", "100,000 entries"],
            *series("From start to ready", "catch-up", " s", (10_000, 100_000)),
            *series("Peak memory", "growth memory", " MB", (10_000, 100_000)),
            *series("One image event, to its patch", "event", " ms", (10_000, 100_000)),
        ),
        "reactors": table(
            ["Patches that take 100 ms", "1 reactor", "2", "4"],
            *series("Patches a second", "throughput", "", (1, 2, 4)),
        ),
        "churn": f"Under status-only churn the indexer reads {cell('churn', '', '')} events a second."
        if ("churn", "") in samples
        else "",
    }


def chart(samples: Samples, file: Path) -> None:
    from matplotlib.figure import Figure

    panels = {
        "rollout": "1,000 followers (s)",
        "single": "One change (ms)",
        "cpu": "CPU per patch (ms)",
        "memory": "Peak memory (MB)",
    }
    drawing = Figure(figsize=(11, 2.3), layout="constrained")
    for position, (work, title) in enumerate(panels.items(), 1):
        medians = {str(who): statistics.median(values) for (name, who), values in samples.items() if name == work}
        order = [who for who in (FLOOR, KOPF, EMBEDDED, KAFKA, *_ROLES[KAFKA]) if who in medians]
        axes = drawing.add_subplot(1, len(panels), position, title=title, xticks=[], frame_on=False)
        bars = axes.barh(
            order,
            [medians[who] for who in order],
            color=["#999" if who in (FLOOR, KOPF) else "#2a6fb0" for who in order],
        )
        axes.bar_label(bars, [figure(medians[who]) for who in order], padding=3)
        axes.margins(x=0.2)
        axes.invert_yaxis()
    drawing.savefig(file, dpi=110)


def summary(values: Sequence[float], unit: str) -> str:
    low, *_, high = statistics.quantiles(values, n=4) if len(values) > 20 else (min(values), max(values))
    spread = f" ({figure(low)} to {figure(high)})" if len(values) > 1 else ""
    return f"{figure(statistics.median(values))}{unit}{spread}"


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}" if value >= 0.1 else f"{value:#.2g}"


def table(header: list[str], *rows: list[str]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)) if rows else ""


def hardware() -> str:
    model = (
        Path("/proc/cpuinfo").read_text().partition("model name")[2].partition("\n")[0].strip("\t :")
        or platform.machine()
    )
    memory = psutil.virtual_memory().total / 2**30
    software = f"Python {platform.python_version()}, kopf {version('kopf')}"
    return f"Hardware: {os.cpu_count()} cores of {model}, {memory:.0f} GiB. {software}."
