"""`index`: from a workload and its old entry to its new entry and the type of delta, as OpenShift's indexer does."""

from dataclasses import dataclass, replace
from datetime import datetime

from tagwake.errors import quoted
from tagwake.model.entry import Delta, Entry, Trigger, encode_entry
from tagwake.model.identity import foreign_identity, identity
from tagwake.model.kinds import Kind
from tagwake.model.names import DECISIVE, FOLLOW, OVERRIDES, PAUSE_LABEL, STAMP, TRIGGERS
from tagwake.model.reference import is_pinned
from tagwake.model.site import Site
from tagwake.model.stamp import parse_stamp
from tagwake.model.workload import Metadata, PodSpec, Workload
from tagwake.rules.indexing.annotations import MAX_TRIGGERS, Parsed
from tagwake.rules.indexing.annotations.follow import parse_follow
from tagwake.rules.indexing.annotations.openshift import parse_triggers
from tagwake.rules.indexing.targets import bind
from tagwake.rules.patching.overrides import parse_overrides

MAX_ANNOTATION_CHARACTERS = 100_000
MAX_RECORD_BYTES = 500_000
_MADE_BY_CONTROLLERS = ("replicasets.apps", "replicationcontrollers", "jobs.batch", "pods")


@dataclass(frozen=True, slots=True)
class Indexed:
    key: str
    entry: Entry | None
    delta: Delta | None  # None: nothing to publish


def index(
    kind: Kind, workload: Workload, old: Entry | None, site: Site, now: datetime, *, relist: bool = False
) -> Indexed:
    key = kind.key(workload.metadata.namespace, workload.metadata.name)
    entry = entry_for(kind, workload, site)
    if entry is None:
        return index_deletion(key, old)
    if site.polled:
        entry = _date_foreign_images(entry, old, now)
    if entry == old:
        return Indexed(key, old, None)
    if len(encode_entry(Delta.UPDATED, entry)) > MAX_RECORD_BYTES:
        entry = _broken(kind, workload.metadata, f"its entry would be larger than {MAX_RECORD_BYTES} bytes")
    if old is None:
        return Indexed(key, entry, Delta.ADDED)
    if _meaning(entry) != _meaning(old):
        return Indexed(key, entry, Delta.UPDATED)
    # While nobody watched, a patch may have been made and undone. Only the generation would show it.
    return Indexed(key, entry, Delta.SYNC if relist and entry != old else None)


def index_deletion(key: str, old: Entry | None) -> Indexed:
    return Indexed(key, None, Delta.DELETED if old else None)


def entry_for(kind: Kind, workload: Workload, site: Site) -> Entry | None:
    """None for a workload that asks for nothing."""
    meta, pod = workload.metadata, workload.pod
    annotations = meta.annotations or {}
    if TRIGGERS not in annotations and FOLLOW not in annotations:
        misplaced = workload.template_annotations
        if isinstance(misplaced, dict) and (name := next((n for n in (TRIGGERS, FOLLOW) if n in misplaced), None)):
            return _broken(kind, meta, f"{name} is on the pod template, where it is not read: move it to metadata")
        return None
    read = {name: annotations[name] for name in DECISIVE if name in annotations}
    if sum(map(len, read.values())) > MAX_ANNOTATION_CHARACTERS:
        return _broken(kind, meta, f"its tagwake annotations hold more than {MAX_ANNOTATION_CHARACTERS} characters")

    parsed = _parse(read, kind)
    if not (parsed.rules or parsed.problems):
        return None
    if not isinstance(pod, PodSpec) or not pod.containers:
        return _broken(kind, meta, f"it has no readable containers at {kind.pod_spec}")
    triggers = tuple(bind(parsed.rules, workload.containers(), meta.namespace, site))
    if len(triggers) > MAX_TRIGGERS:
        return _broken(kind, meta, f"it has {len(triggers)} triggers, and the limit is {MAX_TRIGGERS}")

    labels, warnings = meta.labels or {}, parsed.warnings
    overrides, skipped = parse_overrides(read[OVERRIDES], labels, annotations) if OVERRIDES in read else ((), ())
    if STAMP in read and parse_stamp(read[STAMP]) is None:
        warnings += (f"{STAMP} is unreadable, so the next patch replaces it",)
    copy_of = foreign_identity(read, identity(kind.api_version, kind.name, meta.namespace, meta.name))
    return Entry(
        kind,
        meta.namespace,
        meta.name,
        meta.uid,
        meta.generation,
        triggers,
        problems=(*parsed.problems, *skipped),
        warnings=warnings,
        annotations=read,
        has_labels=bool(labels),
        pause_label=labels.get(PAUSE_LABEL),
        ignored=_why_ignored(kind, meta, copy_of),
        copied=copy_of is not None,
        overrides=overrides,
        service_account=pod.service_account_name,
        pull_secrets=tuple(secret.name for secret in pod.image_pull_secrets or () if secret.name),
        site=site,
    )


