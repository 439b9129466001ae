"""`tagwake explain`."""

import asyncio
from collections.abc import Iterator, Sequence
from typing import Annotated

from msgspec.structs import asdict

from tagwake.kube.client import ApiError, Cluster
from tagwake.kube.namespaces import read_namespace
from tagwake.model.entry import Entry
from tagwake.model.workload import Json
from tagwake.rules.deciding.gating import UNPROTECTED
from tagwake.rules.events import WAITS
from tagwake.rules.gates import after, signature
from tagwake.rules.gates.table import promotes
from tagwake.rules.reasons import Reason, State, time_in_words
from tagwake.runtime.clock import SYSTEM_CLOCK
from tagwake.status.groups import GroupSummary, summaries
from tagwake.status.reading.events import Event, events_of
from tagwake.status.reading.reader import Reading, StatusQuery
from tagwake.status.reading.workloads import group_named
from tagwake.status.wording import name_of
from tagwake.status.workload import TriggerStatus, WorkloadStatus
from tagwake_cli.command import argument, command
from tagwake_cli.flags import DecisionInputFlags, OutputFlags
from tagwake_cli.render.git import diff_in_lines, git_json, place_in_words
from tagwake_cli.render.groups import group_in_lines, group_json
from tagwake_cli.render.rows import (
    explain_json,
    health_json,
    rows_of,
    serving_in_words,
    skipped_in_words,
    source_in_words,
)
from tagwake_cli.render.terminal import say, say_data, say_section, say_warning

_ADVICE = {
    State.PENDING: (
        "The patch is overdue, unless the tag has moved since the last poll. Check that tagwake runs "
        "(kubectl get pods -n tagwake), that it is no --dry-run, and that it watches this kind and namespace."
    ),
    State.UNKNOWN: "Check the name. For a tag that is only announced, pass --server to see what the indexer knows.",
    State.WAITING: "The indexer is asking the registry. If it stays so, read the leading indexer's log.",
    State.REFUSED: "Push the tag again, or widen the range. To go back on purpose: tagwake rollback --to IMAGE",
    State.REGISTRY_ERROR: "The workload keeps its image. Check the name, the registry and the login.",
    State.BROKEN: "Mend the annotation.",
    State.FAILING: "tagwake keeps trying. Remove the cause that the API server gave.",
}
_CHECK_WEBHOOKS = "Check this namespace's admission webhooks, and its PatchFailed Events. tagwake keeps trying."
_ADVICE_BY_REASON: dict[str, str] = {
    **dict.fromkeys((Reason.NO_EDIT.name, Reason.NO_PLACE.name), 'See "When it cannot commit" in docs/gitops.md.'),
    **dict.fromkeys((each.name for each in WAITS), "tagwake is running, and sends the patch when its turn comes."),
    Reason.NAMESPACE_THROTTLED.name: _CHECK_WEBHOOKS,
    Reason.NAMESPACE_TROUBLED.name: _CHECK_WEBHOOKS,
}
# Their sentences have it.
_NEED_NO_ADVICE = (
    *(Reason.CANNOT_COMPARE, Reason.NOT_SEEN_APPEARING, Reason.OWN_TAG_MOVED, Reason.OWN_TAG_NOT_FOLLOWED),
    *(Reason.AWAITS_PODS, Reason.COMMIT_FAILS, Reason.COMMIT_HAS_NO_EFFECT, Reason.COMMIT_DECLINED),
)
_NAMESPACE_UNREAD = "You may not read its Namespace, whose rules or freeze may hold this release. See its Events."
_OPEN_FROM_HERE = "No gate holds it as seen from here, but the indexer may know less. Pass --server to see its view."
_EARLIER = "An earlier digest may be nearer to passing; only the indexer knows those (pass --server)."


class ExplainFlags(OutputFlags, DecisionInputFlags):
    """The flags of `tagwake explain`."""

    workload: Annotated[tuple[str, ...], argument(nargs=-1, required=True, metavar="KIND/NAME")]


@command(ExplainFlags)
async def explain(flags: ExplainFlags) -> int:
    """Say why a workload did or did not roll, and what to do.

    It shows each trigger's images, state and gates, and the reactor's Events. It exits with 1 if one has a problem.

    \b
    Examples:
      tagwake explain deploy/web -n shop
      tagwake explain group/core -n shop
    """
    async with flags.connect() as cluster:
        namespace = flags.scope(cluster.namespace)
        query = StatusQuery(
            namespace=namespace,
            workload=flags.workload,
            resources=flags.resources,
            config=flags.config,
            with_serving=True,
        )
        async with flags.status_reader(cluster, query) as reader:
            readings = (await reader.read()).items
        explained = await asyncio.gather(*(_explained(cluster, each, flags) for each in readings))

    group = GroupSummary.of([each.status for each in readings]) if group_named(flags.workload) else None
    if flags.output != "text":
        members = [_as_json(*each) for each in explained]
        say_data(group_json(group) | {"members": members} if group else members[0], flags.output)
    else:
        if group:
            first, *others = group_in_lines(group, with_all_offers=True)
            for line in (f"{name_of(group.id)}: {first}", *others):
                say(line)
        for reading, each in zip(readings, explained, strict=True):
            if group:
                say()
            _say(*each, follows_tags=bool(reading.entry and reading.entry.triggers))
    return 0 if all(trigger.is_ok for each in readings for trigger in each.status.triggers) else 1


