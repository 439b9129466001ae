"""The webhook's decisions, in the order of Kubermatic's machine-controller: default, validate, check, patch."""

from dataclasses import dataclass, field, replace

from tagwake.errors import BadInput, quoted
from tagwake.model.entry import Entry, Trigger
from tagwake.model.kinds import Kind
from tagwake.model.names import FOLLOW, IDENTITY, STAMP, TRIGGERS
from tagwake.model.reference import is_pinned, same_image, try_reference
from tagwake.model.site import Site
from tagwake.model.workload import Container, Json, read_workload
from tagwake.rules.deciding.decide import State, decide, policy_of
from tagwake.rules.diffing.semantic import dig, equivalent
from tagwake.rules.indexing.index import entry_for
from tagwake.rules.patching.patch import add, apply_patch, metadata_pointer
from tagwake.rules.tables.tags import TagTable


@dataclass
class Verdict:
    operations: list[Json] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    rejections: list[str] = field(default_factory=list)
    to_check: Entry | None = None  # its sources are worth looking up
    to_fill: set[str] = field(default_factory=set)  # containers that take their image from that look-up


def review(kind: Kind, namespace: str, submitted: Json, stored: Json | None, site: Site) -> Verdict:
    def entry_of(document: Json) -> Entry | None:
        workload = read_workload(document, kind.pod_spec)
        workload.metadata.namespace = namespace
        entry = entry_for(kind, workload, site)
        # A Job's template can be filled in at its birth, if never again.
        born = stored is None and not any(owner.controller for owner in workload.metadata.owner_references or ())
        return replace(entry, ignored=None) if entry and born else entry

    verdict, new, old = Verdict(), entry_of(submitted), entry_of(stored) if stored else None
    if new is None or new.ignored:
        return verdict
    # tagwake's own patches write a new stamp, and so does a `kubectl rollout undo`.
    writes_stamp = stored is not None and new.annotations.get(STAMP) not in (None, old and old.annotations.get(STAMP))
    if not writes_stamp:
        _default(verdict, new, old)
    defaulted = apply_patch(submitted, verdict.operations) or submitted
    new = entry_of(defaulted) or new
    _validate(verdict, new, old)

    pod_spec = tuple(kind.pod_spec.split("."))
    unchanged = old and _sources(new) == _sources(old) and equivalent(dig(defaulted, pod_spec), dig(stored, pod_spec))
    if not (unchanged or writes_stamp or verdict.rejections):
        verdict.to_check = new
    return verdict


def complete(verdict: Verdict, tags: TagTable) -> None:
    """Adds what the look-up found. Whatever it did not find is only a warning."""
    if (entry := verdict.to_check) is None:
        return
    unpaused = replace(entry, pause_label=None, triggers=tuple(replace(t, paused=False) for t in entry.triggers))
    for decision in decide(unpaused, tags):
        if decision.change and (container := decision.change.container).label in verdict.to_fill:
            verdict.operations.append(add(container.image_pointer(entry.kind.pod_spec), decision.change.image))
        elif decision.state is State.REGISTRY_ERROR:
            verdict.warnings.append(decision.reason)
        elif decision.state is State.UNKNOWN:
            verdict.warnings.append(f"{decision.trigger.source} was not found, or not in time")


def _default(verdict: Verdict, new: Entry, old: Entry | None) -> None:
    before = {t.container.label: t for t in old.triggers if t.container} if old else {}
    same_text = old is not None and all(new.annotations.get(n) == old.annotations.get(n) for n in (TRIGGERS, FOLLOW))
    any_unchanged = False
    for label, trigger in {t.container.label: t for t in new.triggers if t.container}.items():
        container, earlier = trigger.container, before.get(label)
        if container is None:
            continue
        paused = new.paused or trigger.paused
        replaceable = _is_blank(container) or (_is_followed_tag(trigger) if paused else not is_pinned(container.image))
        # Under `follow: "*"` a blank image names no source at all, which is not a new one.
        if not (earlier and (trigger.source == earlier.source or (same_text and _is_blank(container)))):
            if replaceable:
                verdict.to_fill.add(label)
            continue
        any_unchanged = True
        running = earlier.image
        if running is None or container.image == running or (trigger.problem and not _is_blank(container)):
            continue
        if replaceable and not _chooses_version(new, trigger, running):
            verdict.operations.append(add(container.image_pointer(new.kind.pod_spec), running))
            verdict.warnings.append(f"{quoted(label)} follows {earlier.source}, so it keeps its image {running}")
        elif not (paused or replaceable or same_image(container.image, running)):
            verdict.warnings.append(
                f"{quoted(label)} follows {earlier.source}, so it will be set back unless the tag has this digest; "
                f"to keep it, run: {new.command('pause')}"
            )
    if old and any_unchanged:
        for name in (STAMP, IDENTITY):
            if name in old.annotations and name not in new.annotations:
                verdict.operations.append(add(metadata_pointer("annotations", name), old.annotations[name]))


def _validate(verdict: Verdict, new: Entry, old: Entry | None) -> None:
    problems, known = _problems(new), _problems(old) if old else []
    # A message lists the containers, so an old problem may come in new words.
    nothing_new = old is not None and len(problems) <= len(known) and _written(new) == _written(old)
    for problem in problems:
        (verdict.warnings if nothing_new or problem in known else verdict.rejections).append(problem)
    if old is None or new.warnings != old.warnings:
        verdict.warnings += new.warnings


def _problems(entry: Entry) -> list[str]:
    broken = (each.reason for each in decide(entry, TagTable()) if each.state is State.BROKEN)
    return list(dict.fromkeys((*(trigger.problem for trigger in entry.triggers if trigger.problem), *broken)))


def _written(entry: Entry) -> dict[str, str]:
    return {name: text for name, text in entry.annotations.items() if name not in (STAMP, IDENTITY)}


def _sources(entry: Entry) -> list[object]:
    return [(trigger.source, trigger.label) for trigger in entry.triggers]


def _is_blank(container: Container) -> bool:
    return not (container.image or "").strip()


def _is_followed_tag(trigger: Trigger) -> bool:
    source, image = trigger.source, trigger.image
    if source is None or source.policy:
        return False
    if source.kind == "ImageStreamTag":
        return image in (source.name, source.name.partition("/")[2])
    return same_image(image, source.name)


def _chooses_version(entry: Entry, trigger: Trigger, running: str) -> bool:
    """With a policy, a manifest that names a later version, or moves the range, is an upgrade and no placeholder."""
    written, current = try_reference(trigger.image), try_reference(running)
    try:
        policy = policy_of(entry, trigger)
    except BadInput:
        return False
    if not (policy and written and written.tag and current and current.tag):
        return False
    offered = policy.rank(written.tag, running=True) if written.repository == current.repository else None
    return offered is not None and offered > (policy.rank(current.tag, running=True) or ())