def _parse(annotations: dict[str, str], kind: Kind) -> Parsed:
    long = parse_triggers(annotations[TRIGGERS], kind.pod_spec) if TRIGGERS in annotations else Parsed()
    short = parse_follow(annotations[FOLLOW]) if FOLLOW in annotations else Parsed()
    problems = long.problems + short.problems
    # Half of what was asked for could send a container to a source that the other half overrides.
    return Parsed(() if problems else long.rules + short.rules, problems, long.warnings)


def _broken(kind: Kind, meta: Metadata, problem: str) -> Entry:
    ignored = _why_ignored(kind, meta, None)
    return Entry(kind, meta.namespace, meta.name, meta.uid, meta.generation, problems=(problem,), ignored=ignored)


def _why_ignored(kind: Kind, meta: Metadata, copy_of: str | None) -> str | None:
    for owner in meta.owner_references or ():
        if owner.controller and copy_of:
            return f"it is a copy: its controller, {owner.kind} {owner.name}, gave it the identity {quoted(copy_of)}"
        if owner.controller and kind.resource in _MADE_BY_CONTROLLERS:
            return f"it belongs to {owner.kind} {owner.name}, which is the one to follow the tag"
    if kind.resource == "jobs.batch":
        return "a Job's pod template cannot change; follow the tag on a CronJob, or fill it in with the webhook"
    return None


def _date_foreign_images(entry: Entry, old: Entry | None, now: datetime) -> Entry:
    """Marks where the last answer from the registry may be stale: a new trigger, or a digest that CI wrote."""
    earlier = {
        (trigger.source, trigger.container.label): (trigger.container.image, trigger.since)
        for trigger in (old.triggers if old and old.uid == entry.uid else ())
        if trigger.container
    }

    def dated(trigger: Trigger) -> Trigger:
        source, container = trigger.source, trigger.container
        if not (source and container and entry.polls(source)):
            return trigger
        image, since = earlier.get((source, container.label), (container.image, now))
        if container.image != image:
            applied = entry.stamp.get(container.label)
            if applied and container.image == applied.image:
                return trigger
            since = now if is_pinned(container.image) else since
        return replace(trigger, since=since) if since else trigger

    triggers = tuple(map(dated, entry.triggers))
    return entry if triggers == entry.triggers else replace(entry, triggers=triggers)


def _meaning(entry: Entry) -> tuple[object, ...]:
    """What can change a decision. The rest only feeds guards, and a failed guard is mended by a read."""
    return (
        entry.uid,
        entry.kind,
        [(t.source, t.problem, t.label) if t.paused else t for t in entry.triggers],
        entry.annotations.get(STAMP),
        (entry.problems, entry.warnings, entry.paused, entry.ignored, entry.copied, entry.overrides),
        (entry.service_account, entry.pull_secrets, entry.site),
    )
