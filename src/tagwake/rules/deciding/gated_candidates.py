"""The releases that a gated workload could take: the newest, some before it, and the version that it names bare."""

import re
from collections.abc import Collection, Iterator

from tagwake.model.entry import Entry, Trigger
from tagwake.model.facts import MAX_MOVES, Facts, Move
from tagwake.model.labels import MAX_VERDICTS, Verdict, fingerprint_of, rulings
from tagwake.model.reference import try_reference
from tagwake.model.release import ImageEvent, Release
from tagwake.model.rollout import RolloutRules
from tagwake.model.source import Source
from tagwake.rules.deciding.candidate import Candidate, candidate_of, running_tags
from tagwake.rules.deciding.ordering import already_has, goes_backwards
from tagwake.rules.gates import min_age
from tagwake.rules.gates.table import promotes
from tagwake.rules.policies import Policy, make_policy
from tagwake.rules.releases.container import releases_of
from tagwake.rules.releases.edit import Edit
from tagwake.rules.tables.moves import moves_up_to
from tagwake.rules.tables.tags import TagTable


def releases_on_offer(
    source: Source, policy: Policy | None, rules: RolloutRules, tags: TagTable, facts: Facts
) -> list[Release]:
    """Return the releases that a source offers under these rules, the newest first, whatever any one workload has."""
    if promotes(rules):
        return last_releases(source, policy, tags, facts)
    if policy and min_age.KEY.of(rules):
        return tags.highest(source.key, policy) if tags.followed(source.key, policy) else []
    return list(filter(None, [tags.followed(source.key, policy)]))


def last_releases(source: Source, policy: Policy | None, tags: TagTable, facts: Facts) -> list[Release]:
    """Return a source's last ten releases, the newest first."""
    if (newest := tags.followed(source.key, policy)) is None:
        return []
    if policy:
        return tags.highest(source.key, policy)[:MAX_MOVES]
    moves = moves_up_to(facts.moves(source.key), newest)[-MAX_MOVES:-1]
    return [newest, *(_release_of(source, move) for move in reversed(moves))]


def older_releases(
    source: Source, policy: Policy | None, tags: TagTable, facts: Facts, fingerprints: Collection[str]
) -> list[Release]:
    """Return the releases with these fingerprints that come before the last ten, the newest first."""
    if not fingerprints or (newest := tags.followed(source.key, policy)) is None:
        return []
    if policy is None:
        moves = reversed(moves_up_to(facts.moves(source.key), newest)[:-MAX_MOVES])
        return [_release_of(source, move) for move in moves if fingerprint_of(move.image) in fingerprints]
    if len(highest := tags.highest(source.key, policy)) <= MAX_MOVES:
        return []
    named = {each.tag for each in tags.releases_of(source.key) if fingerprint_of(each.event.image) in fingerprints}
    return tags.in_order(
        source.key, policy, named - tags.missing(source.key) - {each.tag for each in highest[:MAX_MOVES]}
    )


def approved_fingerprints(entry: Entry) -> frozenset[str]:
    """Return the digests that someone has approved, where one may roll after its tag has moved on."""
    if not promotes(entry.asked.rules):
        return frozenset()
    labelled = (each.fingerprint for each in rulings(entry.observed.labels) if each.verdict is not Verdict.REJECTED)
    return frozenset(labelled).union(*(each.fingerprints for each in entry.observed.approvals))


def _release_of(source: Source, move: Move) -> Release:
    return Release(ImageEvent(source.key, move.image), move.time, move.first_seen, move.offset)


def _on_offer(entry: Entry, source: Source, policy: Policy | None, tags: TagTable, facts: Facts) -> Iterator[Release]:
    """Yield the last releases, and then the older ones that are approved. Few workloads are so far behind."""
    yield from releases_on_offer(source, policy, entry.rules_or_default, tags, facts)
    yield from older_releases(source, policy, tags, facts, approved_fingerprints(entry))


