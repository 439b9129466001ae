"""Decisions as rows, for a table or for JSON."""

from collections.abc import Sequence

from tagwake.model.entry import Entry
from tagwake.model.workload import Json
from tagwake.rules.deciding.decision import Decision
from tagwake.rules.deciding.reasons import GATE_NAMES, State
from tagwake_cli.output.terminal import say_table, short_image

IN_ORDER = (State.CURRENT, State.PENDING, State.PAUSED, State.IGNORED, State.GATED)  # any other makes the exit code 1


def row(entry: Entry, decision: Decision) -> Json:
    trigger = decision.trigger
    return {
        "key": entry.key,
        "namespace": entry.workload.namespace,
        "workload": entry.workload.short,
        "container": trigger.label,
        "source": str(trigger.source) if trigger.source else None,
        "running": entry.image(trigger.container),
        "newest": decision.newest,
        "state": decision.state.value,
        "reason": decision.message,
        "gate": GATE_NAMES.get(decision.reason),
    }


def say_rows(rows: Sequence[Json]) -> None:
    columns = ("namespace", "workload", "container", "source", "running", "newest", "state")
    shortened = (each | {name: short_image(each[name]) for name in ("running", "newest")} for each in rows)
    say_table([name.upper() for name in columns], ([each[name] for name in columns] for each in shortened))
