"""Samples, as Markdown tables and a chart."""

import math
import os
import platform
import statistics
from collections.abc import Iterator, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import psutil

from tools.bench.contenders import EMBEDDED, FLOOR, KAFKA, KOPF, RELEASED
from tools.bench.rig import Samples

_TITLES = {
    FLOOR: "Floor",
    KOPF: "kopf",
    RELEASED[EMBEDDED]: "Last release, embedded",
    EMBEDDED: "Embedded",
    RELEASED[KAFKA]: "Last release, on Kafka",
    KAFKA: "On Kafka",
}
_FLOOR = dict.fromkeys(_TITLES.keys() - {FLOOR}, FLOOR)
_ENOUGH_ROUNDS = 15  # for 2.1 to be Student's t


class _Column(NamedTuple):
    work: str
    title: str
    unit: str
    bases: Mapping[str, str]  # what each contender's ratio is to


def tables(samples: Samples) -> dict[str, str]:
    """By the name of their markers. One that was not measured is empty."""

    def cell(work: str, who: object, unit: str, base: float | None = None) -> str:
        values = samples[work, who]
        return summary(values, unit) + (f" **{figure(statistics.median(values) / base)}×**" if base else "")

    def median(work: str, who: object) -> float:
        return statistics.median(samples[work, who])

    def series(title: str, work: str, unit: str, keys: Sequence[int]) -> Iterator[list[str]]:
        if (work, keys[0]) in samples:
            yield [
                title,
                cell(work, keys[0], unit),
                *(cell(work, key, unit, median(work, keys[0])) for key in keys[1:]),
            ]

    return {
        "speed": _versus(
            samples,
            _Column("rollout", "One tag, 1,000 followers", " s", _FLOOR),
            _Column("server cpu", "The API server's CPU per patch", " ms", _FLOOR),
            _Column("single", "One change", " ms", RELEASED),
            _Column("cpu", "Own CPU per patch, Events included", " ms", RELEASED),
        ),
        "fleet": _versus(
            samples,
            _Column("memory", "Peak memory of the largest process", " MB", RELEASED),
            _Column("start", "CPU until ready and idle", " s", RELEASED),
            _Column("behind", "One change, behind 5,000 followers", " ms", {}),
            _Column("big rollout", "Those 5,000", " s", {}),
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


def _versus(samples: Samples, *columns: _Column) -> str:
    def cell(who: str, column: _Column) -> str:
        if not (values := samples.get((column.work, who))):
            return ""
        base = samples.get((column.work, column.bases.get(who)))
        return summary(values, column.unit) + (f"<br>{ratio(values, base)}" if base else "")

    rows = ([title, *(cell(who, each) for each in columns)] for who, title in _TITLES.items())
    return table(["Contender", *(each.title for each in columns)], *(row for row in rows if any(row[1:])))


def ratio(values: Sequence[float], base: Sequence[float]) -> str:
    """Round by round, so that the machine's slow and fast spells cancel out. With about 95% confidence."""
    logs = [math.log(value / other) for value, other in zip(values, base, strict=True)]
    text = f"**{math.exp(statistics.mean(logs)):.2f}×**"
    if len(logs) < _ENOUGH_ROUNDS:
        return text
    return f"{text} ±{math.expm1(2.1 * statistics.stdev(logs) / math.sqrt(len(logs))):.0%}"


def chart(samples: Samples, file: Path) -> None:
    from matplotlib.figure import Figure

    panels = {
        "rollout": "1,000 followers (s)",
        "single": "One change (ms)",
        "cpu": "CPU per patch (ms)",
        "memory": "Peak memory (MB)",
    }
    drawing = Figure(figsize=(13, 2.3), layout="constrained")
    for position, (work, title) in enumerate(panels.items(), 1):
        medians = {str(who): statistics.median(values) for (name, who), values in samples.items() if name == work}
        order = [who for who in _TITLES if who in medians]
        axes = drawing.add_subplot(1, len(panels), position, title=title, xticks=[], frame_on=False)
        bars = axes.barh(
            [_TITLES[who] for who in order],
            [medians[who] for who in order],
            color=["#2a6fb0" if who in (EMBEDDED, KAFKA) else "#999" for who in order],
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
