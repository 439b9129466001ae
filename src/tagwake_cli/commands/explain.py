"""`tagwake explain`."""

from collections.abc import Iterator, Sequence
from typing import Annotated

from tagwake.kube.client import ApiError, Cluster
from tagwake.kube.namespaces import read_namespace
from tagwake.model.entry import Entry
from tagwake.model.workload import Json
from tagwake.rules.deciding.gating import UNPROTECTED
from tagwake.rules.events import WAITS
from tagwake.rules.gates import after, signature
from tagwake.rules.gates.table import promotes
from tagwake.rules.reasons import BaseReason, Reason, State, time_in_words
from tagwake.status.reading.decision_inputs import DecisionInputs
from tagwake.status.reading.events import Event, events_by_uid
from tagwake.status.reading.rollouts import read_rollouts
from tagwake.status.reading.statuses import status_of
from tagwake.status.reading.workloads import WorkloadReader
from tagwake.status.wording import name_of
from tagwake.status.workload import TriggerStatus, WorkloadStatus
from tagwake_cli.command import argument, command
from tagwake_cli.flags import DecisionInputFlags, OutputFlags
from tagwake_cli.render.rows import (
    explain_json,
    health_json,
    rows_of,
    serving_in_words,
    skipped_in_words,
    source_in_words,
)
from tagwake_cli.render.terminal import say, say_json, say_section, say_warning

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
_ADVICE_BY_REASON: dict[BaseReason, str] = {
    **dict.fromkeys(WAITS, "tagwake is running, and sends the patch when its turn comes."),
    Reason.NAMESPACE_THROTTLED: _CHECK_WEBHOOKS,
    Reason.NAMESPACE_TROUBLED: _CHECK_WEBHOOKS,
}
# Their sentences have it.
_NEED_NO_ADVICE = (Reason.CANNOT_COMPARE, Reason.NOT_SEEN_APPEARING, Reason.OWN_TAG_MOVED, Reason.OWN_TAG_NOT_FOLLOWED)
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
    """
    inputs = await DecisionInputs.load(flags.input_settings, say_warning)
    async with flags.connect() as cluster:
        namespace = flags.scope(cluster.namespace)
        reader = WorkloadReader(cluster, flags.resources, inputs.config, say_warning)
        found = await reader.named(flags.workload, namespace)
        (rollout,) = await read_rollouts(cluster, [found], namespace, flags.indexer, say_warning)
        entry = rollout.entry
        await inputs.look_up([entry], cluster)
        events = (await events_by_uid(cluster, namespace, say_warning))[entry.workload.uid]
        status = status_of(rollout, found.live, inputs, events)
        is_pending = any(each.reason is Reason.TAG_MOVED for each in status.triggers)
        doubt = await _doubt(cluster, entry, flags) if is_pending else None

    advice = [_advice(entry, each, doubt, flags) for each in status.triggers]
    if flags.output == "json":
        say_json(_as_json(status, advice, events))
    else:
        _say(status, advice, events, follows_tags=bool(entry.triggers))
    return 0 if all(each.is_ok for each in status.triggers) else 1


async def _doubt(cluster: Cluster, entry: Entry, flags: ExplainFlags) -> str | None:
    """Return why a pending release may be held after all, and so is not overdue."""
    try:
        if entry.workload.namespace:
            await read_namespace(cluster, entry.workload.namespace)
    except ApiError:
        return _NAMESPACE_UNREAD
    rules = entry.asked.rules
    return _OPEN_FROM_HERE if (after.KEY.of(rules) or signature.KEY.of(rules)) and not flags.server else None


def _advice(entry: Entry, trigger: TriggerStatus, doubt: str | None, flags: ExplainFlags) -> str | None:
    if not entry.workload.uid:
        return "Add one, for example: tagwake.dev/follow: '*'"
    if trigger.reason in _NEED_NO_ADVICE:
        return None
    if doubt and trigger.reason is Reason.TAG_MOVED:
        return doubt
    if trigger.is_held_by_rules:
        sees_only_the_newest = promotes(entry.asked.rules) and not flags.server
        sentences = (_EARLIER if sees_only_the_newest else None, trigger.way_through)
        return " ".join(filter(None, sentences)) or None
    return _ADVICE_BY_REASON.get(trigger.reason, _ADVICE.get(trigger.state))


def _as_json(status: WorkloadStatus, advice: Sequence[str | None], events: Sequence[Event]) -> Json:
    return {
        "key": status.workload.key,
        **health_json(status.health),
        "triggers": [explain_json(row) | {"advice": text} for row, text in zip(rows_of(status), advice, strict=True)],
        "verdicts": {each.fingerprint: each.verdict for each in status.verdicts},
        "warnings": status.warnings,
        "events": [{"time": each.event_time, "reason": each.reason, "message": each.message} for each in events],
    }


def _say(status: WorkloadStatus, advice: Sequence[str | None], events: Sequence[Event], *, follows_tags: bool) -> None:
    say(name_of(status.workload))
    if follows_tags and status.health:
        _say_fields([("Health", f"{status.health.state}: {status.health.message}")])
    for trigger, text in zip(status.triggers, advice, strict=True):
        _say_fields([*_fields(trigger), ("Advice", text)])
    say_section("Verdicts", [f"{each.fingerprint[:12]}  {each.verdict}" for each in status.verdicts])
    say_section("Warnings", status.warnings)
    say_section("Events", [f"{(each.event_time or '')[:19]}Z  {each.reason}  {each.message}" for each in events[-10:]])


def _fields(trigger: TriggerStatus) -> Iterator[tuple[str, str | None]]:
    held = trigger.held
    yield "Container", trigger.container
    yield "Source", source_in_words(trigger)
    yield "Wanted", trigger.running
    yield "Serving", serving_in_words(trigger)
    yield "Newest", trigger.newest
    yield "Waiting", held.image if held else None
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
