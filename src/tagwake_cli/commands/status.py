"""`tagwake status`."""

import itertools
from collections.abc import Iterator, Sequence

from tagwake.model.health import ROLLING, HealthState
from tagwake.model.workload import Json
from tagwake.rules.deciding.held import SKIPPED_BY_NOW, in_words
from tagwake.rules.deciding.reasons import GateName, State
from tagwake_cli.command import command
from tagwake_cli.flags import ScopeFlags, SurveyFlags, WorkloadFlags
from tagwake_cli.inputs.events import events_by_uid, with_events
from tagwake_cli.inputs.rollouts import rollouts_of
from tagwake_cli.inputs.survey import Survey
from tagwake_cli.inputs.workloads import connect, listed_workloads, named_workload
from tagwake_cli.output.terminal import say, say_json, warn
from tagwake_cli.output.triggers import IN_ORDER, held_in_lines, row, say_rollouts, with_rollout


class StatusFlags(SurveyFlags, ScopeFlags, WorkloadFlags):
    """The flags of `tagwake status`."""


@command(StatusFlags)
async def status(flags: StatusFlags) -> int:
    """List each trigger with its images and its state, and its workload's health.

    \b
    Examples:
      tagwake status -A
      tagwake status -n shop --server http://127.0.0.1:8080 -o json
    """
    survey = await Survey.begin(flags)
    async with connect(flags) as cluster:
        if flags.workload:
            namespace, complete = flags.namespace or cluster.namespace, True
            found = [await named_workload(cluster, flags.workload, namespace, flags.resources, survey.site)]
        else:
            namespace = flags.scope(cluster.namespace)
            found, complete = await listed_workloads(cluster, namespace, flags.resources, survey.site)
        rollouts = await rollouts_of(cluster, found, namespace, flags.server)
        await survey.look_up([each.entry for each in found], cluster)
        events = await events_by_uid(cluster, namespace)

    rows = [
        with_rollout(row(each.entry, decision), each.entry, each.serving_in(decision.trigger))
        for each in rollouts
        for decision in with_events(survey.step(each.entry).decisions, events[each.entry.workload.uid])
    ]
    if flags.output == "json":
        say_json(rows)
    elif not rows:
        warn("No workload here follows a tag. Try -A, or add the annotation tagwake.dev/follow.")
    else:
        say_rollouts(rows)
        if notes := dict.fromkeys(_notes(rows)):
            say()
        for line in itertools.chain(*notes):
            say(line)
    for entry, _ in found:
        for warning in entry.asked.warnings:
            warn(f"warning: {entry.workload.namespace} {entry.workload.short}: {warning}")
    return 0 if complete and all(each["state"] in IN_ORDER for each in rows) else 1


def _notes(rows: Sequence[Json]) -> Iterator[tuple[str, ...]]:
    broken = {each["key"] for each in rows if each["state"] == State.BROKEN}
    for each in rows:
        name = f"{each['namespace']} {each['workload']}"
        if each["gate"] not in (None, GateName.REJECTED):
            yield tuple(held_in_lines(name, each))
        elif each["state"] == State.HELD and each["key"] in broken:
            pass  # that row has the cause
        elif each["state"] not in IN_ORDER or each["state"] == State.GATED:
            yield (f"{name}: {each['reason']}",)
        is_blocked = each["health"] == HealthState.ROLLING and each["healthReason"] != ROLLING.reason
        if each["health"] == HealthState.FAILED or is_blocked:
            yield (f"{name}: {each['healthReason']}",)
    if any(gate["gate"] in SKIPPED_BY_NOW for each in rows for gate in each["gates"]):
        yield (f"For a hot fix, this skips {in_words(SKIPPED_BY_NOW)}: tagwake approve KIND/NAME DIGEST --now",)
