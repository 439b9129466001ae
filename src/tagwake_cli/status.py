"""`tagwake status` and `tagwake explain`: the live object, its Events and the known tags, through `decide`."""

from collections import defaultdict
from dataclasses import replace

from pydantic import AliasPath, Field

from tagwake.kube.client import ApiError, Cluster
from tagwake.kube.watch import pages
from tagwake.model.entry import Entry
from tagwake.model.kinds import Kind
from tagwake.model.names import EVENT_CONTROLLER
from tagwake.model.workload import Object
from tagwake.rules.deciding.decide import Decision, State, decide
from tagwake_cli.flags import Flags
from tagwake_cli.inputs.survey import HEALTHY, Survey, row, say_rows
from tagwake_cli.inputs.workloads import connect, listed_entries, named_entry, namespace_of
from tagwake_cli.output.terminal import say, say_json, warn

_FOUND_BY_TRYING = {"PatchFailed": State.FAILING, "ImageContested": State.CONTESTED}
_ADVICE = {
    State.PENDING: "If it stays so, check that tagwake runs, and that it watches this kind and namespace.",
    State.UNKNOWN: "Check the name. For a tag that is only announced, pass --server to see what the indexer knows.",
    State.REFUSED: "Push or announce the tag again. To go back on purpose, use: tagwake rollback --to IMAGE",
    State.REGISTRY_ERROR: "The workload keeps its image. Check the name, the registry and the login.",
    State.BROKEN: "Mend the annotation.",
    State.FAILING: "tagwake keeps trying. Remove the cause that the API server gave.",
}


class _Event(Object):
    uid: str = Field(default="", validation_alias=AliasPath("involvedObject", "uid"))
    event_time: str | None = None
    reason: str = ""
    message: str = ""


async def status(flags: Flags) -> int:
    found, complete = await _gather(flags)
    rows = [row(entry, decision) for entry, decisions, _ in found for decision in decisions]
    unhealthy = [each for each in rows if each["state"] not in HEALTHY]
    if flags["output"] == "json":
        say_json(rows)
    elif not rows:
        warn("No workload here follows a tag. Try -A, or add the annotation tagwake.dev/follow.")
    else:
        say_rows(rows)
        if unhealthy:
            say()
        for each in unhealthy:
            say(f"{each['namespace']} {each['workload']}: {each['reason']}")
    return 0 if complete and not unhealthy else 1


async def explain(flags: Flags) -> int:
    ((entry, decisions, events),), _ = await _gather(flags)
    triggers = []
    for decision in decisions:
        applied = entry.stamp.get(decision.trigger.container.label) if decision.trigger.container else None
        history = {"previous": applied.previous, "event": applied.time.isoformat()} if applied else {}
        advice = _ADVICE.get(decision.state) if entry.uid else "Add one, for example: tagwake.dev/follow: '*'"
        triggers.append(row(entry, decision) | history | {"advice": advice})
    if flags["output"] == "json":
        shown = [{"time": each.event_time, "reason": each.reason, "message": each.message} for each in events]
        say_json({"key": entry.key, "triggers": triggers, "warnings": entry.warnings, "events": shown})
    else:
        say(f"{entry.kind.short(entry.name)} in {entry.namespace}")
        for trigger in triggers:
            say()
            for name in ("container", "source", "running", "newest", "previous", "event", "state", "reason", "advice"):
                if trigger.get(name):
                    say(f"  {name.capitalize() + ':':<11}{trigger[name]}")
        for title, lines in (
            ("Warnings", entry.warnings),
            ("Events", [f"{(each.event_time or '')[:19]}Z  {each.reason}  {each.message}" for each in events[-10:]]),
        ):
            for line in ("", f"{title}:", *(f"  {line}" for line in lines)) if lines else ():
                say(line)
    return 0 if all(decision.state in HEALTHY for decision in decisions) else 1


async def _gather(flags: Flags) -> tuple[list[tuple[Entry, list[Decision], list[_Event]]], bool]:
    survey = await Survey.begin(flags)
    async with connect(flags) as cluster:
        namespace = namespace_of(cluster, flags)
        if flags["workload"]:
            entries, complete = [await named_entry(cluster, flags["workload"], flags, survey.site)], True
        else:
            entries, complete = await listed_entries(cluster, namespace, flags, survey.site)
        await survey.look_up(entries, cluster)
        events = await _events(cluster, namespace)
    return [(e, _with_events(decide(e, survey.tags), events[e.uid]), events[e.uid]) for e in entries], complete


async def _events(cluster: Cluster, namespace: str) -> dict[str, list[_Event]]:
    """By uid, oldest first. The core API's view of them is the one that the `view` role may read."""
    found: list[_Event] = []
    query = {"fieldSelector": f"reportingComponent={EVENT_CONTROLLER}"}
    try:
        async for page, _ in pages(cluster, Kind("events", "v1", "Event").path(namespace), _Event, query):
            found += page
    except ApiError as error:
        warn(f"warning: Events are left out: {error}")
    events = defaultdict(list)
    for event in sorted(found, key=lambda each: each.event_time or ""):
        events[event.uid].append(event)
    return events


def _with_events(decisions: list[Decision], events: list[_Event]) -> list[Decision]:
    """A pending change may be one that a reactor has tried, and has reported on since its last success."""
    last = next((each for each in reversed(events) if each.reason in (*_FOUND_BY_TRYING, "ImageUpdated")), None)
    if last is None or last.reason not in _FOUND_BY_TRYING:
        return decisions
    state, reason = _FOUND_BY_TRYING[last.reason], last.message.partition(": ")[2]
    return [replace(each, state=state, reason=reason) if each.change else each for each in decisions]
