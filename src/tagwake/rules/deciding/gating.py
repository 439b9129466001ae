"""No gate is skipped: takes what a trigger would do without gates, and gives what it may do.

candidates, the newest first -> each one's gates -> the first that passes
or else: a first pin, or a set-back to the applied image, or the one that is nearest to passing, and why it waits
"""

from collections.abc import Sequence
from datetime import datetime

from tagwake.model.base import replace
from tagwake.model.entry import Entry, Trigger
from tagwake.model.facts import Facts
from tagwake.model.labels import Verdict, fingerprint_of
from tagwake.model.reference import is_pinned, same_image, try_reference
from tagwake.model.release import Change, Release
from tagwake.model.workload import Container
from tagwake.rules.deciding.candidate import Candidate, change_to, policy_of, stamped_tag
from tagwake.rules.deciding.gated_candidates import candidates
from tagwake.rules.deciding.ordering import ANSWER_DUE_WITHIN
from tagwake.rules.decisions import Decision, Gated
from tagwake.rules.gates import Offer
from tagwake.rules.gates.table import SKIPPED_BY_NOW, SKIPPED_BY_PIN, GateName, gates_of
from tagwake.rules.policies import Policy
from tagwake.rules.reasons import Hold, Outlook, Reason, Why
from tagwake.rules.recovery.rejections import latest_unrejected
from tagwake.rules.releases.container import ContainerReleases, releases_of
from tagwake.rules.releases.proposals import writes_git
from tagwake.rules.tables.moves import is_move_to, moves_up_to
from tagwake.rules.tables.tags import TagTable

_OPENINGS_AHEAD = 32
UNPROTECTED = "meanwhile its bare tag runs unprotected, and pulls whatever was pushed last"


def through_gates(entry: Entry, decision: Decision, tags: TagTable, facts: Facts, now: datetime) -> Decision:
    """Return what a trigger may do, given what it would do without gates."""
    trigger, container = decision.trigger, decision.trigger.container
    is_rejected = decision.reason is Reason.REJECTED
    if container is None or not (decision.change or is_rejected):
        return decision
    policy, rules = policy_of(entry, trigger), entry.asked.rules
    if decision.change and only_restores(entry, trigger, decision.change):
        return decision
    if rules and rules.problem:  # they might have held anything
        why = decision.why if is_rejected else Reason.RULES_BROKEN.format(problem=rules.problem)
        return set_back(entry, decision, container, policy, facts) or Decision(trigger, why, decision.newest)
    # A policy never works its way down from a rejected version, and a bare tag pulls only its newest digest.
    if is_rejected and (policy or (decision.newest and releases_of(entry, container).is_first_pin(decision.newest))):
        return decision

    gated: list[Gated] = []
    for candidate in candidates(entry, trigger, policy, tags, facts):
        change = change_to(entry, container, candidate)
        if only_restores(entry, trigger, change):
            return replace(decision, why=Reason.SET_BACK_WHILE_HELD.format(image=change.image), change=change)
        pins = is_first_pin(entry, trigger, candidate, tags, facts)
        weighed = weigh(offer_of(entry, candidate.release, tags, facts, now), candidate.image, pins=pins)
        if not weighed.holds:
            why = Reason.TAG_MOVED.format(tag=candidate.release.source.name)
            newer = tuple(gated) if writes_git(entry) else ()  # there, the one that passes may take days to arrive
            return replace(decision, why=why, change=change, until=_next_opening(gated), also_gated=newer)
        gated.append(weighed)
    if not gated or (is_rejected and all(map(_is_hopeless, gated))):
        return replace(decision, change=None)
    return set_back(entry, decision, container, policy, facts) or waiting(entry, decision, container, gated)


def weigh(offer: Offer, image: str, *, pins: bool) -> Gated:
    """Ask each gate about one release. It passes if the answer has no holds. `pins` says that it is a first pin."""
    skipped = SKIPPED_BY_PIN if pins else SKIPPED_BY_NOW if offer.verdict is Verdict.APPROVED_NOW else ()
    holds, since = _holds(offer, skipped), offer.move.first_seen if offer.move else offer.release.appended
    return Gated(image, since, holds, _rolls_at(offer, holds, skipped) if holds else None)


def is_first_pin(entry: Entry, trigger: Trigger, candidate: Candidate, tags: TagTable, facts: Facts) -> bool:
    """Whether a candidate only adds the digest to the tag that a new trigger's container names."""
    # An earlier digest of the tag is not what the bare tag pulls, so it is a release like any other.
    is_latest = replace(candidate.release, appeared=None) == tags.latest(candidate.release.source)
    if not (is_latest and releases_of(entry, trigger.container).is_first_pin(candidate.image)):
        return False
    return _was_due_at_adoption(entry, trigger, policy_of(entry, trigger), tags, facts)


