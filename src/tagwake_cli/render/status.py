"""Prints the rows of `status`: once, or as they change."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime

import click

from tagwake.model.health import ROLLING, HealthState
from tagwake.model.workload import Json
from tagwake.rules.gates.holds import in_words
from tagwake.rules.gates.table import SKIPPED_BY_NOW, GateName
from tagwake.rules.reasons import State, time_in_words
from tagwake_cli.render.status_table import Table, Widths
from tagwake_cli.render.terminal import printable, say_json, short_image
from tagwake_cli.render.text import wrapped
from tagwake_cli.render.triggers import OK_STATES, held_in_lines, serving_in_words

_Identity = tuple[str, str | None, int]
_GONE: Json = {
    **dict.fromkeys(("health", "healthReason", "serving", "gate", "waiting", "next", "nextSince", "reason")),
    "state": "gone",
    "gates": [],
}


def status_lines(table: Table, rows: Sequence[Json], now: datetime) -> list[str]:
    cells = table.cells(rows, now)
    widths = table.widths(cells)
    notes = _note_lines(table, notes_on(rows, is_wide=table.is_wide) + way_past_gates(rows))
    lines = [table.header(widths), *(line for each in cells for line in table.lines(each, widths))]
    return [*lines, "", *notes] if notes else lines


class Changes:
    """Prints each row when it comes, changes or goes. Without a table, as one JSON document a line."""

    def __init__(self, table: Table | None) -> None:
        self._table = table
        self._shown: dict[_Identity, Json] = {}
        self._widths: Widths = {}

    @property
    def keys(self) -> set[str]:
        return {key for key, _, _ in self._shown}

    def show(self, rows: Sequence[Json], matching: Sequence[bool], now: datetime) -> None:
        """A row that has ceased to match is shown once more, to say what became of it."""
        known = dict(zip(_identities(rows), rows, strict=True))
        before = self._shown
        self._shown = {name: row for (name, row), matches in zip(known.items(), matching, strict=True) if matches}
        changes = {
            name: "changed" if name in before else "added"
            for name, row in self._shown.items()
            if name not in before or self._differs(before[name], row)
        } | {name: "removed" for name in before if name not in self._shown}
        if self._table is None:
            for name, change in changes.items():
                row = known.get(name) or before[name]
                say_json(row | {"change": change, "time": time_in_words(now)}, one_line=True)
        elif changes:
            last = {name: known.get(name) or before[name] | _GONE for name in changes}
            self._say(self._table, self._shown | last, changes.keys(), now)

    def _differs(self, old: Json, new: Json) -> bool:
        """For people, a time alone is no news."""
        return any(old[name] != new[name] for name in new if not (self._table and name in ("writtenAt", "nextSince")))

    def _say(self, table: Table, rows: dict[_Identity, Json], changed: Iterable[_Identity], now: datetime) -> None:
        cells = dict(zip(rows, table.cells(list(rows.values()), now), strict=True))
        widths, old, lines = table.widths(list(cells.values())), self._widths, []
        if widths.keys() != old.keys() or any(width > old[title] for title, width in widths.items()):
            self._widths = widths
            lines.append(table.header(widths))
        lines += [line for name in changed for line in table.lines(cells[name], self._widths)]
        notes = notes_on([rows[name] for name in changed if rows[name]["reason"]], is_wide=table.is_wide)
        click.echo("\n".join(lines + _note_lines(table, [f"  {each}" for each in notes])))


def _identities(rows: Iterable[Json]) -> Iterable[_Identity]:
    """Several triggers may name one container, or none."""
    counts = Counter[tuple[str, str | None]]()
    for row in rows:
        name = row["key"], row["container"]
        counts[name] += 1
        yield *name, counts[name]


def _note_lines(table: Table, notes: Iterable[str]) -> list[str]:
    safe = [printable(each) for each in notes]
    return safe if table.is_wide else [line for each in safe for line in wrapped(each)]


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
    elif row["state"] not in OK_STATES or row["state"] == State.GATED:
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
