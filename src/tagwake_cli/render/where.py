"""Prints `where`: the board of services and stages, and the places of one version."""

from collections.abc import Iterator, Mapping, Sequence

from tagwake.model.base import replace
from tagwake.model.health import HealthState
from tagwake.model.labels import fingerprint_of
from tagwake.model.workload import Json
from tagwake.rules.reasons import State
from tagwake.status.groups import GroupSummary, gates_of, summaries
from tagwake.status.published import gates_in_words, leading_trigger, version_in_words
from tagwake.status.versions import short_version
from tagwake.status.where import Place, Presence, Stages, named_group
from tagwake.status.workload import WorkloadStatus
from tagwake_cli.render.terminal import printable, say, say_table
from tagwake_cli.render.text import WIDTH, wrapped

_GAP = 3
_PLAIN = (HealthState.HEALTHY, HealthState.UNPROVEN)
_BY_CONCERN = (HealthState.FAILED, HealthState.ROLLING, HealthState.SOAKING, *_PLAIN)
_USUAL = (State.CURRENT, State.GATED, State.PENDING)


def say_board(services: Mapping[str, Stages], stages: Sequence[str]) -> None:
    """Print a row for each service or group, and a column for each stage. Stages that do not fit get another table."""
    cells: dict[str, dict[str, str]] = {stage: {} for stage in stages}
    for name, by_stage in services.items():
        for stage, status in by_stage.items():
            if not named_group(status):
                cells[stage][name] = _cell(status)
    for id, group in summaries(status for by_stage in services.values() for status in by_stage.values()).items():
        cells[id.namespace][id.short] = _group_cell(group)
    longest = max(len(name) for column in cells.values() for name in column)
    for position, some in enumerate(_within_width(cells, WIDTH - longest)):
        if position:
            say()
        names = sorted({name for stage in some for name in cells[stage]})
        rows = ([name, *(cells[stage].get(name) for stage in some)] for name in names)
        say_table(["SERVICE", *(printable(stage.upper()) for stage in some)], rows)


def board_json(services: Mapping[str, Stages], stages: Sequence[str]) -> list[Json]:
    order = {stage: position for position, stage in enumerate(stages)}
    return [
        {"service": name, "stages": [_stage_json(by_stage[stage]) for stage in sorted(by_stage, key=order.__getitem__)]}
        for name, by_stage in services.items()
    ]


def say_places(places: Sequence[Place]) -> None:
    places = _with_groups_as_one(places)
    rows = (
        (
            each.workload.namespace,
            each.workload.short,
            each.version and short_version(each.version),
            _digest(each.image),
            " ".join(filter(None, (each.presence, _after_presence(each)))),
        )
        for each in places
    )
    say_table(("NAMESPACE", "WORKLOAD", "VERSION", "DIGEST", "STATUS"), rows)
    worth_a_note = (
        each
        for each in places
        if each.presence in (Presence.WAITS, Presence.REJECTED) or each.word == HealthState.FAILED
    )
    notes = [printable(f"{each.workload.namespace} {each.workload.short}: {each.reason}") for each in worth_a_note]
    for line in ["", *(line for note in notes for line in wrapped(note))] if notes else []:
        say(line)


def place_json(place: Place) -> Json:
    return {
        "key": place.workload.key,
        "namespace": place.workload.namespace,
        "workload": place.workload.short,
        "container": place.container,
        "group": place.group and place.group.name,
        "image": place.image,
        "version": place.version,
        "presence": place.presence,
        "health": (place.word or None) if place.presence is Presence.RUNS else None,
        "waitsFor": place.word if place.presence is Presence.WAITS else None,
        "reason": place.reason,
    }


def _with_groups_as_one(places: Sequence[Place]) -> list[Place]:
    """Give the members on which a version stands alike one place, with the words of the one that is least well."""
    alike: dict[object, list[Place]] = {}
    for position, each in enumerate(places):
        alike.setdefault((each.group, each.version, each.presence) if each.group else position, []).append(each)
    found = []
    for some in alike.values():
        worst = min(some, key=lambda each: _BY_CONCERN.index(each.word) if each.word in _BY_CONCERN else 0)
        image = worst.image if len({fingerprint_of(each.image) for each in some}) == 1 else ""
        found.append(replace(worst, workload=worst.group, image=image) if worst.group and len(some) > 1 else worst)
    return found


def _digest(image: str) -> str | None:
    """Return the start of a digest. Of a rejected image, its fingerprint may be all that is known."""
    return (image if image.isalnum() else fingerprint_of(image))[:12] or None


def _after_presence(place: Place) -> str:
    return place.word and f"({place.word})"


def _cell(status: WorkloadStatus) -> str:
    """Return the version that runs, what is unusual about it, and what comes next."""
    if (trigger := leading_trigger(status)) is None:
        return ""
    notes = [str(status.health.state)] if status.health and status.health.state not in _PLAIN else []
    if trigger.state not in _USUAL:
        notes.append(trigger.state)
    text = " ".join(
        filter(None, (version_in_words(status, trigger.running), f"({', '.join(notes)})" if notes else None))
    )
    if trigger.next is None:
        return text
    gates = gates_in_words(trigger)
    return f"{text} -> {version_in_words(status, trigger.next)}" + (f" ({gates})" if gates else "")


def _group_cell(group: GroupSummary) -> str:
    """Do as `_cell`, for a group."""
    healths = [each.health.state for each in group.members if each.health and each.health.state not in _PLAIN]
    states = (trigger.state for each in group.members for trigger in each.triggers if trigger.is_in_group)
    notes = [*sorted(healths, key=_BY_CONCERN.index)[:1], *dict.fromkeys(e for e in states if e not in _USUAL)]
    text = (group.name_of(group.state.release) if group.state else "-") + (f" ({', '.join(notes)})" if notes else "")
    if group.status.next:
        return f"{text} -> {group.name_of(group.status.next)}"
    if offer := next(iter(group.status.offers), None):
        gates = ",".join(dict.fromkeys(each.gate for each in gates_of(offer)))
        return f"{text} -> {group.name_of(offer.release)} ({gates})"
    return text


def _stage_json(status: WorkloadStatus) -> Json:
    trigger = leading_trigger(status)
    return {
        "key": status.workload.key,
        "namespace": status.workload.namespace,
        "group": (group := named_group(status)) and group.name,
        "state": trigger and trigger.state,
        "health": status.health and status.health.state,
        "running": trigger and trigger.running,
        "version": trigger and status.version_of(trigger.running),
        "next": trigger and trigger.next,
        "nextVersion": trigger and status.version_of(trigger.next),
        "waitsFor": trigger and gates_in_words(trigger),
    }


def _within_width(cells: Mapping[str, Mapping[str, str]], room: int) -> Iterator[list[str]]:
    some, used = list[str](), 0
    for stage, column in cells.items():
        width = _GAP + max(map(len, (stage, *column.values())))
        if some and used + width > room:
            yield some
            some, used = [], 0
        some.append(stage)
        used += width
    yield some
