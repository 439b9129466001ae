"""No gate is skipped: takes what a trigger would do without gates, and gives what it may do.

candidates, the newest first -> each one's gates -> the first that passes
or else: a first pin, or a set-back to the applied image, or the one that is nearest to passing, and why it waits
"""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from tagwake.model.entry import Entry, Trigger
from tagwake.model.facts import Facts
from tagwake.model.labels import Verdict
from tagwake.model.reference import same_image, try_reference
from tagwake.model.release import Change, Release
from tagwake.model.workload import Container
from tagwake.rules.deciding.candidate import Candidate, candidate_of, policy_of
from tagwake.rules.deciding.decision import Decision, Held
from tagwake.rules.deciding.earlier import candidates
from tagwake.rules.deciding.ordering import goes_backwards
from tagwake.rules.deciding.policy import Policy
from tagwake.rules.deciding.reasons import Hold, Reason, Why
from tagwake.rules.deciding.release_gates import Offer, ReleaseGate
from tagwake.rules.deciding.release_gates.after import after
from tagwake.rules.deciding.release_gates.approval import approval
from tagwake.rules.deciding.release_gates.frozen import frozen
from tagwake.rules.deciding.release_gates.min_age import min_age
from tagwake.rules.deciding.release_gates.signature import signature
from tagwake.rules.deciding.release_gates.window import window
from tagwake.rules.deciding.while_held import image_to_restore
from tagwake.rules.facts.moves import is_move_to, moves_up_to
from tagwake.rules.patching.stamps import is_first_pin
from tagwake.rules.tables.tags import TagTable

# The first that holds names the `gate`.
RELEASE_GATES: tuple[ReleaseGate, ...] = (min_age, window, frozen, after, approval, signature)
_NEVER_SKIPPED = (signature,)  # by a first pin, or by `approve --now`
_UNPROTECTED = "; meanwhile its bare tag runs unprotected, and pulls whatever was pushed last"


def through_gates(entry: Entry, decision: Decision, tags: TagTable, facts: Facts, now: datetime) -> Decision:
    trigger, container, change = decision.trigger, decision.trigger.container, decision.change
    is_rejected = decision.reason is Reason.REJECTED
    if container is None or not (is_rejected or (change and not change.set_back)):
        return decision
    policy, rules = policy_of(entry, trigger), entry.asked.rules
    if rules and rules.problem:  # a workload gate holds the release
        return _set_back(entry, decision, container, policy, facts) or decision
    if is_rejected and policy:  # it never works its way down
        return decision

    held: list[Held] = []
    for candidate in _in_order(entry, trigger, container, policy, tags, facts):
        wanted, offer = _change(entry, container, candidate), _offer(entry, candidate.release, tags, facts, now)
        if not (holds := _holds(offer, wanted)):
            return replace(decision, why=Reason.TAG_MOVED.told(tag=candidate.release.source.name), change=wanted)
        held.append(Held(candidate.image, offer.move.first_seen if offer.move else candidate.release.appended, holds))
    if not held:  # all are rejected
        return replace(decision, change=None)
    return _set_back(entry, decision, container, policy, facts) or _waiting(entry, decision, container, held)


def _holds(offer: Offer, change: Change) -> tuple[Hold, ...]:
    if change.set_back:
        return ()
    skips = is_first_pin(offer.entry, change) or offer.verdict is Verdict.APPROVED_NOW
    return tuple(filter(None, (gate(offer) for gate in (_NEVER_SKIPPED if skips else RELEASE_GATES))))


def _in_order(
    entry: Entry, trigger: Trigger, container: Container, policy: Policy | None, tags: TagTable, facts: Facts
) -> list[Candidate]:
    """Under a policy the last is the version that the container names bare, which may be pinned while others wait."""
    found, named = candidates(entry, trigger, policy, tags, facts), try_reference(entry.image(container))
    if policy and trigger.source and named and named.tag and not named.digest:
        if release := tags.latest(trigger.source.key.with_tag(named.tag)):
            pin = candidate_of(trigger.source, release, tags)
            is_safe = not (pin.is_gone or goes_backwards(entry, trigger, pin, policy))
            if is_safe and pin not in found and is_first_pin(entry, _change(entry, container, pin)):
                found.append(pin)
    return [each for each in found if not entry.is_rejected(each.image)]


def _change(entry: Entry, container: Container, candidate: Candidate) -> Change:
    applied = entry.applied(container)
    return Change(
        container, candidate.image, candidate.release, bool(applied and same_image(applied.image, candidate.image))
    )


def _offer(entry: Entry, release: Release, tags: TagTable, facts: Facts, now: datetime) -> Offer:
    moves = moves_up_to(facts.moves(release.source), tags.latest(release.source) or release)
    return Offer(entry, release, next((move for move in moves if is_move_to(move, release)), None), facts, now)


def _set_back(
    entry: Entry, decision: Decision, container: Container, policy: Policy | None, facts: Facts
) -> Decision | None:
    if (image := image_to_restore(entry, decision.trigger, policy, facts)) is None:
        return None
    why = Reason.SET_BACK_WHILE_HELD.told(image=image)
    return replace(decision, why=why, change=Change(container, image, None, set_back=True))


def _waiting(entry: Entry, decision: Decision, container: Container, held: Sequence[Held]) -> Decision:
    def distance(each: Held) -> tuple[bool, int]:
        is_hopeless = any(hold.why.reason in (Reason.LOST_ITS_TAG, Reason.WITHDRAWN) for hold in each.holds)
        return is_hopeless, sum(hold.until is None for hold in each.holds)

    nearest = min(held, key=distance)  # the newest of those that need the least but time
    message = f"{nearest.image} is held: " + "; ".join(hold.why.message for hold in nearest.holds)
    if is_first_pin(entry, Change(container, nearest.image, None, set_back=False)):
        message += _UNPROTECTED
    until = min((hold.until for each in held for hold in each.holds if hold.until), default=None)
    return Decision(
        decision.trigger, Why(nearest.holds[0].why.reason, message), decision.newest, None, until, held=nearest
    )
