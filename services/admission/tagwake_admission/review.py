"""The webhook's decisions, in two steps with the service's look-ups between them.

`review` defaults the workload, validates the result and says what to look up. `complete` adds what was found.
"""

from datetime import datetime

from tagwake.delivery.patch import add, apply_patch
from tagwake.diffing import dig, equivalent
from tagwake.errors import quoted
from tagwake.indexing.entries import entry_for
from tagwake.indexing.namespaces import in_namespace
from tagwake.model.base import replace
from tagwake.model.config import IndexerConfig
from tagwake.model.entry import Entry
from tagwake.model.kinds import Kind
from tagwake.model.names import IDENTITY, STAMP
from tagwake.model.rollout import NO_NAMESPACE_RULES, NamespaceRules
from tagwake.model.workload import Json, read_workload
from tagwake.rules.deciding.blockers import NO_MEMORY
from tagwake.rules.deciding.step import Update, step
from tagwake.rules.reasons import State
from tagwake.rules.releases.proposals import writes_git
from tagwake.rules.tables.tags import TagTable
from tagwake_admission.answer import Answer
from tagwake_admission.defaulting import default


def review(
    kind: Kind, namespace: str, submitted: Json, stored: Json | None, config: IndexerConfig, now: datetime
) -> Answer:
    """Default and validate a submitted workload, and return an answer that says what is still to be looked up."""

    def entry_of(document: Json) -> Entry | None:
        workload = read_workload(document, kind.pod_spec)
        workload.metadata.namespace = namespace
        entry = entry_for(kind, workload, config)
        # A Job's template can be filled in at its birth, if never again.
        born = stored is None and not any(owner.controller for owner in workload.metadata.owner_references or ())
        return replace(entry, observed=replace(entry.observed, ignored=None)) if entry and born else entry

    answer, new, old = Answer(), entry_of(submitted), entry_of(stored) if stored else None
    if new is None or new.observed.ignored:
        return answer
    # tagwake's own patches write a new stamp, and so does a `kubectl rollout undo`.
    stamp_before = old.guard_values.annotations.get(STAMP) if old else None
    writes_stamp = stored is not None and new.guard_values.annotations.get(STAMP) not in (None, stamp_before)
    if not writes_stamp:
        default(answer, new, old)
    defaulted = apply_patch(submitted, answer.operations) or submitted
    new = entry_of(defaulted) or new
    _validate(answer, new, old, now)

    pod_spec = tuple(kind.pod_spec.split("."))
    unchanged = old and _sources(new) == _sources(old) and equivalent(dig(defaulted, pod_spec), dig(stored, pod_spec))
    if not (unchanged or writes_stamp or answer.rejections):
        answer.to_check = new
    return answer


def needs_namespace(answer: Answer) -> bool:
    """Whether the Namespace must be read, because only its rules could still keep an image from being filled in."""
    return bool(answer.to_fill) and answer.to_check is not None and not answer.to_check.is_gated


def complete(answer: Answer, tags: TagTable, now: datetime, namespace: NamespaceRules = NO_NAMESPACE_RULES) -> None:
    """Fill in images from the tags that were looked up. A tag that was not found only gives a warning."""
    if (entry := answer.to_check) is None:
        return
    if cause := _why_gated(in_namespace(entry, namespace), now):
        _fill_nothing(answer, entry, cause)
    # A pause keeps the image that is running. A container that has none yet needs one all the same.
    unpaused = replace(entry.asked, paused=False, triggers=tuple(replace(t, paused=False) for t in entry.triggers))
    action = step(replace(entry, asked=unpaused), tags, NO_MEMORY, now)
    for change in action.changes if isinstance(action, Update) else ():
        if change.container.label in answer.to_fill:
            answer.operations.append(add(change.container.image_pointer(entry.workload.kind.pod_spec), change.image))
    for decision in action.decisions:
        if decision.state in (State.REGISTRY_ERROR, State.EXPOSED):
            answer.warnings.append(decision.message)
        elif decision.state is State.UNKNOWN:
            answer.warnings.append(f"{decision.trigger.source} was not found, or not in time")


def _why_gated(entry: Entry, now: datetime) -> str | None:
    """Return why the webhook may not give this workload a release, or None if it may."""
    rules, freeze = entry.asked.rules, entry.asked.freeze
    if rules and rules.problem:
        return rules.problem
    if freeze and freeze.holds_at(now):
        return "its namespace is frozen"
    if writes_git(entry):
        return "Git says what it runs"
    return "its rollout rules have gates" if rules and rules.has_gates else None


def _fill_nothing(answer: Answer, entry: Entry, cause: str) -> None:
    """Keep the stored images in place of filling any in, with a warning for each container.

    The webhook has no facts to judge gates by, so a release is left to the reactor.
    """
    for container in dict.fromkeys(each.container for each in entry.triggers):
        if container is None or container.label not in answer.to_fill:
            continue
        if stored := answer.to_keep.get(container.label):
            answer.operations.append(add(container.image_pointer(entry.workload.kind.pod_spec), stored))
        answer.warnings.append(
            f"{quoted(container.label)} {'keeps its image' if stored else 'is not filled in'}: {cause}"
        )
    answer.to_fill.clear()


def _validate(answer: Answer, new: Entry, old: Entry | None, now: datetime) -> None:
    """Reject the problems that this update brings, and only warn of those that the stored workload had too."""
    problems, old_problems = _problems(new, now), _problems(old, now) if old else []
    # A message lists the containers, so an old problem may come in new words.
    nothing_new = old is not None and len(problems) <= len(old_problems) and _written(new) == _written(old)
    for problem in problems:
        (answer.warnings if nothing_new or problem in old_problems else answer.rejections).append(problem)
    if old is None or new.asked.warnings != old.asked.warnings:
        answer.warnings += new.asked.warnings


def _problems(entry: Entry, now: datetime) -> list[str]:
    broken = (each.message for each in step(entry, TagTable(), NO_MEMORY, now).decisions if each.state is State.BROKEN)
    return list(dict.fromkeys((*(trigger.problem for trigger in entry.triggers if trigger.problem), *broken)))


def _written(entry: Entry) -> dict[str, str]:
    """Return the annotations that people write, without tagwake's own."""
    return {name: text for name, text in entry.guard_values.annotations.items() if name not in (STAMP, IDENTITY)}


def _sources(entry: Entry) -> list[object]:
    return [(trigger.source, trigger.label) for trigger in entry.triggers]
