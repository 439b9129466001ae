"""Lets a digest through that needs approval, or is rejected."""

from collections.abc import Iterator, Sequence

from tagwake.actions.digests import chosen_fingerprint, meant_without_a_digest, unknown_prefix
from tagwake.actions.runner import Results, Runner
from tagwake.actions.writer import Plan, Selection, Writer, Written
from tagwake.errors import BadInput
from tagwake.model.base import Value, field, replace
from tagwake.model.entry import Entry
from tagwake.model.labels import Verdict, fingerprint_of, rulings
from tagwake.model.reference import parse_reference, try_reference
from tagwake.rules.events import EventReason
from tagwake.rules.gates.holds import holds_of, in_words, waiting_image
from tagwake.rules.gates.table import SKIPPED_BY_NOW, GateName, gate_of, gates_in_force, promotes
from tagwake.rules.reasons import Hold, Reason
from tagwake.rules.recovery.followers import following_repository
from tagwake.rules.releases.edit import Edit, verdicts
from tagwake.rules.releases.workload import followed_releases
from tagwake.status.reading.decision_inputs import DecisionInputs, InputSettings
from tagwake.status.reading.events import events_by_uid, waiting_by_events
from tagwake.status.reading.rollouts import health_by_indexer

_OPENED = {
    Verdict.APPROVED: (GateName.APPROVAL, GateName.REJECTED),
    Verdict.APPROVED_NOW: (GateName.APPROVAL, GateName.REJECTED, *SKIPPED_BY_NOW),
}


class WaitingImages(Value):
    """The images that wait, each with its holds where those are known."""

    waiting: dict[str, tuple[Hold, ...]] = field(default_factory=dict)
    source: str = ""  # completes "according to ..."
    newest: tuple[str, ...] = ()  # what its tags point at
    others: tuple[str, ...] = ()  # images that its tags have pointed at
    is_complete: bool = False  # so if none is here, none waits

    @property
    def images(self) -> tuple[str, ...]:
        return (*self.waiting, *self.newest, *self.others)


async def approve(
    runner: Runner, selection: Selection, verdict: Verdict, digest: str, settings: InputSettings
) -> Results[Written]:
    """Approve a digest: the one that is given, or that of the selection's image, or else whatever is waiting."""
    wanted = parse_reference(selection.image) if selection.image else None
    typed, writer = digest or selection.image, Writer(runner, selection, "approve")
    targets = await writer.targets(lambda entry: wanted and following_repository(entry, wanted))
    # Only once, so that a write which is tried again cannot be of a later push.
    seen = await _what_waits(runner, settings, targets[0].entry, typed)

    async def planner(entry: Entry) -> Plan:
        return _plan(entry, typed, verdict, seen, writer)

    return await writer.carry_out(targets, planner, names_digest=bool(typed))


async def _what_waits(runner: Runner, settings: InputSettings, entry: Entry, typed: str) -> WaitingImages:
    """Find the images that wait at a workload's gates: by the indexer, else by the reactor's Events, else by its tags.

    Nobody is asked about a typed digest that is whole or rejected, unless the workload has moved on from it. For a
    prefix that it does not remember, Events count only if they name it.
    """
    prefix = unknown_prefix(entry, typed) if typed else ""
    if typed and prefix is None and entry.triggers and _is_past(entry, chosen_fingerprint(entry, typed)):
        return await _by_deciding(runner, settings, entry, "its tag")  # it rolls only if it has been pushed again
    if prefix is None or not entry.triggers:
        return WaitingImages()
    if settings.indexer:
        judged = await settings.indexer.health(entry.workload.namespace)
        health = health_by_indexer(entry, judged.get(entry.key))  # whose soak may hold a release
        return await _by_deciding(runner, settings, entry.with_health(health), "the indexer")
    events = await events_by_uid(runner.cluster, entry.workload.namespace, runner.on_warning)
    reported = waiting_by_events(entry, events[entry.workload.uid])
    if any(fingerprint_of(image).startswith(prefix) for image in reported):
        return WaitingImages(dict.fromkeys(reported, ()), "the reactor's last Event")
    # Without gates only a rejection can hold it, and its labels have those.
    return await _by_deciding(runner, settings, entry, "its tag") if entry.is_gated else WaitingImages()


