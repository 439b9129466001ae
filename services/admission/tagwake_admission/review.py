"""The webhook's decisions, in the order of Kubermatic's machine-controller: default, validate, check, patch."""

from dataclasses import dataclass, field, replace
from datetime import datetime

from tagwake.errors import BadInput, quoted
from tagwake.model.entry import Entry, Trigger
from tagwake.model.kinds import Kind
from tagwake.model.names import FOLLOW, IDENTITY, STAMP, TRIGGERS, VERDICT_LABELS
from tagwake.model.reference import is_pinned, same_image, try_reference
from tagwake.model.rollout import NO_NAMESPACE_RULES, NamespaceRules
from tagwake.model.site import Site
from tagwake.model.workload import Json, read_workload
from tagwake.rules.deciding.candidate import policy_of
from tagwake.rules.deciding.memory import NO_MEMORY
from tagwake.rules.deciding.reasons import State
from tagwake.rules.deciding.step import Patch, step
from tagwake.rules.diffing.semantic import dig, equivalent
from tagwake.rules.indexing.entries import entry_for
from tagwake.rules.indexing.namespaces import in_namespace
from tagwake.rules.patching.patch import add, apply_patch, metadata_pointer
from tagwake.rules.tables.tags import TagTable


@dataclass
class Verdict:
    """What the webhook answers, and what it still wants to look up before it does."""

    operations: list[Json] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    rejections: list[str] = field(default_factory=list)
    to_check: Entry | None = None  # its sources are worth looking up
    to_fill: set[str] = field(default_factory=set)  # containers that take their image from that look-up
    to_keep: dict[str, str] = field(default_factory=dict)  # the stored images that they keep instead, if it is gated


def review(kind: Kind, namespace: str, submitted: Json, stored: Json | None, site: Site, now: datetime) -> Verdict:
    def entry_of(document: Json) -> Entry | None:
        workload = read_workload(document, kind.pod_spec)
        workload.metadata.namespace = namespace
        entry = entry_for(kind, workload, site)
        # A Job's template can be filled in at its birth, if never again.
        born = stored is None and not any(owner.controller for owner in workload.metadata.owner_references or ())
        return replace(entry, observed=replace(entry.observed, ignored=None)) if entry and born else entry

    verdict, new, old = Verdict(), entry_of(submitted), entry_of(stored) if stored else None
    if new is None or new.observed.ignored:
        return verdict
    # tagwake's own patches write a new stamp, and so does a `kubectl rollout undo`.
    stamp_before = old.verbatim.annotations.get(STAMP) if old else None
    writes_stamp = stored is not None and new.verbatim.annotations.get(STAMP) not in (None, stamp_before)
    if not writes_stamp:
        _default(verdict, new, old)
    defaulted = apply_patch(submitted, verdict.operations) or submitted
    new = entry_of(defaulted) or new
    _validate(verdict, new, old, now)

    pod_spec = tuple(kind.pod_spec.split("."))
    unchanged = old and _sources(new) == _sources(old) and equivalent(dig(defaulted, pod_spec), dig(stored, pod_spec))
    if not (unchanged or writes_stamp or verdict.rejections):
        verdict.to_check = new
    return verdict


def needs_namespace(verdict: Verdict) -> bool:
    """Only its Namespace could still keep an image from being filled in."""
    return bool(verdict.to_fill) and verdict.to_check is not None and not verdict.to_check.is_gated


