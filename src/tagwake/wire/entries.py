"""The records of the triggers topic. Reading fails closed: an entry is understood whole, or not at all."""

import sys
from collections import OrderedDict
from collections.abc import Callable
from functools import lru_cache

from msgspec import DecodeError, json
from msgspec.structs import astuple

from tagwake.annotations.freeze import parse_freeze
from tagwake.annotations.rollout import rules_of
from tagwake.errors import BadInput, quoted
from tagwake.model.approval import Approval
from tagwake.model.base import Value
from tagwake.model.config import IndexerConfig
from tagwake.model.entry import (
    NO_HISTORY,
    Asked,
    Deletion,
    Delta,
    Entry,
    GuardValues,
    HistoryCursor,
    Observed,
    Remembered,
    Trigger,
    WorkloadId,
    means_paused,
)
from tagwake.model.health import Health, HealthState, PodId
from tagwake.model.kinds import Kind
from tagwake.model.labels import NO_LABELS
from tagwake.model.names import ROLLOUT, STAMP
from tagwake.model.overrides import Override, Overrider
from tagwake.model.rollout import NO_NAMESPACE_RULES, NamespaceRules
from tagwake.model.source import REGISTRY, STREAM, Source, SourceKey
from tagwake.model.workload import Container, PullAccess
from tagwake.rules.releases.workload import by_container, sort_images
from tagwake.wire import v1
from tagwake.wire.stamp import format_stamp, own_stamp, parse_stamp

# What an entry may name in `requires`. A feature that must hold a workload where it is not understood adds its name.
_FEATURES: dict[str, Callable[[Entry], object]] = {
    "namespace-rules": lambda entry: entry.asked.namespace != NO_NAMESPACE_RULES,
    "soak-hold": lambda entry: entry.soak_holds_until,
    "stuck-pods": lambda entry: entry.observed.health and entry.observed.health.stuck_pods,
    "blame": lambda entry: entry.observed.health and entry.observed.health.blamed,
    "misspelt": lambda entry: entry.asked.misspelt or entry.asked.namespace.misspelt,
    "undone": lambda entry: entry.observed.undone,
    "remembered": lambda entry: entry.observed.remembered,
    "own-logins": lambda entry: entry.observed.config.own_logins,
    "approvals": lambda entry: entry.observed.approvals,
}
UNDERSTOOD = frozenset(_FEATURES)


class _Envelope(Value):
    entry: v1.Named


_RECORD, _ENVELOPE = json.Decoder(v1.TriggerRecord), json.Decoder(_Envelope)
_UNREADABLE = (DecodeError, UnicodeDecodeError, RecursionError)
_MOST_SHARED = 1024  # two pages of a list
_shared: OrderedDict[bytes, Entry] = OrderedDict()


def encode_entry(delta: Delta, entry: Entry) -> bytes:
    encoded = json.encode(v1.TriggerRecord(1, delta.value, _stored(entry)))
    return bytes(memoryview(encoded))  # without msgspec's spare room, since the log in memory keeps it


def share_entry(value: bytes, entry: Entry) -> None:
    """Let this process's readers take the entry that a record was made of, in place of decoding a copy each."""
    _shared[value] = entry
    if len(_shared) > _MOST_SHARED:
        _shared.popitem(last=False)


def decode_entry(key: str, value: bytes) -> Entry:
    if (entry := _shared.get(value)) is None:
        share_entry(value, entry := _decoded(value))
    if entry.key != key:
        raise BadInput("its key names another workload than its value")
    return entry


def _decoded(value: bytes) -> Entry:
    try:
        stored = _RECORD.decode(value).entry
    except _UNREADABLE as error:
        raise BadInput(quoted(error, 500)[1:-1]) from None  # it may repeat a value as it came
    if unknown := [name for name in stored.requires if name not in UNDERSTOOD]:
        raise BadInput(f"it requires {quoted(', '.join(unknown))}, which this version does not know")
    return _load(stored)


def workload_of(key: str, value: bytes) -> WorkloadId | None:
    """Return whom a record is about, where that much can be read of one that `decode_entry` refuses."""
    try:
        workload = _load_workload(_ENVELOPE.decode(value).entry)
    except _UNREADABLE:
        return None
    return workload if workload.key == key else None