async def _explained(
    cluster: Cluster, reading: Reading, flags: ExplainFlags
) -> tuple[WorkloadStatus, list[str | None], list[Event]]:
    """Return a workload's status, the advice for each of its triggers, and its Events."""
    status, entry = reading.status, reading.entry
    assert entry
    events = await events_of(cluster, entry.workload, say_warning) if entry.workload.uid else []
    sees_all = reading.is_published or bool(flags.server)
    is_pending = not reading.is_published and any(each.reason == Reason.TAG_MOVED.name for each in status.triggers)
    doubt = await _doubt(cluster, entry, sees_all) if is_pending else None
    return status, [_advice(entry, each, doubt, sees_all) for each in status.triggers], events


async def _doubt(cluster: Cluster, entry: Entry, sees_all: bool) -> str | None:
    """Return why a pending release may be held after all, and so is not overdue."""
    try:
        if entry.workload.namespace:
            await read_namespace(cluster, entry.workload.namespace)
    except ApiError:
        return _NAMESPACE_UNREAD
    rules = entry.asked.rules
    return _OPEN_FROM_HERE if (after.KEY.of(rules) or signature.KEY.of(rules)) and not sees_all else None


def _advice(entry: Entry, trigger: TriggerStatus, doubt: str | None, sees_all: bool) -> str | None:
    if trigger.is_in_group and trigger.state is State.BROKEN and not trigger.problem:
        return None
    if not entry.workload.uid:
        return "Add one, for example: tagwake.dev/follow: '*'"
    if any(trigger.reason == each.name for each in _NEED_NO_ADVICE):
        return None
    if doubt and trigger.reason == Reason.TAG_MOVED.name:
        return doubt
    if trigger.is_held_by_rules:
        sees_only_the_newest = promotes(entry.asked.rules) and not sees_all
        sentences = (_EARLIER if sees_only_the_newest else None, trigger.way_through)
        return " ".join(filter(None, sentences)) or None
    return _ADVICE_BY_REASON.get(trigger.reason, _ADVICE.get(trigger.state))


def _as_json(status: WorkloadStatus, advice: Sequence[str | None], events: Sequence[Event]) -> Json:
    return {
        "key": status.workload.key,
        **health_json(status.health),
        "checks": [asdict(each) for each in status.health.checks] if status.health else [],
        "group": next(map(group_json, summaries([status]).values()), None),
        "git": git_json(status.git),
        "triggers": [
            explain_json(row) | {"advice": text}
            for row, text in zip(rows_of(status, SYSTEM_CLOCK.now()), advice, strict=True)
        ],
        "verdicts": {each.fingerprint: each.verdict for each in status.verdicts},
        "warnings": status.warnings,
        "events": [{"time": each.event_time, "reason": each.reason, "message": each.message} for each in events],
    }


def _say(status: WorkloadStatus, advice: Sequence[str | None], events: Sequence[Event], *, follows_tags: bool) -> None:
    say(name_of(status.workload))
    if follows_tags and status.health:
        checks = (
            ("Check", f"{e.name}: {e.state}" + (f": {', '.join(e.values)}" if e.values else ""))
            for e in status.health.checks
        )
        groups = (("Group", f"{id.short}, {each.in_words()}") for id, each in summaries([status]).items())
        _say_fields([("Health", f"{status.health.state}: {status.health.message}"), *checks, *groups])
    if (git := status.git) and git.repository:
        _say_fields([("Git", place_in_words(git)), ("Review", git.pull_request)])
    for trigger, text in zip(status.triggers, advice, strict=True):
        _say_fields([*_fields(status, trigger), ("Advice", text)])
    say_section("Next commit", diff_in_lines(status.git) if status.git else [])
    say_section("Verdicts", [f"{each.fingerprint[:12]}  {each.verdict}" for each in status.verdicts])
    say_section("Warnings", status.warnings)
    say_section("Events", [f"{(each.event_time or '')[:19]}Z  {each.reason}  {each.message}" for each in events[-10:]])


def _fields(status: WorkloadStatus, trigger: TriggerStatus) -> Iterator[tuple[str, str | None]]:
    held = trigger.held
    yield "Container", trigger.container
    yield "Source", source_in_words(trigger)
    yield "Wanted", trigger.running
    yield "Version", status.version_of(trigger.running)
    yield "Serving", serving_in_words(trigger)
    yield "Newest", trigger.newest
    version = status.version_of(held.image) if held and not (trigger.source and trigger.source.policy) else None
    yield "Waiting", (f"{held.image} ({version})" if version else held.image) if held else None
    yield "Previous", trigger.previous
    yield "Fallback", trigger.last_healthy
    yield "Event", time_in_words(trigger.released_at) if trigger.released_at else None
    yield "State", trigger.state
    if held:
        yield "Until", time_in_words(held.until) if held.until else None
        yield from (("Gate", f"{each.gate}: {each.reason}") for each in held.gates)
        yield "Warning", UNPROTECTED if trigger.is_unprotected else None
    else:
        yield "Reason", trigger.message
    yield "Note", skipped_in_words(trigger)


def _say_fields(fields: Sequence[tuple[str, str | None]]) -> None:
    """Print an empty line, and then each field that has a value."""
    say()
    for title, value in fields:
        if value:
            say(f"  {title + ':':<11}{value}")
