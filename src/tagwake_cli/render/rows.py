"""A status as rows, one for each trigger: the filters that choose among them, their JSON, and their common words."""

from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Self

from tagwake.model.base import Value, replace
from tagwake.model.entry import Entry, WorkloadId
from tagwake.model.health import HealthState
from tagwake.model.reference import parse_reference
from tagwake.model.rollout import Freeze
from tagwake.model.workload import Json
from tagwake.rules.deciding.gating import UNPROTECTED
from tagwake.rules.reasons import time_in_words
from tagwake.rules.recovery.followers import following, follows
from tagwake.status.groups import GroupSummary, summaries
from tagwake.status.workload import HealthStatus, HeldRelease, TriggerStatus, WorkloadStatus


class Row(Value):
    """One trigger of one workload."""

    workload: WorkloadId
    health: HealthStatus | None
    trigger: TriggerStatus
    is_gone: bool = False
    version: str | None = None  # of the image that it runs
    next_version: str | None = None
    freeze: Freeze | None = None  # its Namespace's, while that holds
    group: GroupSummary | None = None  # the named one that this trigger moves with

    @property
    def state(self) -> str:
        return "gone" if self.is_gone else self.trigger.state

    @property
    def has_label_version(self) -> bool:
        """Whether it has a version that the image's name does not show."""
        source = self.trigger.source
        return bool(self.version) and not (source and source.policy)

    def gone(self) -> Self:
        """Return the row as a watch shows it one last time, after its trigger has gone."""
        trigger = replace(self.trigger, message="", serving=None, next=None, next_since=None, held=None)
        return replace(self, health=None, trigger=trigger, is_gone=True, next_version=None, freeze=None, group=None)


def rows_of(
    status: WorkloadStatus, now: datetime | None = None, groups: Mapping[WorkloadId, GroupSummary] | None = None
) -> list[Row]:
    """Return a row for each trigger. With `now`, they have the freeze that holds then."""
    group = (groups or summaries([status])).get(status.group.id) if status.group else None
    freeze = status.freeze if now and status.freeze and status.freeze.holds_at(now) else None
    return [
        Row(
            status.workload,
            status.health,
            each,
            False,
            status.version_of(each.running),
            status.version_of(each.next),
            freeze,
            group if each.is_in_group else None,
        )
        for each in status.triggers
    ]


class Filter(Value):
    """`--image` and `--state`, each applied as early as it can be. The API server applies `-l`."""

    image: str | None = None
    states: tuple[str, ...] = ()

    def has_image(self, entry: Entry) -> bool:
        return self.image is None or bool(following(entry, self.image))

    def follows(self, row: Row) -> bool:
        return self.image is None or follows(row.trigger.source, row.trigger.running, parse_reference(self.image))

    def may_match(self, entry: Entry) -> bool:
        """Whether its health allows a match. Its states are known only once its registries have answered."""
        if not self.states or not set(self.states) <= set(HealthState):
            return True
        return entry.observed.health is not None and entry.observed.health.state in self.states

    def matches(self, row: Row) -> bool:
        has_health = row.health is not None and row.health.state in self.states
        return not self.states or row.state in self.states or has_health


def plan_json(row: Row) -> Json:
    """Return a row as `plan` prints it. The other commands add fields to these."""
    workload, trigger = row.workload, row.trigger
    return {
        "key": workload.key,
        "namespace": workload.namespace,
        "workload": workload.short,
        "container": trigger.container,
        "source": source_in_words(trigger),
        "running": trigger.running,
        "newest": trigger.newest,
        "state": trigger.state.value,
        "reason": trigger.message,
        **held_json(trigger.held),
        "unprotected": trigger.is_unprotected,
        **({"passedOver": trigger.skipped_tag.tag, "note": skipped_in_words(trigger)} if trigger.skipped_tag else {}),
    }


def status_json(row: Row) -> Json:
    trigger = row.trigger
    times = {"writtenAt": _time(trigger.written_at), "next": trigger.next, "nextSince": _time(trigger.next_since)}
    return _rollout_json(row) | times


def explain_json(row: Row) -> Json:
    trigger, fields = row.trigger, _rollout_json(row)
    if trigger.released_at:
        fields |= {"previous": trigger.previous, "event": trigger.released_at.isoformat()}
    if trigger.last_healthy:
        fields["lastHealthy"] = trigger.last_healthy
    return fields


def held_json(held: HeldRelease | None) -> Json:
    if held is None:
        return {"gate": None, "gates": [], "waiting": None, "until": None}
    gates = [{"gate": each.gate, "reason": each.reason, "until": _time(each.until)} for each in held.gates]
    return {"gate": held.gates[0].gate, "gates": gates, "waiting": held.image, "until": _time(held.until)}


def health_json(health: HealthStatus | None) -> Json:
    return {"health": health.state.value if health else None, "healthReason": health.message if health else None}


def _rollout_json(row: Row) -> Json:
    frozen = {"until": _time(row.freeze.until), "reason": row.freeze.reason} if row.freeze else None
    more = {"serving": row.trigger.serving, "version": row.version, "nextVersion": row.next_version, "frozen": frozen}
    return plan_json(row) | health_json(row.health) | more | {"group": row.group.id.name if row.group else None}


def _time(time: datetime | None) -> str | None:
    return time_in_words(time) if time else None


def held_in_lines(trigger: TriggerStatus, start: str = "") -> list[str]:
    """Return a line for a held release, and one for each of its gates. There are none if nothing is held."""
    if (held := trigger.held) is None:
        return []
    until = f" until {time_in_words(held.until)}" if held.until else ""
    gates = [f"  {each.gate}: {each.reason}" for each in held.gates]
    warning = [f"  {UNPROTECTED}"] if trigger.is_unprotected else []
    return [f"{start}{held.image} is held{until}", *gates, *warning]


def source_in_words(trigger: TriggerStatus) -> str | None:
    return str(trigger.source) if trigger.source else None


def serving_in_words(trigger: TriggerStatus, spell: Callable[[str], str] = str) -> str | None:
    if trigger.serving is None:
        return None
    return ",".join("wanted" if image == trigger.running else spell(image) for image in trigger.serving) or "none"


def skipped_in_words(trigger: TriggerStatus) -> str | None:
    skipped = trigger.skipped_tag
    return f"{skipped.tag} is newer, but {skipped.cause}" if skipped else None
