"""What `status` says below its table: why each row is held or in trouble."""

from collections.abc import Iterator, Sequence

from tagwake.model.health import ROLLING, HealthState
from tagwake.model.workload import Json
from tagwake.rules.gates.holds import in_words
from tagwake.rules.gates.table import SKIPPED_BY_NOW, GateName
from tagwake.rules.reasons import State
from tagwake_cli.output.terminal import short_image
from tagwake_cli.output.triggers import IN_ORDER, held_in_lines, serving_in_words


def notes_on(rows: Sequence[Json], *, is_wide: bool) -> list[str]:
    """What several of a workload's rows have to say alike is said once."""
    broken = {each["key"] for each in rows if each["state"] == State.BROKEN}
    notes = (note for row in rows for note in _notes(row if is_wide else _shortened(row), row["key"] in broken))
    return [line for note in dict.fromkeys(notes) for line in note]


def way_past_gates(rows: Sequence[Json]) -> list[str]:
    if not any(gate["gate"] in SKIPPED_BY_NOW for each in rows for gate in each["gates"]):
        return []
    return [f"For a hot fix, this skips {in_words(SKIPPED_BY_NOW)}: tagwake approve KIND/NAME DIGEST --now"]


def _notes(row: Json, has_broken_row: bool) -> Iterator[tuple[str, ...]]:
    name = f"{row['namespace']} {row['workload']}"
    if row["gate"] not in (None, GateName.REJECTED):
        yield tuple(held_in_lines(name, row))
    elif row["state"] == State.HELD and has_broken_row:
        pass  # that row has the cause
    elif row["state"] not in IN_ORDER or row["state"] == State.GATED:
        yield (f"{name}: {row['reason']}",)
    is_blocked = row["health"] == HealthState.ROLLING and row["healthReason"] != ROLLING.reason
    if row["health"] == HealthState.FAILED or is_blocked:
        yield (f"{name}: {row['healthReason']}",)
    if row["serving"] == []:
        yield (f"{name}: no pod is ready",)
    elif row["serving"] and row["serving"] != [row["running"]]:
        yield (f"{name}: ready pods run {serving_in_words(row, short_image)}",)


def _shortened(row: Json) -> Json:
    """With the held image as the table spells it. A command in a reason keeps the whole of it."""
    if not (image := row["waiting"]):
        return row
    short, reason = short_image(image), row["reason"]
    return row | {"waiting": short, "reason": short + reason[len(image) :] if reason.startswith(image) else reason}
