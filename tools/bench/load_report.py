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
from tools.bench.ungated import UNGATED_CHANGE, UNGATED_CPU

# Each work's title, unit and target.
_ROWS = {
    "hook": ("Hook to patch, with 5,000 polled tags", " ms", "2×"),
    "first pin": ("New workload to first pin, with 5,000 polled tags", " ms", "2×"),
    HANGING: ("100 workloads, beside 50 behind a hanging webhook", " ms", "1.5×"),
    THROTTLING: ("100 workloads, beside 50 behind a webhook that answers 429", " ms", "1.5×"),
    ANNOUNCED: ("CPU for an announced tag, with 500 patterns", " ms", "3×"),
    HOOKED: ("CPU for a tag from a hook, with 500 patterns", " ms", "3×"),
    POLLED: ("CPU for one poll, with 500 patterns", " ms", ""),
    "stall": ("The indexer's longest stall, at 100,000 entries", " ms", "400 ms"),
    "idle": ("Its idle CPU a minute, against the last release", " s", "0.2×"),
    "unfollowed": ("Memory, after hooks for 100,000 unfollowed tags", " MB", "1.5×"),
    DATA_DIR: ("One tag, 1,000 followers, with `--data-dir`", " s", "1.1×"),
}
# These have a row for each way to run.
_ROWS |= {
    work_of(work, mode): (f"{title}, {words}", " ms", target)
    for work, title, target in (
        (UNGATED_CPU, "CPU per patch without rules, against the last release", "1.15×"),
        (UNGATED_CHANGE, "One change without rules, against the last release", "1.15×"),
        (HELD_IDLE, "Idle CPU a minute, with 10,000 held workloads", "1.15×"),
        (PROMOTION, "From an upstream's `healthy` to the patch", "5×"),
    )
    for mode, words in ((EMBEDDED, "embedded"), (KAFKA, "on Kafka"))
}


def load_table(samples: Samples) -> str:
    rows = []
    for work, (title, unit, target) in _ROWS.items():
        quiet, loaded = samples.get((work, QUIET), []), samples.get((work, LOADED), [])
        if quiet or loaded:
            rows.append([title, _cell(quiet, unit), _cell(loaded, unit), _ratio(quiet, loaded), target])
    return table(["Work", "Quiet", "Loaded", "Ratio", "Target, at most"], *rows)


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
