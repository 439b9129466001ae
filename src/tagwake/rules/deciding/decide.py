"""`decide`: what each trigger wants, taken alone. `step` then weighs them together."""

from datetime import datetime

from tagwake.errors import BadInput
from tagwake.model.arrivals import Arrivals
from tagwake.model.entry import Entry, Trigger
from tagwake.model.facts import NO_FACTS, Facts
from tagwake.model.names import PAUSE_LABEL
from tagwake.model.reference import digest_of, is_image_tag, is_pinned, same_image
from tagwake.model.source import SourceKey
from tagwake.rules.deciding.candidate import (
    Candidate,
    arrivals_for,
    change_to,
    find_candidate,
    policy_of,
    registry_failure,
    running_tags,
)
from tagwake.rules.deciding.gating import through_gates
from tagwake.rules.deciding.members import with_group
from tagwake.rules.deciding.ordering import already_has, answer_due, goes_backwards, is_stale
from tagwake.rules.deciding.through_git import through_git
from tagwake.rules.decisions import Decision
from tagwake.rules.policies import Policy
from tagwake.rules.policies.versions import is_channel
from tagwake.rules.reasons import Reason, State, Why, time_in_words
from tagwake.rules.recovery.rejections import keep_rejected_out, rejected
from tagwake.rules.releases.container import releases_of
from tagwake.rules.releases.group import group_triggers
from tagwake.rules.releases.proposals import writes_git
from tagwake.rules.tables.tags import TagTable


def decide(entry: Entry, tags: TagTable, now: datetime, facts: Facts = NO_FACTS) -> list[Decision]:
    """Return one decision for each trigger, then one for each problem of the annotations as a whole."""
    if ignored := entry.observed.ignored:
        never = Reason.NEVER_PATCHED.format(cause=ignored)
        return [Decision(trigger, never) for trigger in entry.triggers or (Trigger(),)]
    decisions = [_decide_one(entry, position, tags, now) for position in range(len(entry.triggers))]
    if entry.is_gated or entry.soak_holds_until:
        in_group = group_triggers(entry)
        decisions = [
            (with_group if each.trigger in in_group else through_gates)(entry, each, tags, facts, now)
            for each in decisions
        ]
    decisions = [
        each if _is_overridden(entry, n) else keep_rejected_out(entry, each) for n, each in enumerate(decisions)
    ]
    if writes_git(entry):
        report = facts.git(entry.key)
        decisions = [
            each if _is_overridden(entry, n) else through_git(entry, each, report) for n, each in enumerate(decisions)
        ]
    return decisions + [Decision(Trigger(), _broken(problem)) for problem in entry.asked.problems]


def _decide_one(entry: Entry, position: int, tags: TagTable, now: datetime) -> Decision:
    trigger = entry.triggers[position]
    source, container = trigger.source, trigger.container
    try:
        policy = policy_of(entry, trigger)
    except BadInput as error:
        return Decision(trigger, _broken(trigger.problem or str(error)))
    if source and (cause := entry.observed.withheld.get(source.key)) is not None:
        # What is known of it may have been found with another namespace's login, so not even a reason shows it.
        why = Reason.REGISTRY_FAILS.format(failure=cause) if cause else Reason.FIRST_ANSWER.format(name=source.key.name)
        return Decision(trigger, _paused(entry, trigger) or (_broken(trigger.problem) if trigger.problem else why))
    candidate = find_candidate(source, policy, tags) if source else None

    if paused := _paused(entry, trigger):
        return Decision(trigger, paused, candidate.image if candidate else None)
    if source is None:
        return Decision(trigger, _broken(trigger.problem or "the trigger has no source"))
    failure = registry_failure(source.key, policy, tags)
    arrivals = arrivals_for(trigger, policy, tags)
    if not failure and awaits_first_list(entry, trigger, arrivals):
        return Decision(trigger, Reason.FIRST_ANSWER.format(name=source.key.name))
    if candidate is None:
        decision = _without_candidate(entry, trigger, source.key, policy, failure, arrivals, now)
        if policy and decision.state is State.CURRENT:
            return Decision(trigger, _own_tag_left_behind(entry, trigger, source.key, policy, tags) or decision.why)
        return decision
    if trigger.problem or container is None:
        return Decision(trigger, _broken(trigger.problem or "the trigger has no container"), candidate.image)
    if _is_overridden(entry, position):
        return Decision(trigger, Reason.OVERRIDDEN.format(), candidate.image)
    stay = _reason_to_stay(entry, trigger, candidate, policy, failure)
    if entry.is_rejected(candidate.image) and (stay is None or stay.reason is Reason.UP_TO_DATE):
        stay = rejected(entry, candidate.image)
    # While the order of the last tags is in doubt, it is not called current, and is not moved off one of them.
    if (stay and stay.reason is Reason.UP_TO_DATE) or may_have_later(entry, trigger, candidate.release.tag, arrivals):
        stay = in_doubt(arrivals) or stay
    if stay:
        return Decision(trigger, stay, candidate.image)

    return Decision(
        trigger,
        Reason.TAG_MOVED.format(tag=candidate.release.source.name),
        candidate.image,
        change_to(entry, container, candidate),
        failure=Reason.REGISTRY_FAILS.format(failure=failure) if failure else None,
    )