def complete(verdict: Verdict, tags: TagTable, now: datetime, namespace: NamespaceRules = NO_NAMESPACE_RULES) -> None:
    """Adds what the look-up found. Whatever it did not find is only a warning."""
    if (entry := verdict.to_check) is None:
        return
    if cause := _why_gated(in_namespace(entry, namespace), now):
        _fill_nothing(verdict, entry, cause)
    # A pause keeps the image that is running. A container that has none yet needs one all the same.
    unpaused = replace(entry.asked, paused=False, triggers=tuple(replace(t, paused=False) for t in entry.triggers))
    action = step(replace(entry, asked=unpaused), tags, NO_MEMORY, now)
    for change in action.changes if isinstance(action, Patch) else ():
        if change.container.label in verdict.to_fill:
            verdict.operations.append(add(change.container.image_pointer(entry.workload.kind.pod_spec), change.image))
    for decision in action.decisions:
        if decision.state in (State.REGISTRY_ERROR, State.EXPOSED):
            verdict.warnings.append(decision.message)
        elif decision.state is State.UNKNOWN:
            verdict.warnings.append(f"{decision.trigger.source} was not found, or not in time")


def _why_gated(entry: Entry, now: datetime) -> str | None:
    rules, freeze = entry.asked.rules, entry.asked.freeze
    if rules and rules.problem:
        return rules.problem
    if freeze and freeze.holds_at(now):
        return "its namespace is frozen"
    return "its rollout rules have gates" if rules and rules.has_gates else None


def _fill_nothing(verdict: Verdict, entry: Entry, cause: str) -> None:
    """The webhook has no facts to judge gates by, so a release is left to the reactor."""
    for container in dict.fromkeys(each.container for each in entry.triggers):
        if container is None or container.label not in verdict.to_fill:
            continue
        if stored := verdict.to_keep.get(container.label):
            verdict.operations.append(add(container.image_pointer(entry.workload.kind.pod_spec), stored))
        verdict.warnings.append(
            f"{quoted(container.label)} {'keeps its image' if stored else 'is not filled in'}: {cause}"
        )
    verdict.to_fill.clear()


def _default(verdict: Verdict, new: Entry, old: Entry | None) -> None:
    before = {t.label: t for t in old.triggers if t.container} if old else {}
    same_text = old is not None and _rules(new) == _rules(old)
    any_unchanged, is_undo = False, old is not None and _is_undo(new, old)
    for container, trigger in {t.container: t for t in new.triggers if t.container}.items():
        label, image, earlier = container.label, new.image(container), before.get(container.label)
        paused, blank = new.asked.paused or trigger.paused, not (image or "").strip()
        replaceable = blank or (_is_followed_tag(trigger, image) if paused else not is_pinned(image))
        # Under `follow: "*"` a blank image names no source at all, which is not a new one.
        if not (old and earlier and (trigger.source == earlier.source or (same_text and blank))):
            if replaceable:
                verdict.to_fill.add(label)
                kept = old.image(earlier.container) if old and earlier else None
                if kept and not _names_another_tag(new, trigger, kept):
                    verdict.to_keep[label] = kept
            continue
        any_unchanged = True
        running = old.image(earlier.container)
        if running is None or image == running or (trigger.problem and not blank):
            continue
        if replaceable and old.is_rejected(running):
            verdict.to_fill.add(label)
            if not _chooses_version(new, trigger, running):
                verdict.to_keep[label] = running
        elif replaceable and not _chooses_version(new, trigger, running):
            verdict.operations.append(add(container.image_pointer(new.workload.kind.pod_spec), running))
            verdict.warnings.append(f"{quoted(label)} follows {earlier.source}, so it keeps its image {running}")
        elif paused or replaceable or same_image(image, running):
            continue
        elif new.is_rejected(image):
            verdict.warnings.append(
                f"the image of {quoted(label)} is rejected, so it will be set back; "
                f"to keep it, run: {new.workload.command('approve')}"
            )
        elif not is_undo:
            verdict.warnings.append(
                f"{quoted(label)} follows {earlier.source}, so it will be set back unless the tag has this digest; "
                f"to keep it, run: {new.workload.command('pause')}"
            )
    if old and not is_undo:
        _keep_records(verdict, new, old, with_stamp=any_unchanged)


def _is_undo(new: Entry, old: Entry) -> bool:
    """An undo to before the first stamp drops that, and leaves the labels. Putting the stamp back would hide it."""
    moved = (new.image(each) for each, image in old.observed.images.items() if not same_image(new.image(each), image))
    return new.is_undone and any(map(is_pinned, moved))


