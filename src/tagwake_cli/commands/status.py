"""`tagwake status`."""

from contextlib import aclosing
from typing import Annotated, Literal, Self

import click
from pydantic import AfterValidator, model_validator

from tagwake.errors import BadInput, quoted
from tagwake.kube.client import Cluster
from tagwake.kube.watch import Scope
from tagwake.model.config import IndexerConfig
from tagwake.model.health import HealthState
from tagwake.model.kinds import Resource
from tagwake.model.reference import parse_reference
from tagwake.rules.reasons import State
from tagwake.runtime.clock import SYSTEM_CLOCK, Clock
from tagwake.status.reading.decision_inputs import DecisionInputs
from tagwake.status.reading.events import events_by_uid
from tagwake.status.reading.rollouts import read_rollouts
from tagwake.status.reading.statuses import status_of, timed_model
from tagwake.status.reading.workloads import Found, WorkloadReader
from tagwake_cli.command import command, option, with_commas
from tagwake_cli.flags import DecisionInputFlags, ScopeFlags, WorkloadFlags
from tagwake_cli.render.rows import Filter, rows_of, status_json
from tagwake_cli.render.status import Changes, status_lines
from tagwake_cli.render.status_table import Table
from tagwake_cli.render.terminal import say_json, say_warning, scope_in_words, wants_colour, warn


def _state(text: str) -> str:
    if text.lower() not in (*State, *HealthState):
        raise BadInput(f"{quoted(text)} is no state ({', '.join(State)}) and no health ({', '.join(HealthState)})")
    return text.lower()


def _image(text: str | None) -> str | None:
    if text is not None:
        parse_reference(text)
    return text


class StatusFlags(DecisionInputFlags, ScopeFlags, WorkloadFlags):
    """The flags of `tagwake status`."""

    selector: Annotated[str, option("-l", metavar="LABELS", help="A label selector, as kubectl takes it.")] = ""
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
        Literal["text", "wide", "json"],
        option("-o", type=click.Choice(["text", "wide", "json"]), help="text fits 120 columns; wide shortens nothing."),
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

    def table(self, namespace: str) -> Table:
        is_wide = self.output == "wide"
        return Table(is_wide, has_namespaces=not namespace, has_times=self.watch, has_colour=wants_colour())


@command(StatusFlags)
async def status(flags: StatusFlags) -> int:
    """List each trigger with its images and its state, and its workload's health.

    AGE is the time since whoever set the WANTED image last wrote to the workload. WAITED is how long the NEXT image is
    known to have been there. The exit code is about the rows that are shown.

    \b
    Examples:
      tagwake status -A
      tagwake status -A --state failed,gated -l team=shop
      tagwake status --image ghcr.io/acme/web --watch
      tagwake status -n shop --server http://127.0.0.1:8080 -o json
    """
    if flags.watch:
        from tagwake_cli.watching.status import until_interrupted

        await until_interrupted(watch(flags, SYSTEM_CLOCK))
        return 0
    inputs, chosen = await DecisionInputs.load(flags.input_settings, say_warning), flags.filter
    async with flags.connect() as cluster:
        namespace = flags.scope(cluster.namespace)
        found, complete = await _workloads(cluster, flags, inputs.config)
        found = [each for each in found if chosen.has_image(each.entry)]
        rollouts = await read_rollouts(cluster, found, namespace, flags.indexer, say_warning)
        wanted = [(each, live) for each, (_, live) in zip(rollouts, found, strict=True) if chosen.may_match(each.entry)]
        await inputs.look_up([each.entry for each, _ in wanted], cluster)
        events = await events_by_uid(cluster, namespace, say_warning)

    statuses = (
        status_of(each, live, inputs, events[each.entry.workload.uid], image=chosen.image) for each, live in wanted
    )
    rows = [row for each in statuses for row in rows_of(each) if chosen.matches(row)]
    if flags.output == "json":
        say_json(list(map(status_json, rows)))
    elif rows:
        click.echo("\n".join(status_lines(flags.table(namespace), rows, inputs.clock.now())))
    if not rows:
        _say_that_nothing_matches(flags, namespace)
    shown = {row.workload.key for row in rows}
    for entry, _ in found:
        if entry.key in shown or not chosen.states:
            for warning in entry.asked.warnings:
                say_warning(f"{entry.workload.namespace} {entry.workload.short}: {warning}")
    return 0 if complete and all(row.trigger.is_ok for row in rows) else 1


async def watch(flags: StatusFlags, clock: Clock) -> None:
    """Print the rows, and then each change to them, until cancelled."""
    from tagwake_cli.watching.status import StatusWatch

    config = (await DecisionInputs.load(flags.input_settings, say_warning, clock)).config
    async with flags.connect() as cluster:
        namespace = flags.scope(cluster.namespace)
        scopes = [Scope(each, namespace, labels=flags.selector) for each in flags.resources]
        if flags.workload:
            reader = WorkloadReader(cluster, flags.resources, config, say_warning)
            named = (await reader.named(flags.workload, namespace)).id
            scopes = [Scope(Resource(named.kind.resource, named.kind.pod_spec), namespace, named.name)]
        changes = Changes(None if flags.output == "json" else flags.table(namespace))
        async with aclosing(StatusWatch(cluster, flags, config, scopes, flags.filter, clock)) as watching:
            await watching.start(changes)
            if not changes.keys:
                _say_that_nothing_matches(flags, namespace)
            await watching.run(changes)


async def _workloads(cluster: Cluster, flags: StatusFlags, config: IndexerConfig) -> tuple[list[Found], bool]:
    """Return the workloads that the flags name, and whether every kind could be listed."""
    namespace = flags.scope(cluster.namespace)
    reader = WorkloadReader(cluster, flags.resources, config, say_warning, timed_model)
    if flags.workload:
        return [await reader.named(flags.workload, namespace)], True
    return await reader.listed(namespace, flags.selector)


def _say_that_nothing_matches(flags: StatusFlags, namespace: str) -> None:
    where = scope_in_words(namespace)
    given = {"-l": flags.selector, "--image": flags.image, "--state": ",".join(flags.state)}
    if filters := " ".join(f"{flag} {quoted(text)}" for flag, text in given.items() if text):
        hint = " An image is named with its registry, as in ghcr.io/acme/web." if flags.image else ""
        warn(f"No trigger in {where} matches {filters}.{hint}")
    elif flags.output != "json":
        check = "Check that name, try -A, or add" if namespace else "Add"
        warn(f"No workload in {where} follows a tag. {check} the annotation tagwake.dev/follow.")
