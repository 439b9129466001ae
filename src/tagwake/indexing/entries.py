"""Reads one workload into its entry."""

from collections.abc import Mapping

from tagwake.annotations import order
from tagwake.annotations.follow import parse_follow
from tagwake.annotations.openshift import parse_triggers
from tagwake.annotations.overrides import parse_overrides
from tagwake.annotations.rollout import rules_of
from tagwake.annotations.triggers import MAX_TRIGGERS, Parsed
from tagwake.annotations.unknown import misspelt_name
from tagwake.errors import quoted
from tagwake.indexing.targets import bind, stamped_mappings, why_nothing_to_follow
from tagwake.indexing.undos import undone_by_kubectl
from tagwake.model.config import IndexerConfig
from tagwake.model.entry import Asked, Entry, GuardValues, Observed, WorkloadId, means_paused
from tagwake.model.git import flux_applier
from tagwake.model.identity import foreign_identity
from tagwake.model.kinds import Kind
from tagwake.model.labels import own_labels
from tagwake.model.names import (
    DECISIVE,
    FOLLOW,
    LAST_ORDER,
    OVERRIDES,
    OWN_RULES_LABEL,
    PAUSE_LABEL,
    REVISION_LABEL,
    ROLLOUT,
    STAMP,
    TRIGGERS,
)
from tagwake.model.overrides import Override
from tagwake.model.workload import Metadata, PodSpec, PullAccess, Workload
from tagwake.rules.releases.workload import by_container, sort_images
from tagwake.wire.stamp import own_stamp, parse_stamp

MAX_ANNOTATION_CHARACTERS = 100_000
_MADE_BY_CONTROLLERS = ("replicasets.apps", "replicationcontrollers", "jobs.batch", "pods")
_OWN_ANNOTATIONS = (*DECISIVE, LAST_ORDER)
_OWN_LABELS = (PAUSE_LABEL, REVISION_LABEL, OWN_RULES_LABEL)
_MISPLACED = "{} is on the pod template, where it is not read: move it to metadata"


def entry_for(kind: Kind, workload: Workload, config: IndexerConfig) -> Entry | None:
    """Return a workload's entry, or None if it asks for nothing."""
    meta, pod = workload.metadata, workload.pod
    annotations, labels = meta.annotations or {}, meta.labels or {}
    if TRIGGERS not in annotations and FOLLOW not in annotations:
        return _misplaced(kind, workload)
    read = {name: annotations[name] for name in DECISIVE if name in annotations}
    # The stamp does not count, or tagwake's own write could break the workload. The API server limits it.
    if sum(len(text) for name, text in read.items() if name != STAMP) > MAX_ANNOTATION_CHARACTERS:
        return broken(kind, meta, f"its tagwake annotations hold more than {MAX_ANNOTATION_CHARACTERS} characters")

    parsed = _parse(read, kind)
    if not (parsed.rules or parsed.problems):
        return None
    if not isinstance(pod, PodSpec) or not pod.containers:
        return broken(kind, meta, f"it has no readable containers at {kind.pod_spec}")
    images = workload.images()
    triggers = tuple(bind(parsed.rules, images, meta.namespace, config))
    if len(triggers) > MAX_TRIGGERS:
        return broken(kind, meta, f"it has {len(triggers)} triggers, and the limit is {MAX_TRIGGERS}")

    overrides, skipped = parse_overrides(read[OVERRIDES]) if OVERRIDES in read else ((), ())
    warnings = parsed.warnings
    if STAMP in read and parse_stamp(read[STAMP]) is None:
        warnings += (f"{STAMP} is unreadable, so the next patch replaces it",)
    if ROLLOUT not in read and _is_on_template(workload, ROLLOUT):
        return broken(kind, meta, _MISPLACED.format(ROLLOUT))
    misspelt = misspelt_name(meta, _OWN_ANNOTATIONS, _OWN_LABELS)
    rules = rules_of(read.get(ROLLOUT), misspelt=misspelt)
    problems = parsed.problems + skipped + ((rules.problem,) if rules and rules.problem else ())
    if not (triggers or parsed.problems):
        problems += (why_nothing_to_follow(images, parse_stamp(read.get(STAMP, "{}")) or {}),)
    asked = Asked(
        triggers, overrides, means_paused(labels.get(PAUSE_LABEL)), problems, warnings, rules, misspelt=misspelt
    )

    workload_id = WorkloadId(kind, meta.namespace, meta.name, meta.uid)
    copy_of = foreign_identity(read, workload_id.identity)
    stamp = by_container(triggers, images, own_stamp(read.get(STAMP), copied=copy_of is not None))
    followed, paused, rewritten = sort_images(triggers, images, stamp)
    secrets = tuple(secret.name for secret in pod.image_pull_secrets or () if secret.name)
    observed = Observed(
        images=followed,
        stamp=stamp,
        overridden={each.target: _present(each, meta) for each in overrides},
        ignored=_why_ignored(kind, meta, copy_of),
        copied=copy_of is not None,
        access=PullAccess(meta.namespace, pod.service_account_name, secrets),
        config=config,
        labels=own_labels(labels),
        undone=undone_by_kubectl(kind, workload, followed, stamp),
        applier=_applier(annotations, labels),
    )
    last_order = annotations.get(LAST_ORDER, "")[: order.MAX_CHARACTERS] or None
    guard_values = GuardValues(
        meta.generation, read, bool(labels), labels.get(PAUSE_LABEL), paused, rewritten, last_order
    )
    return Entry(workload_id, asked, observed, guard_values)


