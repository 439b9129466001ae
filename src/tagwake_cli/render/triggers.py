"""Decisions as rows, for a table or for JSON."""

from collections.abc import Callable, Sequence
from datetime import datetime

from tagwake.model.entry import Entry
from tagwake.model.health import HealthState
from tagwake.model.workload import Json
from tagwake.rules.deciding.gating import UNPROTECTED
from tagwake.rules.decisions import Decision
from tagwake.rules.gates.holds import held_until, holds_of, runs_unprotected, waiting_image
from tagwake.rules.gates.table import gate_of
from tagwake.rules.reasons import Hold, State, time_in_words
from tagwake.rules.recovery.on_failure import why_it_stays
from tagwake_cli.render.terminal import say_table, short_image

OK_STATES = (State.CURRENT, State.PENDING, State.PAUSED, State.IGNORED, State.GATED)  # any other makes the exit code 1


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
        **gate_fields(entry, waiting_image(decision), holds_of(decision)),
        "unprotected": runs_unprotected(entry, decision),
    }


def gate_fields(entry: Entry, waiting: str | None, holds: Sequence[Hold]) -> Json:
    gates = [{"gate": gate_of(each), "reason": each.why.message, "until": _time(each.until)} for each in holds]
    first = gates[0]["gate"] if gates else None
    return {"gate": first, "gates": gates, "waiting": waiting, "until": _time(held_until(entry, holds))}


def _time(time: datetime | None) -> str | None:
    return time_in_words(time) if time else None


def held_in_lines(name: str, shown: Json) -> list[str]:
    """The release, then each gate on a line of its own."""
    gates = [f"  {each['gate']}: {each['reason']}" for each in shown["gates"]]
    until = f" until {shown['until']}" if shown["until"] else ""
    bare = [f"  {UNPROTECTED}"] if shown["unprotected"] else []
    return [f"{name}: {shown['waiting']} is held{until}", *gates, *bare]


def with_rollout(shown: Json, entry: Entry, serving: Sequence[str] | None) -> Json:
    health = entry.observed.health
    return shown | {
        "health": health.state.value if health else None,
        "healthReason": health_in_words(entry),
        "serving": serving,
    }


def health_in_words(entry: Entry) -> str | None:
    if (health := entry.observed.health) is None:
        return None
    stays = why_it_stays(entry) if health.state is HealthState.FAILED else None
    return f"{health.reason}; {stays}" if stays else health.reason


def say_rows(rows: Sequence[Json]) -> None:
    header = ("NAMESPACE", "WORKLOAD", "CONTAINER", "SOURCE", "RUNNING", "NEWEST", "STATE")
    say_table(header, map(_cells, rows))


def serving_in_words(shown: Json, spelt: Callable[[str], str] = str) -> str | None:
    if (serving := shown["serving"]) is None:
        return None
    return ",".join("wanted" if image == shown["running"] else spelt(image) for image in serving) or "none"


def _cells(shown: Json) -> list[object]:
    names = [shown[name] for name in ("namespace", "workload", "container", "source")]
    return [*names, short_image(shown["running"]), short_image(shown["newest"]), shown["state"]]
