"""`tagwake status`."""

from tagwake_cli.command import command
from tagwake_cli.flags import ScopeFlags, SurveyFlags, WorkloadFlags
from tagwake_cli.inputs.events import events_by_uid, with_events
from tagwake_cli.inputs.survey import Survey
from tagwake_cli.inputs.workloads import connect, listed_entries, named_entry
from tagwake_cli.output.terminal import say, say_json, warn
from tagwake_cli.output.triggers import IN_ORDER, row, say_rows


class StatusFlags(SurveyFlags, ScopeFlags, WorkloadFlags):
    """The flags of `tagwake status`."""


@command(StatusFlags)
async def status(flags: StatusFlags) -> int:
    """List each trigger with its source, running image, newest image and state.

    \b
    Examples:
      tagwake status -A
      tagwake status -n shop --server http://127.0.0.1:8080 -o json
    """
    survey = await Survey.begin(flags)
    async with connect(flags) as cluster:
        if flags.workload:
            namespace, complete = flags.namespace or cluster.namespace, True
            entries = [await named_entry(cluster, flags.workload, namespace, flags.resources, survey.site)]
        else:
            namespace = flags.scope(cluster.namespace)
            entries, complete = await listed_entries(cluster, namespace, flags.resources, survey.site)
        await survey.look_up(entries, cluster)
        events = await events_by_uid(cluster, namespace)

    rows = [
        row(entry, decision)
        for entry in entries
        for decision in with_events(survey.step(entry).decisions, events[entry.workload.uid])
    ]
    troubled = [each for each in rows if each["state"] not in IN_ORDER]
    if flags.output == "json":
        say_json(rows)
    elif not rows:
        warn("No workload here follows a tag. Try -A, or add the annotation tagwake.dev/follow.")
    else:
        say_rows(rows)
        if troubled:
            say()
        for each in troubled:
            say(f"{each['namespace']} {each['workload']}: {each['reason']}")
    return 0 if complete and not troubled else 1