def entry_as_stamped(kind: Kind, workload: Workload, config: IndexerConfig) -> Entry | None:
    """Return the entry under the stream map that its stamp shows, so that a command needs no --stream-map."""
    entry = entry_for(kind, workload, config)
    mappings = tuple(stamped_mappings(entry)) if entry else ()
    return entry_for(kind, workload, IndexerConfig(config.stream_map + mappings)) if mappings else entry


def broken(kind: Kind, meta: Metadata, problem: str) -> Entry:
    """Return an entry with one problem and no trigger."""
    observed = Observed(ignored=_why_ignored(kind, meta, None), access=PullAccess(meta.namespace))
    workload_id = WorkloadId(kind, meta.namespace, meta.name, meta.uid)
    return Entry(workload_id, Asked(problems=(problem,)), observed, GuardValues(meta.generation))


def _misplaced(kind: Kind, workload: Workload) -> Entry | None:
    for name in (TRIGGERS, FOLLOW):
        if _is_on_template(workload, name):
            return broken(kind, workload.metadata, _MISPLACED.format(name))
    misspelt = misspelt_name(workload.metadata, _OWN_ANNOTATIONS, _OWN_LABELS)
    return broken(kind, workload.metadata, misspelt) if misspelt and FOLLOW in misspelt else None


def _is_on_template(workload: Workload, name: str) -> bool:
    return isinstance(workload.template_annotations, dict) and name in workload.template_annotations


def _parse(annotations: Mapping[str, str], kind: Kind) -> Parsed:
    long = parse_triggers(annotations[TRIGGERS], kind.pod_spec) if TRIGGERS in annotations else Parsed()
    short = parse_follow(annotations[FOLLOW]) if FOLLOW in annotations else Parsed()
    problems = long.problems + short.problems
    # Half of what was asked for could send a container to a source that the other half overrides.
    return Parsed(() if problems else long.rules + short.rules, problems, long.warnings + short.warnings)


def _applier(annotations: Mapping[str, str], labels: Mapping[str, str]) -> str | None:
    """Return what claims to apply a workload. Its owner can write these, so the committer checks the claim."""
    if tracking_id := annotations.get("argocd.argoproj.io/tracking-id"):
        return f"Application/{tracking_id.partition(':')[0][:320]}"
    return flux_applier(labels)


def _present(override: Override, meta: Metadata) -> dict[str, str]:
    values = (meta.labels if override.target == "labels" else meta.annotations) or {}
    return {key: values[key] for key in override.named() if key in values}


def _why_ignored(kind: Kind, meta: Metadata, copy_of: str | None) -> str | None:
    for owner in meta.owner_references or ():
        if owner.controller and copy_of:
            return f"it is a copy: its controller, {owner.kind} {owner.name}, gave it the identity {quoted(copy_of)}"
        if owner.controller and owner.kind == "Canary":  # Flagger may have copied it before it had an identity
            return f"it is a copy: Flagger's Canary {owner.name} made it from the workload that follows the tag"
        if owner.controller and kind.resource in _MADE_BY_CONTROLLERS:
            return f"it belongs to {owner.kind} {owner.name}, which is the one to follow the tag"
    if kind.resource == "jobs.batch":
        return "a Job's pod template cannot change; follow the tag on a CronJob, or fill it in with the webhook"
    return None
