"""Lets a digest through that needs approval, or is rejected."""

import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from tagwake.actions.approval import send_approval
from tagwake.actions.digests import meant_by, meant_without_a_digest
from tagwake.actions.groups import approve_groups
from tagwake.actions.runner import Results, Runner, few_at_once
from tagwake.actions.writer import Plan, Selection, Writer, Written
from tagwake.errors import BadInput
from tagwake.model.base import Value, field, replace
from tagwake.model.entry import Entry
from tagwake.model.labels import Verdict, fingerprint_of, rulings
from tagwake.model.reference import parse_reference, try_reference
from tagwake.rules.events import EventReason
from tagwake.rules.gates.holds import in_words
from tagwake.rules.gates.table import OPENED_BY, GateName, gates_in_force, promotes
from tagwake.rules.reasons import Reason
from tagwake.rules.recovery.followers import following_repository
from tagwake.rules.releases.edit import Edit, verdicts
from tagwake.rules.releases.workload import followed_releases
from tagwake.status.reading.followers import current_status
from tagwake.status.reading.rollouts import health_by_indexer
from tagwake.status.reading.versions import versions_of
from tagwake.status.workload import GateHold, WorkloadStatus, build_status

if TYPE_CHECKING:
    from tagwake.status.reading.decision_inputs import InputSettings


class WaitingImages(Value):
    """What a workload's status shows of the images that wait."""

    waiting: dict[str, tuple[GateHold, ...]] = field(default_factory=dict)  # the nearest to passing, for each container
    source: str = ""  # completes "according to ..."
    newest: tuple[str, ...] = ()  # what its tags point at, and what it is about to get
    on_offer: dict[str, tuple[GateHold, ...]] = field(default_factory=dict)  # all that it could take
    versions: dict[str, str] = field(default_factory=dict)  # of every image that is known
    is_complete: bool = False  # so if none is here, none waits


async def approve(
    runner: Runner, selection: Selection, verdict: Verdict, digest: str, settings: Callable[[], "InputSettings"]
) -> Results[Written]:
    """Approve a digest or a version: the one that is given, or the selection's image's, or whatever is waiting."""
    writer = await Writer.open(runner, selection, "approve")
    wanted, typed = parse_reference(writer.image) if writer.image else None, digest or writer.image
    targets = await writer.targets(lambda entry: wanted and following_repository(entry, wanted))
    as_groups, targets = await approve_groups(runner, writer, targets, verdict, typed, settings)
    # Only once, so that a write which is tried again cannot be of a later push.
    found = await few_at_once(lambda each: _what_waits(runner, settings, each.entry, typed), targets)
    seen = {each.entry.key: waiting for each, waiting in zip(targets, found, strict=True)}

    async def planner(entry: Entry) -> Plan:
        plan = _plan(entry, typed, verdict, seen[entry.key], writer)
        if not (plan.edit and plan.edit.verdicts):
            return plan
        shares, images = [(entry, plan.edit.verdicts)], (typed, *seen[entry.key].versions)
        return replace(plan, send=partial(send_approval, runner, entry.workload, shares, plan, images))

    results = await writer.carry_out(targets, planner, names_digest=bool(typed))
    return replace(results, items=[*as_groups, *results.items])


async def _what_waits(
    runner: Runner, settings: Callable[[], "InputSettings"], entry: Entry, typed: str
) -> WaitingImages:
    """Find the images that wait at a workload's gates: by its Follower, else by the indexer, else by its tags.

    Without a Follower, nobody is asked about a typed digest that is whole or rejected, unless it is past that.
    """
    if not entry.triggers:
        return WaitingImages()
    status = await current_status(runner.cluster, entry, runner.on_warning)
    if status and not entry.asked.paused:  # a paused one's status does not say what its gates would hold
        return _waiting_in(entry, status, "its Follower")
    known = WaitingImages(versions=versions_of(entry, status))
    with suppress(BadInput):
        if typed and not _is_past(entry, meant_by(entry, typed, known.versions)):
            return known
    given = settings()
    if not (typed or given.indexer or entry.is_gated):  # only a rejection can hold it, and its labels have those
        return known
    return _waiting_in(
        entry, await _by_deciding(runner, given, entry), "the indexer" if given.indexer else "its tag", status
    )


async def _by_deciding(runner: Runner, settings: "InputSettings", entry: Entry) -> WorkloadStatus:
    """Return a workload's status by taking the reactor's step, as if it were not paused."""
    from tagwake.status.reading.decision_inputs import DecisionInputs

    if settings.indexer:  # its soak may hold a release
        judged = await settings.indexer.health(entry.workload.namespace)
        entry = entry.with_health(health_by_indexer(entry, judged.get(entry.key)))
    inputs = await DecisionInputs.load(settings, runner.on_warning, runner.clock)
    await inputs.look_up([entry], runner.cluster)
    resumed = replace(entry, asked=replace(entry.asked, paused=False))
    return build_status(resumed, inputs.step(resumed).decisions)


def _waiting_in(
    entry: Entry, status: WorkloadStatus, source: str, published: WorkloadStatus | None = None
) -> WaitingImages:
    triggers = [each for each in status.triggers if each.source and not each.is_paused]
    on_offer = {held.image: held.gates for each in triggers for held in each.offers if held.image}
    return WaitingImages(
        waiting={each.held.image: each.held.gates for each in triggers if each.held and each.held.image},
        source=source,
        newest=tuple(image for each in status.triggers for image in (each.newest, each.next) if image),
        on_offer={image: () for each in triggers for image in each.proven} | on_offer,
        versions=versions_of(entry, status) | dict(published.versions if published else {}),
        is_complete=all(each.newest for each in triggers),
    )


