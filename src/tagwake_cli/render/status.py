"""Prints the rows of `status`: once, or as they change."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import groupby

import click

from tagwake.annotations.order import MAX_REASON
from tagwake.errors import quoted_prose
from tagwake.model.base import replace
from tagwake.model.entry import WorkloadId
from tagwake.model.health import ROLLING, HealthState
from tagwake.model.labels import fingerprint_of
from tagwake.model.rollout import Freeze
from tagwake.rules.deciding.gating import UNPROTECTED
from tagwake.rules.gates.holds import in_words
from tagwake.rules.gates.table import SKIPPED_BY_NOW, GateName
from tagwake.rules.reasons import State, time_in_words
from tagwake.status.groups import GroupSummary
from tagwake.status.versions import short_version
from tagwake.status.wording import short_image
from tagwake_cli.render.groups import group_in_lines
from tagwake_cli.render.rows import Row, held_in_lines, serving_in_words, skipped_in_words, status_json
from tagwake_cli.render.status_table import Table, Widths
from tagwake_cli.render.terminal import printable, say_data
from tagwake_cli.render.text import wrapped

_Identity = tuple[str, str | None, int]
_NAMED = 3  # of the workloads that share a note
_TIMES = ("writtenAt", "nextSince")


def status_lines(table: Table, rows: Sequence[Row], now: datetime) -> list[str]:
    """Return the table and the notes below it."""
    cells = table.cells(rows, now)
    widths = table.widths(cells)
    notes = _note_lines(table, _all_notes(rows, is_wide=table.is_wide) + _way_past_gates(rows))
    lines = [table.header(widths), *(line for each in cells for line in table.lines(each, widths))]
    return [*lines, "", *notes] if notes else lines


class Changes:
    """Prints each row when it comes, changes or goes. Without a table, as a stream of documents."""

    def __init__(self, table: Table | None, output: str = "json") -> None:
        self._table, self._output = table, output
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
                say_data(
                    status_json(row) | {"change": change, "time": time_in_words(now)}, self._output, in_stream=True
                )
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
    """Return the lines below the table, on what is frozen, held, in trouble or passed over. Each cause comes once."""
    broken = {row.workload.key for row in rows if row.state == State.BROKEN}
    by_cause: dict[tuple[str, ...], dict[WorkloadId, tuple[str, ...]]] = defaultdict(dict)
    for row in rows:
        for note in _notes(row if is_wide else _shortened(row), row.workload.key in broken):
            by_cause[_for_any_workload(note, row.workload)][row.workload] = note
    lines = _freezes(rows)
    for id, group in {row.group.id: row.group for row in rows if row.group}.items():
        first, *others = group_in_lines(group)
        lines += [f"{id.namespace} {id.short}: {first}", *others]
    for cause, notes in by_cause.items():
        first, *others = cause if len(notes) > 1 else next(iter(notes.values()))
        lines += [f"{_names(list(notes), is_wide=is_wide)}: {first}", *others]
    return lines


def _for_any_workload(note: tuple[str, ...], workload: WorkloadId) -> tuple[str, ...]:
    """Return a note whose commands have a placeholder for the workload, so that others can share it."""
    return tuple(line.replace(f" {workload.short} -n ", " KIND/NAME -n ") for line in note)


def _names(workloads: Sequence[WorkloadId], *, is_wide: bool) -> str:
    shown = workloads if is_wide or len(workloads) <= _NAMED + 1 else workloads[:_NAMED]
    groups = groupby(shown, lambda each: each.namespace)
    names = ", ".join(f"{namespace} {', '.join(each.short for each in group)}" for namespace, group in groups)
    return names + (f" and {len(workloads) - len(shown):,} more" if len(shown) < len(workloads) else "")


def _freezes(rows: Sequence[Row]) -> list[str]:
    """Return a line for each freeze, whether or not it holds a release."""
    frozen: dict[Freeze, dict[str, None]] = defaultdict(dict)
    for row in rows:
        if row.freeze:
            frozen[row.freeze][row.workload.namespace] = None
    lines = []
    for freeze, namespaces in frozen.items():
        end = time_in_words(freeze.until) if freeze.until else "unfreeze"
        who = f"{', '.join(namespaces)} {'is' if len(namespaces) == 1 else 'are'}"
        lines.append(
            f"{who} frozen until {end}" + (f" ({quoted_prose(freeze.reason, MAX_REASON)})" if freeze.reason else "")
        )
    return lines


def _way_past_gates(rows: Sequence[Row]) -> list[str]:
    gates = (each.gate for row in rows if row.trigger.held for each in row.trigger.held.gates)
    if not any(gate in SKIPPED_BY_NOW for gate in gates):
        return []
    return [f"For a hot fix, this skips {in_words(SKIPPED_BY_NOW)}: tagwake approve KIND/NAME DIGEST --now"]


def _notes(row: Row, has_broken_row: bool) -> Iterator[tuple[str, ...]]:
    """Yield each note's lines. The first follows the workload's name."""
    trigger, health = row.trigger, row.health
    if row.group and _is_told_of_group(row, row.group):
        yield from [(UNPROTECTED,)] if trigger.is_unprotected else []
    elif trigger.held and trigger.held.gates[0].gate is not GateName.REJECTED:
        yield tuple(held_in_lines(trigger))
    elif trigger.state is State.HELD and has_broken_row:
        pass  # that row has the cause
    elif not trigger.is_ok or trigger.state is State.GATED:
        yield (trigger.message,)
    if skipped := skipped_in_words(trigger):
        yield (skipped,)
    if health:
        is_blocked = health.state is HealthState.ROLLING and health.message != ROLLING.reason
        if health.state is HealthState.FAILED or is_blocked:
            yield (health.message,)
    if trigger.serving == ():
        yield ("no pod is ready",)
    elif trigger.serving and trigger.serving != (trigger.running,):
        yield (f"ready pods run {serving_in_words(trigger, short_image)}",)


def _is_told_of_group(row: Row, group: GroupSummary) -> bool:
    """Whether the group's own note says why the row waits."""
    waiting = fingerprint_of(row.trigger.next)
    is_on_offer = row.state == State.GATED and any(waiting in each.release.fingerprints for each in group.status.offers)
    return is_on_offer or row.trigger.message == group.status.problem


def _shortened(row: Row) -> Row:
    """Return the row with its held image as the table spells it. A command in its message keeps the whole image."""
    held, message = row.trigger.held, row.trigger.message
    if not (held and held.image):
        return row
    short = short_image(held.image)
    if row.next_version and f":{row.next_version}@" not in held.image:
        short += f" ({short_version(row.next_version)})"
    if message.startswith(held.image):
        message = short + message.removeprefix(held.image)
    return replace(row, trigger=replace(row.trigger, held=replace(held, image=short), message=message))
