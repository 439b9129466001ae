"""`tagwake approve`."""

from collections.abc import Iterator, Sequence
from typing import Annotated

from tagwake.actions.approve import WaitingImages, what_waits
from tagwake.actions.digests import chosen_fingerprint, meant_without_a_digest, unknown_prefix
from tagwake.errors import BadInput, quoted
from tagwake.kube.client import Cluster
from tagwake.model.entry import Entry
from tagwake.model.labels import Verdict, fingerprint_of, rulings
from tagwake.model.reference import parse_reference
from tagwake.rules.events import EventReason
from tagwake.rules.gates.holds import in_words
from tagwake.rules.gates.table import SKIPPED_BY_NOW, GateName, gate_of, gates_in_force, promotes
from tagwake.rules.recovery.followers import following_repository
from tagwake.rules.releases.edit import Edit, verdicts
from tagwake.runtime.clock import SYSTEM_CLOCK
from tagwake.status.reading.workloads import Found
from tagwake_cli.command import argument, command, option
from tagwake_cli.flags import DecisionInputFlags
from tagwake_cli.render.terminal import say_warning
from tagwake_cli.writing.order import Order
from tagwake_cli.writing.writer import WriteFlags, Writer

_OPENED = {
    Verdict.APPROVED: (GateName.APPROVAL, GateName.REJECTED),
    Verdict.APPROVED_NOW: (GateName.APPROVAL, GateName.REJECTED, *SKIPPED_BY_NOW),
}


class ApproveFlags(WriteFlags, DecisionInputFlags):
    """The flags of `tagwake approve`."""

    workload: Annotated[tuple[str, ...], argument(nargs=-1, metavar="[KIND/NAME [DIGEST]]")] = ()
    image: Annotated[
        str | None,
        option(metavar="REPO@DIGEST", help="For every follower of this repository, in all namespaces unless -n."),
    ] = None
    now: Annotated[
        bool, option(is_flag=True, help="Also skip minAge, windows, after, a soak and a freeze; never the signature.")
    ] = False


@command(ApproveFlags)
async def approve(flags: ApproveFlags) -> int:
    """Let a digest through that needs approval, or is rejected.

    Without a digest it approves what is waiting, and prints that. It learns it from --server, else from the reactor's
    last Event, else from the registry. For ten minutes after one approval, another digest must be named.

    \b
    Examples:
      tagwake approve deploy/web -n shop --dry-run
      tagwake approve deploy/web -n shop 8168c15df460
      tagwake approve deploy/web -n shop 8168c15df460 --now
    """
    flags.check_target("approve")
    wanted = parse_reference(flags.image) if flags.image else None
    if wanted and not wanted.digest:
        raise BadInput(f"--image: {quoted(flags.image)} has no digest; an approval is of one, as in REPOSITORY@DIGEST")
    if "" in flags.workload:  # as from a script's unset variable
        raise BadInput("an argument is empty; name a digest, or leave it out")
    name, digest = _name_and_digest(flags.workload)
    typed = digest or flags.image
    verdict = Verdict.APPROVED_NOW if flags.now else Verdict.APPROVED

    async with flags.connect() as cluster:
        writer = Writer(cluster, flags.model_copy(update={"workload": name}), "approve")
        targets = await writer.targets(lambda entry: wanted and following_repository(entry, wanted))
        # Only once, so that a write which is tried again cannot be of a later push.
        seen = await _look(flags, cluster, targets[0].entry, typed)

        async def plan(found: Found) -> Order:
            return _order(found.entry, typed, verdict, seen, writer)

        return await writer.carry_out(targets, plan, names_digest=bool(typed))


def _name_and_digest(words: tuple[str, ...]) -> tuple[tuple[str, ...], str]:
    """The name is one word, as in deploy/web, or two, as in deploy web."""
    length = 1 if words and "/" in words[0] else 2
    return words[:length], " ".join(words[length:])


async def _look(flags: ApproveFlags, cluster: Cluster, entry: Entry, typed: str | None) -> WaitingImages:
    """Nobody is asked about a digest that is whole, or that the workload itself remembers."""
    prefix = unknown_prefix(entry, typed) if typed else ""
    if prefix is None or not entry.triggers:
        return WaitingImages()
    return await what_waits(flags.input_settings, cluster, entry, prefix, say_warning)


def _order(entry: Entry, typed: str | None, verdict: Verdict, seen: WaitingImages, writer: Writer) -> Order:
    if not entry.triggers:
        raise BadInput("; ".join(entry.asked.problems) or "it has no followed container")
    now = SYSTEM_CLOCK.now()
    if typed:
        digests = [chosen_fingerprint(entry, typed, seen.images)]
    else:
        digests = meant_without_a_digest(entry, list(seen.waiting), verdict, now, is_complete=seen.is_complete)
    images = [image for image in seen.waiting if fingerprint_of(image) in digests]
    done = f"may take {', '.join(images or (each[:12] for each in digests))}"
    advice = [f"That is what was waiting, according to {seen.source}."] if images and not typed else []
    if entry.is_gated and not images:
        advice.append(_only_if_on_offer(entry, writer))
    advice += [*_still_held(entry, images, verdict, seen, writer), *_advice(entry, digests, writer)]
    edit = Edit(verdicts=verdicts(verdict, digests, now))
    return Order(done, EventReason.IMAGE_APPROVED, edit, advice=tuple(advice), json={"waiting": images})


def _only_if_on_offer(entry: Entry, writer: Writer) -> str:
    """An approval makes no candidate of a digest, and nobody has seen this one wait."""
    last_ten = "among the last ten that tagwake has seen its source move to"
    offer = last_ten if promotes(entry.asked.rules) else "its source's newest"
    by_hand = f"{writer.command(entry, 'rollback')} --to DIGEST"
    return f"It rolls only while it is {offer}. To set any digest and pause: {by_hand}"


def _still_held(
    entry: Entry, images: Sequence[str], verdict: Verdict, seen: WaitingImages, writer: Writer
) -> Iterator[str]:
    """Where nobody has weighed the other gates, it can only say that they apply."""
    holds = [hold for image in images for hold in seen.waiting[image]]
    if holds and GateName.REJECTED not in map(gate_of, holds):
        left = (hold for hold in holds if gate_of(hold) not in _OPENED[verdict])
        yield from dict.fromkeys(f"Still held by {gate_of(hold)}: {hold.why.message}" for hold in left)
    elif gates := [gate for gate in gates_in_force(entry, SYSTEM_CLOCK.now()) if gate not in _OPENED[verdict]]:
        yield f"It must still pass {in_words(gates)}. To see what holds it: {writer.command(entry, 'explain')}"


def _advice(entry: Entry, approved: Sequence[str], writer: Writer) -> Iterator[str]:
    kept_out = [each.fingerprint for each in rulings(entry.observed.labels) if entry.rejects(each.fingerprint)]
    if others := [fingerprint[:12] for fingerprint in kept_out if fingerprint not in approved]:
        yield f"Still rejected: {', '.join(others)}. To lift one: {writer.command(entry, 'approve')} DIGEST"
    if entry.asked.paused:
        yield f"It stays paused. To follow again: {writer.command(entry, 'resume')}"
