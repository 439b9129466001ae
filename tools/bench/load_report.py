"""The table of each work under load, beside its quiet case."""

import statistics
from collections.abc import Sequence

from tools.bench.bad_webhook import HANGING, THROTTLING
from tools.bench.contenders import EMBEDDED, KAFKA, work_of
from tools.bench.data_dir import DATA_DIR
from tools.bench.held_crowd import HELD_IDLE
from tools.bench.many_patterns import ANNOUNCED, HOOKED, POLLED
from tools.bench.promotion import PROMOTION
from tools.bench.report import figure, summary, table
from tools.bench.rig import LOADED, QUIET, Over, Samples

# Each work's title and unit.
_ROWS = {
    "hook": ("Hook to patch, with 5,000 polled tags", " ms"),
    "first pin": ("New workload to first pin, with 5,000 polled tags", " ms"),
    HANGING: ("100 workloads, beside 50 behind a hanging webhook", " ms"),
    THROTTLING: ("100 workloads, beside 50 behind a webhook that answers 429", " ms"),
    ANNOUNCED: ("CPU for an announced tag, with 500 patterns", " ms"),
    HOOKED: ("CPU for a tag from a hook, with 500 patterns", " ms"),
    POLLED: ("CPU for one poll, with 500 patterns", " ms"),
    "stall": ("The indexer's longest stall, at 100,000 entries", " ms"),
    "idle": ("Its idle CPU a minute, against the last release", " s"),
    "unfollowed": ("Memory, after hooks for 100,000 unfollowed tags", " MB"),
    DATA_DIR: ("One tag, 1,000 followers, with `--data-dir`", " s"),
}
# These have a row for each way to run.
_ROWS |= {
    work_of(work, mode): (f"{title}, {words}", " ms")
    for work, title in (
        (HELD_IDLE, "Idle CPU a minute, with 10,000 held workloads"),
        (PROMOTION, "From an upstream's `healthy` to the patch"),
    )
    for mode, words in ((EMBEDDED, "embedded"), (KAFKA, "on Kafka"))
}


def load_table(samples: Samples) -> str:
    rows = []
    for work, (title, unit) in _ROWS.items():
        quiet, loaded = samples.get((work, QUIET), []), samples.get((work, LOADED), [])
        if quiet or loaded:
            rows.append([title, _cell(quiet, unit), _cell(loaded, unit), _ratio(quiet, loaded)])
    return table(["Work", "Quiet", "Loaded", "Ratio"], *rows)


def _given_up(values: Sequence[float]) -> float:
    return max((value for value in values if isinstance(value, Over)), default=0)


def _cell(values: Sequence[float], unit: str) -> str:
    if seconds := _given_up(values):
        return f"over {seconds:.0f} s"
    return summary(values, unit) if values else ""


def _ratio(quiet: Sequence[float], loaded: Sequence[float]) -> str:
    if not (quiet and loaded) or _given_up([*quiet, *loaded]) or not statistics.median(quiet):
        return ""
    return f"**{figure(statistics.median(loaded) / statistics.median(quiet))}×**"