def _stored(entry: Entry) -> v1.Entry:
    workload, asked, observed, guard_values = entry.workload, entry.asked, entry.observed, entry.guard_values
    kind, given, config = workload.kind, asked.namespace, observed.config
    namespace = (
        None
        if given == NO_NAMESPACE_RULES
        else v1.NamespaceRules(given.rollout, given.freeze, given.problem, given.misspelt, given.last_order)
    )
    return v1.Entry(
        kind=v1.Kind(kind.resource, kind.api_version, kind.name, kind.pod_spec),
        namespace=workload.namespace,
        name=workload.name,
        uid=workload.uid,
        generation=guard_values.generation,
        triggers=tuple(_stored_trigger(entry, trigger) for trigger in asked.triggers),
        problems=asked.problems,
        warnings=asked.warnings,
        annotations=dict(guard_values.annotations),
        has_labels=guard_values.has_labels,
        pause_label=guard_values.pause_label,
        ignored=observed.ignored,
        copied=observed.copied,
        overrides=tuple(_stored_override(entry, override) for override in asked.overrides),
        service_account=observed.access.service_account,
        pull_secrets=observed.access.pull_secrets,
        site=_stored_site(config),
        labels=dict(observed.labels),
        health=_stored_health(observed.health) if observed.health else None,
        requires=tuple(name for name, is_used in _FEATURES.items() if is_used(entry)),
        namespace_rules=namespace,
        told=None if entry.cursor == NO_HISTORY else _stored_cursor(entry.cursor),
        misspelt=asked.misspelt,
        undone=dict(observed.undone),
        remembered=_stored_remembered(observed.remembered) if observed.remembered else None,
        deletion=v1.Deletion(gone.time, gone.namespace_uid) if (gone := observed.deletion) else None,
        withheld={source.name: cause for source, cause in observed.withheld.items()},
        approvals=tuple(v1.Approval(*astuple(each)) for each in observed.approvals),
        last_order=guard_values.last_order,
        applier=observed.applier,
    )


def _stored_site(config: IndexerConfig) -> v1.Site:
    if not (config.stream_map or config.polled):
        return v1.NO_SITE
    return v1.Site(config.stream_map, config.polled, config.own_logins)


def _stored_remembered(r: Remembered) -> v1.Remembered:
    return v1.Remembered(format_stamp(r.stamp), dict(r.verdicts), r.paused, dict(r.images))


def _stored_health(h: Health) -> v1.Health:
    stuck = tuple(v1.PodId(*each) for each in h.stuck_pods)
    return v1.Health(
        h.state.value,
        h.reason,
        h.blames_image,
        h.since,
        h.holds_until,
        h.old_pods_failed,
        stuck,
        h.blamed,
        h.failed_check,
    )


def _stored_cursor(cursor: HistoryCursor) -> v1.Told:
    return v1.Told(
        cursor.since, cursor.rollouts, cursor.healthy, cursor.failures, cursor.pauses, cursor.freezes, cursor.holds
    )


def _stored_trigger(entry: Entry, trigger: Trigger) -> v1.Trigger:
    source = _stored_source(trigger.source) if trigger.source else None
    own, since = trigger.container, entry.observed.since.get(trigger)
    container = v1.Container(own.group, own.position, own.name, entry.stored_image(own)) if own else None
    return v1.Trigger(source, container, trigger.paused, trigger.problem, since)


def _stored_source(source: Source) -> v1.Source:
    return v1.Source(STREAM if source.key.is_stream else REGISTRY, source.key.name, source.spelling, source.policy)


def _stored_override(entry: Entry, override: Override) -> v1.Override:
    overriders = tuple(v1.Overrider(each.operator, each.value) for each in override.overriders)
    return v1.Override(override.target, overriders, dict(entry.observed.overridden[override.target]))