def _was_due_at_adoption(entry: Entry, trigger: Trigger, policy: Policy | None, tags: TagTable, facts: Facts) -> bool:
    """Whether its source had an image to take when the trigger was first seen, so that a first pin was due then.

    If not, a later push must not pass the gates as a first pin. A poll's first answer is no push, however late.
    """
    adopted = entry.observed.since.get(trigger)
    if policy is None:
        adopted = adopted or (None if entry.observed.stamp else entry.cursor.since)
        latest = tags.latest(trigger.source.key) if trigger.source else None
        return not (adopted and latest and latest.event.reports_a_push and latest.time > adopted + ANSWER_DUE_WITHIN)
    offered = tags.highest(trigger.source.key, policy) if trigger.source else []
    if policy.goes_by_arrival:
        return any(adopted and each.appeared and each.appeared <= adopted for each in offered)
    first_seen = (move.first_seen for each in offered for move in facts.moves(each.source))
    return adopted is None or min(first_seen, default=adopted) <= adopted + ANSWER_DUE_WITHIN


def _holds(offer: Offer, skipped: Sequence[GateName]) -> tuple[Hold, ...]:
    gates = (gate for gate in gates_of(offer.rules) if gate.name not in skipped)
    return tuple(hold for gate in gates if (hold := gate.check(offer)))


def _rolls_at(offer: Offer, holds: Sequence[Hold], skipped: Sequence[GateName]) -> datetime | None:
    """Return when time alone lets the release pass, if it does. One gate may have closed when another opens."""
    for _ in range(_OPENINGS_AHEAD):
        times = [hold.until for hold in holds if hold.until]
        if len(times) < len(holds):
            return None
        offer = replace(offer, now=max(times))
        if not (holds := _holds(offer, skipped)):
            return offer.now
    return None


def only_restores(entry: Entry, trigger: Trigger, change: Change) -> bool:
    """Whether a change is a set-back. A new version with the applied digest is not: its tag restarts the pods."""
    if not (change.set_back and change.release and trigger.source and trigger.source.policy):
        return change.set_back
    return change.release.tag == stamped_tag(entry, trigger)


def offer_of(entry: Entry, release: Release, tags: TagTable, facts: Facts, now: datetime) -> Offer:
    moves = moves_up_to(facts.moves(release.source), tags.latest(release.source) or release)
    return Offer(entry, release, next((move for move in moves if is_move_to(move, release)), None), facts, now)


def set_back(
    entry: Entry, decision: Decision, container: Container, policy: Policy | None, facts: Facts
) -> Decision | None:
    """Return the decision to restore a container that someone has changed while its next release is held."""
    if (image := _set_back_image(entry, decision.trigger, policy, facts)) is None:
        return None
    why = Reason.SET_BACK_WHILE_HELD.format(image=image)
    return replace(decision, why=why, change=Change(container, image, None, set_back=True))


def waiting(entry: Entry, decision: Decision, container: Container, gated: Sequence[Gated]) -> Decision:
    """Return the decision to wait for the release that is nearest to passing."""
    nearest = min(gated, key=distance)
    message = f"{nearest.image} is held: " + "; ".join(hold.why.message for hold in nearest.holds)
    if releases_of(entry, container).is_first_pin(nearest.image):
        message += f"; {UNPROTECTED}"
    why = Why(nearest.holds[0].why.reason, message)
    others = tuple(each for each in gated if each is not nearest)
    return Decision(
        decision.trigger, why, decision.newest, until=_next_opening(gated), gated=nearest, also_gated=others
    )


def distance(gated: Gated) -> tuple[bool, int]:
    """Return how much a release needs, other than time. Less is nearer to passing."""
    return _is_hopeless(gated), sum(hold.until is None for hold in gated.holds)


def _is_hopeless(gated: Gated) -> bool:
    return any(hold.why.reason.outlook is Outlook.HOPELESS for hold in gated.holds)


def _next_opening(gated: Sequence[Gated]) -> datetime | None:
    return min((hold.until for each in gated for hold in each.holds if hold.until), default=None)


def _set_back_image(entry: Entry, trigger: Trigger, policy: Policy | None, facts: Facts) -> str | None:
    """Return what a container that someone has changed gets while its next release is held: its applied image."""
    releases = releases_of(entry, trigger.container)
    applied, running = releases.applied, releases.running
    if applied is None or same_image(running, applied) or not (is_pinned(applied) and trigger.could_give(applied)):
        return None
    if _may_have_later(releases, policy, facts):
        return None
    if entry.is_rejected(applied):
        # A digest may be someone's way out. A bare tag would pull the very release that is held.
        return None if is_pinned(running) else latest_unrejected(entry, trigger)
    return applied


def _may_have_later(releases: ContainerReleases, policy: Policy | None, facts: Facts) -> bool:
    """Whether CI or Helm may have written a later release than the applied one, so that a set-back would downgrade."""
    own, theirs = try_reference(releases.applied), try_reference(releases.running)
    if own is None or theirs is None or own.repository != theirs.repository:
        return False
    if policy and theirs.tag and own.tag and theirs.tag != own.tag:
        rank, applied_rank = policy.rank_running(theirs.tag), policy.rank_running(own.tag)
        return rank is not None and applied_rank is not None and rank >= applied_rank
    running, applied = fingerprint_of(releases.running), fingerprint_of(releases.applied)
    if not running or running in (releases.rolled_back_from, fingerprint_of(releases.previous)):
        return False
    known = [fingerprint_of(move.image) for move in facts.moves(releases.source)] if releases.source else []
    if applied not in known:  # then nobody knows all that the tag has pointed at since
        return True
    return running in known[known.index(applied) :]
