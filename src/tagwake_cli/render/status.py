"""Prints the rows of `status`: once, or as they change."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime

import click

from tagwake.model.base import replace
from tagwake.model.health import ROLLING, HealthState
from tagwake.rules.gates.holds import in_words
from tagwake.rules.gates.table import SKIPPED_BY_NOW, GateName
from tagwake.rules.reasons import State, time_in_words
from tagwake.status.wording import short_image
from tagwake_cli.render.rows import Row, held_in_lines, serving_in_words, skipped_in_words, status_json
from tagwake_cli.render.status_table import Table, Widths
from tagwake_cli.render.terminal import printable, say_json
from tagwake_cli.render.text import wrapped

_Identity = tuple[str, str | None, int]
_TIMES = ("writtenAt", "nextSince")


def status_lines(table: Table, rows: Sequence[Row], now: datetime) -> list[str]:
    """Return the table and the notes below it."""
    cells = table.cells(rows, now)
    widths = table.widths(cells)
    notes = _note_lines(table, _all_notes(rows, is_wide=table.is_wide) + _way_past_gates(rows))
    lines = [table.header(widths), *(line for each in cells for line in table.lines(each, widths))]
    return [*lines, "", *notes] if notes else lines


class Changes:
    """Prints each row when it comes, changes or goes. Without a table, as one JSON document a line."""

    def __init__(self, table: Table | None) -> None:
        self._table = table
        self._shown: dict[_Identity, Row] = {}
        self._widths: Widths = {}

    @property
    def keys(self) -> set[str]:
        """The keys of the workloads that are shown."""
        return {key for key, _, _ in self._shown}

    def show(self, rows: Sequence[Row], matching: Sequence[bool], now: datetime) -> None:
        """Print the rows that have changed. One that no longer matches is shown once more, to say what became of it."""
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
                say_json(status_json(row) | {"change": change, "time": time_in_words(now)}, one_line=True)
        elif changes:
            last = {name: known.get(name) or before[name].gone() for name in changes}
            self._say(self._table, self._shown | last, changes.keys(), now)

    def _differs(self, old: Row, new: Row) -> bool:
        """Whether a field of the row's JSON has changed. In a table, a time alone is no change."""
        if old == new:
            return False
        before, after = status_json(old), status_json(new)
        return any(
            before.get(name) != after.get(name) for name in before | after if not (self._table and name in _TIMES)
        )

    def _say(self, table: Table, rows: dict[_Identity, Row], changed: Iterable[_Identity], now: datetime) -> None:
        cells = dict(zip(rows, table.cells(list(rows.values()), now), strict=True))
        widths, old, lines = table.widths(list(cells.values())), self._widths, []
        if widths.keys() != old.keys() or any(width > old[title] for title, width in widths.items()):
            self._widths = widths
            lines.append(table.header(widths))
        lines += [line for name in changed for line in table.lines(cells[name], self._widths)]
        notes = _all_notes([rows[name] for name in changed if not rows[name].is_gone], is_wide=table.is_wide)
        click.echo("\n".join(lines + _note_lines(table, [f"  {each}" for each in notes])))


def _identities(rows: Iterable[Row]) -> Iterable[_Identity]:
    """Yield a name for each row. It has a count, since several triggers may name one container, or none."""
    counts = Counter[tuple[str, str | None]]()
    for row in rows:
        name = row.workload.key, row.trigger.container
        counts[name] += 1
        yield *name, counts[name]


def _note_lines(table: Table, notes: Iterable[str]) -> list[str]:
    safe = [printable(each) for each in notes]
    return safe if table.is_wide else [line for each in safe for line in wrapped(each)]


def _all_notes(rows: Sequence[Row], *, is_wide: bool) -> list[str]:
    """Return the lines below the table, on what is held, in trouble or passed over. Each note comes only once."""
    broken = {row.workload.key for row in rows if row.state == State.BROKEN}
    notes = (note for row in rows for note in _notes(row if is_wide else _shortened(row), row.workload.key in broken))
    return [line for note in dict.fromkeys(notes) for line in note]


def _way_past_gates(rows: Sequence[Row]) -> list[str]:
    gates = (each.gate for row in rows if row.trigger.held for each in row.trigger.held.gates)
    if not any(gate in SKIPPED_BY_NOW for gate in gates):
        return []
    return [f"For a hot fix, this skips {in_words(SKIPPED_BY_NOW)}: tagwake approve KIND/NAME DIGEST --now"]


def _notes(row: Row, has_broken_row: bool) -> Iterator[tuple[str, ...]]:
    name, trigger, health = f"{row.workload.namespace} {row.workload.short}", row.trigger, row.health
    if trigger.held and trigger.held.gates[0].gate is not GateName.REJECTED:
        yield tuple(held_in_lines(name, trigger))
    elif trigger.state is State.HELD and has_broken_row:
        pass  # that row has the cause
    elif not trigger.is_ok or trigger.state is State.GATED:
        yield (f"{name}: {trigger.message}",)
    if skipped := skipped_in_words(trigger):
        yield (f"{name}: {skipped}",)
    if health:
        is_blocked = health.state is HealthState.ROLLING and health.message != ROLLING.reason
        if health.state is HealthState.FAILED or is_blocked:
            yield (f"{name}: {health.message}",)
    if trigger.serving == ():
        yield (f"{name}: no pod is ready",)
    elif trigger.serving and trigger.serving != (trigger.running,):
        yield (f"{name}: ready pods run {serving_in_words(trigger, short_image)}",)


def _shortened(row: Row) -> Row:
    """Return the row with its held image as the table spells it. A command in its message keeps the whole image."""
    held, message = row.trigger.held, row.trigger.message
    if not (held and held.image):
        return row
    short = short_image(held.image)
    if message.startswith(held.image):
        message = short + message.removeprefix(held.image)
    return replace(row, trigger=replace(row.trigger, held=replace(held, image=short), message=message))