def _plan(entry: Entry, typed: str, verdict: Verdict, seen: WaitingImages, writer: Writer) -> Plan:
    if not entry.triggers:
        raise BadInput("; ".join(entry.asked.problems) or "it has no followed container")
    now = writer.clock.now()
    if typed:
        fingerprints = [meant_by(entry, typed, seen.versions)]
    elif problem := entry.rules_or_default.problem:
        raise BadInput(Reason.RULES_BROKEN.format(problem=problem).message)
    else:
        fingerprints = meant_without_a_digest(entry, list(seen.waiting), verdict, now, is_complete=seen.is_complete)
    images = [image for image in seen.on_offer if fingerprint_of(image) in fingerprints]
    if typed and (obstacle := _why_it_cannot_roll(entry, typed, fingerprints[0], seen, writer)):
        summary = f"cannot take {fingerprints[0][:12]}"
        return Plan(summary, EventReason.IMAGE_APPROVED, Edit(), advice=(obstacle,), is_partial=True, approved=())
    summary = f"may take {', '.join(images or (each[:12] for each in fingerprints))}"
    advice = [f"That is what was waiting, according to {seen.source}."] if images and not typed else []
    if not set(fingerprints) <= {each.fingerprint for each in followed_releases(entry).values()}:
        advice += [_only_if_on_offer(entry, writer)] if entry.is_gated and not images else []
        advice += _still_held(entry, images, verdict, seen, writer)
    advice += _advice(entry, fingerprints, writer)
    edit = Edit(verdicts=verdicts(verdict, fingerprints, now))
    return Plan(summary, EventReason.IMAGE_APPROVED, edit, advice=tuple(advice), approved=tuple(images))


def _is_past(entry: Entry, fingerprint: str, known: Iterable[str] = ()) -> bool:
    """Whether the workload has had this digest or `known` of it, and runs another, with no rejection to lift."""
    followed = followed_releases(entry).values()
    images = (*known, *(image for each in followed for image in each.earlier_images))
    return fingerprint in map(fingerprint_of, images) and not (
        entry.rejects(fingerprint) or any(fingerprint == each.fingerprint for each in followed)
    )


def _why_it_cannot_roll(entry: Entry, typed: str, fingerprint: str, seen: WaitingImages, writer: Writer) -> str | None:
    """Return why an approval would change nothing, where that is known. One ahead of its push is fine."""
    if (named := try_reference(typed.strip())) and named.digest and not following_repository(entry, named):
        return f"It follows no tag of {named.repository}."
    on_offer = map(fingerprint_of, (*seen.on_offer, *seen.newest))
    if seen.is_complete and _is_past(entry, fingerprint, seen.versions) and fingerprint not in on_offer:
        if _is_past(entry, fingerprint):
            by_hand = f"{writer.command(entry, 'rollback')} --to {fingerprint[:12]}"
            return f"It has had a later release, and never goes backwards. To go back to it and pause: {by_hand}"
        image = next(each for each in seen.versions if fingerprint_of(each) == fingerprint)
        by_hand = f"{writer.command(entry, 'rollback')} --to {shlex.quote(image)}"
        return f"A later release has taken its place. To set it all the same and pause: {by_hand}"
    return None


def _only_if_on_offer(entry: Entry, writer: Writer) -> str:
    """Return the advice for a digest that nobody has seen waiting: an approval alone does not put it on offer."""
    last_ten = "among the last ten that tagwake has seen its source move to"
    offer = last_ten if promotes(entry.asked.rules) else "its source's newest"
    by_hand = f"{writer.command(entry, 'rollback')} --to DIGEST"
    return f"It rolls only while it is {offer}. To set any digest and pause: {by_hand}"


def _still_held(
    entry: Entry, images: Sequence[str], verdict: Verdict, seen: WaitingImages, writer: Writer
) -> Iterator[str]:
    """Yield a line for each gate that still holds the images. Where that is not known, name the gates that apply."""
    holds = [hold for image in images for hold in seen.on_offer[image]]
    if holds and all(hold.gate is not GateName.REJECTED for hold in holds):
        left = (hold for hold in holds if hold.gate not in OPENED_BY[verdict])
        yield from dict.fromkeys(f"Still held by {hold.gate}: {hold.reason}" for hold in left)
    elif gates := [gate for gate in gates_in_force(entry, writer.clock.now()) if gate not in OPENED_BY[verdict]]:
        explain = writer.command(entry, "explain")
        yield f"Its other gates still apply: {in_words(gates)}. To see whether one holds it: {explain}"


def _advice(entry: Entry, approved: Sequence[str], writer: Writer) -> Iterator[str]:
    """Yield lines about the rejections, the broken rules and the pause that stay."""
    kept_out = [each.fingerprint for each in rulings(entry.observed.labels) if entry.rejects(each.fingerprint)]
    if others := [fingerprint[:12] for fingerprint in kept_out if fingerprint not in approved]:
        yield f"Still rejected: {', '.join(others)}. To lift one: {writer.command(entry, 'approve')} DIGEST"
    if problem := entry.rules_or_default.problem:
        yield f"It is held, since {Reason.RULES_BROKEN.format(problem=problem).message}"
    if entry.asked.paused:
        yield f"It stays paused. To follow again: {writer.command(entry, 'resume')}"