def candidates(entry: Entry, trigger: Trigger, policy: Policy | None, tags: TagTable, facts: Facts) -> list[Candidate]:
    """Return what a trigger could take, the newest first: nothing rejected, and nothing older than it has.

    Under a policy the last may be the version that the container names bare.
    """
    found = _down_to_what_it_has(entry, trigger, policy, tags, facts)
    pin = _first_pin(entry, trigger, policy, tags)
    return [*found, pin] if pin and pin not in found else found


def _first_pin(entry: Entry, trigger: Trigger, policy: Policy | None, tags: TagTable) -> Candidate | None:
    """Return the digest of the version that the container names bare, which may be pinned while higher ones wait."""
    source, container, tag = trigger.source, trigger.container, named_tag(entry, trigger)
    if not (source and container and tag and (release := tags.latest(source.key.with_tag(tag)))):
        return None
    pin = candidate_of(source, release, tags)
    if pin.is_gone or entry.is_rejected(pin.image) or goes_backwards(entry, trigger, pin, policy):
        return None
    return pin if releases_of(entry, container).is_first_pin(pin.image) else None


def _down_to_what_it_has(
    entry: Entry, trigger: Trigger, policy: Policy | None, tags: TagTable, facts: Facts
) -> list[Candidate]:
    source, container, found = trigger.source, trigger.container, list[Candidate]()
    if source is None or container is None:
        return found
    releases = releases_of(entry, container)
    digests = {fingerprint_of(releases.running), fingerprint_of(releases.applied)} - {""}
    versions = running_tags(entry, trigger) if policy else ()
    for release in _on_offer(entry, source, policy, tags, facts):
        candidate = candidate_of(source, release, tags)
        fingerprint = fingerprint_of(candidate.image)
        # The stamp may have a later event of the digest that it went back from, which makes that digest no older.
        was_left = not policy and fingerprint == releases.rolled_back_from
        is_older = not was_left and goes_backwards(entry, trigger, candidate, policy)
        if is_older or already_has(entry, trigger, candidate, policy):
            break
        if not entry.is_rejected(candidate.image):
            found.append(candidate)
        elif policy:  # it never works its way down
            break
        is_what_it_has = release.tag in versions if policy else fingerprint in digests
        if is_what_it_has:
            break
    return found


def named_tag(entry: Entry, trigger: Trigger) -> str | None:
    """Return the version that a gated container names bare, under a policy that may never pick it.

    Polls, signature checks and the gates all take it from here, since its first pin needs the three to agree.
    """
    source = trigger.source
    if not (entry.is_gated and source and source.policy):
        return None
    named = try_reference(entry.image(trigger.container))
    if named is None or named.digest or named.repository != source.key.repository:
        return None
    return named.tag


def named_version(entry: Entry, trigger: Trigger) -> Policy | None:
    """Return a policy that picks only `named_tag`, so that polls ask for it together with the other picks."""
    tag = named_tag(entry, trigger)
    return make_policy(f"regex:^({re.escape(tag)})$") if tag else None


def stale_rejections(entry: Entry, edit: Edit, tags: TagTable, facts: Facts) -> tuple[str, ...]:
    """Return the oldest rejections to drop with an edit, so that labels do not pile up.

    None is dropped whose digest could come back: one that a tag offers, or that a container could go back to.
    """
    if len(entry.observed.labels) + len(edit.verdicts) <= MAX_VERDICTS:
        return ()
    kept = set(edit.verdicts)
    for trigger in entry.triggers:
        source = trigger.source
        known = (
            [each for each in tags.releases_of(source.key.without_tag()) if source.key.tag in ("", each.tag)]
            if source
            else []
        )
        if not (source and known):  # then anything may be on offer
            return ()
        releases = releases_of(entry, trigger.container)
        offered = (*(each.event.image for each in known), *(move.image for move in facts.moves(source.key)))
        kept.update(map(fingerprint_of, (*offered, releases.running, releases.applied, *releases.earlier_images)))
    rejected = (each.fingerprint for each in rulings(entry.observed.labels) if each.verdict is Verdict.REJECTED)
    return tuple(each for each in rejected if each not in kept)[:-MAX_VERDICTS]