def _reason_to_stay(
    entry: Entry, trigger: Trigger, candidate: Candidate, policy: Policy | None, failure: str | None
) -> Why | None:
    has_it = already_has(entry, trigger, candidate, policy)
    refusal = goes_backwards(entry, trigger, candidate, policy)
    stale = is_stale(entry, trigger, candidate)

    if failure:
        if has_it or refusal or candidate.is_gone:
            return Reason.REGISTRY_FAILS.format(failure=failure)
        # No fresh answer is coming. The last known image beats a placeholder, but not one that someone chose.
        names_a_commit = policy and policy.goes_by_arrival and running_tags(entry, trigger)
        if stale and (is_pinned(entry.image(trigger.container)) or names_a_commit):
            return Reason.NO_FRESH_ANSWER.format(failure=failure)
        return None
    if has_it:
        return Reason.UP_TO_DATE.format()
    if stale:
        return Reason.FRESH_ANSWER.format()
    return refusal


def _without_candidate(
    entry: Entry,
    trigger: Trigger,
    source: SourceKey,
    policy: Policy | None,
    failure: str | None,
    arrivals: Arrivals | None,
    now: datetime,
) -> Decision:
    due, until = answer_due(entry, trigger, now), None
    if policy and (obstacle := policy.obstacle()):
        why = Reason.CANNOT_COMPARE.format(obstacle=obstacle)
    elif failure:
        why = Reason.REGISTRY_FAILS.format(failure=failure)
    elif source.is_stream:
        why = Reason.NO_STREAM.format(name=source.name)
    elif policy and arrivals:
        why = none_appeared(entry, trigger, policy, arrivals)
    elif policy and due:
        # A list in which nothing matches leaves no record, so only time tells it from one that is still on its way.
        why, until = Reason.FIRST_ANSWER.format(name=source.name), due
    elif policy:
        why = Reason.NO_MATCH.format(name=source.name, policy=policy)
    elif trigger in entry.observed.since:
        why = Reason.FIRST_ANSWER.format(name=source.name)
    else:
        why = Reason.NOT_REPORTED.format(name=source.name)
    if trigger.problem:
        why = Why(why.reason, f"{why.message}; also, {trigger.problem}")
    return Decision(trigger, why, until=until)


def _own_tag_left_behind(
    entry: Entry, trigger: Trigger, source: SourceKey, policy: Policy, tags: TagTable
) -> Why | None:
    """Return why a container that its policy has nothing for is not current: its own tag has moved, or may unseen."""
    tag = running_tags(entry, trigger)[0]
    if not is_image_tag(tag):  # it has only a digest
        return None
    release, pinned = tags.latest(source.with_tag(tag)), digest_of(entry.image(trigger.container))
    if release and (release.digest != pinned if pinned else release.moved):
        return Reason.OWN_TAG_MOVED.format(tag=tag, digest=release.digest, policy=policy)
    if policy.rank(tag) is None or is_channel(tag):
        return Reason.OWN_TAG_NOT_FOLLOWED.format(tag=tag, policy=policy)
    return None


def _paused(entry: Entry, trigger: Trigger) -> Why | None:
    if entry.asked.paused:
        return Reason.PAUSED_BY_LABEL.format(label=PAUSE_LABEL, resume=entry.workload.command("resume"))
    return Reason.PAUSED_BY_TRIGGER.format() if trigger.paused else None


def _is_overridden(entry: Entry, position: int) -> bool:
    container, later = entry.triggers[position].container, entry.triggers[position + 1 :]
    return any(each.container == container and not (each.paused or each.problem) for each in later)


def _broken(problem: str) -> Why:
    return Reason.BROKEN.format(problem=problem)


def awaits_first_list(entry: Entry, trigger: Trigger, arrivals: Arrivals | None) -> bool:
    """Whether `newest:` has yet to list the tags. Until then a hook that is sent again looks like a new tag's."""
    return bool(arrivals and trigger.source and entry.polls(trigger.source) and not (arrivals.looked or arrivals.doubt))


def in_doubt(arrivals: Arrivals | None) -> Why | None:
    return Reason.CANNOT_COMPARE.format(obstacle=arrivals.doubt) if arrivals and arrivals.doubt else None


def may_have_later(entry: Entry, trigger: Trigger, offered: str, arrivals: Arrivals | None) -> bool:
    """Whether the container may have one of the tags of unknown order, which came after the one on offer."""
    if not (arrivals and arrivals.undecided and offered in arrivals.recent):
        return False
    return any(tag not in arrivals.recent for tag in running_tags(entry, trigger)[:1])


def none_appeared(entry: Entry, trigger: Trigger, policy: Policy, arrivals: Arrivals) -> Why:
    if arrivals.looked is None:
        return in_doubt(arrivals) or Reason.NOT_SEEN_APPEARING.format(name=arrivals.repository.name, policy=policy)
    if not (arrivals.seen or arrivals.recent or arrivals.doubt):
        return Reason.NO_MATCH.format(name=arrivals.repository.name, policy=policy)
    applied, running = releases_of(entry, trigger.container).applied, entry.image(trigger.container)
    # After a lost log, someone else's tag may be older than the applied one, or newer.
    is_at_rest = running_tags(entry, trigger) and (applied is None or same_image(applied, running))
    reason = Reason.NOTHING_APPEARED if is_at_rest else Reason.AWAITS_A_TAG
    return in_doubt(arrivals) or reason.format(policy=policy, looked=time_in_words(arrivals.looked))
