"""Prints the rows of `status`: once, or as they change."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime

import click

from tagwake.model.workload import Json
from tagwake.rules.reasons import time_in_words
from tagwake_cli.output.columns import wrapped
from tagwake_cli.output.status_notes import notes_on, way_past_gates
from tagwake_cli.output.status_table import Table, Widths
from tagwake_cli.output.terminal import printable, say_json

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
