"""Sets or lifts the freeze on Namespaces."""

from collections.abc import Sequence
from datetime import datetime

from tagwake.actions.runner import Done, Results, Runner, cluster_in_words
from tagwake.annotations.freeze import format_freeze, parse_freeze, written_reason
from tagwake.errors import BadInput, quoted
from tagwake.indexing.namespaces import namespace_rules
from tagwake.kube.namespaces import NAMESPACES, read_namespace
from tagwake.model.base import Value
from tagwake.model.entry import WorkloadId
from tagwake.model.names import FREEZE, LAST_ORDER
from tagwake.model.rollout import Freeze
from tagwake.rules.events import EventReason
from tagwake.rules.reasons import time_in_words
from tagwake.status.reading.namespaces import list_namespaces


class FreezeState(Value):
    """What a Namespace's annotation says."""

    is_frozen: bool
    until: datetime | None
    reason: str | None


class FreezeChange(Done, kw_only=True):
    """The freeze of one Namespace, before and after."""

    before: FreezeState
    after: FreezeState


class _Namespace(Value):
    id: WorkloadId  # inside itself, so that its Event goes where those whom it concerns can read it
    annotation: str | None


async def freeze(runner: Runner, names: Sequence[str], labels: str, wanted: Freeze) -> Results[FreezeChange]:
    """Freeze the named Namespaces or, with none, all that exist now and have these labels. It replaces any freeze."""
    return await _annotate(runner, await _read(runner, names, labels), format_freeze(wanted))


async def unfreeze(runner: Runner, names: Sequence[str], labels: str) -> Results[FreezeChange]:
    """End the freeze of the named Namespaces or, with none, of all that have one and have these labels."""
    found = await _read(runner, names, labels)
    return await _annotate(runner, [each for each in found if names or each.annotation is not None], None)


async def _read(runner: Runner, names: Sequence[str], labels: str) -> list[_Namespace]:
    found = [] if names else await list_namespaces(runner.cluster, labels)
    if labels and not found:
        raise BadInput(f"no namespace has the labels {quoted(labels)} ({cluster_in_words(runner.cluster)})")
    for name in names:
        if (one := await read_namespace(runner.cluster, name)) is None:
            raise BadInput(f"there is no namespace {name} ({cluster_in_words(runner.cluster)})")
        found.append(one)
    for each in found:
        if misspelt := namespace_rules(each).misspelt:
            runner.on_warning(f"namespace/{each.name} holds its releases until this is mended: {misspelt}")
    return [
        _Namespace(WorkloadId(NAMESPACES, each.name, each.name, each.uid), (each.annotations or {}).get(FREEZE))
        for each in found
    ]


async def _annotate(runner: Runner, namespaces: list[_Namespace], text: str | None) -> Results[FreezeChange]:
    """Write the annotation to each Namespace. With None, remove it."""

    async def act(namespace: _Namespace) -> FreezeChange:
        before, now, verb = namespace.annotation, runner.clock.now(), "freeze" if text else "unfreeze"
        annotations = {FREEZE: text} | ({LAST_ORDER: await runner.order(verb)} if before != text else {})
        await runner.merge(NAMESPACES.path(name=namespace.id.name), {"metadata": {"annotations": annotations}})
        change = f"{_in_words(before, now)} -> {_in_words(text, now)}"
        return FreezeChange(
            target=namespace.id,
            summary="frozen" if text else "unfrozen",
            changes=(change,) if before != text else (),
            event=EventReason.FROZEN if text else EventReason.UNFROZEN,
            event_note=f"tagwake {verb}: {change}",
            before=_state(before, now),
            after=_state(text, now),
        )

    return Results(await runner.run(namespaces, act))


def _in_words(text: str | None, now: datetime) -> str:
    if (parsed := parse_freeze(text)) is None:
        return "not frozen"
    if parsed.until and not parsed.holds_at(now):
        return f"not frozen since {time_in_words(parsed.until)}"
    end = time_in_words(parsed.until) if parsed.until else "unfreeze"
    return f"frozen until {end}" + (f" ({parsed.reason})" if parsed.reason else "")


def _state(text: str | None, now: datetime) -> FreezeState:
    parsed = parse_freeze(text)
    return FreezeState(
        is_frozen=parsed is not None and parsed.holds_at(now),
        until=parsed.until if parsed else None,
        reason=written_reason(text) if text else None,
    )