def _load(stored: v1.Entry) -> Entry:
    triggers, images, since = [], {}, {}
    for each in stored.triggers:
        container = None
        if each.container:
            container = Container(each.container.group, each.container.index, each.container.name)
            images[container] = each.container.image and sys.intern(each.container.image)
        triggers.append(_load_trigger(each.source, container, each.paused, each.problem))
        if each.since:
            since[triggers[-1]] = each.since
    overrides = tuple(
        Override(override.target, tuple(Overrider(each.operator, each.value) for each in override.overriders))
        for override in stored.overrides
    )
    namespace = _load_namespace(stored.namespace_rules) if stored.namespace_rules else NO_NAMESPACE_RULES
    asked = Asked(
        triggers=tuple(triggers),
        overrides=overrides,
        paused=means_paused(stored.pause_label),
        problems=stored.problems,
        warnings=stored.warnings,
        rules=rules_of(stored.annotations.get(ROLLOUT), namespace, stored.misspelt),
        namespace=namespace,
        freeze=parse_freeze(namespace.freeze),
        misspelt=stored.misspelt,
    )
    stamp = by_container(asked.triggers, images, own_stamp(stored.annotations.get(STAMP), copied=stored.copied))
    followed, paused, rewritten = sort_images(asked.triggers, images, stamp)
    observed = Observed(
        images=followed,
        since=since,
        stamp=stamp,
        overridden={override.target: override.present for override in stored.overrides},
        ignored=stored.ignored,
        copied=stored.copied,
        access=PullAccess(stored.namespace, stored.service_account, stored.pull_secrets),
        config=_load_config(stored.site),
        labels=stored.labels or NO_LABELS,
        health=_load_health(stored.health) if stored.health else None,
        undone=stored.undone,
        remembered=_load_remembered(stored.remembered) if stored.remembered else None,
        deletion=Deletion(gone.time, gone.namespace_uid) if (gone := stored.deletion) else None,
        withheld={SourceKey.named(name): cause for name, cause in stored.withheld.items()},
        approvals=tuple(Approval(*astuple(each)) for each in stored.approvals),
        applier=stored.applier,
    )
    guard_values = GuardValues(
        stored.generation,
        stored.annotations,
        stored.has_labels,
        stored.pause_label,
        paused,
        rewritten,
        stored.last_order,
    )
    return Entry(
        _load_workload(stored), asked, observed, guard_values, _load_cursor(stored.told) if stored.told else NO_HISTORY
    )


def _load_remembered(r: v1.Remembered) -> Remembered:
    return Remembered(parse_stamp(r.stamp) or {}, r.verdicts, r.paused, r.images)


def _load_workload(stored: v1.Named) -> WorkloadId:
    return WorkloadId(_load_kind(stored.kind), stored.namespace, stored.name, stored.uid)


# These repeat from entry to entry. The caches keep one of each in memory.


@lru_cache(maxsize=4096)
def _load_trigger(stored: v1.Source | None, container: Container | None, paused: bool, problem: str | None) -> Trigger:
    source = Source(SourceKey.named(stored.name, stored.kind), stored.spelling, stored.policy) if stored else None
    return Trigger(source, container, paused, problem)


@lru_cache(maxsize=64)
def _load_kind(stored: v1.Kind) -> Kind:
    return Kind(stored.resource, stored.api_version, stored.name, stored.pod_spec)


@lru_cache(maxsize=64)
def _load_config(stored: v1.Site) -> IndexerConfig:
    return IndexerConfig(stored.stream_map, stored.polled, stored.own_logins)


@lru_cache(maxsize=256)
def _load_namespace(stored: v1.NamespaceRules) -> NamespaceRules:
    return NamespaceRules(stored.rollout, stored.freeze, stored.problem, stored.misspelt, stored.last_order)


@lru_cache(maxsize=256)
def _load_health(h: v1.Health) -> Health:
    stuck = tuple(PodId(each.name, each.uid) for each in h.stuck_pods)
    return Health(
        HealthState(h.state),
        h.reason,
        h.blames_image,
        h.since,
        h.holds_until,
        h.old_pods_failed,
        h.blamed,
        stuck,
        h.failed_check,
    )


@lru_cache(maxsize=256)
def _load_cursor(stored: v1.Told) -> HistoryCursor:
    return HistoryCursor(
        stored.since, stored.rollouts, stored.healthy, stored.failures, stored.pauses, stored.freezes, stored.holds
    )