def _keep_records(verdict: Verdict, new: Entry, old: Entry, *, with_stamp: bool) -> None:
    """`kubectl replace` drops the labels with the stamp. One that is removed by itself was meant to go."""
    dropped = [name for name in (STAMP, IDENTITY) if name in old.verbatim.annotations.keys() - new.verbatim.annotations]
    for name in dropped if with_stamp else ():
        verdict.operations.append(add(metadata_pointer("annotations", name), old.verbatim.annotations[name]))
    if STAMP not in dropped:
        return
    # A verdict is about a digest, whichever tag leads to it. The other labels mean nothing without their stamp.
    kept = {key: text for key, text in old.observed.labels.items() if with_stamp or key.startswith(VERDICT_LABELS)}
    if lost := {key: text for key, text in kept.items() if key not in new.observed.labels}:
        if not new.verbatim.has_labels:
            verdict.operations.append(add("/metadata/labels", {}))
        verdict.operations += [add(metadata_pointer("labels", key), text) for key, text in lost.items()]


def _validate(verdict: Verdict, new: Entry, old: Entry | None, now: datetime) -> None:
    problems, known = _problems(new, now), _problems(old, now) if old else []
    # A message lists the containers, so an old problem may come in new words.
    nothing_new = old is not None and len(problems) <= len(known) and _written(new) == _written(old)
    for problem in problems:
        (verdict.warnings if nothing_new or problem in known else verdict.rejections).append(problem)
    if old is None or new.asked.warnings != old.asked.warnings:
        verdict.warnings += new.asked.warnings


def _problems(entry: Entry, now: datetime) -> list[str]:
    broken = (each.message for each in step(entry, TagTable(), NO_MEMORY, now).decisions if each.state is State.BROKEN)
    return list(dict.fromkeys((*(trigger.problem for trigger in entry.triggers if trigger.problem), *broken)))


def _written(entry: Entry) -> dict[str, str]:
    return {name: text for name, text in entry.verbatim.annotations.items() if name not in (STAMP, IDENTITY)}


def _sources(entry: Entry) -> list[object]:
    return [(trigger.source, trigger.label) for trigger in entry.triggers]


def _rules(entry: Entry) -> list[str | None]:
    return [entry.verbatim.annotations.get(name) for name in (TRIGGERS, FOLLOW)]


def _is_followed_tag(trigger: Trigger, image: str | None) -> bool:
    source = trigger.source
    if source is None or source.policy:
        return False
    if source.key.is_stream:
        return image in (source.key.name, source.key.name.partition("/")[2])
    return same_image(image, source.key.name)


def _names_another_tag(entry: Entry, trigger: Trigger, running: str) -> bool:
    """The manifest names its new source bare, and that is not what runs: a person's choice, which gets a first pin."""
    image = entry.image(trigger.container)
    if not (trigger.source and trigger.source.policy):
        return _is_followed_tag(trigger, image) and not _is_followed_tag(trigger, running.partition("@")[0])
    written, current = try_reference(image), try_reference(running)
    if written is None or written.repository != trigger.source.key.repository:
        return False
    is_comparable = current is not None and current.repository == written.repository and bool(current.tag)
    return not is_comparable or _chooses_version(entry, trigger, running)


def _chooses_version(entry: Entry, trigger: Trigger, running: str) -> bool:
    """With a policy, a manifest that names a later version, or moves the range, is an upgrade and no placeholder."""
    written, current = try_reference(entry.image(trigger.container)), try_reference(running)
    try:
        policy = policy_of(entry, trigger)
    except BadInput:
        return False
    if not (policy and written and written.tag and current and current.tag):
        return False
    if written.repository != current.repository or policy.excludes(written.tag):
        return False
    offered = policy.rank_running(written.tag)
    before = None if policy.excludes(current.tag) else policy.rank_running(current.tag)
    return offered is not None and offered > (before or ())
