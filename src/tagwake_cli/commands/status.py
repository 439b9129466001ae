"""`tagwake status`."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Literal, Self

import click
from pydantic import AfterValidator, model_validator

from tagwake.errors import BadInput, TagwakeError, quoted
from tagwake.model.health import HealthState
from tagwake.model.reference import parse_reference
from tagwake.rules.reasons import State
from tagwake.runtime.clock import SYSTEM_CLOCK, Clock
from tagwake.status.groups import summaries
from tagwake.status.reading.reader import Readings, Rest, StatusQuery, StatusReader
from tagwake_cli.command import command, option, with_commas
from tagwake_cli.flags import DecisionInputFlags, ScopeFlags, SelectorFlags, WorkloadFlags
from tagwake_cli.render.rows import Filter, Row, rows_of, status_json
from tagwake_cli.render.status import Changes, status_lines
from tagwake_cli.render.status_table import Table
from tagwake_cli.render.terminal import say_data, say_warning, scope_in_words, wants_colour, warn


def _state(text: str) -> str:
    if text.lower() not in (*State, *HealthState):
        raise BadInput(f"{quoted(text)} is no state ({', '.join(State)}) and no health ({', '.join(HealthState)})")
    return text.lower()


def _image(text: str | None) -> str | None:
    if text is not None:
        parse_reference(text)
    return text


class StatusFlags(SelectorFlags, DecisionInputFlags, ScopeFlags, WorkloadFlags):
    """The flags of `tagwake status`."""

    image: Annotated[
        str | None,
        AfterValidator(_image),
        option(metavar="REF", help="Only followers of this repository or tag, in all namespaces unless -n."),
    ] = None
    state: Annotated[
        tuple[Annotated[str, AfterValidator(_state)], ...],
        option(
            multiple=True, callback=with_commas, metavar="STATE", help="Only rows with any of these states or healths."
        ),
    ] = ()
    watch: Annotated[bool, option("-w", is_flag=True, help="Go on, and print each row again when it changes.")] = False
    output: Annotated[
        Literal["text", "wide", "json", "yaml"],
        option(
            "-o",
            type=click.Choice(["text", "wide", "json", "yaml"]),
            help="text fits 120 columns; wide shortens nothing.",
        ),
    ] = "text"

    @model_validator(mode="after")
    def _one_way_to_choose(self) -> Self:
        if self.workload and self.selector:
            raise BadInput("give a workload or -l, and not both")
        return self

    @property
    def filter(self) -> Filter:
        return Filter(self.image, self.state)

    def scope(self, default: str) -> str:
        if self.workload:
            return self.namespace or default
        return super().scope("" if self.image else default)

    @property
    def is_table(self) -> bool:
        return self.output in ("text", "wide")

    def query(self, default: str) -> StatusQuery:
        namespace, chosen = self.scope(default), self.filter
        return StatusQuery(
            namespace=namespace,
            workload=self.workload,
            labels=self.selector or "",
            resources=self.resources,
            config=self.config,
            wants=chosen.has_image,
            wants_judged=(lambda _: True) if self.watch else chosen.may_match,  # a watch says what became of a row
            # A script must see the change that it has just made, so only a table may be a moment behind.
            followers_alone=not (namespace or self.selector) and self.output == "text",
            with_serving=True,
        )

    def table(self, namespace: str) -> Table:
        is_wide = self.output == "wide"
        return Table(is_wide, has_namespaces=not namespace, has_times=self.watch, has_colour=wants_colour())


@command(StatusFlags)
async def status(flags: StatusFlags) -> int:
    """List each trigger with its images and its state, and its workload's health.

    It reads Followers, and without them works the status out as plan does. AGE is the time since whoever set the WANTED
    image last wrote to the workload. WAITED is how long the NEXT image is known to have been there. The exit code is
    about the rows that are shown.

    \b
    Examples:
      tagwake status -A
      tagwake status -A --state failed,gated -l team=shop
      tagwake status --image ghcr.io/acme/web --watch
      tagwake status -n shop -o json
      tagwake status group/core -n shop
    """
    if flags.watch:
        from tagwake_cli.interrupts import until_interrupted

        await until_interrupted(watch(flags, SYSTEM_CLOCK))
        return 0
    chosen, now = flags.filter, SYSTEM_CLOCK.now()
    async with flags.connect() as cluster:
        query = flags.query(cluster.namespace)
        async with flags.status_reader(cluster, query) as reader:
            readings = await reader.read()

    rows = [row for row in _rows(readings, chosen, now) if chosen.matches(row)]
    if not flags.is_table:
        say_data(list(map(status_json, rows)), flags.output)
    elif rows:
        click.echo("\n".join(status_lines(flags.table(query.namespace), rows, SYSTEM_CLOCK.now())))
    if not rows:
        _say_that_nothing_matches(flags, query.namespace)
    for warning in _warnings(readings, rows):
        say_warning(warning)
    return 0 if readings.is_complete and all(row.trigger.is_ok for row in rows) else 1


async def watch(flags: StatusFlags, clock: Clock) -> None:
    """Print the rows, and then each change to them, until cancelled. Only a failure of the first read is an error."""
    async with flags.connect() as cluster:
        query, chosen, rest = flags.query(cluster.namespace), flags.filter, Rest()
        changes, warned = Changes(flags.table(query.namespace) if flags.is_table else None, flags.output), set[str]()
        async with flags.status_reader(cluster, query, clock) as reader:
            readings, is_first = await reader.read(), True
            while True:
                rows = _rows(readings, chosen, clock.now())
                changes.show(rows, list(map(chosen.matches, rows)), clock.now())
                if is_first and not changes.keys:
                    _say_that_nothing_matches(flags, query.namespace)
                for warning in _warnings(readings, rows):
                    if warning not in warned:
                        warned.add(warning)
                        say_warning(warning)
                readings, is_first = await _read_again(reader, rest, readings), False


async def _read_again(reader: StatusReader, rest: Rest, last: Readings) -> Readings:
    has_failed = False
    while True:
        await rest.take(last.items)
        try:
            readings = await reader.read()
        except TagwakeError as error:
            if not has_failed:
                say_warning(f"the rows may be out of date: {error}")
            has_failed = True
        else:
            if has_failed:
                warn("The rows are up to date again.")
            return readings


def _rows(readings: Readings, chosen: Filter, now: datetime) -> list[Row]:
    groups = summaries(each.status for each in readings.items)
    return [row for each in readings.items for row in rows_of(each.status, now, groups) if chosen.follows(row)]


def _warnings(readings: Readings, rows: Sequence[Row]) -> list[str]:
    """Return the slips in the annotations of the workloads that have these rows."""
    with_warnings = [each.status for each in readings.items if each.status.warnings]
    shown = {row.workload for row in rows} if with_warnings else set()
    statuses = (each for each in with_warnings if each.workload in shown)
    return [f"{each.workload.namespace} {each.workload.short}: {text}" for each in statuses for text in each.warnings]


def _say_that_nothing_matches(flags: StatusFlags, namespace: str) -> None:
    where = scope_in_words(namespace)
    given = {"-l": flags.selector, "--image": flags.image, "--state": ",".join(flags.state)}
    if filters := " ".join(f"{flag} {quoted(text)}" for flag, text in given.items() if text):
        hint = " An image is named with its registry, as in ghcr.io/acme/web." if flags.image else ""
        warn(f"No trigger in {where} matches {filters}.{hint}")
    elif flags.is_table:
        check = "Check that name, try -A, or add" if namespace else "Add"
        warn(f"No workload in {where} follows a tag. {check} the annotation tagwake.dev/follow.")