async def _by_deciding(runner: Runner, settings: InputSettings, entry: Entry, source: str) -> WaitingImages:
    """Find the waiting images by taking the reactor's step, as if the workload were not paused."""
    inputs = await DecisionInputs.load(settings, runner.on_warning, runner.clock)
    await inputs.look_up([entry], runner.cluster)
    resumed = replace(entry, asked=replace(entry.asked, paused=False))
    decisions = [each for each in inputs.step(resumed).decisions if each.trigger.source and not each.trigger.paused]
    waiting = {image: holds_of(each) for each in decisions if (image := waiting_image(each))}
    newest = tuple(each.newest for each in decisions if each.newest)
    moves = (inputs.facts(entry).moves(each.trigger.source.key) for each in decisions if each.trigger.source)
    others = tuple(move.image for each in moves for move in each)
    return WaitingImages(waiting, source, newest, others, is_complete=all(each.newest for each in decisions))


def _plan(entry: Entry, typed: str, verdict: Verdict, seen: WaitingImages, writer: Writer) -> Plan:
    if not entry.triggers:
        raise BadInput("; ".join(entry.asked.problems) or "it has no followed container")
    now = writer.clock.now()
    if typed:
        fingerprints = [chosen_fingerprint(entry, typed, seen.images)]
    elif problem := entry.rules_or_default.problem:
        raise BadInput(Reason.RULES_BROKEN.format(problem=problem).message)
    else:
        fingerprints = meant_without_a_digest(entry, list(seen.waiting), verdict, now, is_complete=seen.is_complete)
    images = [image for image in seen.waiting if fingerprint_of(image) in fingerprints]
    if typed and (obstacle := _why_it_cannot_roll(entry, typed, fingerprints[0], seen, writer)):
        summary = f"cannot take {fingerprints[0][:12]}"
        return Plan(summary, EventReason.IMAGE_APPROVED, Edit(), advice=(obstacle,), is_partial=True, approved=())
    summary = f"may take {', '.join(images or (each[:12] for each in fingerprints))}"
    advice = [f"That is what was waiting, according to {seen.source}."] if images and not typed else []
    if entry.is_gated and not images:
        advice.append(_only_if_on_offer(entry, writer))
    advice += [*_still_held(entry, images, verdict, seen, writer), *_advice(entry, fingerprints, writer)]
    edit = Edit(verdicts=verdicts(verdict, fingerprints, now))
    return Plan(summary, EventReason.IMAGE_APPROVED, edit, advice=tuple(advice), approved=tuple(images))


def _is_past(entry: Entry, fingerprint: str) -> bool:
    """Whether the workload has had this digest and has moved on from it, with no rejection to lift."""
    followed = followed_releases(entry).values()
    has_had = any(fingerprint in map(fingerprint_of, each.earlier_images) for each in followed)
    return has_had and not (entry.rejects(fingerprint) or any(fingerprint == each.fingerprint for each in followed))


def _why_it_cannot_roll(entry: Entry, typed: str, fingerprint: str, seen: WaitingImages, writer: Writer) -> str | None:
    """Return why an approval would change nothing, where that is known. One ahead of its push is fine."""
    if (named := try_reference(typed.strip())) and named.digest and not following_repository(entry, named):
        return f"It follows no tag of {named.repository}."
    on_offer = map(fingerprint_of, (*seen.waiting, *seen.newest))
    if seen.is_complete and _is_past(entry, fingerprint) and fingerprint not in on_offer:
        by_hand = f"{writer.command(entry, 'rollback')} --to {fingerprint[:12]}"
        return f"It has had a later release, and never goes backwards. To go back to it and pause: {by_hand}"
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
    holds = [hold for image in images for hold in seen.waiting[image]]
    if holds and GateName.REJECTED not in map(gate_of, holds):
        left = (hold for hold in holds if gate_of(hold) not in _OPENED[verdict])
        yield from dict.fromkeys(f"Still held by {gate_of(hold)}: {hold.why.message}" for hold in left)
    elif gates := [gate for gate in gates_in_force(entry, writer.clock.now()) if gate not in _OPENED[verdict]]:
        yield f"It must still pass {in_words(gates)}. To see what holds it: {writer.command(entry, 'explain')}"


def _advice(entry: Entry, approved: Sequence[str], writer: Writer) -> Iterator[str]:
    """Yield lines about the rejections, the broken rules and the pause that stay."""
    kept_out = [each.fingerprint for each in rulings(entry.observed.labels) if entry.rejects(each.fingerprint)]
    if others := [fingerprint[:12] for fingerprint in kept_out if fingerprint not in approved]:
        yield f"Still rejected: {', '.join(others)}. To lift one: {writer.command(entry, 'approve')} DIGEST"
    if problem := entry.rules_or_default.problem:
        yield f"It is held, since {Reason.RULES_BROKEN.format(problem=problem).message}"
    if entry.asked.paused:
        yield f"It stays paused. To follow again: {writer.command(entry, 'resume')}"
