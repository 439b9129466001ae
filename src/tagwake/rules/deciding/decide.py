"""`decide`: for each trigger, the change or the reason for none. Logs, Events, metrics and commands all show this."""

from dataclasses import dataclass
from enum import StrEnum

from tagwake.errors import BadInput
from tagwake.model.entry import Entry, Source, Trigger
from tagwake.model.names import PAUSE_LABEL
from tagwake.model.reference import is_pinned, same_image, try_reference
from tagwake.model.stamp import Applied
from tagwake.model.workload import Container
from tagwake.rules.deciding.policy import Policy, make_policy, pick
from tagwake.rules.tables.tags import Known, TagTable


class State(StrEnum):
    CURRENT = "current"
    PENDING = "pending"
    PAUSED = "paused"
    UNKNOWN = "unknown"
    WAITING = "waiting"
    REFUSED = "refused"
    REGISTRY_ERROR = "registry-error"
    BROKEN = "broken"
    HELD = "held"
    IGNORED = "ignored"
    # Only a reactor can find these two, by trying.
    FAILING = "failing"
    CONTESTED = "contested"


@dataclass(frozen=True, slots=True)
class Change:
    container: Container
    image: str
    known: Known
    set_back: bool  # the stamp says that tagwake wrote this image before


@dataclass(frozen=True, slots=True)
class Decision:
    trigger: Trigger
    state: State
    reason: str
    newest: str | None = None
    change: Change | None = None


def decide(entry: Entry, tags: TagTable) -> list[Decision]:
    """One decision for each trigger, then one for each problem of the annotations as a whole."""
    if entry.ignored:
        return [Decision(trigger, State.IGNORED, entry.ignored) for trigger in entry.triggers or (Trigger(),)]
    decisions = [_decide_one(entry, trigger, tags) for trigger in entry.triggers]
    # As on OpenShift: containers that were meant to move together do not move without each other.
    if broken := next(
        (d for d in decisions if d.state is State.BROKEN and d.trigger.problem and d.trigger.source), None
    ):
        reason = f"another trigger must be mended first: {broken.reason}"
        decisions = [Decision(d.trigger, State.HELD, reason, d.newest) if d.change else d for d in decisions]
    return decisions + [Decision(Trigger(), State.BROKEN, problem) for problem in entry.problems]


def changes(decisions: list[Decision]) -> list[Change]:
    return [decision.change for decision in decisions if decision.change]


def policy_of(entry: Entry, trigger: Trigger) -> Policy | None:
    """Raises BadInput for a policy that is relative to a running version, where there is none."""
    source = trigger.source
    return make_policy(source.policy, _running_tags(entry, trigger, source)) if source and source.policy else None


def _running_tags(entry: Entry, trigger: Trigger, source: Source) -> tuple[str, ...]:
    if trigger.container is None:
        return ()
    applied = entry.stamp.get(trigger.container.label)
    images = map(try_reference, (trigger.container.image, applied.image if applied else None))
    return tuple(image.tag for image in images if image and image.tag and image.repository == source.repository)


def _decide_one(entry: Entry, trigger: Trigger, tags: TagTable) -> Decision:
    source, container = trigger.source, trigger.container
    try:
        policy = policy_of(entry, trigger)
    except BadInput as error:
        return Decision(trigger, State.BROKEN, trigger.problem or str(error))
    known = (tags.best(source.name, policy) if policy else tags.latest(source.key)) if source else None
    newest = _image(source, known) if source and known else None

    def keep(state: State, reason: str) -> Decision:
        return Decision(trigger, state, reason, newest)

    if entry.paused:
        return keep(State.PAUSED, f"the workload has the label {PAUSE_LABEL}; lift it with: {entry.command('resume')}")
    if trigger.paused:
        return keep(State.PAUSED, 'the trigger has "paused": true')
    if source is None:
        return keep(State.BROKEN, trigger.problem or "the trigger has no source")
    failure = _registry_failure(source, policy, known, tags)
    if known is None or newest is None:
        also = f"; also, {trigger.problem}" if trigger.problem else ""
        return keep(State.REGISTRY_ERROR if failure else State.UNKNOWN, (failure or _unknown(source, policy)) + also)
    if trigger.problem or container is None:
        return keep(State.BROKEN, trigger.problem or "the trigger has no container")
    if _is_overridden(entry, trigger):
        return keep(State.IGNORED, "a later trigger sets the same container")

    applied = entry.stamp.get(container.label)
    running = _running_tags(entry, trigger, source) if policy else ()
    if same_image(container.image, newest) and (not policy or running[:1] == (known.tag,)):
        return keep(State.REGISTRY_ERROR, failure) if failure else keep(State.CURRENT, "it has the newest known image")
    if refusal := _backwards(known, newest, applied, policy, running):
        return keep(State.REGISTRY_ERROR, failure) if failure else keep(State.REFUSED, refusal)
    if failure and (problem := tags.problem(known.event.name)) and problem.missing:
        return keep(State.REGISTRY_ERROR, failure)
    # With the registry failing, the last known image beats a placeholder, but not a digest that someone chose.
    if trigger.since and known.time < trigger.since and (not failure or is_pinned(container.image)):
        waiting = "the trigger or its image is newer than the last event, so it waits for the registry's answer"
        return keep(State.REGISTRY_ERROR, f"{waiting}: {failure}") if failure else keep(State.WAITING, waiting)
    change = Change(container, newest, known, set_back=applied is not None and same_image(applied.image, newest))
    return Decision(trigger, State.PENDING, f"{known.event.name} points at another image", newest, change)


def _image(source: Source, known: Known) -> str:
    # A registry event gives only its digest, so a forged one cannot point a workload at another repository.
    return f"{source.spelling}:{known.tag}@{known.digest}" if source.kind == "DockerImage" else known.event.image


def _unknown(source: Source, policy: Policy | None) -> str:
    if source.kind == "ImageStreamTag":
        return f"no watched ImageStream has {source.name}; create it, or map it to a registry with --stream-map"
    if policy:
        return f"no known tag of {source.name} matches {policy}"
    return f"no poll, hook or announcement has reported {source.name} yet"


def _registry_failure(source: Source, policy: Policy | None, known: Known | None, tags: TagTable) -> str | None:
    if source.kind != "DockerImage":
        return None
    problem = tags.problem(source.name)
    if policy and not problem and (missing := tags.missing(source.name)):
        wanted = pick(policy, (*missing, *([known.tag] if known else ())))
        problem = tags.problem(f"{source.name}:{wanted}")
    return problem.message if problem else None


def _is_overridden(entry: Entry, trigger: Trigger) -> bool:
    rivals = (t for t in reversed(entry.triggers) if t.container == trigger.container and not (t.paused or t.problem))
    return next(rivals) is not trigger


def _backwards(
    known: Known, newest: str, applied: Applied | None, policy: Policy | None, running: tuple[str, ...]
) -> str | None:
    if policy and (offered := policy.rank(known.tag)):
        for tag in running:
            if (rank := policy.rank(tag, running=True)) and rank > offered:
                return f"the newest known version, {known.tag}, is below the running {tag}"
    if applied and applied.source == known.event.key and known.order < applied.order:
        if not same_image(applied.image, newest):
            return f"the newest known event, of {known.time:%FT%T%z}, is older than the applied one"
    return None
