"""`tagwake explain`."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated

from tagwake.kube.client import ApiError, Cluster
from tagwake.kube.namespaces import read_namespace
from tagwake.model.entry import Entry
from tagwake.model.labels import rulings
from tagwake.model.workload import Json
from tagwake.rules.deciding.gating import UNPROTECTED
from tagwake.rules.decisions import Decision
from tagwake.rules.events import WAITS
from tagwake.rules.gates import after, signature
from tagwake.rules.gates.holds import way_through
from tagwake.rules.gates.table import promotes
from tagwake.rules.reasons import BaseReason, Reason, State, time_in_words
from tagwake.rules.releases.container import releases_of
from tagwake_cli.command import argument, command
from tagwake_cli.flags import DecisionInputFlags, OutputFlags
from tagwake_cli.inputs.decision_inputs import DecisionInputs
from tagwake_cli.inputs.events import Event, events_by_uid, with_events
from tagwake_cli.inputs.rollouts import Rollout, rollouts_of
from tagwake_cli.inputs.workloads import connect, named_workload
from tagwake_cli.render.terminal import say, say_json, say_section
from tagwake_cli.render.triggers import OK_STATES, health_in_words, row, serving_in_words, with_rollout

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
_NAMESPACE_UNREAD = "You may not read its Namespace, whose rules or freeze may hold this release. See its Events."
_OPEN_FROM_HERE = "No gate holds it as seen from here, but the indexer may know less. Pass --server to see its view."
_EARLIER = "An earlier digest may be nearer to passing; only the indexer knows those (pass --server)."
_IMAGES = ("wanted", "serving", "newest", "waiting", "previous", "fallback")
_SHOWN = ("container", "source", *_IMAGES, "event", "state", "until", "reason", "note", "advice")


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
    inputs = await DecisionInputs.begin(flags)
    async with connect(flags) as cluster:
        namespace = flags.scope(cluster.namespace)
        found = await named_workload(cluster, flags.workload, namespace, flags.resources, inputs.config)
        (rollout,) = await rollouts_of(cluster, [found], namespace, flags.server)
        entry = rollout.entry
        await inputs.look_up([entry], cluster, near_misses=True)
        events = (await events_by_uid(cluster, namespace))[entry.workload.uid]
        decisions = with_events(inputs.step(entry).decisions, events)
        is_pending = any(each.reason is Reason.TAG_MOVED for each in decisions)
        doubt = await _doubt(cluster, entry, flags) if is_pending else None

    triggers = [
        _described(rollout, each, inputs) | {"advice": _advice(entry, each, doubt, flags)} for each in decisions
    ]
    if flags.output == "json":
        shown = [{"time": each.event_time, "reason": each.reason, "message": each.message} for each in events]
        health = {name: triggers[0][name] for name in ("health", "healthReason")}
        verdicts = {each.fingerprint: each.verdict for each in rulings(entry.observed.labels)}
        about = {"triggers": triggers, "verdicts": verdicts, "warnings": entry.asked.warnings, "events": shown}
        say_json({"key": entry.key, **health, **about})
    else:
        _say(entry, triggers, events)
    return 0 if all(decision.state in OK_STATES for decision in decisions) else 1


async def _doubt(cluster: Cluster, entry: Entry, flags: ExplainFlags) -> str | None:
    """Why a pending release may be held after all, and so is not overdue."""
    try:
        if entry.workload.namespace:
            await read_namespace(cluster, entry.workload.namespace)
    except ApiError:
        return _NAMESPACE_UNREAD
    rules = entry.asked.rules
    return _OPEN_FROM_HERE if (after.KEY.of(rules) or signature.KEY.of(rules)) and not flags.server else None


def _advice(entry: Entry, decision: Decision, doubt: str | None, flags: ExplainFlags) -> str | None:
    if not entry.workload.uid:
        return "Add one, for example: tagwake.dev/follow: '*'"
    if decision.reason in (Reason.CANNOT_COMPARE, Reason.NOT_SEEN_APPEARING):
        return None  # the reason has it
    if doubt and decision.reason is Reason.TAG_MOVED:
        return doubt
    if decision.gated:
        sees_only_the_newest = promotes(entry.asked.rules) and not flags.server
        sentences = (_EARLIER if sees_only_the_newest else None, way_through(entry, decision))
        return " ".join(filter(None, sentences)) or None
    return _ADVICE_BY_REASON.get(decision.reason, _ADVICE.get(decision.state))


def _described(rollout: Rollout, decision: Decision, inputs: DecisionInputs) -> Json:
    entry = rollout.entry
    releases = releases_of(entry, decision.trigger.container)
    history = {"previous": releases.previous, "event": releases.order[0].isoformat()} if releases.order else {}
    history |= {"lastHealthy": releases.last_healthy} if releases.last_healthy else {}
    described = with_rollout(row(entry, decision), entry, rollout.serving_in(decision.trigger)) | history
    if miss := inputs.skipped_tag(entry, decision.trigger):
        tag, cause = miss
        described |= {"passedOver": tag, "note": f"{tag} is newer, but {cause}"}
    return described


def _say(entry: Entry, triggers: Sequence[Json], events: Sequence[Event]) -> None:
    say(f"{entry.workload.short} in {entry.workload.namespace}")
    if entry.triggers and (health := entry.observed.health):
        say()
        say(f"  {'Health:':<11}{health.state}: {health_in_words(entry)}")
    for trigger in triggers:
        say()
        shown = trigger | {"wanted": trigger["running"], "serving": serving_in_words(trigger)}
        if "event" in trigger:
            shown["event"] = time_in_words(datetime.fromisoformat(trigger["event"]))
        shown["fallback"] = trigger.get("lastHealthy")
        for name in _SHOWN:
            if name == "reason" and trigger["gates"]:
                _say_gates(trigger)
            elif shown.get(name):
                say(f"  {name.capitalize() + ':':<11}{shown[name]}")
    say_section("Verdicts", [f"{each.fingerprint[:12]}  {each.verdict}" for each in rulings(entry.observed.labels)])
    say_section("Warnings", entry.asked.warnings)
    say_section("Events", [f"{(each.event_time or '')[:19]}Z  {each.reason}  {each.message}" for each in events[-10:]])


def _say_gates(trigger: Json) -> None:
    for each in trigger["gates"]:
        say(f"  {'Gate:':<11}{each['gate']}: {each['reason']}")
    if trigger["unprotected"]:
        say(f"  {'Warning:':<11}{UNPROTECTED}")
